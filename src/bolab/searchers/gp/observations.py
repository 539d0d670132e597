"""What a model learns from: a history's results and reports as arrays, extended as it grows."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Report, Result, Trial
from bolab.core.space import Key

Rows = NDArray[np.intp]

#: The key of a trial's state for the rung below which it is not stopped.
UNTIL = "until"


@dataclass(frozen=True, slots=True)
class Observation:
    """The named numbers of a trial at one fidelity."""

    trial: Trial
    fidelity: float | None
    numbers: Outcome | Report

    @property
    def failed(self) -> bool:
        return isinstance(self.numbers, Outcome) and self.numbers.failed


@dataclass(frozen=True)
class Metric:
    """A number that a surrogate learns: a goal, a limited metric or a cost."""

    #: Its key in a journalled state.
    name: str
    #: ``sign * value`` is better when lower.
    sign: int
    #: NaN where an observation has no such number.
    read: Callable[[Observation], float]
    #: Whether a failed trial counts as the worst result. Otherwise it is left out.
    counts_failures: bool = True

    @classmethod
    def named(cls, problem: Problem, name: str, sign: int, prefix: str = "") -> "Metric":
        def read(seen: Observation) -> float:
            return math.nan if seen.failed else problem.measured(seen.numbers, name)

        return cls(prefix + name, sign, read)


class Observations:
    """Every result and, with ``rungs``, each trial's first report at or past each lower rung."""

    def __init__(self, problem: Problem, rungs: Sequence[float] = ()) -> None:
        self._problem, self._rungs, self._read = problem, rungs, 0
        self.rows: list[Observation] = []
        #: ``(n, dim)`` coordinates in the unit cube, and how far below the full fidelity each lies.
        self.units: Array = np.empty((0, problem.space.dim))
        self.depths: Array = np.empty(0)
        #: The trials in flight, each with the fidelity that it is sure to reach, and their places.
        self.pending: list[tuple[Trial, float | None]] = []
        self.pending_units, self.pending_depths = self.units, self.depths
        #: A running trial whose report is being decided on. It counts as paused, not as pending.
        self.deciding: int | None = None
        #: The highest rung with an observation, for each repeat of each setting.
        self._passed: dict[tuple[Key, int], float] = {}

    def update(self, history: History) -> None:
        for event in history.log[self._read :]:
            # Another task's results are on a scale of their own: see ``History.related``.
            if isinstance(event, Report) and not history.trials[event.trial].other_task:
                self.add_report(history.trials[event.trial], event.step, event)
            elif isinstance(event, Result) and not event.trial.other_task:
                self._add_result(event.trial, event.outcome)
        self._read = len(history.log)
        if new := self.rows[len(self.depths) :]:
            units, depths = self._locate([(seen.trial, seen.fidelity) for seen in new])
            self.units, self.depths = np.vstack([self.units, units]), np.append(self.depths, depths)
        running = (trial for trial in history.pending.values() if trial.id != self.deciding)
        self.pending = [(trial, self.next_stop(trial)) for trial in running]
        self.pending_units, self.pending_depths = self._locate(self.pending)

    def add_report(self, trial: Trial, step: float, numbers: Outcome | Report) -> bool:
        """Whether it is the trial's first at its rung. Only such a report is kept."""
        below = self._rungs[: bisect_right(self._rungs[:-1], step)]
        if not below or below[-1] <= self._passed.get((trial.key, trial.repeat), 0):
            return False
        self._passed[trial.key, trial.repeat] = below[-1]
        self.rows.append(Observation(trial, below[-1], numbers))
        return True

    def _add_result(self, trial: Trial, outcome: Outcome) -> None:
        if self._rungs and outcome.status == "stopped" and not trial.imported:
            self.add_report(trial, trial.fidelity or 0, outcome)
        else:
            self.rows.append(Observation(trial, trial.fidelity, outcome))

    def next_stop(self, trial: Trial) -> float | None:
        """The fidelity that a running trial is sure to reach."""
        passed = self._passed.get((trial.key, trial.repeat), 0)
        least = (trial.state or {}).get(UNTIL, trial.fidelity or 0)
        return next((r for r in self._rungs if r > passed and r >= least), trial.fidelity)

    def _locate(self, trials: list[tuple[Trial, float | None]]) -> tuple[Array, Array]:
        space = self._problem.space
        units = np.array([space.encode(trial.params) for trial, _ in trials])
        depths = np.array([depth(self._problem, fidelity) for _, fidelity in trials])
        return units.reshape(len(trials), space.dim), depths


def depth(problem: Problem, fidelity: float | None) -> float:
    """0 at the full fidelity and 1 at the lowest, on a log scale."""
    if not problem.fidelity or problem.share(fidelity) >= 1:
        return 0.0
    return math.log(problem.share(fidelity)) / math.log(problem.share(problem.fidelity.low))


def representatives(targets: Array, count: int) -> Rows:
    """At most ``count`` rows: the highest targets fill half, and an even spread the rest."""
    if len(targets) <= count:
        return np.arange(len(targets))
    best, rest = np.split(np.argsort(-targets, kind="stable"), [count // 2])
    evenly = np.linspace(0, len(rest) - 1, count - len(best)).astype(int)
    return np.sort(np.append(best, np.sort(rest)[evenly]))
