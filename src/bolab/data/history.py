"""Earlier results: a spreadsheet, any tool's export, or another bolab folder."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from bolab.core.errors import InputError, nearest
from bolab.core.problem import Goal, Problem
from bolab.core.records import ELSEWHERE, Outcome, Result, Trial
from bolab.core.space import Params, spell_setting
from bolab.data import results
from bolab.data.reader import read_sheet
from bolab.data.sheet import MISSING, RejectedRows, Sheet, first_notes, fold, read_settings, stem
from bolab.store.manifest import NAME, Entry, Manifest
from bolab.store.run import Run, read_run


class Row(NamedTuple):
    """The arguments of ``Session.add``."""

    params: Params
    outcome: Outcome
    #: None for the full one.
    fidelity: float | None = None
    #: At a setting that the space does not allow today.
    outside: bool = False
    #: The version of the task that gave it, where that is known.
    code: str | None = None
    #: Its number in the search that it comes from.
    id: int | None = None

    @property
    def has_value(self) -> bool:
        return self.outcome.value is not None

    @property
    def advisory(self) -> bool:
        return self.outside or (self.code or "").startswith(ELSEWHERE)


@dataclass(frozen=True)
class Earlier:
    """What was read. ``config.task.rows_for_run`` tells which rows are of today's task."""

    path: Path
    #: By the seed of the bolab run that gave them; under None where there was no such run.
    by_seed: dict[int | None, list[Row]] = field(default_factory=dict)
    #: What could not be used, by row and column.
    notes: list[str] = field(default_factory=list)
    #: The first run of the folder that they come from, if they come from one.
    run: Run | None = None
    #: The trials that wait for a value there, with their settings in today's space.
    pending: list[Trial] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.by_seed.values() for row in rows]


def read_earlier(path: Path, problem: Problem, target: str | None = None) -> Earlier:
    """The results in a file or a bolab folder. ``target`` names the first goal's column."""
    target = None if target is None else str(target)
    earlier = (_read_folder if path.is_dir() else _read_file)(path, problem, target)
    space, outside = problem.space, []
    listed = None if space.rows is None else set(map(space.key, space.rows))
    for rows in earlier.by_seed.values():
        for place, (params, *_) in enumerate(rows):
            if not (space.contains(params) if listed is None else space.key(params) in listed):
                rows[place] = rows[place]._replace(outside=True)
                outside.append(params)
    if outside:
        cause = space.why_outside(outside[0]) or "it is no row of the table"
        example = f"{spell_setting(outside[0])} ({cause})"
        earlier.notes.append(
            f"{path.name}: {len(outside):,} outside today's space, such as {example}; they inform "
            "the model, but are never the answer"
        )
    return earlier


def _check_one_objective(path: Path, labels: Iterable[str]) -> None:
    if len(names := sorted(set(labels))) > 1:
        raise InputError(
            f"history: {path} mixes {len(names)} objectives ({', '.join(names[:3])}); "
            "give a copy of its trials.csv with the rows of one"
        )


