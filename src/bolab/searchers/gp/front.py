"""Several goals, and limits on metrics: which results are feasible, and which of them lead."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from botorch.acquisition.analytic import LogProbabilityOfFeasibility
from torch import Tensor

from bolab.core.constraints import Limit
from bolab.core.incumbent import undominated
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.searchers.gp.acquisitions import Scores
from bolab.searchers.gp.botorch_model import MarginalModel
from bolab.searchers.gp.hypervolume import ExpectedHypervolume
from bolab.searchers.gp.observations import Metric
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.gp.warps import typical_gap

#: Starts the name of a limited metric's surrogate, since a goal's metric may be limited too.
LIMITED = "limit on "
#: How far the reference point lies past the front, in the front's own extents. A near point fills
#: the front in and a far one extends its ends, so they take turns from trial to trial.
_REFERENCE = 0.1, 2.0


def modelled_metrics(problem: Problem) -> list[Metric]:
    """The goals, and then each limited metric once."""
    goals = [Metric.named(problem, goal.metric, goal.sign) for goal in problem.goals]
    signs = {limit.metric: limit.sign for limit in problem.limits}
    return goals + [Metric.named(problem, name, sign, LIMITED) for name, sign in signs.items()]


class Front:
    """From the surrogates of ``modelled_metrics``. A pending trial counts as their means say.

    A result counts as it was measured, unless it is ``noisy`` or of a lower fidelity.
    """

    def __init__(self, surrogates: Sequence[Surrogate], noisy: bool) -> None:
        first = surrogates[0]
        count, seen = len(first.problem.goals), first.observations
        self._goals, self._limited = surrogates[:count], surrogates[count:]
        # NumPy's floats, since BoTorch would round Python's to float32.
        self._bounds = np.reshape([_bounds(surrogate) for surrogate in self._limited], (-1, 2))
        units = np.vstack([seen.units, seen.pending_units])
        full = np.append(seen.depths, seen.pending_depths) == 0
        values = np.full((len(units), len(surrogates)), -np.inf)
        for column, each in zip(values.T, surrogates, strict=True):
            measured = np.isfinite(each.worth) & (each.depths == 0) & (not noisy)
            column[each.rows] = np.where(measured, each.targets, each.worth)
            if seen.pending:
                column[len(seen.rows) :] = each.model.marginals(each.inputs(seen.pending_units))[0]
        known = np.isfinite(values).all(axis=1)
        known &= full | ~(known & full).any()
        low, high = self._bounds.T
        limited = values[:, count:]
        with np.errstate(invalid="ignore"):
            excess = np.maximum(low - limited, limited - high).clip(0).sum(axis=1)
        self._values, feasible = values[:, :count], np.flatnonzero(known & (excess == 0))
        #: Places among the observations and then the pending trials, best on the first goal first.
        self.feasible = feasible[np.argsort(-values[feasible, 0], kind="stable")]
        self._front = self.feasible[undominated(-self._values[self.feasible])]
        self._known = np.flatnonzero(known)
        nearest = self._known[np.lexsort([-values[known, 0], excess[known]])[:2]]
        #: The front or, with one goal, the feasible results that are best or nearest to it.
        self.leaders = units[self._front if count > 1 and len(self._front) > 1 else nearest]
        self.leaders = self.leaders[torch.randperm(len(self.leaders)).numpy()]
        if not known.any():  # every result is advisory
            self.leaders = first.leaders

    @property
    def best(self) -> float:
        """The best feasible target of the first goal."""
        return float(self._values[self.feasible[0], 0])

    def log_feasible(self) -> Scores | None:
        """log P(every limit is kept), where a limited metric is modelled."""
        if not self._limited:
            return None
        bounds = [tuple(b if np.isfinite(b) else None for b in pair) for pair in self._bounds]
        model = MarginalModel([surrogate.model for surrogate in self._limited])
        chance = LogProbabilityOfFeasibility(model, dict(enumerate(bounds)))
        return lambda points: chance(points[:, None])

    def log_gain(self) -> Scores:
        """The logarithm of the hypervolume that a setting is expected to add."""
        unwarp = [partial(_gains, goal) for goal in self._goals]
        volume = ExpectedHypervolume(self._values[self._front], self.reference, unwarp)

        def at(points: Tensor) -> Tensor:
            moments = zip(*(goal.model.marginals(points) for goal in self._goals), strict=True)
            return volume(*(torch.stack(parts, dim=1) for parts in moments)).clamp_min(1e-300).log()

        return at

    @property
    def reference(self) -> Array:
        """Past the front's worst value of each goal."""
        point, reach = [], _REFERENCE[len(self._values) % 2]
        for goal, values in zip(self._goals, self._values.T, strict=True):
            losses = goal.scale.losses(values[self._front])
            extent = max(float(np.ptp(losses)), typical_gap(goal.scale.losses(values[self._known])))
            point.append(goal.scale.targets(np.array([losses.max() + reach * extent]))[0])
        return np.array(point)


def _gains(surrogate: Surrogate, targets: Array) -> Array:
    """In ranges of the results, since a product of the user's own units might overflow."""
    losses = surrogate.losses
    return -surrogate.scale.losses(targets) / (float(np.nanmax(losses) - np.nanmin(losses)) or 1.0)


def _bounds(surrogate: Surrogate) -> tuple[float, float]:
    """The lowest and the highest target that keep the limits on a surrogate's metric."""
    sign, low, high = surrogate.metric.sign, -np.inf, np.inf
    values = sign * surrogate.losses
    for limit in surrogate.problem.limits:
        if LIMITED + limit.metric == surrogate.metric.name:
            target = surrogate.scale.targets(np.array([sign * _border(limit, values)]))[0]
            low, high = (max(low, target), high) if limit.sign == sign else (low, min(high, target))
    return float(low), float(max(high, low + 1e-6))


def _border(limit: Limit, values: Array) -> float:
    """Where results lie on the bound itself, as with ``errors <= 0``, halfway to the other side."""
    if limit.bound not in values:
        return limit.bound
    side = limit.sign if limit.holds(limit.bound) else -limit.sign
    gaps = side * (values - limit.bound)
    return limit.bound + side * float(gaps[gaps > 0].min() if (gaps > 0).any() else 1.0) / 2
