"""Closed-form objectives with exact optima, one for each kind of space."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from bolab.core.constraints import Limit
from bolab.core.errors import InputError, validated
from bolab.core.parameters import Array
from bolab.core.problem import Goal, Problem
from bolab.core.protocols import SIMULATED
from bolab.core.records import Score, Trial
from bolab.core.space import Params, Space
from bolab.objectives.landscapes import (
    FUNCTIONS,
    TRANSLATABLE,
    Landscape,
    instance_generator,
    load_landscape,
    off_centre,
)

_LABELS = "abcdefghijklmnopqrst"


class _Shape(BaseModel):
    shift: bool = False
    categories: int = Field(default=1, ge=1, le=100)
    choices: int = Field(default=2, ge=2, le=len(_LABELS))


def _plain(name: str, dim: int) -> Landscape:
    """A function to build a larger one from."""
    found = load_landscape(name, dim)
    if not (found.name in TRANSLATABLE and found.function.is_minimization_problem):
        raise InputError(f"objective.landscape: {name} cannot be a part; try ackley or levy")
    return found


def _handicaps(choices: int, gap: float, rng: np.random.Generator) -> list[float]:
    """Evenly from 0 to ``gap``, in an order that the labels do not give away."""
    return [float(step) for step in rng.permutation(np.linspace(0.0, gap, choices))]


class Continuous:
    """Any of BoTorch's test functions of ``x1``, ``x2``, ..., with its goals and its constraints.

    It is named by ``task`` where that is an axis of a study, and otherwise by ``landscape``.
    Several goals are the metrics ``f1``, ``f2``, ..., and constraints are ``slack1 >= 0``, ...
    """

    execution = SIMULATED

    def __init__(
        self,
        landscape: str | None = None,
        dim: int | None = None,
        shift: bool = True,
        seed: int = 0,
        task: str | None = None,
        goals: int | None = None,
    ) -> None:
        shift = validated(_Shape, {"shift": shift}, "objective").shift
        found = load_landscape(task or landscape or "", dim, goals, seed if shift else None)
        self.landscape = found.shifted(instance_generator(seed)) if shift else found
        spec = {f"x{i}": entry for i, entry in enumerate(found.ranges(), 1)}
        function = found.function
        slacks = range(1, getattr(function, "num_constraints", 0) + 1)
        limits = tuple(Limit(f"slack{i}", ">=", 0.0) for i in slacks)
        self.problem = Problem(Space(spec), optimum=found.optimum, limits=limits)
        if function.num_objectives > 1:
            others = (Goal(f"f{i}", "minimize") for i in range(2, function.num_objectives + 1))
            # BoTorch leaves the origin as a placeholder for these two, and no result reaches it.
            point = None if found.name in ("BNH", "SRN") else tuple(function.ref_point.tolist())
            self.problem = replace(
                self.problem, metric="f1", other_goals=tuple(others), reference_point=point
            )
        elif not function.is_minimization_problem:
            self.problem = replace(self.problem, direction="maximize")

    @staticmethod
    def tasks(dim: int | None = None, goals: int | None = None) -> list[str]:
        """The functions that come in this size."""
        names = []
        for name in FUNCTIONS:
            with suppress(InputError):
                names.append(load_landscape(name, dim, goals).name)
        return names

    def evaluate(self, trial: Trial) -> dict[str, float] | float:
        x, names = self._point(trial.params), self.problem.metrics
        numbers: list[float] = [
            *self.landscape.values(x).tolist(),
            *self.landscape.slack(x).tolist(),
        ]
        return dict(zip(names, numbers, strict=True)) if len(names) > 1 else numbers[0]

    def score(self, params: Params) -> Score:
        return Score(self.landscape(self._point(params)))

    def _point(self, params: Params) -> Array:
        return np.array([params[name] for name in self.problem.space.names], float)


class LearningRate:
    """−12 (log10 lr + 2)² + 5 on [1e-4, 1], to be maximised."""

    execution = SIMULATED

    def __init__(self, shift: bool = False, seed: int = 0) -> None:
        self._peak = -2.0
        if validated(_Shape, {"shift": shift}, "objective").shift:
            self._peak = 4 * float(off_centre(np.array([0.5]), instance_generator(seed))[0]) - 4
        spec = {"lr": {"type": "float", "low": 1e-4, "high": 1.0, "log": True}}
        self.problem = Problem(Space(spec), "maximize", optimum=5.0)

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        return Score(-12 * (math.log10(params["lr"]) - self._peak) ** 2 + 5)


class Mixed:
    """A test function beside the categoricals ``c1``, ``c2``, ...

    Every choice but the best of each adds a handicap and moves the function a little, so the best
    ``x`` depends on the choices.
    """

    execution = SIMULATED

    def __init__(
        self, landscape: str, dim: int, categories: int, choices: int, seed: int = 0
    ) -> None:
        shape = validated(_Shape, {"categories": categories, "choices": choices}, "objective")
        rng, labels = instance_generator(seed), list(_LABELS[: shape.choices])
        self.landscape = found = _plain(landscape, dim).shifted(rng)
        gap, reach = found.typical_gap() / shape.categories, 0.1 * (found.high - found.low)
        self._effects = {
            f"c{j}": {
                label: (handicap, rng.uniform(-reach, reach) * (handicap > 0))
                for label, handicap in zip(labels, _handicaps(len(labels), gap, rng), strict=True)
            }
            for j in range(1, shape.categories + 1)
        }
        spec = {f"x{i}": entry for i, entry in enumerate(found.ranges(), 1)}
        self._floats = list(spec)
        spec |= {name: {"type": "categorical", "choices": labels} for name in self._effects}
        self.problem = Problem(Space(spec), optimum=found.optimum)

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        x, total = np.array([params[name] for name in self._floats]), 0.0
        for name, effects in self._effects.items():
            handicap, move = effects[params[name]]
            x, total = x - move, total + handicap
        return Score(self.landscape(x) + total)


class Conditional:
    """``branch`` picks one of several shifted copies of a test function, each with a handicap.

    They share ``x1``; the other coordinates (``a2``, ``a3``, ``b2``, ...) belong to one branch.
    """

    execution = SIMULATED

    def __init__(self, landscape: str, dim: int, choices: int, seed: int = 0) -> None:
        labels = list(_LABELS[: validated(_Shape, {"choices": choices}, "objective").choices])
        rng, found = instance_generator(seed), _plain(landscape, dim)
        shared, *own = found.ranges()
        spec = {"branch": {"type": "categorical", "choices": labels}, "x1": shared}
        self.branches = {}
        handicaps = _handicaps(len(labels), found.typical_gap(), rng)
        for label, handicap in zip(labels, handicaps, strict=True):
            names = [f"{label}{i}" for i in range(2, dim + 1)]
            when = {"when": {"branch": [label]}}
            spec |= {name: entry | when for name, entry in zip(names, own, strict=True)}
            self.branches[label] = (["x1", *names], found.shifted(rng), handicap)
        self.problem = Problem(Space(spec), optimum=found.optimum)

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        names, landscape, handicap = self.branches[params["branch"]]
        return Score(landscape(np.array([params[name] for name in names])) + handicap)
