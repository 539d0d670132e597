"""What a cheap look at a setting is worth, before its full evaluation is paid for.

The model holds a setting's gain over the incumbent at the full fidelity to be N(g, v). A result at
a low rung would explain a part e of v, and move g by √e u, with u standard normal. The best plan
goes on to the full fidelity only if u passes some threshold t, so it is worth

    max over t of   E[EI(g + √e u, v − e); u > t] / (cost of the look + P(u > t) cost of the rest)

in Expected Improvement for each unit of cost. That is the Gittins index of a job in two stages
(Gittins, 1979). With e = 0 it is plain EI per cost, and with e near v a setting that will
probably lose is worth many times that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from bolab.core.parameters import Array
from bolab.core.space import Params
from bolab.searchers.gp.observations import depth
from bolab.searchers.gp.surrogate import Surrogate

#: The values of u that stand for its distribution, the highest first, and their weights.
_LOOKS = np.linspace(6, -4, 41)
_WEIGHTS = np.exp(-(_LOOKS**2) / 2) / np.exp(-(_LOOKS**2) / 2).sum()
#: Only so many settings, those with the most EI, are weighed. It bounds the cost of a step.
_SHORTLIST = 16
_TINY = 1e-12


@dataclass(frozen=True)
class Forecast:
    """The model's view of m settings, at the full fidelity and at k lower rungs."""

    #: Which of the settings that were offered these are.
    rows: list[int]
    #: g and v, each ``(m,)``.
    gain: Array
    variance: Array
    #: e, ``(m, k)``.
    explained: Array

    @classmethod
    def of(
        cls, surrogate: Surrogate, settings: Sequence[Params], rungs: Sequence[float], always: bool
    ) -> Self:
        """Of the most promising ``settings`` and, with ``always``, of the last one."""
        problem, model = surrogate.problem, surrogate.model
        units = np.array([problem.space.encode(params) for params in settings])
        mean, variance = (part.numpy() for part in model.marginals(surrogate.inputs(units)))
        gain = mean - surrogate.best
        order = np.argsort(-_improvement(gain, variance), kind="stable")[:_SHORTLIST]
        rows = sorted({*order.tolist(), *[len(units) - 1] * always})
        depths = [0.0, *(depth(problem, rung) for rung in rungs)]
        count, levels = len(rows), len(depths)
        points = surrogate.inputs(np.repeat(units[rows], levels, axis=0), np.tile(depths, count))
        whole = model.covariance(points).numpy().reshape(count, levels, count, levels)
        blocks = np.einsum("iaib->iab", whole)
        full = blocks[:, 0, 0].clip(_TINY)
        low = np.einsum("iaa->ia", blocks)[:, 1:].clip(_TINY)
        explained = np.minimum(blocks[:, 0, 1:] ** 2 / (low + model.noise), full[:, None])
        return cls(rows, gain[rows], full, explained)

    @property
    def improvement(self) -> Array:
        """The ``(m,)`` Expected Improvement."""
        return _improvement(self.gain, self.variance)

    def worth(self, look: Array | float, rest: Array | float) -> Array:
        """The ``(m, k)`` index, for costs that broadcast to that shape."""
        explained = self.explained[..., None]
        after = _improvement(
            self.gain[:, None, None] + np.sqrt(explained) * _LOOKS,
            self.variance[:, None, None] - explained,
        )
        cost = np.asarray(look)[..., None] + np.asarray(rest)[..., None] * _WEIGHTS.cumsum()
        return np.asarray(((after * _WEIGHTS).cumsum(axis=-1) / cost).max(axis=-1))


def _improvement(gain: Array, variance: Array) -> Array:
    """E max(N(gain, variance), 0). The floor on z keeps it above zero, so that it still ranks."""
    deviation = np.sqrt(variance.clip(_TINY))
    z = np.maximum(gain / deviation, -30)
    return np.asarray(deviation * (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) + z * ndtr(z)))
