"""The runs of one objective that may be compared, and the budget to compare them at."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bolab.analysis.statistics import Sample
from bolab.analysis.traces import Trace
from bolab.core.parameters import Array


@dataclass(frozen=True, eq=False)
class Contest:
    objective: str
    #: Every run, by optimiser.
    runs: dict[str, list[Trace]]

    @cached_property
    def is_provisional(self) -> bool:
        """No run has ended, so those under way are all there is to show."""
        return not self._select(("ok", "failed"))

    @cached_property
    def entrants(self) -> dict[str, dict[int, Trace]]:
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
        return [trace for seeds in self.entrants.values() for trace in seeds.values()]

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
            for optimizer, seeds in self.entrants.items()
        }

    def is_model_based(self, optimizer: str) -> bool:
        runs = (trace.run for trace in self.runs[optimizer])
        return any(run.evaluations and run.model_based for run in runs)

    def regrets(self, optimizer: str, losses: Array) -> Array:
        """From losses whose first axis is the optimiser's seeds; each has its own optimum."""
        optima = np.array([trace.run.optimum for trace in self.entrants[optimizer].values()])
        regrets = np.maximum(losses.T - self.sign * optima, 0.0).T
        return np.where(np.isinf(losses), np.inf, regrets)


def contests(traces: Iterable[Trace]) -> list[Contest]:
    grouped: dict[str, dict[str, list[Trace]]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        grouped[trace.run.objective][trace.run.optimizer].append(trace)
    return [Contest(objective, dict(runs)) for objective, runs in grouped.items()]
