"""Searches on other tasks, read from tables, data frames and bolab folders.

These are read more leniently than a history, since none of their results can be the answer: a
row keeps whatever still applies to today's space, and any metric will do if its direction is known.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bolab.core.errors import InputError, nearest
from bolab.core.limits import RELATED_SEARCHES, check_limit
from bolab.core.parameters import Choice, Parameter
from bolab.core.problem import DIRECTIONS, Goal, Problem
from bolab.core.records import Result, as_number
from bolab.core.related import Measurement, RelatedSearch, is_numeric, ranked, with_goal
from bolab.core.space import Params
from bolab.data import results
from bolab.data.history import goal_of_table, may_be_renamed, own_run, runs_of
from bolab.data.reader import frame_sheet, read_sheet
from bolab.data.sheet import Sheet, cell_value, first_notes, literal
from bolab.store.manifest import Manifest

#: From a cell's text and its number, or NaN, to a parameter's value. It may raise ``InputError``.
CellReader = Callable[[str, float], Any]
#: What stands in place of a failed run's result.
_NO_RESULT = r"|nan|[-+]?inf(inity)?|null|none|fail.*"


@dataclass(frozen=True)
class Source:
    """A file, a folder or a data frame, with the ``goal`` that the user stated for it, if any."""

    data: Path | pd.DataFrame
    name: str
    goal: Goal | None = None


def sources(
    given: object, as_table: Callable[[object], object] = lambda item: None
) -> list[Source | RelatedSearch]:
    """From ``related=``: one item or a list. An item may end with a metric and its direction.

    ``as_table`` makes a data frame, with those two, of a library's own object.
    """
    is_one = not isinstance(given, list | tuple) or _is_triple(given)
    items: Any = [given] if is_one else given
    _check_count(len(items))
    found = [_source(as_table(item) or item, place) for place, item in enumerate(items, 1)]
    names = Counter(each.name for each in found)
    return [
        replace(each, name=str(each.data))
        if names[each.name] > 1 and isinstance(each, Source) and isinstance(each.data, Path)
        else each
        for each in found
    ]


def _check_count(count: int) -> None:
    check_limit(count, RELATED_SEARCHES, "related searches", "keep the most similar tasks")


def _is_triple(item: object) -> bool:
    is_three = isinstance(item, list | tuple) and len(item) == 3
    return is_three and isinstance(item[2], str) and item[2] in DIRECTIONS  # type: ignore[index]


def _source(item: Any, place: int) -> Source | RelatedSearch:
    goal = None
    if isinstance(item, str | Path):
        item, goal = with_goal(str(item))
    elif _is_triple(item):
        item, goal = item[0], Goal(str(item[1]), item[2])
    if isinstance(item, RelatedSearch):
        return item
    if isinstance(item, pd.DataFrame):
        return Source(item, str(item.attrs.get("name", f"table {place}")), goal)
    if not (isinstance(item, str | os.PathLike) and str(item)):
        raise InputError(f"related: expected paths or data frames, got {item!r:.60}")
    path = Path(item).expanduser().absolute()
    return Source(path, path.resolve().name if path.name == ".." else path.name, goal)


@dataclass
class RelatedReader:
    """Reads searches into a problem's space. ``notes`` gains a line on what each one gave.

    An integration whose space is coded gives ``columns``: for a parameter, the name that users
    know it by, and how a cell is read.
    """

    problem: Problem
    #: The column of the first goal in the user's tables, where it has another name.
    target: str | None = None
    columns: Mapping[str, tuple[str, CellReader]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.columns = self.columns or {
            name: (name, partial(read_cell, parameter))
            for name, parameter in self.problem.space.free.items()
        }
        self._known: dict[tuple[str, str], Params] = {}

    def read(
        self,
        given: Sequence[Source | RelatedSearch],
        stored: Sequence[RelatedSearch] = (),
        folder: Path | None = None,
    ) -> list[RelatedSearch]:
        """The searches of each source. A file that is gone keeps its ``stored`` searches."""
        found: list[RelatedSearch] = []
        for source in given:
            if isinstance(source, RelatedSearch):
                found.append(source)
                continue
            path = source.data if isinstance(source.data, Path) else None
            if path and folder and path.resolve() == folder.resolve():
                raise InputError(f"related: {path} is this search's own folder; name another")
            if path and not path.exists():
                kept = [each for each in stored if f"{each.name}[".startswith(f"{source.name}[")]
                if not kept:
                    raise InputError(f"related: there is no file or folder {path}")
                found += kept
                continue
            is_folder = path and path.is_dir()
            for name, measured, goal in (self._folder if is_folder else self._table)(source):
                found += self._search(name, measured, goal)
                _check_count(len(found))
        self.notes = first_notes(self.notes)
        return found

    def _search(self, name: str, measured: list[Measurement], goal: Goal) -> list[RelatedSearch]:
        if not (search := ranked(name, measured, self.problem)):
            self.notes.append(f"{name} is left out: it has no two settings with different results")
            return []
        seen = {key for result in measured for key in result.params}
        lacking = {column for column, _ in self.columns.values()}
        lacking -= {self.columns[key][0] for key in seen & self.columns.keys()}
        failed = sum(result.metrics is None for result in measured)
        better = "lower" if goal.sign > 0 else "higher"
        count = f"{len(measured):,} results" + f", {failed:,} failed" * bool(failed)
        silent = f"; it says nothing of {', '.join(sorted(lacking))}" * bool(lacking)
        self.notes.append(f"{name}: {count}; {better} {goal.metric} is better{silent}")
        return [search]

    def _setting(self, cells: Mapping[str, tuple[str, float]]) -> Params:
        """What still applies of a row. A parameter that it lacks was at its default, if any."""
        space = self.problem.space
        params: Params = {}
        for key, parameter in space.parameters.items():
            if parameter.when.keys() <= params.keys() and not space.is_active(key, params):
                continue
            if key not in space.free and key not in self.columns:
                params[key] = parameter.decode(0.0)
            elif key in cells:
                # With its number, since two files may mean different ones by 1.250 or by 10%.
                if (cell := (key, repr(cells[key]))) not in self._known:
                    self._known[cell] = {}
                    with suppress(InputError):
                        self._known[cell] = {key: self.columns[key][1](*cells[key])}
                params |= self._known[cell]
            elif key in space.defaults and space.is_active(key, params):
                params[key] = space.defaults[key]
        return params

    def _require_parameters(self, where: object, found: Sequence[str], others: list[str]) -> None:
        """``found`` are the parameters that a source has, and ``others`` its remaining names."""
        wanted = [column for key, (column, _) in self.columns.items() if key not in found]
        if wanted and not found:
            hint = nearest(wanted[0], others)
            raise InputError(f"related: {where} has none of today's parameters; {hint}")
        for name in wanted:
            if other := next((each for each in others if may_be_renamed(name, each)), None):
                self.notes.append(f"{where} has no {name}; if {other} holds that, rename it")

    def _folder(self, source: Source) -> Iterator[tuple[str, list[Measurement], Goal]]:
        """One search for each objective and seed, and for each version of the task."""
        assert isinstance(source.data, Path)
        manifest = Manifest.read(source.data)
        groups: dict[tuple[str, int, str | None], list[Measurement]] = defaultdict(list)
        goals: dict[str, Goal] = {}
        for entry, run, _ in runs_of(source.data, manifest):
            old = run.header.problem
            if entry.objective not in goals:
                names = [key for key, (name, _) in self.columns.items() if name in old.space.names]
                dropped = [name for name in old.space.free if name not in self.problem.space.names]
                self._require_parameters(source.name, names, dropped)
                goals[entry.objective] = self._goal_of_run(source, old, run.history.results)
            for result in run.history.results:
                version = result.code if result.trial.other_task else None
                groups[entry.objective, entry.seed, version].append(
                    self.measurement(result, old, goals[entry.objective])
                )
        if not groups:
            self.notes.append(f"{source.name} is left out: it has no result")
        objectives, seeds = ({key[place] for key in groups} for place in (0, 1))
        for (objective, seed, version), measured in groups.items():
            parts = [objective] * (len(objectives) > 1) + [f"seed {seed}"] * (len(seeds) > 1)
            parts += [f"version {version.rpartition(':')[2]}".strip()] if version else []
            yield _named(source, ", ".join(parts)), measured, goals[objective]

    def _goal_of_run(self, source: Source, old: Problem, told: list[Result]) -> Goal:
        """The stated goal; else today's metric, if the run recorded it; else the run's own."""
        recorded = {name for result in told for name in result.outcome.metrics} | {old.metric}
        if source.goal and source.goal.metric not in recorded:
            hint = nearest(source.goal.metric, recorded)
            raise InputError(f"related: {source.name} recorded no {source.goal.metric}; {hint}")
        today = self.problem.goals[0]
        own = [goal for goal in old.goals if goal.metric == today.metric]
        has_todays = today.metric in recorded - {"value"}
        return source.goal or (own[0] if own else today if has_todays else old.goals[0])

    def measurement(self, result: Result, old: Problem, goal: Goal) -> Measurement:
        """A result of a run on the problem ``old``, whose ``goal`` stands for today's first."""
        trial, outcome, problem = result.trial, result.outcome, self.problem
        given = trial.params | ({old.fidelity.name: trial.fidelity} if old.fidelity else {})
        cells = {k: _as_cell(given[name]) for k, (name, _) in self.columns.items() if name in given}
        metrics = {name: old.measured(outcome, name) for name in problem.metrics[1:]}
        metrics[problem.metric] = problem.sign * goal.sign * old.measured(outcome, goal.metric)
        progress = old.share(trial.fidelity)
        return Measurement(self._setting(cells), None if outcome.failed else metrics, progress)

    def _table(self, source: Source) -> Iterator[tuple[str, list[Measurement], Goal]]:
        """One search, or one for each name in its ``task`` column."""
        problem, data = self.problem, source.data
        if isinstance(data, Path):
            whole = read_sheet(data, having=next((name for name, _ in self.columns.values()), None))
        else:
            whole = frame_sheet(data, source.name)
        sheet = results.without_bolab_columns(whole)
        found = {k: results.parameter_column(sheet, name) for k, (name, _) in self.columns.items()}
        columns = {key: column for key, column in found.items() if column}
        taken = list(dict.fromkeys(columns.values()))
        self._require_parameters(source.name, list(columns), list(sheet.cells.columns.drop(taken)))
        for key, column in columns.items():
            sheet = sheet.with_percentages(column, problem.space.parameters[key].model_dump())
        _check_count(len(set(tasks := _tasks(whole, taken)) - {None}))
        goal = self._goal_of_table(source, whole, sheet, taken)
        numbers = self._metrics(sheet, goal, taken)
        levels = self._progress(sheet, taken, [*taken, goal.metric]).tolist()
        ended, failed = results.endings(sheet, taken)
        failed |= sheet.cells[goal.metric].str.fullmatch(_NO_RESULT, case=False)
        cells = {key: list(sheet.readings(column).values()) for key, column in columns.items()}
        groups: dict[str, list[Measurement]] = defaultdict(list)
        rows = zip(tasks, numbers.to_dict("records"), ended, failed, strict=True)
        for row, (task, metrics, has_ended, has_failed) in enumerate(rows):
            params = self._setting({key: column[row] for key, column in cells.items()})
            is_measured = not math.isnan(metrics[problem.metric])
            if task is not None and has_ended and (is_measured or has_failed):
                named = None if has_failed else {str(k): v for k, v in metrics.items()}
                groups[task].append(Measurement(params, named, levels[row]))
        for task, measured in (groups or {"": []}).items():
            yield _named(source, task), measured, goal

    def _goal_of_table(self, source: Source, whole: Sheet, sheet: Sheet, taken: list[str]) -> Goal:
        """The result's column, and its direction. Only today's own names imply today's."""
        today = self.problem.goals[0]
        if source.goal:
            stated = source.goal.metric
            column = results.metric_column(sheet, stated) or sheet.column(stated, "related")
            return Goal(column, source.goal.direction)
        names = [name for name in (self.target, today.metric) if name and name != "value"]
        named = (results.metric_column(sheet, name) for name in names)
        column = next((c for c in (*named, results.unnamed_result(sheet, taken)) if c), "")
        if not column or column in taken:
            others = [c for c in sheet.cells.columns.drop(taken) if sheet.numbers(c).notna().any()]
            stated = "(frame, COLUMN, DIRECTION)"
            if isinstance(source.data, Path):
                stated = f"{source.data.name}:COLUMN:DIRECTION"
            raise InputError(
                f"related: {source.name} has no column {names[0] if names else 'value'}; say which "
                f"holds its result, and minimize or maximize, as in {stated}; it has "
                + results.listing(others)
            )
        if results.is_sklearn_score(sheet, column):
            return Goal(column, "maximize")
        if column == "value" and results.is_bolab_table(whole):
            return Goal(column, goal_of_table(whole, own_run(whole)[0], today).direction)
        return Goal(column, today.direction)

    def _metrics(self, sheet: Sheet, goal: Goal, taken: list[str]) -> pd.DataFrame:
        problem = self.problem
        further = {name: results.metric_column(sheet, name) for name in problem.metrics[1:]}
        columns = {name: c for name, c in further.items() if c and c not in taken}
        numbers = results.read_metrics(sheet, problem, columns, percent=True)[0]
        first = problem.sign * goal.sign * sheet.numbers(goal.metric)
        return pd.DataFrame({problem.metric: first, **dict(numbers.items())})

    def _progress(
        self, sheet: Sheet, parameters: list[str], taken: list[str]
    ) -> "pd.Series[float]":
        fidelity = self.problem.fidelity
        named = results.fidelity_columns(sheet, fidelity.name, taken) if fidelity else []
        if not (columns := results.progress_columns(sheet, taken) or named):
            results.refuse_curves(sheet, parameters, taken)
            return pd.Series(1.0, sheet.cells.index)
        return sheet.numbers(columns[0]).fillna(0.0)


