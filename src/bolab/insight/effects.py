"""Which parameters matter, and how each acts while the others stay at the answer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.space import Params, Space
from bolab.insight.samples import with_results
from bolab.searchers.gp.belief import Belief, fit_belief

MATTERS, LITTLE, CANNOT_TELL = "matters", "little effect", "cannot tell"

#: The parameters explain the results if together they have this much evidence, times the root of
#: their number: more of them fit more by chance.
_EXPLAINED = 3.5
#: One matters if it has this much, divided by its share: a small effect needs more evidence.
_EVIDENCE = 1.5
#: A parameter with less than this share of the variation has little effect.
_SMALL = 0.05
#: That is said only once the trials span this share of its range.
_SPANNED = 0.75
#: Along a slice, the best values lie within the first share of its height, and the much worse
#: ones beyond the second.
_BEST, _MUCH_WORSE = 0.1, 0.5


@dataclass(frozen=True)
class Effect:
    """One row of ``importance``."""

    parameter: str
    #: ``MATTERS``, ``LITTLE`` or ``CANNOT_TELL``; with the last, the share is NaN.
    verdict: str
    importance: float


def is_explained(history: History, belief: Belief) -> bool:
    """Whether the parameters predict the results clearly better than the results' mean does."""
    names = list(history.problem.space.free)
    return _evidence_for(history, belief, names) >= _EXPLAINED * math.sqrt(len(names))


def _evidence_for(history: History, belief: Belief, names: list[str]) -> float:
    """How much better the results are predicted with these parameters than without them.

    It is the log likelihood ratio of the two models, if their errors follow a Laplace distribution.
    """
    fixed = {name: history.problem.space.free[name].decode(0.5) for name in names}
    blind = (
        replace(r, trial=replace(r.trial, params=r.trial.params | fixed)) for r in history.results
    )
    without = fit_belief(with_results(history.problem, blind))
    if without is None:  # numerical trouble
        return 0.0
    return len(belief.targets) * math.log(_mean_error(without) / _mean_error(belief))


def _mean_error(belief: Belief) -> float:
    """Of predicting each result from the others. The model's own bands play no part in it."""
    return float(np.abs(belief.targets - belief.leave_one_out()).mean()) + 1e-9


def effects(history: History, belief: Belief, explained: bool) -> list[Effect]:
    """The most important first. None matters unless the results are ``explained``."""
    space = history.problem.space
    shares = _shares(space, belief)
    matter = [
        explained
        and share >= _SMALL
        and _evidence_for(history, belief, [name]) >= _EVIDENCE / share
        for name, share in zip(space.free, shares, strict=True)
    ]
    found = []
    for place, (name, share) in enumerate(zip(space.free, shares, strict=True)):
        if matter[place]:
            found.append(Effect(name, MATTERS, share))
        elif any(matter) and _is_ruled_out(space, belief, place, share):
            found.append(Effect(name, LITTLE, share))
        else:
            found.append(Effect(name, CANNOT_TELL, math.nan))
    return sorted(found, key=lambda effect: -np.nan_to_num(effect.importance, nan=_SMALL))


def _shares(space: Space, belief: Belief) -> list[float]:
    """Sobol's total effects (Jansen 1999) on the rank of the GP's mean, summing to one."""
    rng = np.random.default_rng(0)
    draws = space.sample(512, rng)
    base, other = np.split(np.where(np.isnan(draws), rng.random(draws.shape), draws), 2)
    # One parameter moves at a time. Keeping a constraint would move others, and blame this one.
    snap = Space(space.to_dict()).snap
    mean, totals = belief.mean_and_std(snap(base))[0], []
    for axis in np.eye(space.dim, dtype=bool):
        moved, _ = belief.mean_and_std(snap(np.where(axis, other, base)))
        ranks = np.searchsorted(np.sort(mean), [moved, mean])
        totals.append(float(np.mean(np.diff(ranks, axis=0) ** 2)))
    return [total / (sum(totals) or 1.0) for total in totals]


def _is_ruled_out(space: Space, belief: Belief, place: int, share: float) -> bool:
    """A parameter may be flat near the best setting, and steep where no trial has been."""
    parameter, column = list(space.free.values())[place], belief.points[:, place]
    tried = np.unique(column[~np.isnan(column)])
    is_wide = parameter.type != "categorical" and len(tried) > 1 and np.ptp(tried) >= _SPANNED
    return share < _SMALL and bool(is_wide or len(tried) >= parameter.size)


@dataclass(frozen=True)
class Slice:
    """The model along one parameter, at ``m`` of its values."""

    #: Their ``(m,)`` coordinates in the unit interval, in order.
    units: Array
    #: The ``(3, m)`` median and ends of the 95% band of the noiseless value, in the user's units.
    band: Array
    #: Indices of the best values, which for an ordered parameter adjoin, and of much worse ones.
    best: list[int]
    much_worse: list[int]


def slice_along(space: Space, belief: Belief, name: str, centre: Params) -> Slice:
    parameter, place = space.free[name], list(space.free).index(name)
    units = np.unique(parameter.snap(np.linspace(0, 1, 121)))
    points = np.tile(np.nan_to_num(space.encode(centre), nan=0.5), (len(units), 1))
    points[:, place] = units
    mean, std = belief.mean_and_std(points := space.snap(points))
    # Beyond the values that were tried, the model's hope is no finding.
    tried = belief.points[:, place]
    ends = np.abs(units[:, None] - [np.nanmin(tried), np.nanmax(tried)]).argmin(axis=0)
    spanned = np.arange(ends[0], ends[1] + 1)
    lowest = spanned[mean[spanned].argmin()]
    height = (mean - mean[lowest]) / (mean.max() - mean[lowest] or 1.0)
    best = spanned[height[spanned] <= _BEST]
    if parameter.type != "categorical":
        stretches = np.split(best, np.flatnonzero(np.diff(best) > 1) + 1)
        best = next(stretch for stretch in stretches if lowest in stretch)
    is_worse = (height >= _MUCH_WORSE) & (mean - 1.96 * std > mean[lowest])
    return Slice(units, belief.band(points), best.tolist(), np.flatnonzero(is_worse).tolist())
