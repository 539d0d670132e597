"""A sheet that has come back with results, and what it adds to a search.

A sheet names its search, and a row is known by its id: a trial's number, or a label such as ``A1``
that the experimenter chose. A row without one is new or unchanged; if it may be an edit of an
earlier such row, the sheet is refused until the row has an id.
"""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.parameters import Parameter, Range
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Result, Trial
from bolab.core.space import Params, Space, spell_setting
from bolab.data.laboratory import as_cell, own_column
from bolab.data.reader import SUMMARY, read_sheet
from bolab.data.sheet import MISSING, RejectedRows, Sheet, cell_value, fold, literal

_FAILED = r"(?is)\W*(fail(ed|ure)?|error|crashed|aborted|nan)\b.*"
#: A spreadsheet that shows four digits of a setting has not changed it, unless the range is so
#: narrow that this moves it by more than the second share of that range.
_ROUNDING, _RANGE_SHARE = 5e-4, 0.01
_ERRORS_SHOWN = 10
#: The ``source`` of a row with a label, and of one with no id. The label follows, or else the
#: first trial of the row's sheet.
_LABELLED, _UNLABELLED = "row:", "sheet:"
_LABEL = r"[^\W\d].*\d.*"
#: A setting that moved by more than this share of its range is another one.
_FAR = 0.1


class Experiment(NamedTuple):
    """A row that holds a result."""

    row: int
    params: Params
    outcome: Outcome
    #: None where the sheet gives no fidelity.
    level: float | None
    #: None for an experiment that the search does not hold yet.
    trial: Trial | None = None


def read_filled(path: Path, history: History, mark: str) -> tuple[list[Experiment], list[str]]:
    """The rows that are new to ``history`` or have changed, and notes on them.

    ``mark`` is the name that this search's sheets carry. One unclear row refuses the whole sheet.
    """
    problem = history.problem
    sheet = _FilledSheet(read_sheet(path, having=own_column(problem, "id")), history)
    is_marked = sheet.check_mark(mark)
    notes, found = sheet.rejected.notes(), list[Experiment]()
    for row in sheet.rows:
        try:
            found += filter(None, [sheet.experiment(row, notes)])
        except _UnclearCell as error:
            sheet.rejected.add([row], *error.args)
    if not is_marked:
        _refuse_other_settings(path, problem.space, found)
    changed = list(filter(None, map(sheet.change, sheet.identified(found))))
    if unclear := len(sheet.rejected.rows):
        more = f"; and {unclear - _ERRORS_SHOWN:,} more rows" * (unclear > _ERRORS_SHOWN)
        reasons = "; ".join(sheet.rejected.reasons(_ERRORS_SHOWN))
        raise InputError(f"{reasons}{more}. Nothing was recorded: correct that, and tell it again")
    notes += [line for each in changed for line in _describe(path, history, each)]
    failed, same = sum(each.outcome.failed for each in changed), len(found) - len(changed)
    waiting = (sheet.listed & history.pending.keys()) - {e.trial.id for e in changed if e.trial}
    counts = [f"{len(changed):,} recorded" + f" ({failed:,} failed)" * bool(failed)]
    counts += [f"{same:,} as before"] * bool(same)
    counts += [f"still waiting: trial {', '.join(map(str, sorted(waiting)))}"] * bool(waiting)
    return changed, [*notes, f"{path.name}: {', '.join(counts)}"]


def _refuse_other_settings(path: Path, space: Space, found: list[Experiment]) -> None:
    """A sheet that has lost its mark is another search's if most of its settings are others."""
    far = [
        not _is_rounding(value, asked := each.trial.params.get(name))
        and (
            asked is None
            or not isinstance(parameter := space.free[name], Range)
            or abs(parameter.encode(value) - parameter.encode(asked)) > _FAR
        )
        for each in found
        for name, value in each.params.items()
        if each.trial and name in space.free
    ]
    if sum(far) > max(len(far) / 2, 1):
        raise InputError(
            f"{path} seems to be another search's sheet, since most of its settings are not those "
            "of the trials with its ids. Nothing was recorded. If it is this search's, put its "
            "column search back; if these are experiments of your own, leave the ids blank"
        )


