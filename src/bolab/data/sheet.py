"""A table's cells as text, with its columns found by name and its numbers read in any locale."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bolab.core.errors import InputError, nearest

#: How spreadsheets, R and pandas spell a number that is not there.
MISSING = r"(?i)(|n/?a|n\.a\.|nan|[-+]?inf(inity)?|null|<na>|-+|–|—|\?|#[a-z/0]+[!?]?)"

_NUMBER = r"[-+]?((\d+|[1-9]\d{0,2}(G\d{3})+)(D\d*)?|D\d+)([eE][-+]?\d+)?"
#: A number with each decimal mark, perhaps with the other one between its thousands.
_STYLES = {
    ".": _NUMBER.replace("D", r"\.").replace("G", "[, ']"),
    ",": _NUMBER.replace("D", ",").replace("G", "[. ']"),
}
_SPELLINGS = {"−": "-", "\u00a0": " ", "\u202f": " ", "’": "'"}


def fold(name: str) -> str:
    """A name without the differences of case and spacing that people do not mean."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _fits(cells: "pd.Series[str]") -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    return cells.str.fullmatch(_STYLES["."]), cells.str.fullmatch(_STYLES[","])


def _mark(cells: "pd.Series[str]") -> str | None:
    """The decimal mark of most of the cells that can be read in only one way."""
    point, comma = _fits(cells)
    lead = (point & ~comma).sum() - (comma & ~point).sum()
    return "." if lead > 0 else "," if lead < 0 else None


@dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    #: Text, "" where blank, indexed by the row number that a spreadsheet shows.
    cells: pd.DataFrame
    #: None for Parquet.
    delimiter: str | None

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

    def numbers(self, column: str, units: bool = True) -> "pd.Series[float]":
        """NaN where a cell is no finite number. With ``units``, ``12%`` and ``$12`` are 12."""
        if (column, units) not in self._numbers:
            codes, spellings = self.cells[column].factorize()
            parsed = self._parse(column, pd.Series(spellings, dtype=str), units)
            self._numbers[column, units] = pd.Series(parsed.to_numpy()[codes], self.cells.index)
        return self._numbers[column, units]

    @cached_property
    def _numbers(self) -> dict[tuple[str, bool], "pd.Series[float]"]:
        return {}

    def _parse(self, column: str, cells: "pd.Series[str]", units: bool) -> "pd.Series[float]":
        for spelling, meaning in _SPELLINGS.items():
            cells = cells.str.replace(spelling, meaning, regex=False)
        cells = cells.str.replace(r"^'|^\+", "", regex=True)
        if units:
            cells = cells.str.replace(r" ?[%$€£] ?", "", regex=True)
        point, comma = _fits(cells)
        either = point & comma & cells.str.contains(r"[.,]")
        if either.any() and (_mark(cells) or self._usual_mark(column, cells[either])) == ",":
            point &= ~comma
        spelt = cells.where(point, cells.str.replace(".", "").str.replace(",", "."))
        numbers = spelt[point | comma].str.replace(r"[, ']", "", regex=True).astype(float)
        return numbers[np.isfinite(numbers)].reindex(cells.index)

    def _usual_mark(self, column: str, doubtful: "pd.Series[str]") -> str:
        """For a column such as 1,250 and 2,500, the rest of the file decides."""
        if mark := self._file_mark:
            return mark
        commas = doubtful[doubtful.str.contains(",")]
        if commas.empty or self.delimiter == ";":
            return "." if commas.empty else ","
        raise InputError(
            f"{self.path}, column {column}: {commas.iloc[0]} may hold a decimal comma or a "
            "thousands separator; save the file with decimal points and no separators"
        )

    @cached_property
    def _file_mark(self) -> str | None:
        return _mark(pd.Series(self.cells.head(1000).to_numpy().ravel(), dtype=str))


class Complaints:
    """Why rows cannot be used. Only the first reason for each row is kept."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.rows: dict[int, tuple[str, str]] = {}

    def add(self, rows: Iterable[int], column: str, reason: str) -> None:
        for row in rows:
            self.rows.setdefault(row, (column, reason))

    def add_non_numbers(self, sheet: Sheet, column: str, numbers: "pd.Series[float]") -> None:
        for row, text in sheet.cells.loc[numbers.isna(), column].to_dict().items():
            reason = f"expected a number, got {text!r}" if text else "the cell is blank"
            self.add([int(str(row))], column, reason)

    def notes(self, most: int = 20) -> list[str]:
        """A line a row; past ``most`` of them, a line for the rest of each column."""
        ordered, rest = sorted(self.rows.items()), defaultdict(list)
        for row, (column, _) in ordered[most:]:
            rest[column].append(row)
        name = self._path.name
        return [
            f"{name}, row {row}, column {column}: {reason}; left out"
            for row, (column, reason) in ordered[:most]
        ] + [
            f"{name}, column {column}: {len(rows):,} more left out, in rows "
            f"{', '.join(map(str, rows[:most]))}{', ...' if len(rows) > most else ''}"
            for column, rows in rest.items()
        ]
