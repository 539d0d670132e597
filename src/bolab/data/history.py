"""Earlier results: a spreadsheet, any tool's export, or another bolab folder."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from bolab.core.errors import InputError, nearest
from bolab.core.problem import Goal, Problem
from bolab.core.recipe import takes
from bolab.core.records import Outcome, Result
from bolab.core.space import Params
from bolab.data import results
from bolab.data.reader import read_sheet
from bolab.data.sheet import RejectedRows, Sheet, fold, read_settings, stem
from bolab.store.manifest import NAME, Manifest
from bolab.store.run import Header, Run, read_run

#: The keys of an objective's recipe that say which task it is, rather than how it is searched.
_TASK_KEYS = (
    *("function", "table", "estimator", "data"),
    *("benchmark", "suite", "scenario", "landscape", "task", "dim", "instance", "shift"),
)
_NOTES = 100


class Row(NamedTuple):
    """The arguments of ``Session.add``."""

    params: Params
    outcome: Outcome
    #: None for the full one.
    fidelity: float | None = None
    #: Measured on another task, or at a setting that the space does not allow today.
    advisory: bool = False


@dataclass(frozen=True)
class Earlier:
    path: Path
    #: By the seed of the bolab run that gave them; under None where there was no such run.
    by_seed: dict[int | None, list[Row]] = field(default_factory=dict)
    #: What could not be used, by row and column.
    notes: list[str] = field(default_factory=list)
    #: The recipe of the objective that gave them, if bolab ran it.
    objective: dict[str, Any] | None = None

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.by_seed.values() for row in rows]

    def for_run(self, header: Header, own_seed: bool = False) -> tuple[list[Row], str | None]:
        """The rows that one run starts from, and a note if they are another task's.

        With ``own_seed``, a run whose seed is among the earlier ones takes that seed's rows alone.
        """
        seeded = _depends_on_seed(header)
        if header.seed in self.by_seed and (seeded or own_seed):
            rows, other = self.by_seed[header.seed], None
        else:
            rows = self.rows
            other = "another seed" if seeded and self.by_seed.keys() - {None} else None
        if not (other := _other_task(self.objective, header) or other):
            return rows, None
        note = (
            f"{self.path} is from another task ({other}), so its rows inform the model but are "
            "never the answer"
        )
        return [row._replace(advisory=True) for row in rows], note


def _depends_on_seed(header: Header) -> bool:
    """Whether each seed has its own instance or data split, as a table and a script do not."""
    recipe, problem = header.objective or {}, header.problem
    if "shift" in recipe or "benchmark" not in recipe:
        return bool(recipe.get("shift")) or "estimator" in recipe
    # A table takes the seed only to draw its replicates.
    return not problem.space.is_finite and takes({"_target_": recipe["benchmark"]}, "seed")


def _other_task(old: dict[str, Any] | None, header: Header) -> str | None:
    """What shows that two objectives differ. An edit that adds a parameter shows nothing."""
    if not (old and (new := header.objective)):
        return None
    for key in _TASK_KEYS:
        if key in old and key in new and old[key] != new[key]:
            return f"its {key} was {old[key]}"
    if ("benchmark" in old) != ("benchmark" in new):
        return "only one of the two is a built-in objective"
    if "command" in old and "command" in new:
        before, after = _fixed_words(old["command"]), _fixed_words(new["command"])
        if before - after and after - before:
            return f"its command had {' '.join(sorted(before - after))}"
    if "base" in old and "base" in new and old["base"] != new["base"]:
        for path in header.problem.sources:
            if path.is_relative_to(new["base"]):
                namesake = Path(old["base"], path.relative_to(new["base"]))
                if namesake.is_file() and namesake.read_bytes() != path.read_bytes():
                    return f"it ran {namesake}"
    return None


def _fixed_words(command: str | list[Any]) -> set[str]:
    """Without the placeholders, and without the flags that take one."""
    parts = command.split() if isinstance(command, str) else list(map(str, command))
    return {
        word
        for word, following in zip(parts, [*parts[1:], ""], strict=True)
        if "{" not in word and not (word.startswith("-") and "{" in following)
    }


def read_earlier(path: Path, problem: Problem, target: str | None = None) -> Earlier:
    """The results in a file or a bolab folder. ``target`` names the first goal's column."""
    target = None if target is None else str(target)
    earlier = (_read_folder if path.is_dir() else _read_file)(path, problem, target)
    space, outside = problem.space, []
    listed = None if space.rows is None else set(map(space.key, space.rows))
    for rows in earlier.by_seed.values():
        for place, (params, *_) in enumerate(rows):
            if not (space.contains(params) if listed is None else space.key(params) in listed):
                rows[place] = rows[place]._replace(advisory=True)
                outside.append(params)
    if outside:
        example = " ".join(f"{name}={value}" for name, value in outside[0].items())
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


