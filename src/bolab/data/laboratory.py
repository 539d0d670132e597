"""The experimenter's sheet: trials are written to it, and come back with their results."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError, StorageError
from bolab.core.history import History
from bolab.core.parameters import Parameter, Range
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Trial
from bolab.core.space import Params, Space
from bolab.data.history import Row, check_level
from bolab.data.reader import read_sheet
from bolab.data.sheet import MISSING, RejectedRows, Sheet, cell_value, fold

_FAILED = r"(?is)\W*(fail(ed|ure)?|error|crashed|aborted|nan)\b.*"
#: A spreadsheet that shows four digits of a setting has not changed it, unless the range is so
#: narrow that this moves it by more than the second share of that range.
_ROUNDING, _RANGE_SHARE = 5e-4, 0.01
_ERRORS_SHOWN = 10


def _id_column(problem: Problem) -> str:
    """``id``, unless the problem uses that name."""
    name, used = "id", set(map(fold, (*problem.space.names, *problem.metrics)))
    while fold(name) in used:
        name = f"trial_{name}"
    return name


def check_new_sheet(path: Path, folder: Path) -> None:
    """Before any trial is asked for, and perhaps before the search's ``folder`` exists."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"sheet: expected a name that ends in .xlsx or .csv, got {path}")
    if path.exists() or path.is_symlink():
        raise InputError(
            f"sheet: {path} exists, and is never written over; give its results with bolab tell, "
            "and the new sheet another name"
        )
    if not (path.parent.is_dir() or path.parent.resolve() == folder.resolve()):
        raise InputError(f"sheet: there is no folder {path.parent}")


def write_sheet(path: Path, problem: Problem, trials: Sequence[Trial]) -> None:
    """A new file with an id, a column for each parameter, and an empty one for each metric."""
    names, level = problem.space.names, [problem.fidelity.name] if problem.fidelity else []
    rows: list[list[Any]] = [[_id_column(problem), *names, *level, *problem.metrics]]
    for trial in trials:
        setting = [_cell(trial.params[name]) if name in trial.params else None for name in names]
        empty = [None] * len(problem.metrics)
        rows.append([trial.id, *setting, *[trial.fidelity] * len(level), *empty])
    data = _as_workbook(rows, problem.space) if path.suffix.lower() == ".xlsx" else _as_csv(rows)
    try:
        with path.open("xb") as file:
            file.write(data)
    except OSError as error:
        raise StorageError(
            f"cannot write {path} ({error.strerror}); its trials wait, and "
            "bolab ask DIR --pending sheet=NAME.xlsx writes them"
        ) from None


def _cell(value: Any) -> Any:
    """Numbers and plain text as they are, and anything else as JSON."""
    is_plain = isinstance(value, str) and value and value.isprintable() and value == value.strip()
    return (
        value if is_plain or type(value) in (int, float) else json.dumps(value, ensure_ascii=False)
    )


