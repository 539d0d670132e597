"""Between the user's losses and the model's targets: warped, capped, standardised and negated.

The model always maximises, and works near unit variance whatever the user's units are.
"""

import math
from dataclasses import dataclass

import numpy as np

from bolab.core.parameters import Array
from bolab.searchers.gp.warps import Map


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