def _read_file(path: Path, problem: Problem, target: str | None) -> Earlier:
    whole = read_sheet(path, having=problem.space.names[0])
    sheet = results.without_bolab_columns(whole)
    rejected, space = RejectedRows(sheet), problem.space
    parameters = _parameter_columns(sheet, problem)
    metrics = _metric_columns(sheet, problem, target, list(parameters.values()))
    taken = [*parameters.values(), *metrics.values()]
    results.reject_unfinished(sheet, taken, rejected)
    levels, progress = _levels(sheet, problem, list(parameters.values()), taken, rejected)
    # 93% could be 93 or 0.93 in the objective's own units.
    needed = {column: sheet.numbers(column, percent=False) for column in metrics.values()}
    has_some = reduce(or_, (numbers.notna() for numbers in needed.values()))
    for column, found in needed.items():
        may_lack = has_some & sheet.cells[column].str.fullmatch(MISSING)
        rejected.add_non_numbers(column, found[~may_lack])
    metrics = results.other_metrics(sheet, [*taken, *progress]) | metrics
    numbers, notes = results.read_metrics(sheet, problem, metrics, percent=False)
    settings = read_settings(sheet, space, parameters, rejected, earlier=True)
    result, names, rows = metrics[problem.metric], list(map(str, numbers.columns)), {}
    for row, values in zip(settings, numbers.loc[list(settings)].to_numpy().tolist(), strict=True):
        named = {name: v for name, v in zip(names, values, strict=True) if not math.isnan(v)}
        rows[row] = Row(settings[row], _outcome(problem, named), levels.get(row))

    if partial := sum(not row.has_value for row in rows.values()):
        notes.append(f"{path.name}: {partial:,} lack a result, so they only inform the model")
    for column in sheet.cells.columns:
        unused = column.startswith(results.PARAMETER_PREFIXES) and column not in (*taken, *progress)
        if unused and sheet.cells[column].nunique() > 1:
            notes.append(
                f"{path.name}, column {column}: it varies, but is not in the space; ignored"
            )
    for name in [name for name in space.free if name in space.defaults]:
        cells = sheet.cells[parameters[name]].to_dict() if name in parameters else {}
        filled_in = [n for n in rows if not cells.get(n) and rows[n].params.get(name) is not None]
        if filled_in:
            notes.append(f"{path.name}: {len(filled_in):,} without {name} count at its default")
    if problem.fidelity and not progress:
        notes.append(f"{path.name} has no column {problem.fidelity.name}; its runs count as full")
    if target and not fold(result).endswith(fold(target)):
        notes.append(f"{path.name} has no column {target}, so the result is taken from {result}")
    notes = rejected.notes() + notes
    if not results.is_bolab_table(whole):
        return Earlier(path, {None: list(rows.values())}, notes)
    # One of bolab's own tables also tells each row's goal, seed and task.
    (run, code), goal = own_run(whole), problem.goals[0]
    if result == "value" != target:
        _check_same_goal(path, goal_of_table(whole, run, goal), goal, target)
    seeds = whole.numbers("seed").dropna().to_dict() if "seed" in whole.cells else {}
    codes = whole.cells["code"].to_dict() if run and "code" in whole.cells else {}
    flags = whole.cells["advisory"].str.lower().to_dict() if "advisory" in whole.cells else {}
    seeded = []
    for n, each in rows.items():  # the table does not say why a row was advisory
        mark = ELSEWHERE if flags.get(n) == "true" else codes.get(n) or code
        seeded.append((int(seeds[n]) if n in seeds else None, 0, each._replace(code=mark)))
    return Earlier(path, _by_seed(problem, seeded), notes, run)


def _outcome(problem: Problem, named: dict[str, float]) -> Outcome:
    """A lone result is a value, as from a script that gives one number."""
    if not named.keys() >= set(problem.metrics):
        return problem.partial(named)
    value = named.pop("value") if problem.metric == "value" else named[problem.metric]
    return Outcome(value, metrics=named if named.keys() - {problem.metric} else {})


def _parameter_columns(sheet: Sheet, problem: Problem) -> dict[str, str]:
    space, columns = problem.space, {}
    for name, parameter in space.parameters.items():
        if column := results.parameter_column(sheet, name):
            columns[name] = column
        elif name in space.free and not parameter.when and name not in space.defaults:
            raise InputError(
                f"history: {sheet.path} has no column for {name} "
                f"({nearest(name, sheet.cells.columns)}); if all its runs had one value, "
                f"state that as the default of {name} in the space"
            )
    unused = [c for c in sheet.cells.columns if c not in columns.values()]
    for name in [n for n in space.free if n in space.defaults and n not in columns]:
        if other := next((c for c in unused if may_be_renamed(name, c)), None):
            raise InputError(
                f"history: {sheet.path} has no column for {name}; rename {other} to {name} "
                "if it holds that, or else delete it, and the rows count at the default"
            )
    if not columns and space.free:
        names = ", ".join(space.free)
        raise InputError(f"history: {sheet.path} has no column for any parameter ({names})")
    return columns


def may_be_renamed(name: str, other: str) -> bool:
    """As ``lr`` may be ``learning_rate``. Such a parameter must not turn into its default."""
    short, long = sorted((name, results.without_prefix(other)), key=len)
    initials = "".join(word[0] for word in re.findall(r"[^\W_]+", long.casefold()))
    within = len(short) > 2 and fold(short) in fold(long)
    misspelt = SequenceMatcher(None, fold(short), fold(long)).ratio() >= 0.85
    return within or misspelt or (len(short) > 1 and fold(short) == initials)


def _metric_columns(
    sheet: Sheet, problem: Problem, target: str | None, taken: list[str]
) -> dict[str, str]:
    others = {}
    for name in problem.metrics[1:]:
        if not (column := results.metric_column(sheet, name)):
            hint = nearest(name, (c for c in sheet.cells.columns if c not in taken))
            raise InputError(
                f"history: {sheet.path} has no column {name}, which the problem needs; "
                f"give that name to the column that holds it ({hint})"
            )
        others[name] = column
    first = results.goal_column(sheet, problem, target, [*taken, *others.values()])
    return {problem.metric: first} | others