def _numbers(problem: Problem, outcome: Outcome) -> dict[str, float]:
    measured = {name: problem.measured(outcome, name) for name in problem.metrics}
    return {} if outcome.failed else {k: n for k, n in measured.items() if not math.isnan(n)}


def _agree(problem: Problem, old: Outcome, new: Outcome) -> bool:
    """Whether both failed, or they have a number in common and differ in none."""
    before, after = _numbers(problem, old), _numbers(problem, new)
    equal = [math.isclose(before[n], after[n], rel_tol=1e-9) for n in before.keys() & after]
    return all(equal) if equal else old.failed and new.failed


def _spell(problem: Problem, outcome: Outcome) -> str:
    return " ".join(f"{k}={n:.12g}" for k, n in _numbers(problem, outcome).items()) or "failed"


def _describe(path: Path, history: History, new: Experiment) -> list[str]:
    """A line for an experiment that was not run as asked, is corrected, or cannot be the answer."""
    problem, asked = history.problem, new.trial.params if new.trial else new.params
    parts = [
        f"{name} was {value}, not {asked.get(name, 'inactive')}"
        for name, value in new.params.items()
        if value != asked.get(name)
    ]
    if (parts or not new.trial) and (cause := problem.space.why_outside(new.params)):
        parts.append(
            f"outside the space ({cause}), so it informs the model but is never the answer"
        )
    old = new.trial and history.told.get(new.trial.id)
    if old and not _agree(problem, old.outcome, new.outcome):
        before, after = (_spell(problem, outcome) for outcome in (old.outcome, new.outcome))
        parts.append(f"corrected from {before} to {after}")
    if new.outcome.status == "partial":
        absent = ", ".join(name for name in problem.metrics if name not in new.outcome.metrics)
        parts.append(f"no {absent} yet, so it informs the model but cannot be the answer")
    subject = f"trial {new.trial.id}" if new.trial else f"{path.name}, row {new.row}"
    return [f"{subject}: {'; '.join(parts)}"] if parts else []


class _UnclearCell(Exception):
    """Its arguments are the column and the reason."""


