"""Closed-form objectives with exact optima, one for each kind of space."""

import inspect
import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from bolab.core.errors import validated
from bolab.core.problem import Problem
from bolab.core.records import Score, Trial
from bolab.core.space import Params, Space
from bolab.objectives.landscapes import load_landscape, off_centre

_LABELS = "abcdefghijklmnopqrst"


class _Shape(BaseModel):
    shift: bool = False
    categories: int = Field(default=1, ge=1, le=100)
    choices: int = Field(default=2, ge=2, le=len(_LABELS))


def _generator(seed: int) -> np.random.Generator:
    """Apart from every searcher's stream, so that no first trial is related to the optimum."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, 0)))


def _problem(spec: dict[str, Any], optimum: float, direction: str = "minimize") -> Problem:
    sources = (Path(inspect.getfile(off_centre)),)
    return Problem(Space(spec), direction, optimum=optimum, live=False, sources=sources)


def _handicaps(choices: int, gap: float, rng: np.random.Generator) -> list[float]:
    """Evenly from 0 to ``gap``, in an order that the labels do not give away."""
    return [float(step) for step in rng.permutation(np.linspace(0.0, gap, choices))]


class Continuous:
    """A test function of ``x1``, ``x2``, ..."""

    def __init__(self, landscape: str, dim: int, shift: bool = True, seed: int = 0) -> None:
        self.landscape = load_landscape(landscape, dim)
        if validated(_Shape, {"shift": shift}, "objective").shift:
            self.landscape = self.landscape.shifted(_generator(seed))
        spec = {f"x{i}": entry for i, entry in enumerate(self.landscape.ranges(), 1)}
        self.problem = _problem(spec, self.landscape.optimum)

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        return Score(self.landscape(np.array([params[n] for n in self.problem.space.names])))


class LearningRate:
    """−12 (log10 lr + 2)² + 5 on [1e-4, 1], to be maximised."""

    def __init__(self, shift: bool = False, seed: int = 0) -> None:
        self._peak = -2.0
        if validated(_Shape, {"shift": shift}, "objective").shift:
            self._peak = 4 * float(off_centre(np.array([0.5]), _generator(seed))[0]) - 4
        spec = {"lr": {"type": "float", "low": 1e-4, "high": 1.0, "log": True}}
        self.problem = _problem(spec, 5.0, "maximize")

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        return Score(-12 * (math.log10(params["lr"]) - self._peak) ** 2 + 5)


class Mixed:
    """A test function beside the categoricals ``c1``, ``c2``, ...

    Every choice but the best of each adds a handicap and moves the function a little, so the best
    ``x`` depends on the choices.
    """

    def __init__(
        self, landscape: str, dim: int, categories: int, choices: int, seed: int = 0
    ) -> None:
        shape = validated(_Shape, {"categories": categories, "choices": choices}, "objective")
        rng, labels = _generator(seed), list(_LABELS[: shape.choices])
        self.landscape = found = load_landscape(landscape, dim).shifted(rng)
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
        self.problem = _problem(spec, found.optimum)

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

    def __init__(self, landscape: str, dim: int, choices: int, seed: int = 0) -> None:
        labels = list(_LABELS[: validated(_Shape, {"choices": choices}, "objective").choices])
        rng, found = _generator(seed), load_landscape(landscape, dim)
        shared, *own = found.ranges()
        spec = {"branch": {"type": "categorical", "choices": labels}, "x1": shared}
        self.branches = {}
        handicaps = _handicaps(len(labels), found.typical_gap(), rng)
        for label, handicap in zip(labels, handicaps, strict=True):
            names = [f"{label}{i}" for i in range(2, dim + 1)]
            when = {"when": {"branch": [label]}}
            spec |= {name: entry | when for name, entry in zip(names, own, strict=True)}
            self.branches[label] = (["x1", *names], found.shifted(rng), handicap)
        self.problem = _problem(spec, found.optimum)

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        names, landscape, handicap = self.branches[params["branch"]]
        return Score(landscape(np.array([params[name] for name in names])) + handicap)
