"""Earlier searches on other tasks. Their scores are on scales of their own, so only ranks count."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from bolab.core.constraints import Limit
from bolab.core.parameters import Array, Choice, Parameter
from bolab.core.problem import DIRECTIONS, Goal, Problem
from bolab.core.records import Result
from bolab.core.space import Params, Space

#: The most results that are kept of one search.
KEPT = 300
#: The most best settings that an optimiser without a model of related searches tries first.
TRIED_FIRST = 5


class Measurement(NamedTuple):
    """One result of an earlier search, under the names of today's problem."""

    params: Params
    #: Better in the direction of today's metric of that name. None for a failure.
    metrics: Mapping[str, float] | None
    #: How far the run went, in any unit. A run that was stopped ranks behind those that went on.
    progress: float = 1.0


@dataclass(frozen=True)
class RelatedSearch:
    """A search on another task. A rank runs from 0 for the best to 1; failures come last."""

    name: str
    #: Best first. A value may lie outside today's range, and an unknown one is absent.
    settings: list[Params]
    #: Of each setting as a whole: by today's limits, and then by its mean rank on the goals.
    ranks: list[float]
    #: With several metrics, the ranks on each of ``Problem.metrics``; None where not measured.
    metric_ranks: list[list[float | None]]

    def units(self, space: Space) -> Array:
        """The settings' ``(n, dim)`` coordinates, which may leave the cube. NaN is unknown."""
        columns = [_coordinates(p, name, self.settings) for name, p in space.free.items()]
        return np.array(columns, dtype=float).reshape(space.dim, len(self.settings)).T


def _coordinates(parameter: Parameter, name: str, settings: list[Params]) -> list[float]:
    """A number that is not among an ordinal's choices lies between its neighbours."""
    values = [params.get(name, math.nan) for params in settings]
    if isinstance(parameter, Choice) and is_numeric(parameter):
        cells = sorted((choice, parameter.encode(choice)) for choice in parameter.choices)
        return list(np.interp(values, *np.array(cells).T))
    known = (name in params for params in settings)
    return [parameter.encode(v) if has else v for v, has in zip(values, known, strict=True)]


def is_numeric(parameter: Choice) -> bool:
    return parameter.type == "ordinal" and all(type(c) in (int, float) for c in parameter.choices)


def with_goal(text: str) -> tuple[str, Goal | None]:
    """A path, and the goal that may follow it, as in ``june.csv:accuracy:maximize``."""
    path, *goal = text.rsplit(":", 2)
    return (path, Goal(*goal)) if len(goal) == 2 and goal[1] in DIRECTIONS else (text, None)


def ranking_sign(problem: Problem, metric: str) -> int:
    """``sign * value`` is what is ranked: that of the metric's goal, or else of its first limit."""
    both: list[Goal | Limit] = [*problem.goals, *problem.limits]
    return next(each.sign for each in both if each.metric == metric)


def ranked(name: str, results: Sequence[Measurement], problem: Problem) -> RelatedSearch | None:
    """The search that gave these results, or None if they do not tell any two settings apart."""
    furthest: dict[object, float] = {}
    keys = [problem.space.key(result.params) for result in results]
    for key, result in zip(keys, results, strict=True):
        furthest[key] = max(result.progress, furthest.get(key, -math.inf))
    results = [r for key, r in zip(keys, results, strict=True) if r.progress == furthest[key]]
    if len(furthest) < 2:
        return None

    failed = np.array([result.metrics is None for result in results])
    short = np.where(failed, 0.0, [-result.progress for result in results])
    values = {
        metric: np.array([(result.metrics or {}).get(metric, math.nan) for result in results])
        for metric in problem.metrics
    }
    ranks = np.full((len(values), len(results)), math.nan)
    for row, (metric, numbers) in zip(ranks, values.items(), strict=True):
        losses, known = ranking_sign(problem, metric) * numbers, failed | ~np.isnan(numbers)
        row[known] = _ranks(failed[known], short[known], np.nan_to_num(losses[known]))
    broken = sum((c.sign * (values[c.metric] - c.bound) > 0 for c in problem.limits), 0 * short)
    on_goals = np.nan_to_num(ranks[: len(problem.goals)], nan=0.5).mean(axis=0)
    overall = _ranks(failed, broken, on_goals)
    if not np.ptp(overall):
        return None

    order = np.argsort(overall, kind="stable")
    if len(order) > KEPT:  # the best fill half, and an even spread the rest
        spread = np.linspace(KEPT // 2, len(order) - 1, KEPT // 2).astype(int)
        order = order[np.append(np.arange(KEPT // 2), spread)]
    apart = ranks[:, order].tolist() if len(ranks) > 1 else []
    return RelatedSearch(
        name,
        [results[place].params for place in order],
        overall[order].tolist(),
        [[None if math.isnan(rank) else rank for rank in row] for row in apart],
    )


def _ranks(*keys: Array) -> Array:
    """Strictly between 0 and 1, by the first key, then by the next. Ties share their mean."""
    rows = np.column_stack(keys)
    _, group, sizes = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    middles = np.cumsum(sizes) - (sizes - 1) / 2
    return np.asarray(np.round(middles[group] / (len(rows) + 1), 7))


def other_tasks(results: Iterable[Result], problem: Problem) -> list[RelatedSearch]:
    """One search for each other task among a run's own results, as from before an edit."""
    groups: dict[str | None, list[Result]] = {}
    for result in results:
        groups.setdefault(result.code, []).append(result)
    found = []
    for group in groups.values():
        name = f"trials {group[0].trial.id} to {group[-1].trial.id}"
        if source := next((r.outcome.source for r in group if r.trial.imported), None):
            name = f"{PurePath(source).name}[{name}]"
        measured = [_measurement(result, problem) for result in group]
        found.append(ranked(name, measured, problem))
    return list(filter(None, found))


def _measurement(result: Result, problem: Problem) -> Measurement:
    trial, outcome = result.trial, result.outcome
    metrics = {name: problem.measured(outcome, name) for name in problem.metrics}
    return Measurement(
        trial.params, None if outcome.failed else metrics, problem.share(trial.fidelity)
    )


def filled(space: Space, units: Array) -> Array:
    """Coordinates within the cube. One that is unknown is its default, or else the middle."""
    middle = np.nan_to_num(space.encode(space.defaults), nan=0.5)
    return np.where(np.isnan(units), middle, units).clip(0, 1)


def best_settings(searches: Sequence[RelatedSearch], space: Space) -> list[Params]:
    """The best setting of each of the first few searches, in today's space and without repeats."""
    found = {}
    for search in searches[:TRIED_FIRST]:
        best, units = search.settings[0], filled(space, search.units(space)[0])
        if space.rows is not None:
            params = space.rows[int(space.row_distances(units).argmin())]
        else:
            params = space.nearest(space.decode(units.tolist()))
            if best.keys() == params.keys() and _is_allowed(space, best):
                params = best  # as it was run, not rounded through the cube
        found[space.key(params)] = params
    return list(found.values())


def _is_allowed(space: Space, params: Params) -> bool:
    choices = ((n, p) for n, p in space.parameters.items() if isinstance(p, Choice) and n in params)
    return space.contains(params) and all(params[name] in p.choices for name, p in choices)