def _levels(
    sheet: Sheet, problem: Problem, parameters: list[str], taken: list[str], rejected: RejectedRows
) -> tuple[dict[int, float], list[str]]:
    """Each row's fidelity, if the problem has one and the file tells it, and the columns read."""
    column = problem.fidelity and results.fidelity_reached(sheet, problem.fidelity, taken)
    if not (problem.fidelity and column):
        counts = results.progress_columns(sheet, taken)
        results.reject_short_runs(sheet, counts, rejected)
        if not counts:
            results.refuse_curves(sheet, parameters, taken)
        return {}, counts
    levels, usable = sheet.numbers(column), {}
    rejected.add_non_numbers(column, levels)
    for row, level in zip(levels.index, levels, strict=True):
        try:
            usable[row] = problem.fidelity.check(level)
        except InputError as error:
            rejected.add([row], column, str(error))
    return usable, [column, *results.fidelity_columns(sheet, problem.fidelity.name, taken)]


def own_run(sheet: Sheet) -> tuple[Run | None, str | None]:
    """A run of the folder whose ``trials`` table this is, unless it is a copy; and its code."""
    folder = sheet.path.parent
    if "objective" in sheet.cells:
        _check_one_objective(sheet.path, sheet.cells["objective"])
    if sheet.path.stem != "trials" or not (folder / NAME).is_file():
        return None, None
    return next(
        ((run, code) for _, run, code in runs_of(folder, Manifest.read(folder))), (None, None)
    )


def runs_of(folder: Path, manifest: Manifest) -> Iterator[tuple[Entry, Run, str | None]]:
    """Each run, with the code of those of its results that record none."""
    for name, entry in {entry.journal: entry for entry in manifest.runs}.items():
        if run := read_run(folder / name):
            first = next((result.code for result in run.history.own_results if result.code), None)
            # A study names its journals after the objective's code.
            of_study = Path(name).name.partition("-")[0]
            yield entry, run, first if manifest.kind == "tune" else of_study


def goal_of_table(sheet: Sheet, run: Run | None, goal: Goal) -> Goal:
    """What ``value`` was in one of bolab's ``trials`` tables, which is that of ``run`` or a copy.

    A copy is taken to have today's ``goal``, or the opposite if its ``best_value`` only worsens.
    """
    if run:
        return run.header.problem.goals[0]
    best = goal.sign * sheet.numbers("best_value").dropna() if "best_value" in sheet.cells else None
    if best is None or not best.is_monotonic_increasing:
        return goal
    values = goal.sign * sheet.numbers("value")
    opposite = Goal("value", "maximize" if goal.sign > 0 else "minimize")
    return opposite if best.max() == values.max() > values.min() else goal


def _check_same_goal(path: Path, old: Goal, new: Goal, target: str | None) -> None:
    """An unnamed value may be any metric, but not one that is better the other way."""
    same_name = old.metric == new.metric or "value" in (old.metric, new.metric)
    if not ((same_name and old.direction == new.direction) or target == old.metric):
        raise InputError(
            f"history: {path} was run to {old.direction} {old.metric}, and this problem is to "
            f"{new.direction} {new.metric}; if they are the same numbers, add "
            f"`target: {results.quoted(old.metric)}` to the problem file, and if it was another "
            "task, give it as related= instead"
        )


def _read_folder(folder: Path, problem: Problem, target: str | None) -> Earlier:
    manifest = Manifest.read(folder)
    _check_one_objective(folder, (entry.objective for entry in manifest.runs))
    rows: list[tuple[int | None, int, Row]] = []
    left_out: dict[str, list[int]] = defaultdict(list)
    pending: list[Trial] = []
    first, is_search = None, manifest.kind == "tune"
    for _, run, code in runs_of(folder, manifest):
        first, old = first or run, run.header.problem
        sources = _metric_sources(folder, run, problem, target)
        _refuse_renamed(folder, old, problem)
        waiting = run.history.pending.values() if is_search else ()
        for event in (*run.history.results, *waiting):
            trial = event.trial if isinstance(event, Result) else event
            try:
                params, level = _setting(trial, old, problem)
                if isinstance(event, Result):
                    outcome = _carried_outcome(event.outcome, old, problem, sources)
                    number = trial.id if is_search else None
                    row = Row(params, outcome, level, code=event.code or code, id=number)
                    rows.append((run.header.seed, trial.repeat, row))
                else:
                    pending.append(replace(trial, params=params, fidelity=level))
            except InputError as error:
                left_out[str(error)].append(trial.id)
    notes = [
        f"{folder}: trial {first_id}{f' and {len(more):,} more' if more else ''} left out: {cause}"
        for cause, (first_id, *more) in left_out.items()
    ]
    return Earlier(folder, _by_seed(problem, rows), first_notes(notes), first, pending)


