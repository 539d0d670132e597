"""Runs as step functions of cost and of time, grouped by objective."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from bolab.analysis.columns import RUN, RUNS
from bolab.analysis.tabulation import Records, total_seconds
from bolab.core.clock import Clock
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Result, Trial
from bolab.store.manifest import RunOn
from bolab.store.run import COST_TOLERANCE

#: The column of ``trials`` behind each axis of ``curves``.
AXES = {"cost": "total_cost", "wall_seconds": "wall_seconds"}

_COLUMNS = (
    *("trial", "imported", "observations", "cost", "total_cost", "quality", "test_quality"),
    *("eval_seconds", "overhead_seconds", "wall_seconds"),
)
#: Evaluation times of 0, 1 µs, 2 µs, 5 µs, 10 µs and so on, up to 58 days.
ROUND_TIMES = np.array([0.0, *(float(f"{m}e{e}") for e in range(-6, 7) for m in (1, 2, 5))])
#: With several workers the clock bends as evaluations outgrow suggestions. It is replayed at these
#: evaluation times, and is taken to be straight between them.
_KNOTS = ROUND_TIMES[(ROUND_TIMES == 0) | ((ROUND_TIMES >= 1e-5) & (ROUND_TIMES <= 1e3))]
#: A result that is late only by a rounding error is in time.
_SLACK = 1 + 1e-12


@dataclass(frozen=True, eq=False)
class Trace:
    """One run: the quality of its best setting after each result, by cost and by the clock."""

    #: Its row of ``runs``, and its columns of ``trials``.
    run: Any
    columns: dict[str, Any]
    #: Its rows of ``trials``, and its problem as JSON.
    rows: slice
    stored_problem: Any
    #: As JSON, how a baseline went on past its budget.
    run_on: Any = None
    max_time: Any = None
    task: Any = None
    #: The optimum differs by seed, as on BBOB, so only regrets can be set side by side.
    by_regret: bool = False

    @cached_property
    def longer(self) -> "Trace":
        """The run, followed by what it found past its budget if it is a baseline that ran on."""
        if not isinstance(self.run_on, str):
            return self
        on = RunOn.model_validate_json(self.run_on)
        cost, overhead, seconds, quality, test = np.array(on.steps, float).reshape(-1, 5).T
        places = len(self.columns["trial"]) + np.arange(len(cost))
        added = {
            "trial": places,
            "imported": np.zeros(len(cost), bool),
            "observations": places,
            "cost": cost,
            "total_cost": self.end("cost") + cost.cumsum(),
            "quality": quality,
            "test_quality": test,
            "eval_seconds": seconds,
            "overhead_seconds": overhead,
            "wall_seconds": self.end("wall_seconds") + (overhead + seconds).cumsum(),
        }
        columns = {name: np.append(self.columns[name], added[name]) for name in added}
        run = self.run._replace(stop_reason="exhausted") if on.exhausted else self.run
        return replace(self, run=run, columns=columns, run_on=None)

    def head(self, count: int) -> "Trace":
        """Its first results, as a run that is still going."""
        if count >= len(self.losses) - 1:
            return self
        blank = dict.fromkeys(("recommended_quality", "recommended_regret"), math.nan)
        run = self.run._replace(status="running", stop_reason=None, **blank)
        columns = {name: values[:count] for name, values in self.columns.items()}
        return replace(self, run=run, columns=columns, run_on=None)

    @property
    def problem(self) -> Problem | None:
        """None if the run has not begun."""
        return _problem(self.stored_problem) if isinstance(self.stored_problem, str) else None

    @property
    def is_timed(self) -> bool:
        """Results that were run elsewhere have no clock."""
        return not math.isnan(self.end("wall_seconds"))

    @cached_property
    def sign(self) -> int:
        return -1 if self.run.direction == "maximize" else 1

    @cached_property
    def losses(self) -> Array:
        """After 0, 1, 2, ... results. Lower is better, and having nothing to show is infinite."""
        quality = self.columns["quality"] - (self.run.optimum if self.by_regret else 0.0)
        losses = np.concatenate([[np.nan], self.sign * quality])
        return np.where(np.isnan(losses), np.inf, losses)

    @property
    def is_final(self) -> bool:
        """More budget would change nothing: the run failed, or used up its space."""
        return bool(self.run.status == "failed" or self.run.stop_reason == "exhausted")

    def along(self, axis: str) -> Array:
        values: Array = self.columns[AXES[axis]]
        return values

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
        names = ("trial", "cost", "overhead_seconds", "observations", "imported")
        asks, tells = [], []
        for step, (number, cost, overhead, known, imported) in enumerate(
            zip(*(self.columns[name].tolist() for name in names), strict=True)
        ):
            trial = Trial(number, {}, None, (), "", cost, overhead=overhead, imported=imported)
            asks.append(((known, 0, number), trial))
            tells.append(((step, 1, number), Result(trial, _ANY)))
        events: list[Any] = [event for _, event in sorted([*asks, *tells], key=lambda e: e[0])]
        return np.array([_priced_clock(seconds).replay(events) for seconds in eval_times])

    @cached_property
    def _changes(self) -> Any:
        """The steps at which the incumbent's loss changes."""
        return np.flatnonzero(self.losses[1:] != self.losses[:-1])

    @cached_property
    def _milestones(self) -> tuple[Array, Array]:
        """Evaluation times, and for each the clock at every change, at the moment when the first
        worker is left idle, and at the end."""
        knots = _KNOTS if self.run.workers > 1 else np.array([0.0, 1.0])
        last = len(self.losses) - 2
        steps = [*self._changes, max(last + 1 - self.run.workers, 0), last]
        return knots, self.replay(knots.tolist())[:, steps]

    def priced(self, eval_times: Array | None) -> "Priced":
        """The run at each of these evaluation times, or else at the recorded ones."""
        losses = self.losses[[0, *(self._changes + 1)]]
        if eval_times is None:
            end = np.array([self.end("wall_seconds")])
            # A run may end short of its ``max_time``, where no further trial could end within it.
            until = self.max_time if self.run.stop_reason == "max_time" else None
            horizon = end + math.inf if self.is_final else np.fmax(end, until or 0.0)
            return Priced(self.along("wall_seconds")[None, self._changes], losses, end, horizon)
        if len(self.losses) == 1:
            never = np.full(len(eval_times), np.inf)
            return Priced(np.empty((len(never), 0)), losses, np.zeros(len(never)), never)
        knots, clock = self._milestones
        left = (np.searchsorted(knots, eval_times, side="right") - 1).clip(0, len(knots) - 2)
        share = ((eval_times - knots[left]) / np.diff(knots)[left])[:, None]
        times = clock[left] + share * (clock[left + 1] - clock[left])
        wait = math.inf if self.is_final else self._next_cost * eval_times
        horizon = np.maximum(times[:, -2] + wait, times[:, -1])
        return Priced(times[:, :-2], losses, times[:, -1], horizon)

    @property
    def _next_cost(self) -> float:
        """The least that the next trial could have cost: more than was left of the budget."""
        left = self.run.budget - self.end("cost") if self.run.stop_reason == "budget" else 0.0
        costs = self.columns["cost"]
        return float(costs[costs > left + COST_TOLERANCE].min(initial=1.0))


