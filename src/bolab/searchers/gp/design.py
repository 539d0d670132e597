"""The initial design: the first few trials, before there is anything to model."""

import warnings

import numpy as np
import torch
from scipy.spatial.distance import cdist

from bolab.core.errors import InputError, whole_setting
from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build
from bolab.core.records import Suggestion
from bolab.searchers.gp.cost import CostModel
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.score import Score
from bolab.searchers.random import draw_untried, step_generator
from bolab.searchers.sobol import SobolSearcher, evenly_at, untried_at

#: Before a deadline: the points that are weighed, and which root of their distance is the gain.
_CANDIDATES, _ROOT = 32, 3.0


class Uniform:
    """Independent points, with the interface of SciPy's QMC engines."""

    def __init__(self, d: int, rng: np.random.Generator) -> None:
        self._dim, self._rng = d, rng

    def random(self, n: int) -> Array:
        return self._rng.random((n, self._dim))


class Design:
    """``size`` trials, earlier results included, and more until two have succeeded.

    With ``centre`` the first is the user's defaults, and the middle of each other range. The rest
    lie in the middle ``spread`` of each range, since the edges say little about the inside.

    ``points`` names a QMC engine. Without one they are Sobol points, which go on while the results
    lie on a plateau, and which ``costs`` moves to where trials are quick before a deadline.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        size: int,
        points: Recipe | None,
        centre: bool,
        spread: float,
        costs: CostModel | None = None,
    ) -> None:
        if not (isinstance(spread, int | float) and 0 < spread <= 1):
            raise InputError(f"optimizer.spread: expected a number in (0, 1], got {spread!r}")
        self.size, self._seed = whole_setting("initial", size, 1), seed
        self._centre, self._spread, self._costs = centre, spread, None if points else costs
        self._sobol = SobolSearcher(problem, seed)
        self._ranged = np.array([p.type != "categorical" for p in problem.space.free.values()])
        self._points = _drawn(points, size, problem.space.dim, seed) if points else []

    def is_done(self, history: History) -> bool:
        successes = (result for result in history.results if result.outcome.value is not None)
        enough = len(history.trials) >= self.size and all(next(successes, None) for _ in range(2))
        # On a plateau a model has only its variance to go by, which is greatest at the edges.
        return enough and (bool(self._points) or not _on_a_plateau(history))

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        space, index = history.problem.space, history.next_id
        first = self._centre and not history.spent
        spread = 0.0 if first and not index else self._spread if index < self.size else 1.0
        point = self._points[index] if index < len(self._points) else self._sobol.point(index)
        point = np.where(self._ranged, 0.5 + (point - 0.5) * spread, point)
        if self._costs and not first and index < self.size and self._ranged.any():
            point = self._quick(self._costs, history, point)
        if first and space.defaults:
            defaults = np.array(space.encode(space.defaults))
            point = np.where(np.isnan(defaults), point, defaults)
        params = (untried_at if first else evenly_at)(history, point, fidelity)
        if params and first and space.rows is None:  # as typed, not rounded through the cube
            exact = params | {name: v for name, v in space.defaults.items() if name in params}
            params = None if history.tried(space.key(exact), fidelity) else exact
        params = params or draw_untried(history, fidelity, step_generator(history, self._seed))
        return None if params is None else Suggestion(params, fidelity, "initial")

    def _quick(self, model: CostModel, history: History, point: Array) -> Array:
        """Of a few points with the same choices, the best by the score.

        With no model of the values yet, the gain is a root of the distance to earlier trials.
        """
        space, rng = history.problem.space, step_generator(history, self._seed)
        with isolated(self._seed):
            if not ((costs := model.update(history)) and costs.surrogate):
                return point
            drawn = 0.5 + (rng.random((_CANDIDATES, space.dim)) - 0.5) * self._spread
            points, features = np.where(self._ranged, drawn, point), costs.surrogate.features
            inputs = features(space.snap(points))
            tried = np.array([space.encode(trial.params) for trial in history.trials.values()])
            log_gain = np.log(cdist(inputs, features(tried)).min(axis=1) + 1e-9) / _ROOT
            scores = Score(costs=costs)(torch.from_numpy(log_gain), torch.from_numpy(inputs))
        return np.asarray(points[int(scores.argmax())])


def _on_a_plateau(history: History) -> bool:
    """Whether most results tie for the best, at the full fidelity and with no model's help."""
    problem, best = history.problem, history.best
    if not best or len(problem.metrics) > 1:
        return False
    ties = [result.trial for result in history.results if result.outcome.value == best.value]
    unguided = sum(not trial.prediction and problem.share(trial.fidelity) >= 1 for trial in ties)
    return 2 * unguided > len(history.results)


def _drawn(recipe: Recipe, count: int, dim: int, seed: int) -> list[Array]:
    if not dim:
        return []
    with warnings.catch_warnings(action="ignore"):  # Sobol's asks for a power of two
        engine = build(recipe, d=dim, rng=np.random.default_rng(seed))
        points = np.asarray(engine.random(count), dtype=float)
    if points.shape != (count, dim) or not ((points >= 0) & (points <= 1)).all():
        raise InputError(f"optimizer.design: expected {count} by {dim} numbers from 0 to 1")
    return list(points)
