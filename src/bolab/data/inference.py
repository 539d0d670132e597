"""The space of a table: which columns are its parameters, and of what kind."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bolab.core.errors import InputError
from bolab.data.results import PARAMETER_PREFIXES, is_bookkeeping, quoted, sounds_measured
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


def parameter_columns(sheet: Sheet, taken: Collection[str], bounded: Collection[str]) -> list[str]:
    """The parameters of a table that has no ``space``, if the file says which they are.

    A result that passed for a parameter would hand a model the answer, so in doubt this asks.
    ``bounded`` are the columns that a constraint names alone, which may be of either kind.
    """
    cells = sheet.cells
    left = [c for c in cells.columns if c not in taken and not is_bookkeeping(c)]
    left = [column for column in left if (cells[column] != "").any()]
    prefixed = [column for column in left if column.startswith(PARAMETER_PREFIXES)]
    exported = len(prefixed) > 1 or sheet.find("value", "state", "status", "params", "trial_id")
    if prefixed and exported:  # a lone params_millions is no tool's prefix
        return prefixed
    # A column that is mostly blank, by no rule, holds remarks.
    parents = {column: column for column in left}
    left = [c for c in left if (cells[c] != "").mean() >= 0.5 or infer_condition(sheet, c, parents)]
    # A list of candidates may have nothing but their names.
    left = [column for column in left if not is_label(sheet, column)] or left[-1:]
    for serial in filter(_SERIAL.fullmatch, list(left)):  # a setting's id, repeated at each epoch
        rest = [column for column in left if column != serial]
        if rest and cells[serial].nunique() == _distinct(cells[rest]) == _distinct(cells[left]):
            left = rest
    # A bounded column is a limited result if the rows can be told apart without it.
    unbounded = left
    for column in sorted(set(bounded) & set(left), key=lambda c: (-cells[c].nunique(), c)):
        rest = [other for other in unbounded if other != column]
        if rest and _distinct(cells[rest]) == _distinct(cells[unbounded]):
            unbounded = rest
    for columns in (left, unbounded):
        if columns and _were_set(cells[columns], any(sounds_measured(sheet, c) for c in columns)):
            return columns
    raise InputError(_ask_for_space(sheet, left, unbounded))


def _were_set(cells: pd.DataFrame, named_as_results: bool) -> bool:
    """Whether the rows show that all these columns were chosen, and none was measured."""
    levels = {column: n for column, n in cells.nunique().items() if n > 1}
    settings, grid = _distinct(cells), math.prod(levels.values())
    if named_as_results:  # only a whole grid shows that a duration or a rank was chosen
        return len(levels) > 1 and grid == settings
    if len(levels) <= 1:
        return True
    # A measurement follows from the rest of its row, but a factor varies while the others stay.
    following = [c for c in levels if _distinct(cells.drop(columns=c)) == settings]
    if not following and grid <= 4 * settings:
        return True
    if any(grid // levels[column] < 2 * settings for column in following if len(levels) > 2):
        return False  # the others make a grid without it
    # A measurement would differ between the repeats of a setting, and seldom give a value twice.
    repeated = 2 * settings <= len(cells) and settings > _LEVELS
    return repeated or max(levels.values()) <= min(_LEVELS, settings / 2)


def _ask_for_space(sheet: Sheet, columns: list[str], unbounded: list[str]) -> str:
    cells = sheet.cells
    likely = [column for column in unbounded if not sounds_measured(sheet, column)] or columns
    factors = [
        column
        for column in likely
        if cells[column].nunique() <= min(_LEVELS, len(cells) / 2)
        or sheet.numbers(column).isna().all()
    ]
    # The other columns are not needed to tell the rows apart.
    if factors and _distinct(cells[factors]) == len(cells):
        likely = factors
    rest = [column for column in columns if column not in likely]
    return (
        f"{sheet.path} does not say which columns were set and which were measured. Check this "
        f"line, and add it to the problem file: `space: [{', '.join(map(quoted, likely))}]`"
        + (f" (it leaves out {', '.join(rest)})" if rest else "")
    )


def _distinct(cells: pd.DataFrame) -> int:
    return len(cells.drop_duplicates())


def respellings(sheet: Sheet, column: str) -> dict[str, str]:
    """Each word of a column that differs only in case or spacing from a more common one."""
    if "smiles" in fold(column):  # there, C1CCCCC1 and c1ccccc1 are different molecules
        return {}
    usual: dict[str, str] = {}
    found = {}
    for text in map(str, sheet.cells[column][sheet.numbers(column).isna()].value_counts().index):
        if usual.setdefault(key := re.sub(r"[\s_-]+", " ", text.casefold()), text) != text:
            found[text] = usual[key]
    return found


def infer_condition(sheet: Sheet, column: str, parents: Mapping[str, str]) -> dict[str, Any]:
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


def infer_parameter(sheet: Sheet, column: str, given: Mapping[str, Any]) -> dict[str, Any]:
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
