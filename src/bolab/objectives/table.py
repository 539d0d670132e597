"""A table of settings and results as an objective: optimisers choose among its rows."""

import inspect
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from bolab.core.constraints import parse_constraints
from bolab.core.errors import InputError, nearest
from bolab.core.limits import PARAMETERS, check_limit
from bolab.core.problem import Fidelity, Problem, declared_problem, parse_fidelity
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Key, Params, Space
from bolab.data import inference, results
from bolab.data.reader import read_sheet, version
from bolab.data.sheet import RejectedRows, Sheet, literal, read_settings


@dataclass(frozen=True)
class TableKeys:
    """The keys of a problem file that say how a table is read."""

    target: str | None
    direction: str | None
    space: Any
    fidelity: Any
    cost: str | None
    goals: Any
    constraints: Any


@dataclass(frozen=True)
class Measurements:
    problem: Problem
    #: The names of the metrics.
    metrics: list[str]
    #: For each setting and fidelity (1 where there is none), its replicates: the metrics, and last
    #: the seconds.
    replicates: Mapping[Key, Mapping[float, list[list[float]]]]
    notes: list[str]

    def at(self, params: Params, level: float | None) -> list[list[float]]:
        """At ``level`` or, in a gap, at the last one before it: never more than was paid for."""
        curve, level = self.replicates.get(self.problem.space.key(params), {}), level or 1
        return curve.get(level) or curve.get(max((n for n in curve if n < level), default=0), [])

    def mean(self, replicates: list[list[float]]) -> Outcome:
        means = zip(self.metrics, map(fmean, zip(*replicates, strict=True)), strict=False)
        named = {name: mean for name, mean in means if not math.isnan(mean)}
        if self.problem.metric not in named:
            return Outcome(None, "failed", "the table has no result from here on")
        return Outcome(named[self.problem.metric], metrics=named if len(self.metrics) > 1 else {})


def measure(sheet: Sheet, keys: TableKeys) -> Measurements:
    sheet = results.without_bolab_columns(sheet)
    rejected, listed = RejectedRows(sheet), _listed_columns(sheet, keys.space)
    fidelity = {"name": keys.fidelity} if isinstance(keys.fidelity, str) else keys.fidelity
    if fidelity is not None and not (isinstance(fidelity, Mapping) and "name" in fidelity):
        raise InputError(f"fidelity: expected a column, as in {{name: epochs}}, got {fidelity!r}")
    level_column = _fidelity_column(sheet, str(fidelity["name"])) if fidelity else None
    cost_column = sheet.column(keys.cost, "cost") if keys.cost else None
    roles = [column for column in (level_column, cost_column) if column]
    roles += results.reject_unfinished(sheet, list(listed.values()), rejected)
    if not fidelity:
        counts = results.progress_columns(sheet, list(listed.values()))
        results.reject_short_runs(sheet, counts, rejected)
        roles += counts + [c for c in sheet.cells.columns for n in counts if _repeats(sheet, c, n)]
    goals, metrics = _goal_columns(sheet, keys, [*roles, *listed.values()])
    roles += metrics.values()
    for name, column in listed.items():
        if column in roles:
            raise InputError(f"space.{name}: {column} is the target, the fidelity or the cost")

    diverged = _diverged_rows(sheet, fidelity, level_column, next(iter(metrics.values()), None))
    for column in [*metrics.values(), *filter(None, [level_column, cost_column])]:
        rejected.add_non_numbers(column, sheet.numbers(column).mask(diverged, 0.0))
    ones = pd.Series(1.0, sheet.cells.index)
    levels = sheet.numbers(level_column) if level_column else ones
    seconds = sheet.numbers(cost_column) if cost_column else 0 * ones
    rejected.add(seconds.index[seconds < 0], str(cost_column), "a time cannot be negative")
    if fidelity:
        bounds = _bounds(fidelity, levels)
        outside = levels.index[~levels.between(bounds.low, bounds.high)]
        rejected.add(outside, bounds.name, f"outside {bounds.low:g} to {bounds.high:g}")
    _require_rows(sheet, len(sheet.cells) - len(rejected.rows), rejected)

    usable = replace(sheet, cells=sheet.cells.drop(list(rejected.rows)))
    parameters = listed or _unlisted_columns(usable, keys.constraints, roles)
    usable, respelt = _one_spelling(usable, parameters, keys.space)
    spec = _infer_space(usable, parameters, keys.space)
    parameters = {name: parameters[name] for name in spec}
    if not fidelity:
        results.refuse_curves(usable, parameters.values(), [*roles, *parameters.values()])
    # A first draft of the problem, to learn which metrics its limits name.
    draft = declared_problem(spec, goals=goals, constraints=keys.constraints, rows=[])
    for name in draft.metrics:
        metrics[name] = metrics.get(name) or _metric_column(sheet, name, "constraints")
    taken = [*roles, *parameters.values(), *metrics.values()]
    metrics = results.other_metrics(sheet, taken) | metrics
    recorded = replace(sheet, cells=sheet.cells[~diverged]) if diverged.any() else sheet
    numbers, signs = results.read_metrics(recorded, draft, metrics, rejected, units=True)
    settings = read_settings(usable, draft.space, parameters, rejected)
    _require_rows(sheet, len(settings), rejected)

    replicates: dict[Key, dict[float, list[list[float]]]] = defaultdict(dict)
    records = pd.concat([levels, numbers, seconds.fillna(0.0)], axis=1).loc[list(settings)]
    rows = {}
    for params, (level, *record) in zip(
        settings.values(), records.to_numpy().tolist(), strict=True
    ):
        rows[key := draft.space.key(params)] = params
        replicates[key].setdefault(level, []).append(record)
    goal = list(metrics).index(draft.metric)
    ends = {key: _settle_blanks(curve, goal) for key, curve in replicates.items()}
    steps = [literal("", n) for n in sorted({n for curve in replicates.values() for n in curve})]
    finished = [params for key, params in rows.items() if ends[key] >= steps[-1]]
    fidelity = fidelity and {**fidelity, "low": steps[0], "high": steps[-1], "levels": steps}
    problem = declared_problem(
        spec, fidelity=fidelity, goals=goals, constraints=keys.constraints, rows=finished
    )

    notes, file = [*rejected.notes(), *signs, *respelt], sheet.path.name
    if short := len(rows) - len(finished):
        reason = f"{short:,} settings never reach {steps[-1]:g}"
        notes.append(f"{file}, column {level_column}: {reason}; left out")
    if broken := len(finished) - len(problem.space.rows or ()):
        notes.append(f"{file}: {broken:,} settings break a constraint; left out")
    if unused := [column for column in sheet.cells if column not in taken]:
        notes.append(f"{file}: not parameters: {', '.join(map(str, unused))}")
    return Measurements(problem, list(metrics), dict(replicates), notes)


