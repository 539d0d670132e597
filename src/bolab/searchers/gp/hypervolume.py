"""Expected hypervolume improvement over several goals, each with a model of its own.

Higher is better here. The region that the front does not dominate, above a reference point, is
cut into boxes [l, u]. With independent goals Yⱼ, and Tⱼ(t) = E[max(Yⱼ − t, 0)],

    EHVI = Σ over boxes of Πⱼ (Tⱼ(lⱼ) − Tⱼ(uⱼ))                       (Yang et al. 2019).

The volume counts in the user's units, but a model is normal only in its warped ones, Zⱼ. Between
knots z₀ < z₁ < … the way back is taken as linear, with slopes sᵢ, so that

    Tⱼ at knot k = Σ over i ≥ k of sᵢ (EI(zᵢ) − EI(zᵢ₊₁)),

where EI is the plain Expected Improvement of Zⱼ. Without a warp, that is exact.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bolab.core.parameters import Array

#: Knots beside those at the front's own values, and how far they reach past its best.
_KNOTS, _BEYOND = 12, 2.0
#: Candidates times boxes in one pass, which bounds the memory.
_ELEMENTS = 1_000_000


def expected_improvement(gain: Tensor, sigma: Tensor) -> Tensor:
    """E max(N(gain, σ²), 0) for moments that no BoTorch model holds. It never rounds to zero."""
    z = (gain / sigma).clamp_min(-30)
    density = torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return sigma * (density + 0.5 * z * torch.erfc(-z / math.sqrt(2)))


class ExpectedHypervolume:
    """``front`` is ``(n, k)`` and ``reference`` ``(k,)``, in the models' units.

    ``unwarp`` holds for each goal the rising map from those to the user's.
    """

    def __init__(
        self, front: Array, reference: Array, unwarp: Sequence[Callable[[Array], Array]]
    ) -> None:
        front = front[(front > reference).all(axis=1)]
        lower, upper = boxes(front, reference)
        self._axes = []
        for goal, back in enumerate(unwarp):
            top = front[:, goal].max(initial=reference[goal]) + _BEYOND
            knots = np.union1d(front[:, goal], np.linspace(reference[goal], top, _KNOTS))
            slopes = np.diff(back(np.append(knots, top + 1))) / np.diff(knots, append=top + 1)
            ends = (np.searchsorted(knots, side[:, goal]) for side in (lower, upper))
            self._axes.append(tuple(map(torch.from_numpy, (knots, slopes, *ends))))
        self._size = max(_ELEMENTS // len(lower), 1)

    def __call__(self, mean: Tensor, variance: Tensor) -> Tensor:
        """From ``(m, k)`` moments to ``(m,)`` expected gains of volume."""
        parts = (torch.split(t, self._size) for t in (mean, variance.clamp_min(1e-12).sqrt()))
        return torch.cat([self._gain(*part) for part in zip(*parts, strict=True)])

    def _gain(self, mean: Tensor, sigma: Tensor) -> Tensor:
        volumes = mean.new_ones(())
        for goal, (knots, slopes, lower, upper) in enumerate(self._axes):
            ei = expected_improvement(mean[:, goal] - knots[:, None], sigma[:, goal])  # (knots, m)
            zero = ei.new_zeros(1, ei.shape[1])  # at an infinite knot
            between = -slopes[:, None] * torch.diff(ei, dim=0, append=zero)
            tails = torch.cat([between.flip(0).cumsum(0).flip(0), zero])
            volumes = volumes * (tails[lower] - tails[upper])
        return volumes.sum(0)


def boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """The ``(c, k)`` corners of disjoint boxes that fill what ``front`` leaves undominated.

    There is one for each local bound of Lacour, Klamroth and Fonseca (2017): a lowest corner that
    no point dominates, held in each goal by one defining point. Ranks stand in for the values, so
    that no two are equal.
    """
    count, goals = front.shape
    order = np.argsort(front, axis=0, kind="stable")
    values = np.vstack([reference, np.take_along_axis(front, order, 0), np.full(goals, np.inf)])
    ranks, own, infinite = np.argsort(order, axis=0) + 1, np.eye(goals, dtype=bool), count + 1
    #: ``defining[b, j]`` is the point that holds bound b in goal j; the diagonal is the bound.
    defining: NDArray[np.intp] = np.where(own, 0, infinite)[None]
    for point in ranks[np.argsort(-ranks[:, 0])]:
        beaten = (point > defining[:, own]).all(axis=1)
        old = defining[beaten]
        bound, goal = np.nonzero(point < np.where(own, infinite, old).min(axis=1))
        new = old[bound]
        new[np.arange(len(new)), goal] = point
        defining = np.concatenate([defining[~beaten], new])
    earlier = np.triu(np.ones((goals, goals), dtype=bool), 1)
    upper = np.where(earlier, defining, infinite).min(axis=1)
    return np.take_along_axis(values, defining[:, own], 0), np.take_along_axis(values, upper, 0)
