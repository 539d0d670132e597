"""A history's results as arrays, extended as it grows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bolab.core.history import History
from bolab.core.noise import shows_noise
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import STANDARD_ERROR, Result, Trial

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Metric:
    """A number that each result gives, and that a surrogate learns: a goal, a limit or a cost."""

    #: Its key in a journalled state.
    name: str
    #: ``sign * value`` is better when lower.
    sign: int
    #: NaN where a result has no such number.
    read: Callable[[Result], float]
    #: Whether a result without the number counts as the worst one. Otherwise it is left out.
    punishes: bool = True

    @classmethod
    def named(cls, problem: Problem, name: str, sign: int, punishes: bool = True) -> "Metric":
        def read(result: Result) -> float:
            failed = result.outcome.value is None
            return math.nan if failed else problem.measured(result.outcome, name)

        return cls(name, sign, read, punishes)

    @classmethod
    def first_goal(cls, problem: Problem) -> "Metric":
        return cls.named(problem, problem.metric, problem.sign)


class Observations:
    """Without ``joint``, trials below the full fidelity are left out."""

    def __init__(self, problem: Problem, joint: bool = True, metric: Metric | None = None) -> None:
        self._metric = metric or Metric.first_goal(problem)
        self._problem, self._joint, self._read = problem, joint, 0
        self.trials: list[Trial] = []
        #: ``(n, dim)`` coordinates in the unit cube.
        self.units: Array = np.empty((0, problem.space.dim))
        #: Lower is better; NaN for a failed trial.
        self.losses: Array = np.empty(0)
        #: The standard error that each result stated, or 0.
        self.errors: Array = np.empty(0)
        #: Whether each result may be the answer, or only informs the model.
        self.eligible = np.empty(0, dtype=bool)
        #: Whether the results are noisy; None without evidence either way.
        self.noisy: bool | None = None
        #: How far below the full fidelity each result lies; see ``depth``.
        self.depths: Array = np.empty(0)
        #: The coordinates and depths of the trials in flight.
        self.pending, self.pending_depths = self.units, self.depths

    def update(self, history: History) -> None:
        in_flight = list(filter(self._counts, history.pending.values()))
        self.pending, self.pending_depths = self._locate(in_flight)
        new = [result for result in history.results[self._read :] if self._counts(result.trial)]
        if self._read == len(history.results):
            return
        self._read = len(history.results)
        self.noisy = shows_noise(history, self._metric.read)
        if not self._metric.punishes:
            new = [result for result in new if not math.isnan(self._metric.read(result))]
        self.trials += [result.trial for result in new]
        values = [self._metric.read(result) for result in new]
        units, depths = self._locate([result.trial for result in new])
        self.units, self.depths = np.vstack([self.units, units]), np.append(self.depths, depths)
        self.losses = np.append(self.losses, self._metric.sign * np.array(values))
        self.eligible = np.append(self.eligible, [not r.trial.advisory for r in new]).astype(bool)
        own = self._metric.name == self._problem.metric
        errors = [abs(result.outcome.metrics.get(STANDARD_ERROR, 0.0)) * own for result in new]
        self.errors = np.append(self.errors, errors)

    def typical(self, picks: int | None) -> Array:
        """The losses that set the scale: of the model's own picks, only the first and the extremes.

        Later ones crowd around the best. A scale that followed them would flatten the rest of the
        space, and the search would never leave a local optimum.
        """
        keep = ~np.isnan(self.losses)
        if picks is not None:
            keep[np.flatnonzero([trial.origin == "model" for trial in self.trials])[picks:]] = False
            keep[[np.nanargmin(self.losses), np.nanargmax(self.losses)]] = True
        return self.losses[keep]

    def _counts(self, trial: Trial) -> bool:
        return self._joint or self._problem.share(trial.fidelity) >= 1

    def _locate(self, trials: list[Trial]) -> tuple[Array, Array]:
        space = self._problem.space
        units = np.array([space.encode(trial.params) for trial in trials])
        depths = np.array([depth(self._problem, trial.fidelity) for trial in trials])
        return units.reshape(len(trials), space.dim), depths


def depth(problem: Problem, fidelity: float | None) -> float:
    """0 at the full fidelity and 1 at the lowest, on a log scale."""
    if not problem.fidelity or problem.share(fidelity) >= 1:
        return 0.0
    return math.log(problem.share(fidelity)) / math.log(problem.share(problem.fidelity.low))


def representatives(targets: Array, count: int) -> Rows:
    """At most ``count`` rows: the best, the latest, and an even spread of the rest."""
    total = len(targets)
    if total <= count:
        return np.arange(total)
    keep = np.zeros(total, dtype=bool)
    keep[np.argsort(-targets, kind="stable")[: count // 3]] = True
    keep[total - count // 6 :] = True
    rest = np.flatnonzero(~keep)
    keep[rest[np.linspace(0, len(rest) - 1, count - keep.sum()).astype(int)]] = True
    return np.flatnonzero(keep)
