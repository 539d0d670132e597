"""The kinds, bounds and conditions of a table's parameters, from the values in their columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bolab.core.errors import InputError
from bolab.data.sheet import MISSING, Sheet, fold, literal

#: Numbers with at most this many levels were set by design, and are taken as ordinal.
_LEVELS = 12
_LABEL = re.compile(r"#|id|entry|index|idx|row|unnamed:\d+")
_SERIAL = re.compile(
    r".*([ _.-](?i:id)|[a-z]I[dD])"
    r"|(?i:(no|nr|number|sample|exp|experiment|run|trial)[ _]?(no|nr|number)?[ .#]*)"
)


def is_label(sheet: Sheet, column: str) -> bool:
    """Whether a column only tells the rows apart: an id, a serial number or a name."""
    if _LABEL.fullmatch(fold(column)):
        return True
    if not sheet.cells[column].is_unique:
        return False
    numbers = sheet.numbers(column)
    if _SERIAL.fullmatch(column):
        return bool((numbers.dropna() % 1 == 0).all())
    if len(numbers) <= _LEVELS:
        return False
    counts = numbers.iloc[0] in (0, 1) and (numbers.diff().iloc[1:] == 1).all()
    return bool(counts or numbers.isna().all())


def infer_space(
    sheet: Sheet, columns: Mapping[str, str], declared: Mapping[str, Mapping[str, Any]]
) -> tuple[Sheet, dict[str, Any], list[str]]:
    """The mapping of the space: what is ``declared``, and the rest from the parameters' columns.

    ``Water`` and ``water`` are one choice, unless the choices are declared. So this also returns
    the sheet with one spelling of each, and notes on that.
    """
    notes, spec = [], {}
    for name, column in columns.items():
        sheet = sheet.with_percentages(column, given := declared.get(name, {}))
        if "choices" not in given and (usual := _respellings(sheet, column)):
            _refuse_twins(sheet, column, usual, [c for c in columns.values() if c != column])
            sheet = replace(sheet, cells=sheet.cells.replace({column: usual}))
            pairs = ", ".join(f"{rare} as {common}" for rare, common in list(usual.items())[:12])
            notes.append(f"{sheet.path.name}, column {column}: read {pairs}")
    for name, column in columns.items():
        given = declared.get(name, {})
        blank_is_choice = isinstance(given.get("choices"), list) and None in given["choices"]
        when = {} if blank_is_choice else _condition(sheet, column, columns)
        spec[name] = _parameter(sheet, column, {**when, **given})
    return sheet, spec, notes


def _respellings(sheet: Sheet, column: str) -> dict[str, str]:
    """Each word of a column that differs only in case or spacing from a more common one."""
    if "smiles" in fold(column):  # there, C1CCCCC1 and c1ccccc1 are different molecules
        return {}
    usual: dict[str, str] = {}
    found = {}
    for text in map(str, sheet.cells[column][sheet.numbers(column).isna()].value_counts().index):
        if usual.setdefault(key := re.sub(r"[\s_-]+", " ", text.casefold()), text) != text:
            found[text] = usual[key]
    return found


def _refuse_twins(sheet: Sheet, column: str, usual: dict[str, str], others: list[str]) -> None:
    """Two spellings that were run at all the same settings, as Co and CO may be, are no slip."""

    def settings(text: str) -> set[tuple[str, ...]]:
        return set(sheet.cells.loc[sheet.cells[column] == text, others].itertuples(index=False))

    for rare, common in usual.items():
        if len(run := settings(rare)) > 1 and run == settings(common):
            raise InputError(
                f"{sheet.path}, column {column}: {rare} and {common} may be one choice or two; "
                "spell them alike, or list the parameter's choices in space"
            )


def _condition(sheet: Sheet, column: str, parents: Mapping[str, str]) -> dict[str, Any]:
    """``when``, if a column is blank for some values of one parent and filled for the others."""
    filled = sheet.cells[column] != ""
    if filled.all():
        return {}
    for name, parent in parents.items():
        cells = sheet.cells[parent]
        if cells.nunique() > min(_LEVELS, len(cells) / 2) or (cells == "").any():
            continue
        if not cells[filled].isin(cells[~filled]).any():
            return {"when": {name: list(_tally(sheet, parent, filled).values())}}
    return {}


def _tally(sheet: Sheet, column: str, rows: "pd.Series[bool]") -> dict[str, Any]:
    """Each spelling in some rows of a column, with its value."""
    cells = sheet.cells[column][rows].drop_duplicates()
    numbers = sheet.numbers(column)[cells.index]
    return {text: literal(text, n) for text, n in zip(cells, numbers.tolist(), strict=True)}


def _parameter(sheet: Sheet, column: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A parameter's entry in a space: what is ``given``, and the rest from the data."""
    cells = sheet.cells[column]
    values = _tally(sheet, column, (cells != "") | ("when" not in given))
    numbers = sorted({value for value in values.values() if type(value) in (int, float)})
    counts, numeric = cells.value_counts(), sheet.numbers(column).notna().sum()
    mostly_numbers = numeric > (cells != "").sum() / 2

    def is_choice(text: str) -> bool:
        """Among numbers, a rare word or blank is a slip; a common one, such as sqrt, is meant."""
        common = counts[text] >= len(cells) / len(values) / 2
        if re.fullmatch(MISSING, text) and (mostly_numbers or not text):
            common &= counts[text] > 1
        elif not mostly_numbers:
            return True
        elif not text.isalpha():
            common &= counts[text] > 1
        return bool(common) and len(numbers) <= _LEVELS

    words = [v for text, v in values.items() if type(v) not in (int, float) and is_choice(text)]
    words = sorted({repr(word): word for word in words}.values(), key=repr)
    whole = all(isinstance(number, int) for number in numbers)
    if "type" in given:
        kind = given["type"]
    elif given.keys() & {"low", "high", "log"} or (
        not words and len(numbers) > _LEVELS and "choices" not in given
    ):
        kind = "int" if whole else "float"
    else:
        listed = given.get("choices", numbers + words)
        ordered = isinstance(listed, list) and all(type(v) in (int, float) for v in listed)
        kind = "ordinal" if ordered else "categorical"
    if kind not in ("int", "float"):
        choices = [n if whole else float(n) for n in numbers] + words
        return {"type": kind, "choices": choices, **given}
    found = {"low": numbers[0], "high": numbers[-1]} if numbers else {}
    if numbers and not given.keys() & {"type", "low"} and _is_logarithmic(numbers):
        found["log"] = True
    return {"type": kind, **found, **given}


def _is_logarithmic(numbers: list[float]) -> bool:
    """Two decades or more, with the median nearer the geometric centre than the arithmetic one."""
    low, high, median = numbers[0], numbers[-1], float(np.median(numbers))
    return 0 < 100 * low <= high and median < ((low * high) ** 0.5 + (low + high) / 2) / 2
