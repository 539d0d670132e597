"""BoTorch's test functions, with their optimum moved by seed.

Each has no lower value outside its box than inside, so a translation keeps the optimal value.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from botorch.test_functions import Ackley, Branin, Hartmann, Levy, Rosenbrock
from scipy.optimize import minimize

from bolab.core.errors import InputError, nearest
from bolab.core.limits import PARAMETERS
from bolab.core.parameters import Array

#: Each function's class, and the dimensions in which it has a known optimum.
_FUNCTIONS = {
    "ackley": (Ackley, range(1, PARAMETERS + 1)),
    "branin": (Branin, (2,)),
    "hartmann": (Hartmann, (3, 6)),
    "levy": (Levy, range(1, PARAMETERS + 1)),
    "rosenbrock": (Rosenbrock, range(2, PARAMETERS + 1)),
}


def off_centre(units: Array, rng: np.random.Generator) -> Array:
    """A place for an optimum: 0.1 to 0.4 of the box from the centre, in every coordinate.

    A coordinate that is well off the centre keeps its side, which keeps the other basins in view.
    """
    drawn = rng.choice([-1.0, 1.0], len(units))
    side = np.where(np.abs(units - 0.5) > 0.15, np.sign(units - 0.5), drawn)
    return np.asarray(0.5 + side * rng.uniform(0.1, 0.4, len(units)))


@dataclass(frozen=True)
class Landscape:
    function: Any
    low: Array
    high: Array
    #: Where the optimum is, after the translation by ``offset``.
    best: Array
    optimum: float
    offset: Array

    def __call__(self, x: Array) -> float:
        # The public method refuses points outside the box, where a translation looks.
        return float(self.function._evaluate_true(torch.from_numpy(x - self.offset)))

    def shifted(self, rng: np.random.Generator) -> "Landscape":
        width = self.high - self.low
        best = self.low + width * off_centre((self.best - self.low) / width, rng)
        return replace(self, best=best, offset=self.offset + best - self.best)

    def typical_gap(self) -> float:
        """How far above the optimum the best quarter of the box ends."""
        points = np.random.default_rng(0).uniform(self.low, self.high, (256, len(self.low)))
        values = self.function._evaluate_true(torch.from_numpy(points - self.offset))
        return float(values.quantile(0.25)) - self.optimum

    def ranges(self) -> list[dict[str, Any]]:
        bounds = zip(self.low.tolist(), self.high.tolist(), strict=True)
        return [{"type": "float", "low": low, "high": high} for low, high in bounds]


def load_landscape(name: str, dim: int) -> Landscape:
    if name not in _FUNCTIONS:
        raise InputError(f"objective.landscape: unknown {name!r}; {nearest(str(name), _FUNCTIONS)}")
    dims = _FUNCTIONS[name][1]
    if type(dim) is not int or dim not in dims:
        allowed = f"{dims[0]} to {dims[-1]}" if len(dims) > 2 else " or ".join(map(str, dims))
        raise InputError(f"objective.dim: {name} takes {allowed} dimensions, got {dim!r}")
    return _load(name, dim)


@cache
def _load(name: str, dim: int) -> Landscape:
    kind, dims = _FUNCTIONS[name]
    function = kind(dim=dim) if len(dims) > 1 else kind()
    low, high = function.bounds.numpy()
    best = function.optimizers[0].numpy()
    found = Landscape(function, low, high, best, function.optimal_value, np.zeros(dim))
    if not found.optimum:
        return found
    # BoTorch rounds these optima to six figures, which a good search outdoes.
    exact = minimize(found, best, method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-15})
    return replace(found, best=exact.x, optimum=float(exact.fun))
