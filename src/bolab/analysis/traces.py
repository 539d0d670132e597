"""Runs as step functions of cost and of time, grouped by objective."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bolab.analysis.columns import RUN
from bolab.analysis.statistics import Sample
from bolab.analysis.tabulation import Records, total_seconds
from bolab.core.clock import Clock
from bolab.core.parameters import Array
from bolab.core.records import Outcome, Result, Trial
from bolab.store.run import COST_TOLERANCE

#: The column of ``trials`` behind each axis of ``curves``.
AXES = {"cost": "total_cost", "wall_seconds": "wall_seconds"}

_COLUMNS = (
    *("trial", "observations", "cost", "total_cost", "quality", "test_quality"),
    *("eval_seconds", "overhead_seconds", "wall_seconds"),
)
#: With several workers the clock bends as evaluations outgrow suggestions; it is replayed here.
_KNOTS = np.concatenate([[0.0], np.logspace(-5, 3, 25)])


@dataclass(frozen=True, eq=False)
class Trace:
    #: Its row of ``runs``, and its columns of ``trials``.
    run: Any
    columns: dict[str, Array]

    @cached_property
    def sign(self) -> int:
        return -1 if self.run.direction == "maximize" else 1

    @cached_property
    def losses(self) -> Array:
        """After 0, 1, 2, ... results. Lower is better, and having nothing to show is infinite."""
        losses = np.concatenate([[np.nan], self.sign * self.columns["quality"]])
        return np.where(np.isnan(losses), np.inf, losses)

    @property
    def is_final(self) -> bool:
        """More budget would change nothing: the run failed, or used up its space."""
        return bool(self.run.status == "failed" or self.run.stop_reason == "exhausted")

    def along(self, axis: str) -> Array:
        return self.columns[AXES[axis]]

    def end(self, axis: str) -> float:
        return float(self.along(axis)[-1]) if len(self.losses) > 1 else 0.0

    def count(self, axis: str, x: Any) -> Any:
        """How many results had come by ``x``."""
        slack = COST_TOLERANCE if axis == "cost" else 0.0
        return np.searchsorted(self.along(axis), x + slack, side="right")

    def at(self, axis: str, x: Any) -> Any:
        return self.losses[self.count(axis, x)]

    def replay(self, eval_times: Sequence[float]) -> Array:
        """The ``(eval_times, results)`` clock readings, had a full evaluation taken so long."""
        names = ("trial", "cost", "overhead_seconds", "observations")
        asks, tells = [], []
        for step, (number, cost, overhead, known) in enumerate(
            zip(*(self.columns[name].tolist() for name in names), strict=True)
        ):
            trial = Trial(number, {}, None, (), "", cost, overhead=overhead)
            asks.append(((known, 0, number), trial))
            tells.append(((step, 1, number), Result(trial, _ANY)))
        events: list[Any] = [event for _, event in sorted([*asks, *tells], key=lambda e: e[0])]
        return np.array([_priced_clock(seconds).replay(events) for seconds in eval_times])

    @cached_property
    def _milestones(self) -> tuple[Array, Array, Array]:
        """Prices; the clock at each, when the incumbent changes, when the first worker is left
        idle, and at the end; and the loss after each change."""
        knots = _KNOTS if self.run.workers > 1 else np.array([0.0, 1.0])
        changes = np.flatnonzero(self.losses[1:] != self.losses[:-1])
        last = len(self.losses) - 2
        steps = [*changes, max(last + 1 - self.run.workers, 0), last]
        return knots, self.replay(knots.tolist())[:, steps], self.losses[[0, *(changes + 1)]]

    def priced(self, eval_times: Array) -> "Priced":
        if len(self.losses) == 1:
            never = np.full(len(eval_times), np.inf)
            return Priced(np.empty((len(never), 0)), self.losses, np.zeros(len(never)), never)
        knots, clock, losses = self._milestones
        left = (np.searchsorted(knots, eval_times, side="right") - 1).clip(0, len(knots) - 2)
        share = ((eval_times - knots[left]) / np.diff(knots)[left])[:, None]
        times = clock[left] + share * (clock[left + 1] - clock[left])
        horizon = times[:, -2] + self._next_cost * eval_times
        return Priced(times[:, :-2], losses, times[:, -1], np.maximum(horizon, times[:, -1]))

    def recorded(self) -> "Priced":
        """As ``priced``, at the evaluation times that were recorded."""
        end = np.array([self.end("wall_seconds")])
        horizon = end + math.inf if self.is_final else end
        return Priced(self.along("wall_seconds")[None], self.losses, end, horizon)

    @property
    def _next_cost(self) -> float:
        """The least that one more trial could have cost, given that it did not fit the budget."""
        if self.is_final:
            return math.inf
        left = self.run.budget - self.end("cost") if self.run.stop_reason == "budget" else 0.0
        costs = self.columns["cost"]
        return float(costs[costs > left + COST_TOLERANCE].min(initial=1.0))


_ANY = Outcome(None)


def _priced_clock(seconds: float) -> Clock:
    return Clock(lambda result: result.trial.cost * seconds)


@dataclass(frozen=True)
class Priced:
    """One run at several evaluation times, which are the first axis of each array but losses."""

    times: Array
    losses: Array
    end: Array
    #: Before this time, a run with a larger budget could have had no further result.
    horizon: Array

    def at(self, deadlines: Array) -> tuple[Array, Any]:
        """The loss at each of the ``(eval_times, k)`` deadlines, and whether it was observed."""
        counts = (self.times[:, None, :] <= deadlines[:, :, None]).sum(axis=2)
        return self.losses[counts], deadlines <= self.horizon[:, None]


def traces(records: Records) -> Iterator[Trace]:
    columns = {name: records.trials[name].to_numpy() for name in _COLUMNS}
    lengths = records.trials.groupby(RUN, sort=False).size().to_dict()
    start = 0
    for run in records.runs.loc[:, :"error"].itertuples(index=False):
        end = start + lengths.get((run.objective, run.optimizer, run.seed), 0)
        yield Trace(run, {name: values[start:end] for name, values in columns.items()})
        start = end


def reprice(records: Records, eval_time: float) -> Records:
    """The same study, had each full evaluation taken ``eval_time`` seconds."""
    walls, totals = [np.empty(0)], []
    for trace in traces(records):
        walls.append(trace.replay([eval_time])[0])
        seconds = {"eval_seconds": trace.columns["cost"] * eval_time, "wall_seconds": walls[-1]}
        totals.append(total_seconds(trace.columns | seconds))
    trials = records.trials.assign(
        eval_seconds=records.trials["cost"] * eval_time, wall_seconds=np.concatenate(walls)
    )
    changed = {name: [total[name] for total in totals] for name in ("eval_seconds", "wall_seconds")}
    return replace(records, trials=trials, runs=records.runs.assign(**changed))


@dataclass(frozen=True, eq=False)
class Cohort:
    objective: str
    #: Every run, by optimiser.
    runs: dict[str, list[Trace]]

    @cached_property
    def is_provisional(self) -> bool:
        """No run has ended, so those under way are all there is to show."""
        return not self._select(("ok", "failed"))

    @cached_property
    def included(self) -> dict[str, dict[int, Trace]]:
        """The runs that count, by optimiser and seed. A failed run counts."""
        return self._select(("running",) if self.is_provisional else ("ok", "failed"))

    def _select(self, statuses: tuple[str, ...]) -> dict[str, dict[int, Trace]]:
        chosen = {
            optimizer: {trace.run.seed: trace for trace in traces if trace.run.status in statuses}
            for optimizer, traces in self.runs.items()
        }
        return {optimizer: seeds for optimizer, seeds in chosen.items() if seeds}

    @cached_property
    def traces(self) -> list[Trace]:
        return [trace for seeds in self.included.values() for trace in seeds.values()]

    @cached_property
    def sign(self) -> int:
        return min((trace.sign for trace in self.traces), default=1)

    @cached_property
    def metric(self) -> str:
        return next((t.run.metric for t in self.traces if isinstance(t.run.metric, str)), "value")

    @cached_property
    def has_optimum(self) -> bool:
        return any(not math.isnan(trace.run.optimum) for trace in self.traces)

    @cached_property
    def budget(self) -> float:
        """The largest budget that every run was given."""
        if self.is_provisional:
            return min((trace.end("cost") for trace in self.traces), default=math.nan)
        given = [trace.run.budget for trace in self.traces if not math.isnan(trace.run.budget)]
        return float(min(given, default=max(trace.end("cost") for trace in self.traces)))

    @cached_property
    def finals(self) -> dict[str, Sample]:
        """Each run's loss at the common budget."""
        return {
            optimizer: {seed: trace.at("cost", self.budget) for seed, trace in seeds.items()}
            for optimizer, seeds in self.included.items()
        }

    def is_model_based(self, optimizer: str) -> bool:
        runs = (trace.run for trace in self.runs[optimizer])
        return any(run.evaluations and run.model_based for run in runs)

    def regrets(self, optimizer: str, losses: Array) -> Array:
        """From losses whose first axis is the optimiser's seeds; each has its own optimum."""
        optima = np.array([trace.run.optimum for trace in self.included[optimizer].values()])
        regrets = np.maximum(losses.T - self.sign * optima, 0.0).T
        return np.where(np.isinf(losses), np.inf, regrets)


def cohorts(traces: Iterable[Trace]) -> list[Cohort]:
    grouped: dict[str, dict[str, list[Trace]]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        grouped[trace.run.objective][trace.run.optimizer].append(trace)
    return [Cohort(objective, dict(runs)) for objective, runs in grouped.items()]
