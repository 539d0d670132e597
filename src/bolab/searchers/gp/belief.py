"""The search's own GP, fitted to any history, for the advice, the importance and the slices."""

import numpy as np
import torch

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.gaussian_process import GaussianProcess
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.observations import Metric
from bolab.searchers.gp.settings import ModelSettings
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.gp.warps import LogGap


class Belief:
    """Targets are the results after the warp and standardising. Lower is better."""

    def __init__(self, surrogate: Surrogate) -> None:
        self._surrogate = surrogate
        #: The ``(n, dim)`` coordinates of the results in the unit cube, and their ``(n,)`` targets.
        self.points, self.targets = surrogate.observations.units, -surrogate.targets
        #: The variance of a result around the function.
        self.noise = surrogate.noise

    def mean_and_std(self, points: Array) -> tuple[Array, Array]:
        """Of the noiseless function at ``(m, dim)`` snapped coordinates."""
        with isolated(0):
            mean, variance = self._surrogate.model.marginals(self._surrogate.inputs(points))
        return -mean.numpy(), np.sqrt(variance.numpy().clip(0))

    def covariance(self, points: Array) -> Array:
        """The ``(m, m)`` covariance of the noiseless function."""
        with isolated(0):
            return self._surrogate.model.covariance(self._surrogate.inputs(points)).numpy()

    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and deviation, noise included, that the other results predict for each."""
        with isolated(0):
            half = self._surrogate.model.whiten(torch.eye(len(self.targets)).double()).numpy()
        precision = half.T @ half
        weights = precision.sum(axis=0)
        precision -= np.outer(weights, weights) / weights.sum()
        variance = 1 / precision.diagonal()
        return self.targets - variance * (precision @ self.targets), np.sqrt(variance)

    def to_values(self, targets: Array) -> Array:
        """In the metric's own units."""
        return self._surrogate.metric.sign * self._surrogate.scale.losses(-targets)


def fit_belief(history: History, metric: str | None = None) -> Belief | None:
    """Of a goal, by default the first, at the full fidelity. None without two different values."""
    problem = history.problem
    goal = next(goal for goal in problem.goals if goal.metric == (metric or problem.metric))
    features, settings = Features(problem.space), ModelSettings(fit_steps=10, scale_rows=None)
    kernel = {"_target_": "gpytorch.kernels.MaternKernel", "nu": 2.5}
    if not problem.space.dim:
        return None
    with isolated(0):
        model = GaussianProcess(problem, features, kernel, settings, False)
        named = Metric.named(problem, goal.metric, goal.sign)
        surrogate = Surrogate(problem, named, features, model, LogGap(), settings, False)
        surrogate.observations.update(history)
        losses = surrogate.observations.losses
        if len(set(losses[~np.isnan(losses)])) < 2:
            return None
        surrogate.update(history, None, cautious=False)
    return Belief(surrogate)