#: A replayed clock takes a trial's time from its cost, and never looks at its outcome.
_ANY = Outcome(None)


@lru_cache(maxsize=64)
def _problem(stored: str) -> Problem:
    return Problem.from_dict(json.loads(stored))


def _priced_clock(seconds: float) -> Clock:
    return Clock(lambda result: result.trial.cost * seconds)


@dataclass(frozen=True)
class Priced:
    """One run at several evaluation times, which are the first axis of each array but losses."""

    #: When the loss changed, the loss before and after each change, and when the run ended.
    times: Array
    losses: Array
    end: Array
    #: The run is known up to this time: even a larger budget would have given no result sooner.
    horizon: Array

    @cached_property
    def events(self) -> Array:
        """The deadlines from which each change of loss counts, and then the ``horizon``."""
        return np.column_stack([self.times / _SLACK, self.horizon * _SLACK + 1e-300])

    def at(self, deadlines: Array) -> tuple[Array, Any]:
        """The loss at each of the ``(eval_times, k)`` deadlines, and whether it was observed."""
        passed = self.events[:, None, :] <= deadlines[:, :, None]
        return self.losses[passed[..., :-1].sum(axis=2)], ~passed[..., -1]


def traces(records: Records) -> Iterator[Trace]:
    columns = {name: records.trials[name].to_numpy() for name in _COLUMNS}
    lengths = records.trials.groupby(RUN, sort=False).size().to_dict()
    runs, start = records.runs.reindex(columns=list(RUNS)).itertuples(index=False), 0
    notes = ("problem", "run_on", "max_time", "task")
    stored = (records.sources.get(name, repeat(None)) for name in notes)
    optima = records.runs.groupby("objective")["optimum"].nunique().to_dict()
    for run, problem, run_on, max_time, task in zip(runs, *stored, strict=False):
        rows = slice(start, start + lengths.get((run.objective, run.optimizer, run.seed), 0))
        own = {name: values[rows] for name, values in columns.items()}
        yield Trace(run, own, rows, problem, run_on, max_time, task, optima[run.objective] > 1)
        start = rows.stop


