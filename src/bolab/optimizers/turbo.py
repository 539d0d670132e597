"""``turbo``: Thompson sampling in one trust region, with restarts (TuRBO-1, Eriksson et al. 2019).

The region is a box around the best result of the present restart. Its volume is Lᵈ in the unit
cube, and its sides are in the proportions of the GP's lengthscales. Where the paper and its
authors' code differ, the constants are those of the code.
"""

import math

import numpy as np
import torch
from scipy.stats import gmean, qmc

from bolab.core.errors import whole_setting
from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Result, Suggestion, Trial
from bolab.optimizers.peers.adapter import require_plain
from bolab.optimizers.peers.coding import require_ordered
from bolab.searchers.gp.dense import cholesky
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.gaussian_process import GaussianProcess, ModelSettings
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.observations import Metric, Observations
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.gp.warps import Identity
from bolab.searchers.random import draw_untried, step_generator, untried_at

#: L at first, at most, and at least.
_START, _LONGEST, _SHORTEST = 0.8, 1.6, 2**-7
#: L doubles after this many successes in a row. A success beats the best loss by this share of it.
_SUCCESSES, _MARGIN = 3, 1e-3
#: The bounds of a lengthscale, where it shapes the box.
_LENGTHSCALES = 0.005, 2.0
_KERNEL = {"_target_": "gpytorch.kernels.MaternKernel", "nu": 2.5, "ard": True}
_MODEL = ModelSettings(standardize=True)


class TrustRegion:
    """One restart: its own trials, the model of their results, and its length L."""

    def __init__(self, problem: Problem, number: int, batch: int) -> None:
        self.number, self.history, self.length = number, History(problem), _START
        model = GaussianProcess(Features(problem.space), _KERNEL, _MODEL, joint=False)
        goal = Metric.named(problem, problem.metric, problem.sign)
        self.surrogate = Surrogate(
            problem, goal, Observations(problem), False, model, Identity(), _MODEL
        )
        self._batch, self._patience = batch, math.ceil(max(4, problem.space.dim) / batch)
        self._successes = self._failures = 0
        #: For each result of the batch so far, whether it was a success.
        self._improved: list[bool] = []

    def tell(self, result: Result) -> None:
        problem, best = self.history.problem, self.history.best
        self.history.add(result)
        if result.trial.origin != "model" or best is None:
            return
        gain = problem.sign * best.value - problem.losses(result.outcome)[0]  # NaN for a failure
        self._improved.append(gain > _MARGIN * abs(best.value))
        if len(self._improved) < self._batch:
            return
        is_success, self._improved = any(self._improved), []
        self._successes = self._successes + 1 if is_success else 0
        self._failures = 0 if is_success else self._failures + 1
        if self._successes == _SUCCESSES:
            self.length, self._successes = min(2 * self.length, _LONGEST), 0
        if self._failures == self._patience:
            self.length, self._failures = self.length / 2, 0

    def candidates(self, rng: np.random.Generator) -> Array:
        """Sobol points in the box, each of which leaves the centre in about 20 coordinates."""
        surrogate, space = self.surrogate, self.history.problem.space
        best = surrogate.ranking[0] if surrogate.noisy else np.nanargmin(surrogate.losses)
        centre, lengthscales = surrogate.units[best].clip(0, 1), surrogate.model.lengthscales
        assert lengthscales is not None
        sides = lengthscales.clip(*_LENGTHSCALES)
        reach = self.length / 2 * sides / gmean(sides)
        low, high = (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)
        count = min(100 * space.dim, 5000)
        points = low + (high - low) * qmc.Sobol(space.dim, rng=rng).random(count)
        moved = rng.random(points.shape) < 20 / space.dim
        return np.unique(space.snap(np.where(moved, points, centre)), axis=0)


class TuRBO:
    """Each trial journals the number of its restart. All other state is read off the history."""

    def __init__(self, problem: Problem, seed: int, workers: int, initial: int | None) -> None:
        require_plain(problem, "TuRBO")
        require_ordered(problem.space, "TuRBO")
        size = 2 * problem.space.dim if initial is None else whole_setting("initial", initial, 1)
        self._problem, self._seed, self._workers, self._initial = problem, seed, workers, size
        self._region, self._read = TrustRegion(problem, 0, workers), 0

    def suggest(self, history: History) -> Suggestion | None:
        self._catch_up(history)
        region, own = self._region, self._region.history
        if len(own.trials) - len(own.elsewhere) < self._initial or region.surrogate.read(own) < 2:
            return self._design(history, region.number, len(own.trials) - len(own.elsewhere))
        sampled = region.length >= _SHORTEST and model_step(
            lambda rng: self._sample(history, rng), history, self._seed, self._problem.full_fidelity
        )
        # A box of integers may run out of new settings before it is too small.
        return sampled or self._design(history, region.number + 1, 0)

    def _catch_up(self, history: History) -> None:
        for event in history.events[self._read :]:
            if isinstance(event, Trial):
                if (number := (event.state or {}).get("restart", 0)) > self._region.number:
                    self._region = TrustRegion(self._problem, number, self._workers)
                self._region.history.add(event)
            elif event.trial.id in self._region.history.pending:  # else an ended restart's
                self._region.tell(event)
        self._read = len(history.events)

    def _design(self, history: History, restart: int, index: int) -> Suggestion | None:
        """A point of a restart's Latin hypercube; past its end, or if that was tried, any other."""
        full, rng = self._problem.full_fidelity, np.random.default_rng((self._seed, restart))
        points = qmc.LatinHypercube(self._problem.space.dim, rng=rng).random(self._initial)
        params = untried_at(history, points[index], full) if index < len(points) else None
        params = params or draw_untried(history, full, step_generator(history, self._seed))
        return None if params is None else Suggestion(params, full, "initial", {"restart": restart})

    def _sample(self, history: History, rng: np.random.Generator) -> Suggestion | None:
        """The new candidate that is best in one draw from the joint posterior."""
        region, surrogate, full = self._region, self._region.surrogate, self._problem.full_fidelity
        surrogate.update(region.history, afresh=True)
        candidates = region.candidates(rng)
        inputs = surrogate.inputs(candidates)
        covariance = surrogate.model.covariance(inputs)
        covariance.diagonal().add_(1e-8)  # near candidates make it singular
        normals = torch.from_numpy(rng.standard_normal(len(candidates)))
        draw = surrogate.model.marginals(inputs)[0] + cholesky(covariance) @ normals
        for place in draw.argsort(descending=True).tolist():
            if params := untried_at(history, candidates[place], full):
                state = {"restart": region.number, "length": region.length}
                prediction = surrogate.predict(np.array(self._problem.space.encode(params)), 0.0)
                return Suggestion(params, full, "model", state, prediction)
        return None
