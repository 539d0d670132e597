"""The model and its Expected Improvement along one parameter, with the others at the chosen point.

EI is kept as its two terms (Jones, Schonlau and Welch 1998). For a belief N(μ, σ²), an incumbent
f⁺ and Z = (μ − f⁺) / σ:  EI = (μ − f⁺) Φ(Z) + σ φ(Z).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import norm

from bolab.core.parameters import Array, Choice, Parameter
from bolab.core.space import Params
from bolab.searchers.gp.acquisitions import Acquisition
from bolab.searchers.gp.surrogate import Surrogate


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


#: The noiseless value of a setting at the full fidelity.
Truth = Callable[[Params], float | None]

_EVEN = np.linspace(0, 1, 161)
#: Late in a search, EI is a spike beside the chosen point, which an even grid would miss.
_BESIDE = np.outer([-1, 1], np.geomspace(2e-5, 0.05, 30)).ravel()


@dataclass(frozen=True)
class Slice:
    #: ``(m,)`` places on the axis, and that of the chosen point; see ``places``.
    x: Array
    chosen: float
    #: The ``(3, m)`` median, low and high, and the ``(m,)`` truth, in the user's units.
    band: Array
    truth: Array | None
    improvement: Improvement
    #: The ``(m,)`` scores of the run's own acquisition, where they are not those of EI.
    scores: Array | None
    #: The ``(n,)`` results so far: their places, their values (NaN if failed), and whether each
    #: lies on this slice at the full fidelity.
    seen_x: Array
    seen_values: Array
    on_slice: NDArray[np.bool_]


def places(parameter: Parameter, units: Array) -> Array:
    """A number stands at its value, a choice at its index, and an unused parameter at NaN."""
    if isinstance(parameter, Choice):
        return np.floor(units * parameter.size)
    return np.array([np.nan if np.isnan(unit) else parameter.decode(unit) for unit in units])


def improvement_at(surrogate: Surrogate, units: Array) -> Improvement:
    mean, variance = surrogate.model.marginals(surrogate.inputs(units))
    return Improvement.of(mean.numpy(), variance.clamp(min=0).sqrt().numpy(), surrogate.best)


def cut(
    surrogate: Surrogate,
    params: Params,
    name: str,
    acquisition: Acquisition | None,
    truth: Truth | None,
) -> Slice:
    space, seen = surrogate.problem.space, surrogate.observations
    parameter, axis = space.free[name], list(space.free).index(name)
    point = np.array(space.encode(params))
    # What a step along this axis switches on stands at its centre.
    line = np.nan_to_num(point, nan=0.5)

    def along(coordinates: Array) -> Array:
        units = np.tile(line, (len(coordinates), 1))
        units[:, axis] = coordinates
        return space.snap(units)

    nearest = along(np.nan_to_num(seen.units[:, axis]))
    on_slice = np.isclose(nearest, seen.units, 0, 1e-9, equal_nan=True).all(1) & (seen.depths == 0)
    wanted = [_EVEN, line[axis] + _BESIDE, line[[axis]], seen.units[on_slice, axis]]
    units = along(np.unique(parameter.snap(np.concatenate(wanted).clip(0, 1))))
    improvement = improvement_at(surrogate, units)
    scores = acquisition.score(surrogate.inputs(units)).numpy() if acquisition else None
    return Slice(
        x=places(parameter, units[:, axis]),
        chosen=float(places(parameter, point[[axis]])[0]),
        band=surrogate.band(units),
        truth=np.array([truth(space.decode(row)) for row in units], float) if truth else None,
        improvement=improvement,
        scores=None if scores is None or _is_ei(scores, improvement.ei) else scores,
        seen_x=places(parameter, seen.units[:, axis]),
        seen_values=surrogate.problem.sign * seen.losses,
        on_slice=on_slice,
    )


def _is_ei(scores: Array, ei: Array) -> bool:
    """EI or its logarithm, whatever the class is called. BoTorch keeps σ above 1e-6."""
    return any(np.allclose(form, ei, rtol=1e-3, atol=1e-5) for form in (scores, np.exp(scores)))
