"""bolab's own model: a dense ``SingleTaskGP`` whose fit goes on from the last step's."""

import torch
from botorch.models import SingleTaskGP
from gpytorch.kernels import ScaleKernel
from torch import Tensor

from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import Hyperparameters
from bolab.searchers.gp.kernels import across_fidelities, build_kernel, fix
from bolab.searchers.gp.model import DenseGP
from bolab.searchers.gp.priors import default_priors
from bolab.searchers.gp.settings import ModelSettings


class GaussianProcess:
    """A ``Model``. A ``joint`` one has a last input for the depth below the full fidelity."""

    def __init__(
        self,
        problem: Problem,
        features: Features,
        kernel: Recipe,
        settings: ModelSettings,
        joint: bool,
    ) -> None:
        self._settings, self._width = settings, features.width
        self._kernel = covariance = build_kernel(kernel, self._width)
        if joint:
            covariance = across_fidelities(self._kernel, self._width)
        self.dense = DenseGP(ScaleKernel(covariance), self._width + joint)
        if settings.noise:
            fix(self.dense.likelihood.noise_covar, "noise", settings.noise)
        if settings.outputscale:
            fix(self.dense.covar_module, "outputscale", settings.outputscale)
        priors = default_priors(problem, features, settings, joint)
        self._hyperparameters = Hyperparameters(self.dense, priors)

    def fit(self, theta: Array | None, inputs: Tensor, targets: Tensor, thorough: bool) -> Array:
        start = self._hyperparameters.start if theta is None else theta
        steps = self._settings.fit_steps * (4 if thorough else 1)
        return self._hyperparameters.fit(start, inputs, targets, steps, self._settings.mean)

    def condition(self, theta: Array, inputs: Tensor, targets: Tensor) -> None:
        self._hyperparameters.set(theta)
        self._factor = self.dense.factorize(inputs)
        self.dense.condition(targets, self._settings.mean)

    def assume(self, inputs: Tensor, targets: Tensor) -> None:
        known, values = self.dense.data
        self.dense.factorize(torch.cat([known, inputs]))
        self.dense.condition(torch.cat([values, targets]), float(self.dense.mean_module.constant))

    def marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        return self.dense.marginals(points)

    def covariance(self, points: Tensor) -> Tensor:
        return self.dense.joint_covariance(points)

    def whiten(self, targets: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._factor, targets, upper=False)  # type: ignore[no-any-return]

    def botorch(self, marginal: bool) -> SingleTaskGP:
        return self.dense if marginal else self.dense.stock()

    @property
    def noise(self) -> float:
        return float(self.dense.likelihood.noise)

    @property
    def lengthscales(self) -> Array | None:
        lengths = self._kernel.lengthscale
        if lengths is None or lengths.numel() != self._width:
            return None
        return lengths.detach().numpy().ravel()  # type: ignore[no-any-return]