def _diverged_rows(
    sheet: Sheet, fidelity: Any, level: str | None, result: str | None
) -> "pd.Series[bool]":
    """Where runs report, the rows without a finite result, up to the last level that has one."""
    if not (level and result and fidelity.get("reports")):
        return pd.Series(False, sheet.cells.index)
    levels, missing = sheet.numbers(level), sheet.numbers(result).isna()
    spelt = sheet.cells[result].str.fullmatch(r"(?i)|n/?a|none|null|[+-]?(nan|inf|infinity)")
    return missing & spelt & (levels <= levels[~missing].max())


def _settle_blanks(curve: dict[float, list[list[float]]], goal: int) -> float:
    """Drop each blank result that a number follows. The others mean that the run diverged.

    Returns the last level whose outcome is known, which after divergence is any.
    """
    numbers = {n: [r for r in rows if not math.isnan(r[goal])] for n, rows in curve.items()}
    last = max((level for level, rows in numbers.items() if rows), default=0)
    for level, rows in numbers.items():
        if rows:
            curve[level] = rows
        elif level < last:
            del curve[level]
        elif last:  # its time may be blank too
            curve[level] = [[*row[:-1], max(row[-1], numbers[last][0][-1])] for row in curve[level]]
    return math.inf if max(curve) > last else last


def _repeats(sheet: Sheet, column: str, count: str) -> bool:
    """scikit-learn lists the resource of a halving search as a parameter too."""
    return bool(column.startswith("param_") and sheet.numbers(column).equals(sheet.numbers(count)))


def _listed_columns(sheet: Sheet, space: Any) -> dict[str, str]:
    if space is None:
        return {}
    if not isinstance(space, Mapping | list) or not space:
        raise InputError(f"space: expected the parameter columns of {sheet.path}, got {space!r}")
    check_limit(len(space), PARAMETERS, "parameters", "name fewer in space")
    return {
        name: results.parameter_column(sheet, name) or sheet.column(name, f"space.{name}")
        for name in map(str, space)
    }


