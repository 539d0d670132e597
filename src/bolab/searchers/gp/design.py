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
from bolab.core.records import RERUN, Suggestion, Trial
from bolab.core.space import Params
from bolab.searchers.gp.cost import CostModel
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.related import RelatedModels
from bolab.searchers.gp.score import Score
from bolab.searchers.random import draw_untried, step_generator, untried_at
from bolab.searchers.sobol import SobolSearcher, evenly_at

#: Before a deadline: the points that are weighed, and which root of their distance is the gain.
_CANDIDATES, _ROOT = 32, 3.0
#: The ``origin`` of a setting that did well in the related searches.
PORTFOLIO = "portfolio"
#: With related searches: the size of the design, and how far into a batch their settings reach.
_SHORT, _PORTFOLIO = 2, 8


class Uniform:
    """Independent points, with the interface of SciPy's QMC engines."""

    def __init__(self, d: int, rng: np.random.Generator) -> None:
        self._dim, self._rng = d, rng

    def random(self, n: int) -> Array:
        return self._rng.random((n, self._dim))


class Design:
    """``size`` trials, earlier results included, and more until two have succeeded.

    With ``centre`` the first is the user's defaults, and the middle of each other range.

    ``points`` names a QMC engine. Without one they are Sobol points, which go on while the results
    lie on a plateau, and which ``costs`` moves to where trials are quick before a deadline.

    With ``related`` searches their portfolio takes the place of those points, unless the centre
    beats its first setting. If the model ``learns`` from them too, it takes over after two trials.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        size: int,
        points: Recipe | None,
        centre: bool,
        costs: CostModel | None = None,
        related: RelatedModels | None = None,
        learns: bool = False,
    ) -> None:
        self.size, self._seed = whole_setting("initial", size, 1), seed
        self._centre, self._costs = centre, None if points else costs
        self._related, self._short = related, min(size, _SHORT) if learns else size
        self._sobol = SobolSearcher(problem, seed)
        self._ranged = np.array([p.type != "categorical" for p in problem.space.free.values()])
        self._points = _drawn(points, size, problem.space.dim, seed) if points else []

    def is_done(self, history: History) -> bool:
        successes = (
            r for r in history.results if not (r.outcome.value is None or r.trial.other_task)
        )
        count = len(history.trials) - len(history.elsewhere)
        enough = count >= self.size or (count >= self._short and self._follows_related(history))
        enough = enough and all(next(successes, None) for _ in range(2))
        # On a plateau a model has only its variance to go by, which is greatest at the edges.
        return enough and (bool(self._points) or not _on_a_plateau(history))

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        space, index = history.problem.space, history.next_id - len(history.elsewhere)
        first = self._centre and not history.spent
        is_middle = first and not index
        if self._follows_related(history):
            pick, test = _pick_and_test(history)
            is_turn = test or not (pick or space.defaults)
            if is_turn and index < _PORTFOLIO and (params := self._portfolio(history, fidelity)):
                return Suggestion(params, fidelity, PORTFOLIO)
            first = is_middle = self._centre and not test
        point = self._points[index] if index < len(self._points) else self._sobol.point(index)
        if is_middle:
            point = np.where(self._ranged, 0.5, point)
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

    def related_pick(self, history: History) -> Trial | None:
        """The first trial that related searches gave, unless it has lost its test."""
        return _pick_and_test(history)[0] if self._follows_related(history) else None

    def _follows_related(self, history: History) -> bool:
        """Whether there are related searches, and their first setting has not lost its test."""
        if not (self._related and history.problem.space.dim and history.related):
            return False
        pick, test = (trial and history.told.get(trial.id) for trial in _pick_and_test(history))
        if not (pick and test):
            return True
        losses = [history.problem.losses(result.outcome)[0] for result in (pick, test)]
        return not (pick.outcome.failed or losses[1] < losses[0])

    def _portfolio(self, history: History, fidelity: float | None) -> Params | None:
        space, means = history.problem.space, self._related and self._related.of(history)
        tried = [space.encode(t.params) for t in history.trials.values() if not t.other_task]
        with isolated(self._seed):
            ranked = means.portfolio(np.array(tried)) if means else np.empty((0, space.dim))
        return next(
            filter(None, (untried_at(history, np.nan_to_num(u), fidelity) for u in ranked)), None
        )

    def _quick(self, model: CostModel, history: History, point: Array) -> Array:
        """Of a few points with the same choices, the best by the score.

        With no model of the values yet, the gain is a root of the distance to earlier trials.
        """
        space, rng = history.problem.space, step_generator(history, self._seed)
        with isolated(self._seed):
            if not ((costs := model.update(history)) and costs.surrogate):
                return point
            drawn = rng.random((_CANDIDATES, space.dim))
            points, features = np.where(self._ranged, drawn, point), costs.surrogate.features
            inputs = features(space.snap(points))
            tried = np.array([space.encode(trial.params) for trial in history.trials.values()])
            log_gain = np.log(cdist(inputs, features(tried)).min(axis=1) + 1e-9) / _ROOT
            scores = Score(costs=costs)(torch.from_numpy(log_gain), torch.from_numpy(inputs))
        return np.asarray(points[int(scores.argmax())])


def _pick_and_test(history: History) -> tuple[Trial | None, Trial | None]:
    """The first of today's trials that came from another task, and the first that did not."""
    own = [trial for trial in history.trials.values() if not trial.other_task]
    picks = (trial for trial in own if trial.origin in (PORTFOLIO, RERUN))
    others = (trial for trial in own if trial.origin not in (PORTFOLIO, RERUN))
    return next(picks, None), next(others, None)


def _on_a_plateau(history: History) -> bool:
    """Whether most results tie for the best, at the full fidelity and with no model's help."""
    problem, best = history.problem, history.best
    if not best or len(problem.metrics) > 1:
        return False
    own = [result for result in history.results if not result.trial.other_task]
    ties = [result.trial for result in own if result.outcome.value == best.value]
    unguided = sum(not trial.prediction and problem.share(trial.fidelity) >= 1 for trial in ties)
    return 2 * unguided > len(own)


def _drawn(recipe: Recipe, count: int, dim: int, seed: int) -> list[Array]:
    if not dim:
        return []
    with warnings.catch_warnings(action="ignore"):  # Sobol's asks for a power of two
        engine = build(recipe, d=dim, rng=np.random.default_rng(seed))
        points = np.asarray(engine.random(count), dtype=float)
    if points.shape != (count, dim) or not ((points >= 0) & (points <= 1)).all():
        raise InputError(f"optimizer.design: expected {count} by {dim} numbers from 0 to 1")
    return list(points)
