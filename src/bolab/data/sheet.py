"""A table's cells as text: columns found by name, numbers in any locale, and rows as settings."""

import ast
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bolab.core.errors import InputError, nearest
from bolab.core.parameters import Parameter, Range
from bolab.core.space import Params, Space

#: How spreadsheets, R and pandas spell a number that is not there.
MISSING = r"(?i)(|n/?a|n\.a\.|nan|[-+]?inf(inity)?|null|<na>|-+|–|—|\?|#[a-z/0]+[!?]?)"

_NUMBER = r"[-+]?((\d+|[1-9]\d{0,2}(G\d{3})+)(D\d*)?|D\d+)([eE][-+]?\d+)?"
#: A number with each decimal mark, perhaps with the other one between its thousands.
_STYLES = {
    ".": _NUMBER.replace("D", r"\.").replace("G", "[, ']"),
    ",": _NUMBER.replace("D", ",").replace("G", "[. ']"),
}
_SPELLINGS = str.maketrans("−\u00a0\u202f’℃０１２３４５６７８９．，－％", "-  '°0123456789.,-%")
#: How many rows that are left out get a line each.
NOTES = 20
_WORDS = {"": None, "none": None, "null": None, "true": True, "false": False}


def fold(name: str) -> str:
    """A name without the differences of case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold().lstrip("'"))


def stem(name: str) -> str:
    """``fold`` in the singular, so that ``epochs`` and ``Epoch`` are one name."""
    return fold(name).removesuffix("s")


def _hundredth(number: float) -> float:
    return float(f"{number / 100:.15g}")


def _fits(cells: "pd.Series[str]") -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    """Which cells are numbers with a decimal point, and which with a decimal comma."""
    return cells.str.fullmatch(_STYLES["."]), cells.str.fullmatch(_STYLES[","])


def _mark(cells: "pd.Series[str]") -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    point, comma = _fits(cells)
    lead = (point & ~comma).sum() - (comma & ~point).sum()
    return "." if lead > 0 else "," if lead < 0 else None


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table whose cells are text, and are read as numbers a column at a time."""

    path: Path
    #: Text, "" where blank, indexed by the row number that a spreadsheet shows.
    cells: pd.DataFrame
    #: None for Parquet and workbooks.
    delimiter: str | None
    #: The rows of totals that were left out.
    notes: tuple[str, ...] = ()
    #: The columns in which 12% is 0.12.
    fractions: frozenset[str] = frozenset()
    #: The columns that came as numbers, as from a data frame, and need no parsing.
    typed: Mapping[str, "pd.Series[float]"] = field(default_factory=dict)
    _numbers: dict[tuple[str, bool], "pd.Series[float]"] = field(default_factory=dict, init=False)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that there is."""
        for name in names:
            if name in self.cells.columns:
                return name
        return next((self._folded[f] for f in map(fold, names) if f in self._folded), None)

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {fold(name): name for name in reversed(self.cells.columns)}

    def column(self, name: object, where: str) -> str:
        if found := self.find(str(name)):
            return found
        hint = nearest(str(name), self.cells.columns)
        raise InputError(f"{where}: {self.path} has no column {name!r}; {hint}")

    def numbers(self, column: str, percent: bool = True) -> "pd.Series[float]":
        """NaN for no finite number. ``$12``, ``12°`` and, with ``percent``, ``12%`` are 12."""
        if column in self.typed:
            return self.typed[column]
        if (column, percent) not in self._numbers:
            codes, spellings = self.cells[column].factorize()
            parsed = self._parse(column, pd.Series(spellings, dtype=str), percent)
            self._numbers[column, percent] = pd.Series(parsed.to_numpy()[codes], self.cells.index)
        return self._numbers[column, percent]

    def readings(self, column: str) -> dict[int, tuple[str, float]]:
        """By row, a cell's text and its number, which is what ``cell_value`` takes."""
        pairs = zip(self.cells[column].tolist(), self.numbers(column).tolist(), strict=True)
        return dict(zip(self.cells.index.tolist(), pairs, strict=True))

    def _parse(self, column: str, cells: "pd.Series[str]", percent: bool) -> "pd.Series[float]":
        if not cells.str.isascii().all():
            cells = cells.str.translate(_SPELLINGS)
        cells = cells.str.replace(r"^'|^\+", "", regex=True)
        hundredths = cells.str.contains("%") & (column in self.fractions)
        cells = cells.str.replace(rf" ?([$€£{'%' * percent}]|°C?) ?", "", regex=True)
        point, comma = _fits(cells)
        either = point & comma & cells.str.contains(r"[.,]")
        if either.any() and (_mark(cells) or self._usual_mark(column, cells[either])) == ",":
            point &= ~comma
        spelt = cells.where(point, cells.str.replace(".", "").str.replace(",", "."))
        numbers = spelt[point | comma].str.replace(r"[, ']", "", regex=True).astype(float)
        numbers = numbers[np.isfinite(numbers)].reindex(cells.index)
        return numbers.mask(hundredths, numbers[hundredths].map(_hundredth)).astype(float)

    def with_percentages(self, column: str, declared: Mapping[str, Any]) -> "Sheet":
        """Settles whether a parameter's 10% is 10 or 0.1, by its ``declared`` range or choices.

        Where those allow both, a workbook's may be either, since Excel stores a typed 10% as 0.1.
        """
        shown = self.numbers(column)[self.cells[column].str.contains("[%％]")].dropna()
        if not shown.any():
            return self
        low, high, choices = (declared.get(key) for key in ("low", "high", "choices"))
        low, high = (n if isinstance(n, int | float) else math.nan for n in (low, high))

        def fits(numbers: "pd.Series[float]") -> int:
            is_whole = (numbers % 1 == 0) | (declared.get("type") != "int")
            inside = ~(numbers < low) & ~(numbers > high) & is_whole
            return int((numbers.isin(choices) if isinstance(choices, list) else inside).sum())

        is_workbook, lead = self.delimiter is None, fits(shown.map(_hundredth)) - fits(shown)
        if not lead and (high <= 1 or (is_workbook and high > 1)):
            raise InputError(
                f"{self.path}, row {shown.idxmax()}, column {column}: {shown.max():g}% may be "
                f"{shown.max():g} or {shown.max() / 100:g}; write plain numbers there, without % "
                "and without a percentage format"
            )
        is_fraction = lead > 0 or (not lead and is_workbook)
        return replace(self, fractions=self.fractions | {column}) if is_fraction else self

    def _usual_mark(self, column: str, doubtful: "pd.Series[str]") -> str:
        """For a column such as 1,250 and 2,500, the rest of the file decides."""
        mark, commas = self._file_mark, doubtful[doubtful.str.contains(",")]
        if commas.empty or mark == ",":
            return mark or "."
        # Semicolons speak for decimal commas, and decimal points elsewhere speak against them.
        if (self.delimiter == ";") != (mark == "."):
            return mark or ","
        raise InputError(
            f"{self.path}, column {column}: {commas.iloc[0]} may hold a decimal comma or a "
            "thousands separator; save the file with decimal points and no separators"
        )

    @cached_property
    def _file_mark(self) -> str | None:
        return _mark(pd.Series(self.cells.head(1000).to_numpy().ravel(), dtype=str))


