"""Rows of text as settings of a space."""

import ast
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bolab.core.errors import InputError
from bolab.core.parameters import Parameter, Range
from bolab.core.space import Params, Space
from bolab.data.sheet import Complaints, Sheet, fold

_WORDS = {"": None, "none": None, "null": None, "true": True, "false": False}


def literal(text: str, number: float) -> Any:
    """A cell as a number or a truth value if it is one, None if it is blank, and else as text."""
    if not math.isnan(number):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return _WORDS[text.lower()] if text.lower() in ("", "true", "false") else text


def _value(parameter: Parameter, text: str, number: float) -> Any:
    if isinstance(parameter, Range):
        if not text:
            raise InputError("the cell is blank")
        if math.isnan(number):
            raise InputError(f"expected a number, got {text!r}")
        return parameter.coerce(literal(text, number))
    # A leading apostrophe is how a spreadsheet is told that a formula is text.
    readings: list[Any] = [text, text.removeprefix("'")] if text else [None, ""]
    if not math.isnan(number):
        readings += [number, literal(text, number)][:: 1 if "." in text else -1]
    if text.lower() in _WORDS:
        readings.append(_WORDS[text.lower()])
    if text.startswith(("[", "(", "{", '"')):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                readings.append(parse(text))
    for reading in readings:
        with suppress(InputError):
            return parameter.coerce(reading)
    alike = [c for c in parameter.choices if isinstance(c, str) and fold(c) == fold(text)]
    if not text:
        raise InputError("the cell is blank")
    return parameter.coerce(alike[0] if len(alike) == 1 else text)


def read_settings(
    sheet: Sheet, space: Space, columns: Mapping[str, str], complaints: Complaints
) -> dict[int, Params]:
    """The setting in each row that has no complaint. A constant needs no column."""
    settings: dict[int, Params] = {r: {} for r in sheet.cells.index if r not in complaints.rows}
    for name, parameter in space.parameters.items():
        column = columns.get(name)
        if column is None:
            cells = dict.fromkeys(settings, ("", math.nan))
        else:
            pairs = zip(sheet.cells[column].tolist(), sheet.numbers(column).tolist(), strict=True)
            cells = dict(zip(sheet.cells.index.tolist(), pairs, strict=True))
        known = {} if column or name in space.free else {"": parameter.decode(0.0)}
        for row, params in list(settings.items()):
            if space.is_active(name, params):
                text, number = cells[row]
                try:
                    if text not in known:
                        known[text] = _value(parameter, text, number)
                    params[name] = known[text]
                except InputError as error:
                    complaints.add([row], column or name, str(error))
                    del settings[row]
    return settings
