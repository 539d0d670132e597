"""BoTorch's test functions, with their optimum moved by seed."""

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from botorch.exceptions import UnsupportedError
from botorch.test_functions import (
    multi_fidelity,
    multi_objective,
    multi_objective_multi_fidelity,
    sensitivity_analysis,
    synthetic,
)
from scipy.optimize import Bounds, minimize

from bolab.core.errors import InputError, nearest
from bolab.core.limits import PARAMETERS
from bolab.core.parameters import Array

FUNCTIONS: dict[str, Any] = {
    name: kind
    for module in (
        *(synthetic, multi_objective, multi_fidelity),
        *(multi_objective_multi_fidelity, sensitivity_analysis),
    )
    for name, kind in inspect.getmembers(module, inspect.isclass)
    if kind.__module__ == module.__name__ and not inspect.isabstract(kind)
}
#: These have no better value outside their box than inside, so a translation keeps the optimum.
TRANSLATABLE = {
    *("Ackley", "Beale", "Branin", "Bukin", "Cosine8", "DixonPrice", "DropWave", "Griewank"),
    *("Hartmann", "Levy", "Powell", "Rastrigin", "Rosenbrock", "Shekel", "SixHumpCamel"),
    *("StyblinskiTang", "ThreeHumpCamel"),
}
#: Their fronts run through the middle of most ranges.
_CENTRED = {"C2DTLZ2", *(f"DTLZ{n}" for n in range(1, 6)), *(f"DH{n}" for n in range(1, 5))}
#: The last inputs of a multi-fidelity function, at the values that give its full fidelity.
_FULL_FIDELITY = {
    **dict.fromkeys(["AugmentedBranin", "AugmentedHartmann", "MOMFBraninCurrin", "MOMFPark"], (1,)),
    **dict.fromkeys(["BoreholeMultiFidelity", "WingWeightMultiFidelity"], (0,)),
    "AugmentedRosenbrock": (1, 1),
}
#: Where BoTorch's stated optimum can be beaten: the best that differential evolution finds.
_BEST_KNOWN = {
    "PressureVessel": 5799.9411,
    "SpeedReducer": 2996.3481649,
    "TensionCompressionString": 0.0126652327,
    "WeldedBeamSO": 1.587077512,
}
#: Below so many inputs, BoTorch builds a function that is constant or cannot be evaluated.
_LEAST_DIM = {"Rosenbrock": 2, "Powell": 4, "AugmentedRosenbrock": 4, "MW7": 2}
#: For a function that has no dimension by default.
_DIM = 6