class RejectedRows:
    """Why rows cannot be used. Only the first reason for each row is kept."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self.rows: dict[int, tuple[str, str]] = {}

    def add(self, rows: Iterable[int], column: str, reason: str) -> None:
        for row in rows:
            self.rows.setdefault(row, (column, reason))

    def add_non_numbers(self, column: str, numbers: "pd.Series[float]") -> None:
        texts = self._sheet.cells.loc[numbers.index[numbers.isna()], column]
        for row, text in zip(texts.index, texts, strict=True):
            reason = f"expected a number, got {text!r}" if text else "the cell is blank"
            self.add([row], column, reason)

    def reasons(self, most: int) -> list[str]:
        name = self._sheet.path.name
        first = sorted(self.rows.items())[:most]
        return [f"{name}, row {row}, column {column}: {why}" for row, (column, why) in first]

    def notes(self) -> list[str]:
        """A line for each of the first rows, and then one for the rest of each column."""
        rest = defaultdict(list)
        for row, (column, _) in sorted(self.rows.items())[NOTES:]:
            rest[column].append(row)
        return [
            *self._sheet.notes,
            *(f"{reason}; left out" for reason in self.reasons(NOTES)),
            *(
                f"{self._sheet.path.name}, column {column}: {len(rows):,} more left out, in rows "
                f"{', '.join(map(str, rows[:NOTES]))}{', ...' if len(rows) > NOTES else ''}"
                for column, rows in rest.items()
            ),
        ]


def first_notes(notes: list[str]) -> list[str]:
    more = len(notes) - NOTES
    return notes if more <= 0 else [*notes[:NOTES], f"and {more:,} more such notes"]


def literal(text: str, number: float) -> Any:
    """A cell as a number or a truth value if it is one, None if it is blank, and else as text."""
    if not math.isnan(number):
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return _WORDS[text.lower()] if text.lower() in ("", "true", "false") else text


def cell_value(parameter: Parameter, text: str, number: float, bounded: bool = True) -> Any:
    """The value of ``parameter`` that a cell stands for. ``number`` is NaN if it holds none."""
    if isinstance(parameter, Range):
        if not text:
            raise InputError("the cell is blank")
        if math.isnan(number):
            raise InputError(f"expected a number, got {text!r}")
        return parameter.coerce(literal(text, number), bounded)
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
    if not text:
        raise InputError("the cell is blank")
    alike = [choice for choice in parameter.choices if _is_spelling(text, number, choice)]
    return parameter.coerce(alike[0] if len(alike) == 1 else text)


def _is_spelling(text: str, number: float, choice: Any) -> bool:
    """A spreadsheet saves 1/3 with fewer digits, and the text 007 as 7."""
    if isinstance(choice, str):
        return fold(choice) == fold(text) or (choice.isdecimal() and float(choice) == number)
    return isinstance(choice, float) and math.isclose(choice, number, rel_tol=5e-4)


def read_settings(
    sheet: Sheet,
    space: Space,
    columns: Mapping[str, str],
    rejected: RejectedRows,
    earlier: bool = False,
) -> dict[int, Params]:
    """The setting in each row that is not rejected. A constant needs no column.

    ``earlier`` rows may predate the space: a number may lie outside its range, and a parameter
    that they leave blank had its default.
    """
    settings: dict[int, Params] = {r: {} for r in sheet.cells.index if r not in rejected.rows}
    for name, parameter in space.parameters.items():
        column = columns.get(name)
        if column is None:
            cells = dict.fromkeys(settings, ("", math.nan))
        else:
            sheet = sheet.with_percentages(column, parameter.model_dump())
            cells = sheet.readings(column)
        known = {} if column or name in space.free else {"": parameter.decode(0.0)}
        blank_is_choice = column and None in getattr(parameter, "choices", ())
        if earlier and name in space.defaults and not blank_is_choice:
            known[""] = space.defaults[name]
        for row, params in list(settings.items()):
            if space.is_active(name, params):
                text, number = cells[row]
                try:
                    if text not in known:
                        known[text] = cell_value(parameter, text, number, bounded=not earlier)
                    params[name] = known[text]
                except InputError as error:
                    rejected.add([row], column or name, str(error))
                    del settings[row]
    return settings