def _unlisted_columns(sheet: Sheet, constraints: Any, roles: list[str]) -> dict[str, str]:
    check_limit(len(sheet.cells.columns), PARAMETERS, "parameters", "name fewer in space")
    parts, _ = parse_constraints(constraints, list(sheet.cells.columns))
    bounded = [part.names[0] for part in parts if len(part.names) == 1]
    return {column: column for column in inference.parameter_columns(sheet, roles, bounded)}


def _fidelity_column(sheet: Sheet, name: str) -> str:
    found = results.fidelity_columns(sheet, name, ())
    return found[0] if found else sheet.column(name, "fidelity")


def _metric_column(sheet: Sheet, name: str, key: str) -> str:
    if column := results.metric_column(sheet, name):
        return column
    hint = nearest(name, sheet.cells.columns)
    raise InputError(f"{key}: {sheet.path} has no column {name!r}; {hint}")


def _goal_columns(sheet: Sheet, keys: TableKeys, taken: list[str]) -> tuple[Any, dict[str, str]]:
    """The goals, as under ``goals`` in a problem file, and the column of each."""
    if keys.goals is not None:
        if keys.target is not None or keys.direction is not None:
            raise InputError("goals: it takes the place of target and direction; leave those out")
        names = map(str, keys.goals if isinstance(keys.goals, Mapping) else ())
        return keys.goals, {name: _metric_column(sheet, name, "goals") for name in names}
    if keys.target is not None:
        column = _metric_column(sheet, str(keys.target), "target")
    else:
        column = results.unnamed_result(sheet, keys.direction, taken) or _last(sheet, keys, taken)
    scores = results.is_sklearn_score(sheet, column) and (sheet.numbers(column) > 0).any()
    return {column: keys.direction or ("maximize" if scores else "minimize")}, {column: column}


def _last(sheet: Sheet, keys: TableKeys, taken: list[str]) -> str:
    """The result of a table that names none is its last column, unless another may be meant."""
    columns = [column for column in sheet.cells.columns if not results.is_bookkeeping(column)]
    left = [c for c in columns if c not in taken and sheet.numbers(c).notna().any()]
    *others, last = left or sheet.cells.columns
    rivals = [column for column in others if results.sounds_like_score(column)]
    after_it = columns[columns.index(last) + 1 :] if left else []
    if rivals or (
        others and any(sheet.numbers(c).notna().any() for c in after_it if c != keys.cost)
    ):
        raise InputError(
            f"{sheet.path} does not say which of {', '.join([*(rivals or others), last])} is the "
            "result; add it to the problem file, as in "
            f"`target: {results.quoted([*rivals, last][0])}`"
        )
    if keys.direction is None:
        results.check_direction(sheet, last, None)
    return last


def _bounds(given: Mapping[str, Any], levels: "pd.Series[float]") -> Fidelity:
    """Level 0, before any training, costs nothing and so cannot be a fidelity."""
    positive = levels[levels > 0].tolist() or [1.0]
    bounds = parse_fidelity({"low": min(positive), "high": max(positive), **given})
    assert bounds is not None
    return bounds


def _require_rows(sheet: Sheet, count: int, rejected: RejectedRows) -> None:
    if not count:
        first = next(iter(rejected.reasons(1)), "it has only a header")
        raise InputError(f"{sheet.path} has no usable row ({first}); check target and space")


def _one_spelling(sheet: Sheet, columns: dict[str, str], space: Any) -> tuple[Sheet, list[str]]:
    """``Water`` and ``water`` are one choice, unless the space lists the choices itself."""
    cells, notes = sheet.cells.copy(), []
    for name, column in columns.items():
        given = space.get(name) if isinstance(space, Mapping) else None
        if isinstance(given, Mapping) and "choices" in given:
            continue
        if usual := inference.respellings(sheet, column):
            cells[column] = cells[column].map(lambda text, usual=usual: usual.get(text, text))
            pairs = ", ".join(f"{rare} as {common}" for rare, common in list(usual.items())[:12])
            notes.append(f"{sheet.path.name}, column {column}: read {pairs}")
    return (replace(sheet, cells=cells) if notes else sheet), notes


