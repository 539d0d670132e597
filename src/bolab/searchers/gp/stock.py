"""The textbook BoTorch loop: the baseline that the dense path is timed against."""

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement, qLogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Suggestion
from bolab.searchers.gp.acquisitions import best_untried
from bolab.searchers.gp.design import Design
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.observations import Observations
from bolab.searchers.sobol import untried_at


class StockSearcher:
    """Starts from the same design as ``GPSearcher``, and rounds its continuous optimum."""

    def __init__(
        self, problem: Problem, seed: int, num_restarts: int = 10, raw_samples: int = 512
    ) -> None:
        self._seed, self._restarts, self._samples = seed, num_restarts, raw_samples
        self._design = Design(problem, seed)
        self._features, self._observations = Features(problem.space), Observations(problem)

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        if not self._design.is_done(history):
            return self._design.propose(history, fidelity)
        return model_step(
            lambda rng: self._step(history, fidelity, rng), history, self._seed, fidelity
        )

    @torch.enable_grad()
    def _step(
        self, history: History, fidelity: float | None, rng: np.random.Generator
    ) -> Suggestion | None:
        seen, width = self._observations, self._features.width
        seen.update(history)
        inputs = torch.from_numpy(self._features(seen.units))
        targets = -torch.from_numpy(np.nan_to_num(seen.losses, nan=np.nanmax(seen.losses)))
        kernel = get_covar_module_with_dim_scaled_prior(width, use_rbf_kernel=True)
        model = SingleTaskGP(inputs, targets[:, None], covar_module=kernel)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if len(seen.pending):
            pending = torch.from_numpy(self._features(seen.pending))
            acquisition = qLogExpectedImprovement(model, targets.max(), X_pending=pending)
        else:
            acquisition = LogExpectedImprovement(model, targets.max())
        bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, width)
        best, _ = optimize_acqf(acquisition, bounds, 1, self._restarts, self._samples)
        params = untried_at(history, self._features.inverse(best.numpy())[0], fidelity)
        params = params or best_untried(
            lambda units: acquisition(torch.from_numpy(self._features(units))[:, None]),
            history,
            fidelity,
            rng,
        )
        return None if params is None else Suggestion(params, fidelity, "model")