def instance_generator(seed: int) -> np.random.Generator:
    """Apart from every searcher's stream, so that no first trial is related to the optimum."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 0)))


def off_centre(units: Array, rng: np.random.Generator) -> Array:
    """A place for an optimum: 0.1 to 0.4 of the box from the centre, in every coordinate.

    A coordinate that is well off the centre keeps its side, which keeps the other basins in view.
    """
    drawn = rng.choice([-1.0, 1.0], len(units))
    side = np.where(np.abs(units - 0.5) > 0.15, np.sign(units - 0.5), drawn)
    return np.asarray(0.5 + side * rng.uniform(0.1, 0.4, len(units)))


@dataclass(frozen=True)
class Landscape:
    name: str
    function: Any
    low: Array
    high: Array
    #: Where the optimum is once moved, and its value; None where that is not known.
    best: Array | None
    optimum: float | None
    #: The function is translated by ``offset``, or else its ranges are stretched by ``odds``.
    offset: Array | float = 0.0
    odds: Array | None = None

    def __call__(self, x: Array) -> float:
        return float(self.values(x)[0])

    def values(self, x: Array) -> Array:
        """One for each goal."""
        # The space has checked x already, and BoTorch's own check takes as long as the function.
        return np.ravel(self.function._evaluate_true(self._inputs(x)).numpy())

    def slack(self, x: Array) -> Array:
        """One for each constraint, which holds from zero up."""
        if not hasattr(self.function, "num_constraints"):
            return np.empty(0)
        return np.ravel(self.function.evaluate_slack_true(self._inputs(x)).numpy())

    def _inputs(self, x: Array) -> torch.Tensor:
        if self.odds is not None:
            units = (x - self.low) / (self.high - self.low)
            units = self.odds * units / (self.odds * units + 1 - units)
            stretched = (self.low + units * (self.high - self.low)).clip(self.low, self.high)
            x = np.where(self.odds == 1, x, stretched)
        return torch.from_numpy(np.append(x - self.offset, _FULL_FIDELITY.get(self.name, ()))[None])

    def shifted(self, rng: np.random.Generator) -> "Landscape":
        """With the optimum moved, as far as its place is known.

        A stretch multiplies the odds u / (1 − u) of each unit coordinate. That maps the box onto
        itself smoothly, so it keeps the optimal value and the front, but cannot move a face.
        """
        if self.best is None:
            return self
        width = self.high - self.low
        old = (self.best - self.low) / width
        new = off_centre(old, rng)
        if self.name in TRANSLATABLE:
            best = self.low + width * new
            return replace(self, best=best, offset=self.offset + best - self.best)
        inside = (np.abs(old - 0.5) < 0.499) & np.isin(
            range(len(old)), self.function.continuous_inds
        )
        odds = np.divide(old * (1 - new), (1 - old) * new, out=np.ones_like(old), where=inside)
        return replace(self, best=self.low + width * np.where(inside, new, old), odds=odds)

    def typical_gap(self) -> float:
        """How far above the optimum the best quarter of the box ends."""
        assert self.optimum is not None
        points = np.random.default_rng(0).uniform(self.low, self.high, (256, len(self.low)))
        values = self.function.evaluate_true(torch.from_numpy(points - self.offset))
        return float(values.quantile(0.25)) - self.optimum

    def ranges(self) -> list[dict[str, Any]]:
        whole = self.function.discrete_inds
        return [
            {"type": "int", "low": int(low), "high": int(high)}
            if index in whole
            else {"type": "float", "low": low, "high": high}
            for index, (low, high) in enumerate(
                zip(self.low.tolist(), self.high.tolist(), strict=True)
            )
        ]


def load_landscape(
    name: str, dim: int | None, goals: int | None = None, seed: int | None = None
) -> Landscape:
    """A function by its name, in any letter case. ``seed`` is for one that moves itself."""
    spellings = {known.lower(): known for known in FUNCTIONS}
    if not (known := spellings.get(str(name).lower())):
        raise InputError(f"unknown test function {name!r}; {nearest(str(name).lower(), spellings)}")
    least = _LEAST_DIM.get(known, 1)
    if dim is not None and (type(dim) is not int or not least <= dim <= PARAMETERS):
        allowed = f"{least} to {PARAMETERS}"
        raise InputError(f"objective.dim: {name} takes {allowed} dimensions, got {dim!r}")
    if known == "Gsobol" and dim not in (None, 6, 8, 15):  # BoTorch has coefficients for these only
        raise InputError(f"objective.dim: {name} takes 6, 8 or 15 dimensions, got {dim!r}")
    moves_itself = "randomize_optimum" in inspect.signature(FUNCTIONS[known]).parameters
    try:
        found = _load(known, dim, goals, seed if moves_itself else None)
    except (ValueError, AssertionError, NotImplementedError, UnsupportedError) as error:
        key = "dim" if goals is None else "goals" if dim is None else "dim or goals"
        raise InputError(f"objective.{key}: {name} refuses this size: {error}") from None
    sizes = {"dim": (dim, found.function.dim), "goals": (goals, found.function.num_objectives)}
    for key, (given, fixed) in sizes.items():
        if given not in (None, fixed):
            noun = "dimensions" if key == "dim" else "goals"
            raise InputError(f"objective.{key}: {name} takes {fixed} {noun}, got {given!r}")
    return found


def _stated(function: Any, name: str) -> Any:
    """An attribute that BoTorch gives for only some functions, or None."""
    with suppress(AttributeError, NotImplementedError):
        return getattr(function, name)
    return None


@cache
def _load(name: str, dim: int | None, goals: int | None, seed: int | None) -> Landscape:
    kind = FUNCTIONS[name]
    takes = inspect.signature(kind).parameters
    if dim is None and "dim" in takes:
        usual = takes["dim"].default
        dim = max(usual if isinstance(usual, int) else _DIM, _LEAST_DIM.get(name, 1))
    offered = {"dim": dim, "num_objectives": goals, "randomize_optimum": seed is not None}
    keys = {key: value for key, value in offered.items() if key in takes and value is not None}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed or 0)
        function = kind(**keys)
    free = function.dim - len(_FULL_FIDELITY.get(name, ()))
    low, high = function.bounds.numpy()[:, :free]
    if name in TRANSLATABLE:
        function = kind(**keys, bounds=[(-np.inf, np.inf)] * free)
    if function.num_objectives > 1:
        centre = (low + high) / 2 if name in _CENTRED else None
        return Landscape(name, function, low, high, centre, _stated(function, "max_hv"))
    places, optimum = _stated(function, "optimizers"), _stated(function, "optimal_value")
    if name == "Labs" and optimum:  # BoTorch rounds this ratio, dim² / 2E with a whole energy E
        optimum = function.dim**2 / (2 * round(function.dim**2 / (2 * optimum)))
    best = None if places is None or function.discrete_inds else places[0, :free].numpy()
    found = Landscape(name, function, low, high, best, _BEST_KNOWN.get(name, optimum))
    return _polished(found) if optimum and best is not None else found


def _polished(found: Landscape) -> Landscape:
    """BoTorch rounds its optima to a few figures, which a good search outdoes."""
    assert found.best is not None
    sign = 1 if found.function.is_minimization_problem else -1
    how: dict[str, Any] = {"bounds": Bounds(found.low, found.high)}
    if len(found.slack(found.best)):
        slack = {"type": "ineq", "fun": lambda x: found.slack(x.clip(found.low, found.high))}
        how |= {"method": "SLSQP", "constraints": slack, "tol": 1e-14}
    elif len(found.best) <= 10:
        how |= {"method": "Nelder-Mead", "options": {"xatol": 1e-9, "fatol": 1e-15}}

    def loss(x: Array) -> float:
        return sign * found(x.clip(found.low, found.high))

    exact = minimize(loss, found.best, **how)
    return replace(found, best=exact.x, optimum=sign * float(exact.fun))