def _as_cell(value: Any) -> tuple[str, float]:
    number = None if isinstance(value, bool) else as_number(value)
    return "" if value is None else str(value), math.nan if number is None else number


def _named(source: Source, part: str) -> str:
    return f"{source.name}[{part}]" if part else source.name


def _tasks(sheet: Sheet, parameters: list[str]) -> Sequence[str | None]:
    """Each row's task, or "" in a table of one. A row that names none among several has None."""
    column = sheet.find("task")
    if column is None or column in parameters or sheet.cells[column].nunique() < 2:
        return [""] * len(sheet.cells)
    return [task or None for task in sheet.cells[column]]


def position_among(choices: Sequence[object], text: str, number: float) -> int:
    """Which of a library's choices a cell stands for. Any object is known by its text."""
    for place, choice in enumerate(choices):
        is_number = not isinstance(choice, bool) and as_number(choice) == number
        if is_number or text == str(choice) or (choice is None and not text):
            return place
    raise InputError(f"{text!r} is not one of the choices")


def read_cell(parameter: Parameter, text: str, number: float) -> Any:
    """A number need not be whole, in today's range, or among an ordinal's choices."""
    try:
        return cell_value(parameter, text, number, bounded=False)
    except InputError:
        is_ordered = is_numeric(parameter) if isinstance(parameter, Choice) else number > 0
        if math.isnan(number) or not is_ordered:
            raise
        return literal(text, number)