def check_level(problem: Problem, level: float) -> float:
    fidelity = problem.fidelity
    assert fidelity is not None
    if not math.isclose(snapped := fidelity.snap(level), level, rel_tol=1e-6):
        span = f"{fidelity.low:g} to {fidelity.high:g}"
        raise InputError(f"{level:g} is not a value of {fidelity.name} ({span})")
    return snapped


def _read_file(path: Path, problem: Problem, target: str | None) -> Earlier:
    whole = read_sheet(path, having=problem.space.names[0])
    sheet = results.without_bolab_columns(whole)
    rejected, space = RejectedRows(sheet), problem.space
    parameters = _parameter_columns(sheet, problem)
    metrics = _metric_columns(sheet, problem, target, list(parameters.values()))
    taken = [*parameters.values(), *metrics.values()]
    results.reject_unfinished(sheet, taken, rejected)
    levels, told_by = _levels(sheet, problem, list(parameters.values()), taken, rejected)
    for column in metrics.values():
        # 93% could be 93 or 0.93 in the objective's own units.
        rejected.add_non_numbers(column, sheet.numbers(column, percent=False))
    metrics = results.other_metrics(sheet, [*taken, *told_by]) | metrics
    numbers, notes = results.read_metrics(sheet, problem, metrics, percent=False)
    settings = read_settings(sheet, space, parameters, rejected, earlier=True)
    result, names = metrics[problem.metric], list(map(str, numbers.columns))
    rows = {}
    for (row, params), values in zip(
        settings.items(), numbers.loc[list(settings)].to_numpy().tolist(), strict=True
    ):
        named = {name: v for name, v in zip(names, values, strict=True) if not math.isnan(v)}
        rows[row] = Row(params, _outcome(problem, named), levels.get(row))

    for column in sheet.cells.columns:
        unused = column.startswith(results.PARAMETER_PREFIXES) and column not in (*taken, *told_by)
        if unused and sheet.cells[column].nunique() > 1:
            notes.append(
                f"{path.name}, column {column}: it varies, but is not in the space; ignored"
            )
    for name in [name for name in space.free if name in space.defaults]:
        cells = sheet.cells[parameters[name]].to_dict() if name in parameters else {}
        filled_in = [n for n in rows if not cells.get(n) and rows[n].params.get(name) is not None]
        if filled_in:
            notes.append(f"{path.name}: {len(filled_in):,} without {name} count at its default")
    if problem.fidelity and not told_by:
        notes.append(f"{path.name} has no column {problem.fidelity.name}; its runs count as full")
    if target and not fold(result).endswith(fold(target)):
        notes.append(f"{path.name} has no column {target}, so the result is taken from {result}")
    notes = rejected.notes(_NOTES) + notes
    if not results.is_bolab_table(whole):
        return Earlier(path, {None: list(rows.values())}, notes)
    header, goal = _own_header(whole), problem.goals[0]
    if result == "value" != target:
        old = header.problem.goals[0] if header else _goal_of_copy(whole, goal)
        _check_same_goal(path, old, goal, target)
    seeds = whole.numbers("seed").dropna().to_dict() if "seed" in whole.cells else {}
    if "advisory" in whole.cells:
        flags = whole.cells["advisory"].str.lower().to_dict()
        rows = {n: row._replace(advisory=flags[n] == "true") for n, row in rows.items()}
    seeded = [(int(seeds[row]) if row in seeds else None, 0, rows[row]) for row in rows]
    return Earlier(path, _by_seed(problem, seeded), notes, header.objective if header else None)


def _outcome(problem: Problem, named: dict[str, float]) -> Outcome:
    """A lone result is a value, as from a script that gives one number."""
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
        if other := next((c for c in unused if _may_be_renamed(name, c)), None):
            raise InputError(
                f"history: {sheet.path} has no column for {name}; rename {other} to {name} "
                "if it holds that, or else delete it, and the rows count at the default"
            )
    if not columns and space.free:
        names = ", ".join(space.free)
        raise InputError(f"history: {sheet.path} has no column for any parameter ({names})")
    return columns