def reprice(records: Records, eval_time: float) -> Records:
    """The same study, had each full evaluation taken ``eval_time`` seconds."""
    walls, totals = [np.empty(0)], []
    for trace in traces(records):
        price = eval_time if trace.is_timed else math.nan
        walls.append(trace.replay([price])[0])
        seconds = {"eval_seconds": trace.columns["cost"] * price, "wall_seconds": walls[-1]}
        totals.append(total_seconds(trace.columns | seconds))
    wall = np.concatenate(walls)
    priced = (records.trials["cost"] * eval_time).where(~np.isnan(wall))
    trials = records.trials.assign(eval_seconds=priced, wall_seconds=wall)
    changed = {name: [total[name] for total in totals] for name in ("eval_seconds", "wall_seconds")}
    sources = records.sources.assign(max_time=math.nan)
    if "run_on" in sources:
        on = sources["run_on"].map(lambda text: _repriced(text, eval_time), na_action="ignore")
        sources = sources.assign(run_on=on.astype("str"))
    return Records(trials, records.runs.assign(**changed), sources, records.reports)


def _repriced(run_on: str, eval_time: float) -> str:
    on = RunOn.model_validate_json(run_on)
    on.steps = [(step[0], step[1], step[0] * eval_time, *step[3:]) for step in on.steps]
    return on.model_dump_json()


@dataclass(frozen=True, eq=False)
class Cohort:
    """The runs of one objective."""

    objective: str
    #: Every run, by optimiser.
    runs: dict[str, list[Trace]]
    #: The optimiser that each other one is tested against; without it, every pair is tested.
    reference: str | None = None

    @cached_property
    def timed(self) -> "Cohort":
        """Without the optimisers that have no clock."""
        runs = {name: ts for name, ts in self.runs.items() if all(t.is_timed for t in ts)}
        return self if len(runs) == len(self.runs) else replace(self, runs=runs)

    @cached_property
    def title(self) -> str:
        """For a reader who has not seen the config: ``BBOB f8, 4-D`` for ``bbob[task=8]``."""
        if not (task := next((t.task for t in self.traces if isinstance(t.task, str)), None)):
            return self.objective
        name, rest = re.findall(r"([^\[]*)(.*)", self.objective)[0]
        rest = re.sub(r"\b(task|dim)=[^,\]]*,?", "", rest).replace(",]", "]").replace("[]", "")
        comma = "," if re.fullmatch(r"\d+-D", task) else ""
        return f"{'BBOB' if name == 'bbob' else name}{comma} {task} {rest.strip()}".strip()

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
    def by_regret(self) -> bool:
        return any(trace.by_regret for trace in self.traces)

    @cached_property
    def sign(self) -> int:
        """``sign * loss`` is the quality that is shown."""
        return 1 if self.by_regret else min((trace.sign for trace in self.traces), default=1)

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
    def problem(self) -> Problem | None:
        return next((trace.problem for trace in self.traces if trace.problem), None)

    @cached_property
    def seed_places(self) -> dict[int, int]:
        return {seed: i for i, seed in enumerate(sorted({t.run.seed for t in self.traces}))}

    def arrange(self, values: Sequence[Any], missing: Any = math.nan) -> Any:
        """From ``m`` values for each of ``traces``, an ``(m, optimisers, seeds)`` array."""
        count = np.size(values[0]) if values else 1
        arranged = np.full((count, len(self.included), len(self.seed_places)), missing)
        places = {name: place for place, name in enumerate(self.included)}
        for trace, value in zip(self.traces, values, strict=True):
            row, column = places[trace.run.optimizer], self.seed_places[trace.run.seed]
            arranged[:, row, column] = np.ravel(value)
        return arranged

    @property
    def is_a_race(self) -> bool:
        return len(self.included) > 1 and any(trace.end("cost") for trace in self.traces)

    def is_model_based(self, optimizer: str) -> bool:
        runs = (trace.run for trace in self.runs[optimizer])
        return any(run.evaluations and run.model_based for run in runs)

    def regrets(self, optimizer: str, losses: Array) -> Array:
        """From losses whose first axis is the optimiser's seeds; each has its own optimum."""
        optima = np.array([trace.run.optimum for trace in self.included[optimizer].values()])
        regrets = np.maximum(losses.T - (0.0 if self.by_regret else self.sign * optima), 0.0).T
        return np.where(np.isinf(losses), np.inf, regrets)


def cohorts(traces: Iterable[Trace], reference: str | None = None) -> list[Cohort]:
    grouped: dict[str, dict[str, list[Trace]]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        grouped[trace.run.objective][trace.run.optimizer].append(trace)
    return [Cohort(objective, dict(runs), reference) for objective, runs in grouped.items()]