def _refuse_renamed(folder: Path, old: Problem, new: Problem) -> None:
    added = [n for n in new.space.defaults if n not in old.space.names]
    for lost in [n for n in old.space.free if n not in new.space.names]:
        if renamed := next((n for n in added if may_be_renamed(n, lost)), None):
            raise InputError(
                f"history: {folder} has {lost} but no {renamed}; give a copy of its "
                f"trials.csv, with param_{lost} renamed or deleted"
            )


def _by_seed(
    problem: Problem, rows: list[tuple[int | None, int, Row]]
) -> dict[int | None, list[Row]]:
    """Groups (seed, repeat, row). A trial that several optimisers of a study shared counts once."""
    unique: dict[int | None, dict[object, Row]] = {}
    for seed, repeat, row in rows:
        identity = problem.space.key(row.params), row.fidelity, repeat, row.outcome.value, row.id
        unique.setdefault(seed, {})[identity] = row
    return {seed: list(found.values()) for seed, found in unique.items()}


def _metric_sources(folder: Path, run: Run, new: Problem, target: str | None) -> dict[str, str]:
    """For each metric that the new problem needs, its name in an earlier run."""
    old = run.header.problem
    recorded = {name for result in run.history.results for name in result.outcome.metrics}
    named = (recorded | {old.metric}) - {"value"}
    first = next((name for name in (target, new.metric) if name in named), old.metric)
    if first == old.metric:
        _check_same_goal(folder, old.goals[0], new.goals[0], target)
    for name in new.metrics[1:]:
        if name not in named and run.history.results:
            raise InputError(
                f"history: {folder} recorded no {name}, which this problem needs; "
                f"it has {', '.join(sorted(named)) or 'only a value'}"
            )
    return {name: name for name in new.metrics} | {new.metric: first}


def _carried_outcome(
    outcome: Outcome, old: Problem, new: Problem, sources: dict[str, str]
) -> Outcome:
    """An earlier run's outcome in today's problem. Raises ``InputError`` if it cannot be used."""
    if outcome.failed:
        return Outcome(None, outcome.status, outcome.error)
    if outcome.value is None:
        known = {name: outcome.metrics[s] for name, s in sources.items() if s in outcome.metrics}
        return new.partial({**outcome.metrics, **known})
    needed = {name: old.measured(outcome, source) for name, source in sources.items()}
    if absent := [name for name, number in needed.items() if math.isnan(number)]:
        if outcome.status == "stopped" and new.metric not in absent:  # before those were measured
            known = {name: number for name, number in needed.items() if name not in absent}
            return Outcome(needed[new.metric], "stopped", metrics={**outcome.metrics, **known})
        raise InputError(f"it has no {absent[0]}")
    return _outcome(new, {**outcome.metrics, **needed})


def _setting(trial: Trial, old: Problem, new: Problem) -> tuple[Params, float | None]:
    """An earlier trial's setting and fidelity in today's problem, or else ``InputError``."""
    given, level = new.space.defaults | trial.params, None
    if old.fidelity:  # an edit may have made the fidelity a parameter, or the reverse
        given[old.fidelity.name] = trial.fidelity
    stems = {stem(name): name for name in given if name not in new.space.names}
    if new.fidelity and (name := stems.get(stem(new.fidelity.name))):
        level = new.fidelity.check(given[name])
    elif trial.fidelity != old.full_fidelity and not (
        old.fidelity and old.fidelity.name in new.space.names
    ):
        raise InputError(f"it stopped short of {old.full_fidelity:g}, so is no full result")
    lacking = [n for n in new.space.free if n not in given and new.space.is_active(n, given)]
    if names := " and ".join(lacking):
        raise InputError(
            f"it has no {names}; to keep such results, give {names} a `default` in the space: "
            "the value that it had then"
        )
    named = {name: given[name] for name in new.space.names if name in given}
    return new.space.check(named, bounded=False), level
