"""The textbook BoTorch loop: the baseline that the dense path is timed against."""

from typing import Any

import numpy as np
import torch
from botorch.acquisition import OneShotAcquisitionFunction
from botorch.fit import fit_gpytorch_mll
from botorch.generation.sampling import SamplingStrategy
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood
from torch import Tensor

from bolab.core.errors import UnsupportedError, blamed
from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, takes
from bolab.core.records import Suggestion
from bolab.searchers.gp.acquisitions import LOG_EI, best_untried, construct, optimum, random_units
from bolab.searchers.gp.design import Design
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.isolation import isolated, model_step
from bolab.searchers.gp.kernels import build_kernel, with_botorch_priors
from bolab.searchers.gp.observations import Observations
from bolab.searchers.random import untried_at

_Q_LOG_EI = {"_target_": "botorch.acquisition.qLogExpectedImprovement"}


class StockSearcher:
    """Starts from a design as ``GPSearcher`` does, and rounds its continuous optimum."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        kernel: Recipe,
        acquisition: Recipe,
        num_restarts: int,
        raw_samples: int,
        initial: int,
        design: Recipe | None = None,
        centre: bool = False,
    ) -> None:
        if problem.other_goals or problem.limits:
            raise UnsupportedError("it models one goal and no limit on a metric; use gp_ei")
        self._seed, self._restarts, self._samples = seed, num_restarts, raw_samples
        self._kernel, self._acquisition, self._space = kernel, acquisition, problem.space
        self._design = Design(problem, seed, initial, design, centre)
        self._features, self._observations = Features(problem.space), Observations(problem)
        if problem.space.dim:  # on made-up data, so that a bad recipe is refused before any trial
            with isolated(seed), blamed("optimizer"):
                inputs, targets = self._sample(4), torch.linspace(-1, 1, 4).double()
                self._acquire(self._model(inputs, targets).eval(), targets, inputs[:0])

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        if not self._design.is_done(history) or not self._space.dim:
            return self._design.propose(history, fidelity)
        return model_step(
            lambda rng: self._step(history, fidelity, rng), history, self._seed, fidelity
        )

    def _inputs(self, units: Array) -> Tensor:
        return torch.from_numpy(self._features(units))

    def _sample(self, count: int) -> Tensor:
        return self._inputs(random_units(self._space, count))

    def _model(self, inputs: Tensor, targets: Tensor) -> SingleTaskGP:
        kernel = with_botorch_priors(build_kernel(self._kernel, self._features))
        return SingleTaskGP(inputs, targets[:, None], covar_module=kernel)

    def _acquire(self, model: SingleTaskGP, targets: Tensor, pending: Tensor) -> Any:
        recipe, inputs = self._acquisition, model.train_inputs[0]
        if len(pending) and recipe == LOG_EI:
            recipe = _Q_LOG_EI
        if len(pending) and not takes(recipe, "X_pending"):
            with torch.no_grad():
                model = model.condition_on_observations(pending, model.posterior(pending).mean)
        return construct(recipe, model, inputs, float(targets.max()), pending, self._sample)

    @torch.enable_grad()
    def _step(
        self, history: History, fidelity: float | None, rng: np.random.Generator
    ) -> Suggestion | None:
        seen = self._observations
        seen.update(history)
        losses = np.array([history.problem.losses(row.numbers)[0] for row in seen.rows])
        targets = -torch.from_numpy(np.nan_to_num(losses, nan=np.nanmax(losses)))
        model = self._model(self._inputs(seen.units), targets)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        function = self._acquire(model, targets, self._inputs(seen.pending_units))
        if isinstance(function, SamplingStrategy):
            best = function(self._sample(self._samples), num_samples=1)
        else:
            bounds = torch.tensor([[0.0], [1.0]]).double().expand(2, self._features.width)
            best = optimum(function, bounds, self._restarts, self._samples)

        def score(units: Array) -> Tensor:
            if isinstance(function, SamplingStrategy | OneShotAcquisitionFunction):
                return -torch.cdist(self._inputs(units), best)[:, 0]
            return function(self._inputs(units)[:, None])  # type: ignore[no-any-return]

        params = untried_at(history, self._features.inverse(best.detach().numpy())[0], fidelity)
        params = params or best_untried(score, history, fidelity, rng)
        return None if params is None else Suggestion(params, fidelity, "model")
