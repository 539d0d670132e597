"""Several goals, and limits on metrics: one acquisition from a surrogate for each metric.

A setting scores the log of what it is expected to add to the feasible results, plus the log of its
chance to keep every limit (Gardner et al. 2014). With one goal it adds Expected Improvement, and
with several, hypervolume. Until some result is feasible, the chance alone counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from botorch.acquisition import ExpectedImprovement, LogExpectedImprovement
from botorch.acquisition.analytic import LogProbabilityOfFeasibility
from torch import Tensor

from bolab.core.constraints import Limit
from bolab.core.errors import UnsupportedError
from bolab.core.incumbent import undominated
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, locate
from bolab.searchers.gp.acquisitions import LOG_EI, Acquisition, build_acquisition
from bolab.searchers.gp.botorch_model import MarginalModel
from bolab.searchers.gp.hypervolume import ExpectedHypervolume
from bolab.searchers.gp.observations import Metric
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.gp.warps import Identity, LogGap, Map, Warp, typical_gap

#: Starts the name of a limited metric's surrogate, since a goal's metric may be limited too.
LIMITED = "limit on "
#: How far the reference point lies past the front, in the front's own extents, on every other step.
_NEAR, _FAR = 0.1, 2.0


def require_improvement(acquisition: Recipe) -> None:
    if locate(acquisition["_target_"]) not in (LogExpectedImprovement, ExpectedImprovement):
        raise UnsupportedError(
            f"{acquisition['_target_'].rpartition('.')[2]} does not combine with several goals or "
            "a limit on a metric; use optimizer/acquisition=log_ei"
        )


def further_metrics(problem: Problem) -> list[Metric]:
    """The goals after the first, and then each limited metric once."""
    goals = [Metric.named(problem, goal.metric, goal.sign) for goal in problem.other_goals]
    signs = {limit.metric: limit.sign for limit in problem.limits}
    limited = [Metric.named(problem, name, sign) for name, sign in signs.items()]
    return goals + [replace(metric, name=LIMITED + metric.name) for metric in limited]


@dataclass(frozen=True)
class _Asinh:
    """Linear within ``width`` of ``centre``, and logarithmic beyond, on both sides."""

    centre: float
    width: float

    def forward(self, losses: Array) -> Array:
        return np.arcsinh((losses - self.centre) / self.width)

    def inverse(self, warped: Array) -> Array:
        return np.asarray(self.centre + self.width * np.sinh(warped.clip(-500, 500)))

    def log_slope(self, losses: Array) -> Array:
        return -np.log(np.hypot(losses - self.centre, self.width))


def warp_for(problem: Problem, metric: Metric, chosen: Warp) -> Warp:
    """A warp for a metric that matters over all of its range, not only near its best value.

    It offers more maps than the ``chosen`` one, unless that is none at all. A limited metric gets
    only maps of the whole line, since its bound may lie anywhere.
    """

    def maps(losses: Array) -> Sequence[Map]:
        low, high, gap = float(losses.min()), float(losses.max()), typical_gap(losses)
        # The plain logarithm, under which sizes and times are often sums.
        log = _Asinh(0.0, min(abs(low), abs(high)) / 2 if low > 0 or high < 0 else gap)
        from_best, from_worst = _Asinh(low - gap / 2, gap / 2), _Asinh(high + gap / 2, gap / 2)
        if metric.name.startswith(LIMITED):
            middle = float(np.median(losses))
            both_tails = _Asinh(middle, typical_gap(np.append(np.abs(losses - middle), 0.0)))
            return [log, from_best, Identity(), from_worst, both_tails]
        # The gap to the best value resolves one end of a front, at the cost of the rest.
        own = [] if problem.other_goals and isinstance(chosen, LogGap) else chosen(losses)
        return [log, *own, Identity(), from_worst]

    return chosen if isinstance(chosen, Identity) else maps


class Tradeoff:
    """From the surrogates of the first goal and of ``further_metrics``, on the same results."""

    def __init__(self, surrogates: Sequence[Surrogate]) -> None:
        self._first = first = surrogates[0]
        count, seen = len(first.problem.goals), first.observations
        self._goals, self._limited = surrogates[:count], surrogates[count:]
        # NumPy's floats, since BoTorch would round Python's to float32.
        self._bounds = np.reshape([_bounds(surrogate) for surrogate in self._limited], (-1, 2))
        #: ``(n, metrics)`` targets of the results, and then those believed of the pending trials.
        values = np.column_stack([_judged(surrogate) for surrogate in surrogates])
        full = seen.depths == 0
        if len(seen.pending):
            pending = first.inputs(seen.pending, seen.pending_depths)
            means = [surrogate.model.marginals(pending)[0].numpy() for surrogate in surrogates]
            values = np.vstack([values, np.column_stack(means)])
            full = np.append(full, seen.pending_depths == 0)
        known = np.isfinite(values).all(axis=1)
        known &= full | ~(known & full).any()
        self._rows, self._values = np.flatnonzero(known), values[known, :count]
        self._units: Array = np.vstack([seen.units, seen.pending])[known]
        low, high = self._bounds.T
        limited = values[known, count:]
        self._excess = np.maximum(low - limited, limited - high).clip(0).sum(axis=1)
        self._feasible = feasible = np.flatnonzero(self._excess == 0)
        self._front = feasible[undominated(-self._values[feasible])]

    @property
    def leaders(self) -> Array:
        """The front or, with one goal, the feasible results that are best or nearest to it."""
        if len(self._front) > 1 and len(self._goals) > 1:
            return np.asarray(self._units[self._front[torch.randperm(len(self._front)).numpy()]])
        if not len(self._units):  # every result is advisory
            return self._first.leaders
        return np.asarray(self._units[np.lexsort([-self._values[:, 0], self._excess])[:2]])

    @property
    def answer(self) -> int | None:
        """The index of the feasible result that is best on the first goal, if any."""
        told = [i for i in self._feasible if self._rows[i] < len(self._first.observations.trials)]
        return int(self._rows[max(told, key=lambda i: self._values[i, 0])]) if told else None

    def acquisition(self) -> Acquisition:
        terms: list[Callable[[Tensor], Tensor]] = []
        if len(self._front) and len(self._goals) == 1:
            self._first.best = float(self._values[self._front[0], 0])
            terms.append(build_acquisition(LOG_EI, self._first)().score)
        elif len(self._front):
            unwarp = [partial(_gains, goal) for goal in self._goals]
            volume = ExpectedHypervolume(self._values[self._front], self.reference, unwarp)
            terms.append(partial(self._log_gain, volume))
        if self._limited:
            bounds = [tuple(b if np.isfinite(b) else None for b in pair) for pair in self._bounds]
            model = MarginalModel([surrogate.model for surrogate in self._limited])
            chance = LogProbabilityOfFeasibility(model, dict(enumerate(bounds)))
            terms.append(lambda points: chance(points[:, None]))
        terms = terms or [build_acquisition(LOG_EI, self._first)().score]
        return Acquisition(lambda points: torch.stack([term(points) for term in terms]).sum(0))

    def _log_gain(self, volume: ExpectedHypervolume, points: Tensor) -> Tensor:
        moments = zip(*(goal.model.marginals(points) for goal in self._goals), strict=True)
        return volume(*(torch.stack(parts, dim=1) for parts in moments)).clamp_min(1e-300).log()

    @property
    def reference(self) -> Array:
        """Past the front's worst value of each goal.

        A near point fills the front in, and a far one extends its ends. Nobody has said which
        matters more, so they take turns.
        """
        seen, point = self._first.observations, []
        near = (len(seen.trials) + len(seen.pending)) % 2
        for goal, values in zip(self._goals, self._values.T, strict=True):
            losses = goal.scale.losses(values)
            best, worst = losses[self._front].min(), losses[self._front].max()
            extent = max(worst - best, typical_gap(losses))
            loss = worst + _NEAR * extent if near else max(worst + _FAR * extent, losses.max())
            point.append(goal.scale.targets(np.array([loss]))[0])
        return np.array(point)


def _judged(surrogate: Surrogate) -> Array:
    """A result counts as it was measured, unless a repeat or a standard error has shown noise."""
    if surrogate.observations.noisy or surrogate.joint:
        return surrogate.worth
    return np.where(np.isfinite(surrogate.worth), surrogate.targets, -np.inf)


def _gains(surrogate: Surrogate, targets: Array) -> Array:
    """In ranges of the results, since a product of the user's own units might overflow."""
    losses = surrogate.observations.losses
    return -surrogate.scale.losses(targets) / (float(np.nanmax(losses) - np.nanmin(losses)) or 1.0)


def _bounds(surrogate: Surrogate) -> tuple[float, float]:
    """The lowest and the highest target that keep the limits on a surrogate's metric."""
    sign, low, high = surrogate.metric.sign, -np.inf, np.inf
    values = sign * surrogate.observations.losses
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