def _as_csv(rows: list[list[Any]]) -> bytes:
    """With a byte order mark, without which Excel does not read UTF-8."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _as_workbook(rows: list[list[Any]], space: Space) -> bytes:
    from openpyxl import Workbook  # slow to import
    from openpyxl.styles import Font

    book, data = Workbook(), io.BytesIO()
    tab = book.worksheets[0]
    for row in rows:
        tab.append(row)
    for column in tab.iter_cols():
        column[0].font = Font(bold=True)
        parameter = space.parameters.get(str(column[0].value))
        longest = max(len(cell.value) for cell in column if isinstance(cell.value, str))
        tab.column_dimensions[column[0].coordinate[:-1]].width = min(max(longest, 9), 40) + 3
        for cell in column:
            if isinstance(cell.value, str):  # text, even where it starts like a formula
                cell.data_type, cell.quotePrefix = "s", cell.value.startswith(tuple("=+-@"))
            elif isinstance(parameter, Range) and isinstance(cell.value, float):
                cell.number_format = _number_format(parameter, cell.value)
    tab.title, tab.freeze_panes = "experiments", "B2"
    book.save(data)
    return data.getvalue()


def _number_format(parameter: Range, value: float) -> str:
    """Shows four digits of a long number, or more in a narrow range. The cell keeps them all."""
    if float(f"{value:.6g}") == value or parameter.low == parameter.high:
        return "General"
    decimals = 3 - math.floor(math.log10(min(abs(value), parameter.high - parameter.low)))
    return "0.000E+00" if abs(value) < 1e-4 else f"{0:.{max(decimals, 0)}f}"


@dataclass
class Filled:
    """What a sheet adds to a search."""

    #: A trial's id, its outcome, and its setting if that was not the one asked for.
    results: list[tuple[int, Outcome, Params | None]] = field(default_factory=list)
    #: The experiments without an id.
    extra: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_filled(path: Path, history: History) -> Filled:
    """The rows that ``history`` lacks or has otherwise. One unclear row refuses the whole sheet."""
    problem = history.problem
    table = read_sheet(path, having=_id_column(problem))
    sheet = _FilledSheet(table, problem)
    told = {result.trial.id: result.outcome for result in history.results}
    failures = {result.trial.key for result in history.results if result.outcome.value is None}
    filled, waiting, same = Filled(notes=sheet.rejected.notes()), [], 0
    for row in table.cells.index.tolist():
        if sheet.is_remark(row):
            filled.notes.append(f"{path.name}, row {row}: it holds no number; left out")
            continue
        try:
            outcome = sheet.outcome(row)
            trial = sheet.trial(row, history.trials, outcome)
            if outcome is None:
                waiting += [trial.id] if trial and trial.id in history.pending else []
                filled.notes += sheet.gaps(row)
            elif trial:
                params, old = sheet.setting(row, trial.params), told.get(trial.id)
                if (level := sheet.level(row)) not in (None, trial.fidelity):
                    outcome = replace(outcome, reached=level)
                if params == trial.params and _is_same(problem, old, outcome):
                    same += 1
                    continue
                sheet.refuse_other_search(trial, old, params, outcome)
                filled.results += [(trial.id, outcome, None if params == trial.params else params)]
                filled.notes += _describe(problem, trial, old, outcome, params)
            elif sheet.has_setting(row):
                params = sheet.setting(row, {})
                if outcome.value is None and problem.space.key(params) in failures:
                    same += 1
                    continue
                outside = not problem.space.contains(params)
                filled.extra.append(Row(params, outcome, sheet.level(row), outside))
            else:
                filled.notes.append(f"{path.name}, row {row}: no id, and no experiment; left out")
        except _UnclearCell as error:
            sheet.rejected.add([row], *error.args)
    if count := len(sheet.rejected.rows):
        more = f"; and {count - _ERRORS_SHOWN:,} more rows" * (count > _ERRORS_SHOWN)
        reasons = "; ".join(sheet.rejected.reasons(_ERRORS_SHOWN))
        raise InputError(f"{reasons}{more}. Nothing was recorded: correct that, and tell it again")
    failed = sum(outcome.value is None for _, outcome, _ in filled.results)
    counts = [f"{len(filled.results):,} recorded" + f" ({failed:,} failed)" * bool(failed)]
    counts += [f"{same:,} as before"] * bool(same)
    counts += [f"still waiting: trial {', '.join(map(str, sorted(waiting)))}"] * bool(waiting)
    filled.notes.append(f"{path.name}: {', '.join(counts)}")
    return filled


def _is_same(problem: Problem, old: Outcome | None, new: Outcome) -> bool:
    if old is None or old.value is None or new.value is None:
        return old is not None and old.value is new.value
    if new.reached is not None:
        return False
    pairs = ((problem.measured(old, name), problem.measured(new, name)) for name in problem.metrics)
    return all(math.isclose(*pair, rel_tol=1e-9) for pair in pairs)


def _describe(
    problem: Problem, trial: Trial, old: Outcome | None, new: Outcome, params: Params
) -> list[str]:
    """A line for a trial that was not run as asked, or whose result is corrected."""

    def spell(outcome: Outcome) -> str:
        numbers = (f"{name}={problem.measured(outcome, name):.12g}" for name in problem.metrics)
        return "failed" if outcome.value is None else " ".join(numbers)

    parts = [
        f"{name} was {value}, not {trial.params.get(name, 'inactive')}"
        for name, value in params.items()
        if value != trial.params.get(name)
    ]
    if parts and not problem.space.contains(params):
        parts.append("that is outside the space, so it informs the model but is never the answer")
    if old and not _is_same(problem, old, new):
        parts.append(f"corrected from {spell(old)} to {spell(new)}")
    return [f"trial {trial.id}: {'; '.join(parts)}"] if parts else []


class _UnclearCell(Exception):
    """Its arguments are the column and the reason."""


class _FilledSheet:
    """The cells of a sheet that has come back, read row by row."""

    def __init__(self, sheet: Sheet, problem: Problem) -> None:
        self._sheet, self._problem, self.rejected = sheet, problem, RejectedRows(sheet)
        self._id = sheet.column(_id_column(problem), "sheet")
        self._metrics = {name: sheet.column(name, "sheet") for name in problem.metrics}
        # Without its column, a correction to a setting would go unseen.
        self._parameters = {name: sheet.column(name, "sheet") for name in problem.space.free}
        self._parameters |= {n: c for n in problem.space.names if (c := sheet.find(n))}
        self._level = sheet.find(problem.fidelity.name) if problem.fidelity else None
        self._texts = {column: sheet.cells[column].to_dict() for column in sheet.cells.columns}
        status = sheet.find("status")
        self._status = [status] if status and status not in self._parameters.values() else []
        self._seen: dict[int, int] = {}

    def is_remark(self, row: int) -> bool:
        """Without a number in any of our columns, as a row of units or a signature is."""
        ours = [self._id, *self._parameters.values(), *self._metrics.values()]
        return all(math.isnan(self._read(row, column)[1]) for column in ours)

    def _read(self, row: int, column: str, percent: bool = True) -> tuple[str, float]:
        return self._texts[column][row], float(self._sheet.numbers(column, percent)[row])

    def outcome(self, row: int) -> Outcome | None:
        """None while a result is missing."""
        for column in (*self._metrics.values(), *self._status):
            if re.fullmatch(_FAILED, text := self._texts[column][row]):
                return Outcome(None, "failed", text)
        numbers = {}
        for name, column in self._metrics.items():
            text, number = self._read(row, column, percent=False)
            if not math.isnan(number):
                numbers[name] = number
            elif not re.fullmatch(MISSING, text):
                advice = "write a number without a unit, or failed, or leave it blank"
                raise _UnclearCell(column, f"it holds {text!r}; {advice}")
        if len(numbers) < len(self._metrics):
            return None
        return self._problem.outcome(numbers if len(numbers) > 1 else numbers[self._problem.metric])

    def gaps(self, row: int) -> list[str]:
        """A note on a row that has some of its results, or a sign such as n/a in their place."""
        cells = {
            column: self._read(row, column, percent=False) for column in self._metrics.values()
        }
        absent = ", ".join(column for column, (_, number) in cells.items() if math.isnan(number))
        note = f"{self._sheet.path.name}, row {row}: no {absent} yet; fill it in, or write failed"
        return [note] if any(text for text, _ in cells.values()) else []

    def trial(self, row: int, trials: dict[int, Trial], outcome: Outcome | None) -> Trial | None:
        """None for a row without an id, such as a remark or an experiment of the user's own."""
        text, number = self._read(row, self._id)
        if not text or (outcome is None and number not in trials):
            return None
        if number not in trials:
            advice = "for an experiment of your own, leave the id blank"
            raise _UnclearCell(self._id, f"this search has no trial {text}; {advice}")
        if outcome and (first := self._seen.setdefault(int(number), row)) != row:
            advice = "for a repeat, leave the id blank"
            raise _UnclearCell(self._id, f"trial {text} is in row {first} too; {advice}")
        return trials[int(number)]

    def has_setting(self, row: int) -> bool:
        return any(self._texts[column][row] for column in self._parameters.values())

    def setting(self, row: int, asked: Params) -> Params:
        """What was run: the cells that were changed, and for the others what was ``asked``."""
        space, params = self._problem.space, dict[str, Any]()
        for name, parameter in space.parameters.items():
            if not space.is_active(name, params):
                continue
            if (column := self._parameters.get(name)) is None:
                params[name] = parameter.decode(0.0)
                continue
            text, number = self._read(row, column)
            if name in asked and _is_unchanged(parameter, asked[name], text, number):
                params[name] = asked[name]
                continue
            try:
                params[name] = cell_value(parameter, text, number, bounded=False)
            except InputError as error:
                raise _UnclearCell(column, str(error)) from None
        # Thirds that come back as 0.33 no longer sum to one, yet they are the mixture asked for.
        rounded = asked and all(_is_rounding(value, asked.get(n)) for n, value in params.items())
        return asked if rounded and space.broken(params) else params

    def level(self, row: int) -> float | None:
        if self._level is None or not self._texts[self._level][row]:
            return None
        text, number = self._read(row, self._level)
        try:
            if math.isnan(number):
                raise InputError(f"expected a number, got {text!r}")
            return check_level(self._problem, number)
        except InputError as error:
            raise _UnclearCell(self._level, str(error)) from None

    def refuse_other_search(
        self, trial: Trial, old: Outcome | None, params: Params, new: Outcome
    ) -> None:
        """Another search's sheet has the same ids, and must not write over this one's results."""
        changed = sum(value != trial.params.get(name) for name, value in params.items())
        if old and changed > len(params) / 2 and not _is_same(self._problem, old, new):
            raise _UnclearCell(
                self._id,
                f"trial {trial.id} is finished, with another setting and another result; if this "
                "is a new experiment, leave the id blank, or else correct one of the two at a time",
            )


def _is_unchanged(parameter: Parameter, asked: Any, text: str, number: float) -> bool:
    written = str(_cell(asked))
    if text in ("", written, f"'{written}"):
        return True
    if not (isinstance(parameter, Range) and isinstance(asked, float)) or math.isnan(number):
        return False
    if not parameter.low <= number <= parameter.high:
        # Where the decimal mark is a comma, Excel opens 61.2345 as 612345.
        digits = (re.sub(r"\D", "", each).lstrip("0")[:12] for each in (text, written))
        return len(set(digits)) == 1 and len(written) > 4
    slack = min(_ROUNDING * abs(asked), _RANGE_SHARE * (parameter.high - parameter.low))
    return math.isclose(number, asked, rel_tol=1e-12, abs_tol=slack * _is_rounding(number, asked))


def _is_rounding(value: Any, exact: Any) -> bool:
    """Whether a value is ``exact``, or is ``exact`` with fewer digits or decimals."""
    if not isinstance(exact, float):
        return bool(value == exact)
    return any(float(f"{exact:.{n}{form}}") == value for n in range(1, 18) for form in "gf")
