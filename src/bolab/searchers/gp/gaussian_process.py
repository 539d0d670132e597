"""bolab's own model: a dense ``SingleTaskGP`` whose fit goes on from the last step's."""

import math

import numpy as np
import torch
from botorch.models import SingleTaskGP
from gpytorch.kernels import ScaleKernel
from torch import Tensor

from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import Hyperparameters, LogNormal
from bolab.searchers.gp.kernels import (
    MainEffectsKernel,
    WithMainEffects,
    across_fidelities,
    build_kernel,
    fix,
)
from bolab.searchers.gp.model import DenseGP, worst_outliers
from bolab.searchers.gp.models import Data
from bolab.searchers.gp.settings import ModelSettings

#: With fewer results than this, neither noise nor an outlier can be told from the landscape.
FEW = 8
#: A noise variance that counts as none.
_EXACT = 1e-4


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
        several = problem.space.dim > 1
        if joint:
            covariance = across_fidelities(self._kernel, self._width)
        elif (
            settings.main_effects and several and features.coarse.any() and not settings.outputscale
        ):
            # Choices have no order, so their own effects are most of what carries over.
            share = settings.main_effects * (4 if len(features.unordered) else 1)
            main_effects = MainEffectsKernel(share / problem.space.dim)
            covariance = WithMainEffects(self._kernel, main_effects)
        self.dense = DenseGP(ScaleKernel(covariance), self._width + joint)
        if settings.noise:
            fix(self.dense.likelihood.noise_covar, "noise", settings.noise)
        if settings.outputscale:
            fix(self.dense.covar_module, "outputscale", settings.outputscale)
        priors = default_priors(problem, features, settings, joint)
        self._hyperparameters = Hyperparameters(self.dense, priors)
        self._last_gram: tuple[list[bytes], Tensor] | None = None

    def fit(self, theta: Array | None, data: Data, thorough: bool) -> Array:
        hyperparameters, settings = self._hyperparameters, self._settings
        # Stated errors may be all the noise there is.
        hyperparameters.expect_noise(*NOISE[data.noisy and data.variances is None])
        start = hyperparameters.start if theta is None else theta
        if settings.fit_steps and len(data.inputs) >= FEW:
            start = hyperparameters.likeliest_noise(start, self._gram(start, data), data.targets)
        steps = settings.fit_steps * (4 if thorough else 1)
        return hyperparameters.fit(start, data, steps, settings.mean)

    def condition(self, theta: Array, data: Data) -> None:
        self._factor = self.dense.factorize(data.inputs, data.variances, self._gram(theta, data))
        self.dense.condition(data.targets, self._settings.mean)

    def outliers(self, theta: Array | None, data: Data, deviations: float) -> list[int]:
        if theta is None or len(data.inputs) < FEW or self._settings.outputscale:
            return []
        return worst_outliers(self._gram(theta, data), data.targets, deviations)

    def _gram(self, theta: Array, data: Data) -> Tensor:
        """Set θ, and give K. One step asks for the same matrix up to three times."""
        self._hyperparameters.set(theta)
        parts = theta, data.inputs, data.variances
        key = [np.asarray(part).tobytes() for part in parts if part is not None]
        if self._last_gram is None or self._last_gram[0] != key:
            self._last_gram = key, self.dense.gram(data.inputs, data.variances).detach()
        return self._last_gram[1]

    def assume(self, inputs: Tensor, targets: Tensor) -> None:
        """With a ``margin``, as if exact: a noisy result would leave its place as promising."""
        less_noise = min(_EXACT - self.noise, 0.0) * bool(self._settings.margin)
        self.dense.extend(inputs, torch.full_like(targets, less_noise))
        together = torch.cat([self.dense.train_targets, targets])
        self.dense.condition(together, float(self.dense.mean_module.constant))

    def marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        return self.dense.marginals(points)

    def smoothed(self) -> Tensor:
        return self.dense.smoothed()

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


#: The median and the log spread of the noise variance, by whether the results are known as noisy.
NOISE = {False: (1e-4, 3.0), True: (0.1, 2.0)}


def default_priors(
    problem: Problem, features: Features, settings: ModelSettings, joint: bool
) -> dict[str, LogNormal]:
    """By the end of a hyperparameter's name."""
    # Distances in the cube grow as the root of its dimension (Hvarfner et al. 2024).
    root = math.sqrt(problem.space.dim)
    median = settings.joint_lengthscale if joint else settings.lengthscale
    lengths = np.where(features.coarse, 2.0, 1.0) * median * root
    # A choice is seen a few times at most. Fitted freely, its length and the amplitude would
    # write it off after one poor result.
    choices = np.arange(features.width) >= len(features.ordered)
    lengths[choices] = 2.5 * settings.lengthscale * root
    priors: dict[str, LogNormal] = {
        "lengthscale": (lengths, np.where(choices, 0.25, 1.0 if joint else 0.7), 5e-3, 1e3),
        "outputscale": (4.0, 0.3, 1e-3, 1e4) if choices.any() else (2.0, 1.5, 1e-3, 1e4),
        "noise": (*NOISE[False], 1e-8, 10.0),
    }
    if joint:
        terms = "covar_module.base_kernel.kernels"  # the two of ``across_fidelities``
        priors[f"{terms}.0.kernels.1.lengthscale"] = (2.0, 1.0, 0.02, 1e2)
        priors[f"{terms}.1.kernels.0.variance"] = (1e-4, 3.0, 1e-8, 1e2)
    return priors