def _infer_space(sheet: Sheet, columns: dict[str, str], space: Any) -> dict[str, Any]:
    """The mapping of the space: what the problem file gives, and the rest from the data."""
    entries = {str(name): v for name, v in space.items()} if isinstance(space, Mapping) else {}
    spec = {}
    for name, column in columns.items():
        if not isinstance(given := entries.get(name) or {}, Mapping):
            raise InputError(f"space.{name}: expected keys such as type, or none; got {given!r}")
        blank_is_choice = isinstance(given.get("choices"), list) and None in given["choices"]
        when = {} if blank_is_choice else inference.infer_condition(sheet, column, columns)
        spec[name] = inference.infer_parameter(sheet, column, {**when, **given})
    return spec


@lru_cache(maxsize=8)
def _load(path: Path, version: object, spelt_keys: str) -> Measurements:
    """With the optimum. Cached, since every run builds its objective."""
    keys = TableKeys(*json.loads(spelt_keys))
    found = measure(read_sheet(path, having=keys.target and str(keys.target)), keys)
    problem = replace(found.problem, live=False, sources=(path, Path(inspect.getfile(TableKeys))))
    means = [found.mean(found.at(row, problem.full_fidelity)) for row in problem.space.rows or ()]
    feasible = [mean for mean in means if mean.value is not None and problem.is_feasible(mean)]
    if not feasible:
        found.notes.append(f"{path.name}: no row keeps {' and '.join(map(str, problem.limits))}")
    elif not problem.other_goals:
        problem = replace(problem, optimum=min(feasible, key=problem.losses).value)
    return replace(found, problem=problem)


def describe(space: Space) -> list[str]:
    """A line a parameter, spelt as under ``space`` in a problem file."""

    def spell(value: Any) -> str:
        if isinstance(value, list) and len(value) > 12:
            return f"[{', '.join(map(spell, value[:12]))}, ... {len(value):,} in all]"
        return json.dumps(value, ensure_ascii=False).removesuffix(".0")

    lines = []
    for name, entry in space.to_dict().items():
        keys = [f"type: {entry.pop('type')}", *(f"{k}: {spell(v)}" for k, v in entry.items())]
        lines.append(f"  {name}: {{{', '.join(keys)}}}")
    return lines


class TableObjective:
    """A setting gives the mean of its replicates or, if ``noisy``, one of them.

    The arguments are the keys of a problem file with ``table``; see docs/data-files.md.

    >>> TableObjective("runs.csv", goals={"yield": "maximize"}, space=["base", "temperature"])
    """

    def __init__(
        self,
        table: str,
        target: str | None = None,
        direction: str | None = None,
        space: dict[str, Any] | list[str] | None = None,
        fidelity: dict[str, Any] | str | None = None,
        cost: str | None = None,
        noisy: bool = False,
        goals: Mapping[str, str] | None = None,
        constraints: Sequence[str] | str | None = None,
        base: str = ".",
        seed: int = 0,
    ) -> None:
        path = Path(base, Path(str(table)).expanduser()).absolute()
        keys = json.dumps([target, direction, space, fidelity, cost, goals, constraints])
        self._found = found = _load(path, version(path), keys)
        self._seed, self._timed = seed, cost is not None
        self.problem = problem = replace(found.problem, noisy=bool(noisy))
        self.target = target
        wanted = ", ".join(f"{goal.direction} {goal.metric}" for goal in problem.goals)
        limits = "".join(f", with {limit}" for limit in problem.limits)
        self.notes = [
            f"{path.name}: {wanted}{limits} over {len(problem.space.rows or ()):,} settings, "
            "in this space:",
            *describe(problem.space),
            *found.notes,
        ]

    def evaluate(self, trial: Trial) -> Outcome:
        found = self._found
        level, start = (trial.fidelity, trial.start) if found.problem.fidelity else (None, None)
        if not (recorded := found.at(trial.params, level)):
            return Outcome(None, "failed", "the table has no such row", 0.0, self._timed)
        drawn = [recorded[trial.seed(self._seed) % len(recorded)]] if self.problem.noisy else []
        outcome = found.mean(drawn or recorded)
        if not self._timed:
            return outcome
        before = found.at(trial.params, start) if start else []
        total, spent = (fmean([r[-1] for r in rows] or [0.0]) for rows in (recorded, before))
        return replace(outcome, seconds=max(total - spent, 0.0), declared=True)

    def score(self, params: Params) -> Score:
        recorded = self._found.at(params, self.problem.full_fidelity)
        return Score(self._found.mean(recorded).value if recorded else None)
