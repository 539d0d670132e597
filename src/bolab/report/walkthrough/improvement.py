"""Expected Improvement as the sum of its two terms (Jones, Schonlau and Welch 1998).

For a belief N(μ, σ²), an incumbent f⁺ and Z = (μ − f⁺) / σ:  EI = (μ − f⁺) Φ(Z) + σ φ(Z).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm

from bolab.core.parameters import Array


@dataclass(frozen=True)
class Improvement:
    """Each array has the shape of the means. Higher is better."""

    mean: Array
    sigma: Array
    incumbent: float
    #: Φ(Z), the probability of beating the incumbent.
    chance: Array
    exploit: Array
    explore: Array

    @classmethod
    def of(cls, mean: ArrayLike, sigma: ArrayLike, incumbent: float) -> Self:
        mean, sigma = np.asarray(mean, dtype=float), np.asarray(sigma, dtype=float)
        gain = mean - incumbent
        # Without doubt the outcome is certain, which is the limit Z → ±∞.
        z = np.divide(gain, sigma, out=np.where(gain > 0, np.inf, -np.inf), where=sigma > 0)
        chance = np.asarray(norm.cdf(z))
        return cls(mean, sigma, incumbent, chance, gain * chance + 0.0, sigma * norm.pdf(z))

    @property
    def ei(self) -> Array:
        # Far below the incumbent the terms cancel, and rounding could leave less than nothing.
        return np.maximum(self.exploit + self.explore, 0.0)