def _may_be_renamed(name: str, other: str) -> bool:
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
    for row, level in levels.dropna().to_dict().items():
        try:
            usable[int(str(row))] = check_level(problem, level)
        except InputError as error:
            rejected.add([int(str(row))], column, str(error))
    return usable, [column, *results.fidelity_columns(sheet, problem.fidelity.name, taken)]


def _own_header(sheet: Sheet) -> Header | None:
    """Of a run in the folder whose ``trials`` table this is, unless the table is a copy."""
    folder = sheet.path.parent
    if "objective" in sheet.cells:
        _check_one_objective(sheet.path, sheet.cells["objective"])
    if sheet.path.stem != "trials" or not (folder / NAME).is_file():
        return None
    runs = (read_run(folder / entry.journal) for entry in Manifest.read(folder).runs)
    return next((run.header for run in runs if run), None)


def _goal_of_copy(sheet: Sheet, goal: Goal) -> Goal:
    """A copy of ``trials`` names no goal. If its ``best_value`` only worsens, it had the other."""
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
            f"`target: {results.quoted(old.metric)}` to the problem file"
        )


def _read_folder(folder: Path, problem: Problem, target: str | None) -> Earlier:
    entries = Manifest.read(folder).runs
    _check_one_objective(folder, (entry.objective for entry in entries))
    rows: list[tuple[int | None, int, Row]] = []
    notes: list[str] = []
    recipe = None
    for name in dict.fromkeys(entry.journal for entry in entries):
        if (run := read_run(folder / name)) is None:
            continue
        old, recipe = run.header.problem, run.header.objective
        sources = _metric_sources(folder, run, problem, target)
        added = [n for n in problem.space.defaults if n not in old.space.names]
        for lost in [n for n in old.space.free if n not in problem.space.names]:
            if renamed := next((n for n in added if _may_be_renamed(n, lost)), None):
                raise InputError(
                    f"history: {folder} has {lost} but no {renamed}; give a copy of its "
                    f"trials.csv, with param_{lost} renamed or deleted"
                )
            if not (problem.fidelity and problem.fidelity.name == lost):
                notes.append(f"{folder}: {lost} varies, but is not in the space; ignored")
        for result in run.history.results:
            try:
                row = _as_row(result, old, problem, sources)
                rows.append((run.header.seed, result.trial.repeat, row))
            except InputError as error:
                notes.append(f"{folder / name}, trial {result.trial.id}: {error}; left out")
    notes = list(dict.fromkeys(notes))
    if len(notes) > _NOTES:
        notes[_NOTES:] = [f"... and {len(notes) - _NOTES:,} more"]
    return Earlier(folder, _by_seed(problem, rows), notes, recipe)


def _by_seed(
    problem: Problem, rows: list[tuple[int | None, int, Row]]
) -> dict[int | None, list[Row]]:
    """From each row's seed and repeat. Optimisers share a seed's design, which counts once."""
    unique: dict[int | None, dict[object, Row]] = {}
    for seed, repeat, row in rows:
        identity = problem.space.key(row.params), row.fidelity, repeat, row.outcome.value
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


def _as_row(result: Result, old: Problem, new: Problem, sources: dict[str, str]) -> Row:
    """An earlier run's result in today's problem. Raises ``InputError`` if it cannot be used."""
    trial, outcome = result.trial, result.outcome
    if outcome.value is None:
        raise InputError(f"its status is {outcome.status}")
    needed = {name: old.measured(outcome, source) for name, source in sources.items()}
    if absent := [name for name, number in needed.items() if math.isnan(number)]:
        raise InputError(f"it has no {absent[0]}")
    given, level = new.space.defaults | trial.params, None
    if old.fidelity:  # an edit may have made the fidelity a parameter, or the reverse
        given[old.fidelity.name] = trial.fidelity
    stems = {stem(name): name for name in given if name not in new.space.names}
    if new.fidelity and (name := stems.get(stem(new.fidelity.name))):
        level = check_level(new, given[name])
    elif trial.fidelity != old.full_fidelity and not (
        old.fidelity and old.fidelity.name in new.space.names
    ):
        raise InputError(f"it stopped short of {old.full_fidelity:g}, so is no full result")
    params = new.space.check({n: given[n] for n in new.space.names if n in given}, bounded=False)
    # A row that the old space allowed was advisory for being another task's, and stays so.
    foreign = trial.advisory and old.space.contains(trial.params)
    return Row(params, _outcome(new, {**outcome.metrics, **needed}), level, foreign)
