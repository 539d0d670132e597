"""A history's results as arrays, extended as it grows."""

import math

import numpy as np

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem


class Observations:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        #: ``(n, dim)`` coordinates in the unit cube.
        self.units: Array = np.empty((0, problem.space.dim))
        #: Lower is better; NaN for a failed trial.
        self.losses: Array = np.empty(0)
        #: Each result's fidelity as a share of the full one.
        self.shares: Array = np.empty(0)

    def update(self, history: History) -> None:
        if not (new := history.results[len(self.losses) :]):
            return
        problem = self._problem
        values = [math.nan if r.outcome.value is None else r.outcome.value for r in new]
        self.units = np.vstack([self.units, [problem.space.encode(r.trial.params) for r in new]])
        self.losses = np.append(self.losses, problem.sign * np.array(values))
        self.shares = np.append(self.shares, [problem.share(r.trial.fidelity) for r in new])


def representatives(targets: Array, count: int) -> Array | slice:
    """At most ``count`` rows: the best, the latest, and an even spread of the rest."""
    total = len(targets)
    if total <= count:
        return slice(None)
    keep = np.zeros(total, dtype=bool)
    keep[np.argsort(-targets, kind="stable")[: count // 3]] = True
    keep[-(count // 6) :] = True
    rest = np.flatnonzero(~keep)
    keep[rest[np.linspace(0, len(rest) - 1, count - keep.sum()).astype(int)]] = True
    return np.flatnonzero(keep)
