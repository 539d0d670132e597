"""From the user's losses to the model's targets: warped, capped, standardised and negated.

A warp offers one or more increasing maps of the losses so far, and the one under which the GP finds
them likeliest is used. The model always maximises, and works near unit variance whatever the
user's units are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special, stats

from bolab.core.parameters import Array

#: The logarithm's offset in median gaps. A smaller one magnifies the differences among the best.
_OFFSET = 0.6


class Map(Protocol):
    def forward(self, losses: Array) -> Array: ...

    def inverse(self, warped: Array) -> Array: ...

    def log_slope(self, losses: Array) -> Array:
        """The logarithm of the derivative of ``forward``."""


class Warp(Protocol):
    def __call__(self, losses: Array, whole_range: bool) -> Sequence[Map]:
        """With several goals or a limit, the ``whole_range`` matters and not the best end alone."""


def typical_gap(losses: Array) -> float:
    """The median distance from the best loss, among those that differ from it."""
    gaps = np.sort(losses[losses > losses.min()]) - losses.min()
    return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 1.0


class Identity:
    def __call__(self, losses: Array, whole_range: bool) -> Sequence[Map]:
        return [self]

    def forward(self, losses: Array) -> Array:
        return losses

    def inverse(self, warped: Array) -> Array:
        return warped

    def log_slope(self, losses: Array) -> Array:
        return np.zeros_like(losses)


@dataclass(frozen=True)
class _Log:
    best: float
    offset: float

    def forward(self, losses: Array) -> Array:
        return np.log1p((losses - self.best) / self.offset)

    def inverse(self, warped: Array) -> Array:
        return np.asarray(self.best + self.offset * np.expm1(warped.clip(max=500)))

    def log_slope(self, losses: Array) -> Array:
        return -np.log(losses - self.best + self.offset)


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


class LogGap:
    """log(gap to the best + an offset).

    Over a whole range the logarithm may instead be taken from zero, from the worst loss or
    from the median, or not at all. Those maps cover the whole line, since a limit may lie beyond
    every result.
    """

    def __call__(self, losses: Array, whole_range: bool) -> Sequence[Map]:
        low, high, gap = float(losses.min()), float(losses.max()), typical_gap(losses)
        if not whole_range:
            return [_Log(low, _OFFSET * gap)]
        from_zero = _Asinh(0.0, min(abs(low), abs(high)) / 2 if low > 0 or high < 0 else gap)
        from_best, from_worst = _Asinh(low - gap / 2, gap / 2), _Asinh(high + gap / 2, gap / 2)
        middle = float(np.median(losses))
        both_tails = _Asinh(middle, typical_gap(np.append(np.abs(losses - middle), 0.0)))
        return [from_zero, from_best, Identity(), from_worst, both_tails]


@dataclass(frozen=True)
class _Power:
    centre: float
    scale: float
    power: float

    def forward(self, losses: Array) -> Array:
        return np.asarray(stats.yeojohnson((losses - self.centre) / self.scale, self.power))

    def inverse(self, warped: Array) -> Array:
        above = special.inv_boxcox1p(np.abs(warped), self.power)
        below = -special.inv_boxcox1p(np.abs(warped), 2 - self.power)
        return self.centre + self.scale * np.where(warped >= 0, above, below)

    def log_slope(self, losses: Array) -> Array:
        scaled = (losses - self.centre) / self.scale
        return np.asarray((self.power - 1) * np.sign(scaled) * np.log1p(np.abs(scaled)))


class YeoJohnson:
    """The power transforms of Yeo and Johnson (2000) that keep the whole real line."""

    def __call__(self, losses: Array, whole_range: bool) -> Sequence[Map]:
        centre, scale = float(np.median(losses)), typical_gap(losses)
        return [_Power(centre, scale, power) for power in (0.0, 0.5, 1.0, 1.5, 2.0)]


@dataclass(frozen=True)
class Scale:
    warp: Map
    #: Warped losses above this are taken as this.
    ceiling: float
    centre: float
    spread: float

    @classmethod
    def of(cls, losses: Array, warp: Map, cap: float | None, standardize: bool) -> "Scale":
        """``cap`` is how far above the upper quartile a loss may lie, in its gaps to the best."""
        warped = np.sort(warp.forward(losses))
        quartile, ceiling = float(warped[(3 * len(warped) - 1) // 4]), math.inf
        if cap is not None and quartile > warped[0]:
            ceiling = quartile + cap * (quartile - float(warped[0]))
        if not standardize:
            return cls(warp, ceiling, 0.0, 1.0)
        # In units of the range first, since squares overflow and underflow far sooner.
        warped = np.minimum(warped, ceiling)
        extent = float(warped[-1] - warped[0])
        spread = float(((warped - warped[0]) / extent).std()) * extent if extent else 1.0
        return cls(warp, ceiling, float(warped.mean()), spread)

    def targets(self, losses: Array) -> Array:
        """A failed trial (NaN) counts as the worst result, so that the search stays away."""
        targets = (self.centre - np.minimum(self.warp.forward(losses), self.ceiling)) / self.spread
        if (failed := np.isnan(losses)).any():
            targets[failed] = min(targets[~failed].min(), targets[~failed].max() - 1)
        return targets

    def losses(self, targets: Array) -> Array:
        return self.warp.inverse(self.centre - self.spread * targets)

    def variances(self, losses: Array, errors: Array) -> Array:
        """Standard errors of the losses, as variances of the targets."""
        slopes = (self.warp.forward(losses + errors) - self.warp.forward(losses)) / self.spread
        return np.nan_to_num(slopes**2).clip(max=1e6)

    def log_slope(self, losses: Array) -> float:
        """The mean log Jacobian, which makes likelihoods under two scales comparable."""
        return float(np.nanmean(self.warp.log_slope(losses))) - math.log(self.spread)