class _FilledSheet:
    """The cells of a sheet that has come back, read row by row."""

    def __init__(self, sheet: Sheet, history: History) -> None:
        self._history, self._problem = history, history.problem
        problem, self.rejected, self.rows = history.problem, RejectedRows(sheet), sheet.cells.index
        self._id = sheet.column(own_column(problem, "id"), "sheet")
        self._metrics = {name: sheet.column(name, "sheet") for name in problem.metrics}
        # Without its column, a correction to a setting would go unseen.
        self._parameters = {name: sheet.column(name, "sheet") for name in problem.space.free}
        self._parameters |= {n: c for n in problem.space.names if (c := sheet.find(n))}
        for name, column in self._parameters.items():
            sheet = sheet.with_percentages(column, problem.space.parameters[name].model_dump())
        self._sheet = sheet
        self._level = sheet.find(problem.fidelity.name) if problem.fidelity else None
        self._texts = {column: sheet.cells[column].to_dict() for column in sheet.cells.columns}
        status = sheet.find("status")
        self._status = [status] if status and status not in self._parameters.values() else []
        self._labelled = {result.outcome.source: result.trial for result in history.results}
        self._seen: dict[object, int] = {}
        #: The trials whose numbers stand in the id column, with or without a result.
        self.listed = {int(n) for n in sheet.numbers(self._id) if n in history.trials}

    def check_mark(self, mark: str) -> bool:
        """Refuses another search's sheet. False if the sheet does not say whose it is."""
        column = self._sheet.find(own_column(self._problem, "search"))
        texts = self._texts[column].values() if column else ()
        marks = {text.lower() for text in texts if re.fullmatch(r"(?i)\w+-[a-z]{6}", text)}
        if others := marks - {mark.lower()}:
            raise InputError(
                f"{self._sheet.path} is a sheet of another search ({min(others)}). Nothing was "
                "recorded: tell it to that folder or, to add its results to this search, leave "
                f"its columns {self._id} and {column} blank"
            )
        return bool(marks)

    def experiment(self, row: int, notes: list[str]) -> Experiment | None:
        """None for a row without a result, with a note unless the row simply waits for one."""
        where = f"{self._sheet.path.name}, row {row}"
        if self._is_remark(row):
            notes.append(f"{where}: it holds no number; left out")
        elif re.fullmatch(SUMMARY, word := self._texts[self._id][row]):
            notes.append(f"{where}: {word!r} marks a summary; left out")
        elif (outcome := self._outcome(row)) is None:
            if any(self._texts[column][row] for column in self._metrics.values()):
                notes.append(f"{where}: no result yet; fill it in, or write failed")
        else:
            trial, source = self._identity(row)
            if trial or any(self._texts[column][row] for column in self._parameters.values()):
                params = self._setting(row, trial.params if trial else {})
                outcome = replace(outcome, source=source)
                return Experiment(row, params, outcome, self._fidelity(row), trial)
            notes.append(f"{where}: no id, and no experiment; left out")
        return None

    def _is_remark(self, row: int) -> bool:
        """With no number, choice or failure in our columns, as a row of units or a signature is."""
        ours = [self._id, *self._parameters.values(), *self._metrics.values()]
        if not all(math.isnan(self._read(row, column)[1]) for column in ours):
            return False
        for name, column in self._parameters.items():
            if text := self._texts[column][row]:
                with suppress(InputError):
                    cell_value(self._problem.space.parameters[name], text, math.nan)
                    return False
        return not self._failure(row)

    def _read(self, row: int, column: str, percent: bool = True) -> tuple[str, float]:
        return self._texts[column][row], float(self._sheet.numbers(column, percent)[row])

    def _failure(self, row: int) -> str | None:
        texts = (self._texts[column][row] for column in (*self._metrics.values(), *self._status))
        return next((text for text in texts if re.fullmatch(_FAILED, text)), None)

    def _outcome(self, row: int) -> Outcome | None:
        """None while every result is missing."""
        if text := self._failure(row):
            return Outcome(None, "failed", text)
        numbers = {}
        for name, column in self._metrics.items():
            text, number = self._read(row, column, percent=False)
            if not math.isnan(number):
                numbers[name] = number
            elif not re.fullmatch(MISSING, text):
                advice = "write a number without a unit, or failed, or leave it blank"
                raise _UnclearCell(column, f"it holds {text!r}; {advice}")
        if not numbers:
            return None
        is_lone = len(self._metrics) == 1
        return Outcome(numbers[self._problem.metric]) if is_lone else self._problem.partial(numbers)

    def _identity(self, row: int) -> tuple[Trial | None, str | None]:
        """The trial that a row's id names, if any, and the ``source`` that it is known by."""
        text, number = self._read(row, self._id)
        if re.fullmatch(MISSING, text):
            return None, f"{_UNLABELLED}{min(self.listed, default='')}"
        label = _LABELLED + fold(text) if re.fullmatch(_LABEL, text) else None
        numbered = self._history.trials[int(number)] if number in self.listed else None
        trial = self._labelled.get(label) if label else numbered
        if not (trial or label):
            advice = "for an experiment of your own, write an id such as A1, or leave it blank"
            raise _UnclearCell(self._id, f"this search has no trial {text}; {advice}")
        if (first := self._seen.setdefault(trial.id if trial else label, row)) != row:
            advice = "give a repeat a new id, such as A1, or leave it blank"
            raise _UnclearCell(self._id, f"trial {text} is in row {first} too; {advice}")
        return trial, label

    def _setting(self, row: int, asked: Params) -> Params:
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

    def _fidelity(self, row: int) -> float | None:
        if not (self._problem.fidelity and self._level and self._texts[self._level][row]):
            return None
        text, number = self._read(row, self._level)
        try:
            return self._problem.fidelity.check(literal(text, number))
        except InputError as error:
            raise _UnclearCell(self._level, str(error)) from None

    def identified(self, found: list[Experiment]) -> list[Experiment]:
        """Match each row without a trial's id to a finished trial that it equals, or a pending one.

        A row that is left is a new experiment, unless it may be an edit of an earlier row.
        """
        history, problem, file_name = self._history, self._problem, self._sheet.path.name
        taken = {each.trial.id for each in found if each.trial}
        at_setting: dict[object, list[Trial]] = defaultdict(list)
        for trial in history.trials.values():
            if trial.id not in taken:
                at_setting[trial.key, trial.fidelity].append(trial)

        def claim(each: Experiment, waiting: bool) -> Experiment:
            trials = at_setting[problem.space.key(each.params), each.level or problem.full_fidelity]
            for trial in () if each.trial else trials:
                old = history.told.get(trial.id)
                # A new label says that the row is new, unless it was told without one before.
                may_be = old and (_is_unlabelled(old.outcome) or _is_unlabelled(each.outcome))
                if (may_be and _agree(problem, old.outcome, each.outcome)) if old else waiting:
                    trials.remove(trial)
                    taken.add(trial.id)
                    return each._replace(trial=trial)
            return each

        found = [claim(each, waiting=False) for each in found]
        found = [claim(each, waiting=True) for each in found]
        # Earlier rows without an id, or from a history file of this name, that the sheet now lacks.
        missing = [
            old
            for old in history.results
            if old.trial.id not in taken
            and (_is_unlabelled(old.outcome) or Path(old.outcome.source or "").name == file_name)
        ]
        self._ask_for_ids([e for e in found if not e.trial and _is_unlabelled(e.outcome)], missing)
        return found

    def _ask_for_ids(self, new: list[Experiment], missing: list[Result]) -> None:
        """A row may be an edit of one that is gone if they share a sheet, a setting or a result."""
        problem, sheets = self._problem, {f"{_UNLABELLED}{number}" for number in self.listed}
        by_setting = {old.trial.key: old for old in missing}
        by_result = {_spell(problem, old.outcome): old for old in missing if not old.outcome.failed}
        of_this_sheet = next((old for old in missing if old.outcome.source in sheets), None)
        labels, known = (f"A{number}" for number in count(1)), {*self._labelled, *self._seen}
        for each in new:
            key, result = problem.space.key(each.params), _spell(problem, each.outcome)
            if old := by_setting.get(key) or by_result.get(result) or of_this_sheet:
                setting = spell_setting(old.trial.params)
                unused = next(n for n in labels if _LABELLED + fold(n) not in known)
                reason = (
                    f"it is blank, and this row may correct trial {old.trial.id} ({setting} gave "
                    f"{_spell(problem, old.outcome)}); if so, write {old.trial.id} there, and if "
                    f"it is another experiment, a new id such as {unused}"
                )
                self.rejected.add([each.row], self._id, reason)

    def change(self, each: Experiment) -> Experiment | None:
        """A row as it is to be recorded, or None if the search has it so already."""
        problem, trial, outcome = self._problem, each.trial, each.outcome
        if trial is None:
            return each
        if each.level not in (None, trial.fidelity):
            outcome = replace(outcome, reached=each.level)
        if (told := self._history.told.get(trial.id)) is None:
            return each._replace(outcome=outcome)
        old, agree = told.outcome, _agree(problem, told.outcome, outcome)
        moved = sum(value != trial.params.get(name) for name, value in each.params.items())
        if moved > len(each.params) / 2 and not agree:
            reason = (
                f"trial {trial.id} is finished, with another setting and another result; give a "
                "new experiment a new id, such as A1, or else correct one of the two at a time"
            )
            self.rejected.add([each.row], self._id, reason)
        before, after = _numbers(problem, old), _numbers(problem, outcome)
        if outcome.status == "partial":  # a blank takes no earlier number back
            whole = problem.partial(before | after)
            outcome = replace(whole, source=outcome.source, reached=outcome.reached)
        source = (not _is_unlabelled(outcome) and outcome.source) or old.source
        is_shorter = outcome.value is not None and outcome.reached is not None
        is_more = is_shorter or after.keys() - before or source != old.source
        if agree and not moved and not is_more:
            return None
        # Without a source, a correction counts as told by hand, and keeps the earlier source.
        new_source = None if source == old.source else source
        return each._replace(outcome=replace(outcome, source=new_source))


def _is_unlabelled(outcome: Outcome) -> bool:
    return (outcome.source or "").startswith(_UNLABELLED)


def _is_unchanged(parameter: Parameter, asked: Any, text: str, number: float) -> bool:
    """Whether a cell still holds what was ``asked``, as a spreadsheet may have saved it."""
    written = str(as_cell(asked))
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
