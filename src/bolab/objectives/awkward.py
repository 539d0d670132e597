"""Test functions made awkward in the ways that real tuning is, with no word of it to optimisers."""

from collections.abc import Callable
from random import Random

import numpy as np
import torch

from bolab.core.errors import InputError, whole_number
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Score, Trial
from bolab.core.space import Params, Space
from bolab.objectives.landscapes import TRANSLATABLE, instance_generator, load_landscape, off_centre
from bolab.objectives.suites import pick

#: The share of the box that lies below the plateau.
_BASIN = 0.09
#: The noise's standard deviation, and the height of a step, as shares of the median regret.
_NOISE, _STEP = 0.2, 0.02
#: The share of runs that diverge, and the share of the box in which a run does not fail.
_DIVERGING, _WORKING = 0.1, 0.3
_IDLE_PARAMETERS = 8


class Awkward:
    """A ``landscape`` over the unit cube whose value is its regret, with one difficulty added.

    - ``plateau``: flat, apart from the best 9% of the box.
    - ``noise``: Gaussian noise of a fifth of the median value, which is not declared.
    - ``diverging``: one run in ten, whatever its setting, reports 10 to 1,000 times too much.
    - ``failing``: runs fail in 70% of the box, outside a ball that holds the optimum.
    - ``idle``: eight more parameters that do nothing.
    - ``steps``: values are rounded down to a fiftieth of the median one.
    - ``corner``: the optimum lies in a corner of the box.
    """

    def __init__(self, task: str, landscape: str, dim: int, seed: int = 0) -> None:
        self._task, self._seed = pick("task", task, self.tasks()), seed
        rng = instance_generator(seed)
        self._function, best = _centred(landscape, whole_number("objective.dim", dim, 1), rng)
        self._best = best.round() if task == "corner" else best
        sample = rng.random((512, dim))
        values = self._function(sample - self._best)
        self._median, self._plateau = np.quantile(values, [0.5, _BASIN]).tolist()
        self._middle = self._best + rng.uniform(-0.1, 0.1, dim)
        self._radius = np.quantile(np.linalg.norm(sample - self._middle, axis=1), _WORKING)
        names = [f"x{i + 1}" for i in range(dim + _IDLE_PARAMETERS * (task == "idle"))]
        self._active = [names[i] for i in rng.permutation(len(names))[:dim]]
        space = Space({name: {"type": "float", "low": 0.0, "high": 1.0} for name in names})
        self.problem = Problem(space, optimum=0.0)

    @staticmethod
    def tasks() -> list[str]:
        return ["plateau", "noise", "diverging", "failing", "idle", "steps", "corner"]

    def evaluate(self, trial: Trial) -> float | None:
        value, luck = self.score(trial.params).quality, Random(trial.seed(self._seed))
        if value is not None and self._task == "noise":
            return value + luck.gauss(0.0, _NOISE * self._median)
        if value is not None and self._task == "diverging" and luck.random() < _DIVERGING:
            return float((value + self._median) * 10 ** luck.uniform(1, 3))
        return value

    def score(self, params: Params) -> Score:
        units = np.array([params[name] for name in self._active])
        if self._task == "failing" and np.linalg.norm(units - self._middle) > self._radius:
            return Score(None)
        value = float(self._function(units - self._best))
        if self._task == "steps":
            return Score(value - value % (_STEP * self._median))
        return Score(min(value, self._plateau) if self._task == "plateau" else value)


def _centred(
    name: str, dim: int, rng: np.random.Generator
) -> tuple[Callable[[Array], Array], Array]:
    """Regret as a function of ``(..., dim)`` offsets from the optimum, and a place for that."""
    if name == "bowl":
        weights = rng.uniform(0.5, 2.0, dim)
        return lambda offsets: offsets**2 @ weights, off_centre(np.full(dim, 0.5), rng)
    found = load_landscape(name, dim).shifted(rng)
    if found.name not in TRANSLATABLE or found.best is None:
        raise InputError(f"objective.landscape: expected bowl or one of {sorted(TRANSLATABLE)}")
    width, origin = found.high - found.low, found.best - found.offset

    def regret(offsets: Array) -> Array:
        values = found.function.evaluate_true(torch.from_numpy(origin + offsets * width))
        return np.asarray((values - found.optimum).abs())

    return regret, (found.best - found.low) / width
