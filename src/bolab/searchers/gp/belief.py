"""The search's own GP, fitted to any history, for the advice, the importance and the slices."""

import numpy as np
import torch

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.searchers.gp.isolation import NUMERICAL, isolated
from bolab.searchers.gp.observations import Metric, Observations
from bolab.searchers.gp.surrogate import Surrogate


class Belief:
    """Targets are the results after the warp and standardising. Lower is better."""

    def __init__(self, surrogate: Surrogate) -> None:
        self._surrogate = surrogate
        #: The ``(n, dim)`` coordinates of the results in the unit cube, and their ``(n,)`` targets.
        self.points = surrogate.units[surrogate.used]
        self.targets = -surrogate.targets[surrogate.used]
        #: The variance of a result around the function.
        self.noise = surrogate.noise

    def mean_and_std(self, points: Array) -> tuple[Array, Array]:
        """Of the noiseless function at ``(m, dim)`` snapped coordinates."""
        with isolated(0):
            mean, variance = self._surrogate.model.marginals(self._surrogate.inputs(points))
        return -mean.numpy(), np.sqrt(variance.numpy().clip(0))

    def band(self, points: Array) -> Array:
        """The ``(3, m)`` median, low and high of the function's 95% band, in the metric's units."""
        with isolated(0):
            return self._surrogate.band(points)

    def covariance(self, points: Array) -> Array:
        """The ``(m, m)`` covariance of the noiseless function."""
        with isolated(0):
            return self._surrogate.model.covariance(self._surrogate.inputs(points)).numpy()

    def leave_one_out(self) -> Array:
        """The target that the other results predict for each result."""
        with isolated(0):
            half = self._surrogate.model.whiten(torch.eye(len(self.targets)).double()).numpy()
        precision = half.T @ half
        weights = precision.sum(axis=0)
        precision -= np.outer(weights, weights) / weights.sum()
        return np.asarray(self.targets - precision @ self.targets / precision.diagonal())

    def to_values(self, targets: Array) -> Array:
        """In the metric's own units."""
        return self._surrogate.metric.sign * self._surrogate.scale.losses(-targets)


def fit_belief(history: History, metric: str | None = None) -> Belief | None:
    """Of a goal, by default the first. None without two different values.

    It learns from stopped trials too, and predicts for the full fidelity.
    """
    problem, seen = history.problem, Observations(history.problem)
    goal = next(goal for goal in problem.goals if goal.metric == (metric or problem.metric))
    if not problem.space.dim:
        return None
    seen.update(history)
    with isolated(0):
        named = Metric.named(problem, goal.metric, goal.sign)
        surrogate = Surrogate(problem, named, seen, joint=bool(seen.depths.any()))
        if not surrogate.read(history) or np.nanmin(surrogate.losses) == np.nanmax(
            surrogate.losses
        ):
            return None
        try:
            surrogate.update(history, afresh=True)
        except NUMERICAL:
            return None
    return Belief(surrogate)
