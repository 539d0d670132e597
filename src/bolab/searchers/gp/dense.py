"""A ``SingleTaskGP`` whose likelihood and marginal posterior use dense tensors.

At tuning sizes GPyTorch's lazy operators cost far more than the arithmetic. With inputs X (n, d),
targets y (n,), constant mean m and K = k(X, X) + σ²I = LLᵀ, and α = K⁻¹(y − m):

    log p(y) = −(y − m)ᵀα / 2 − Σ log Lᵢᵢ − n log(2π) / 2       ∂/∂K = (ααᵀ − K⁻¹) / 2
    μ(x) = m + k(x, X) α                                        σ²(x) = k(x, x) − ‖L⁻¹k(X, x)‖²

Rasmussen and Williams (2006), algorithm 2.1 and equation 5.9.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from botorch.models import SingleTaskGP
from gpytorch.constraints import GreaterThan
from gpytorch.kernels import (
    Kernel,
)
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood, GaussianLikelihood
from gpytorch.likelihoods.noise_models import HomoskedasticNoise
from gpytorch.means import ConstantMean
from linear_operator.utils.cholesky import psd_safe_cholesky
from torch import Tensor

from bolab.searchers.gp.kernels import covariance
from bolab.searchers.gp.protocol import Data


@dataclass(frozen=True)
class Marginals:
    """All that an analytic acquisition reads of a posterior; anything else is BoTorch's own."""

    mean: Tensor
    variance: Tensor
    joint: Callable[[], Any]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.joint(), name)


Shift = Callable[[Tensor], Tensor]


class ShiftedMean(ConstantMean):  # type: ignore[misc]
    """A constant plus a given function."""

    def __init__(self, shift: Shift) -> None:
        super().__init__()
        self._shift = shift

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs) + self._shift(inputs)  # type: ignore[no-any-return]


class DenseGP(SingleTaskGP):  # type: ignore[misc]
    """Built once a run; ``factorize`` and ``condition`` then give it each step's data."""

    train_inputs: tuple[Tensor]

    def __init__(
        self, kernel: Kernel, width: int, robust: bool = False, shift: Shift | None = None
    ) -> None:
        floor = GreaterThan(0.0, transform=torch.exp, inv_transform=torch.log)
        super().__init__(
            torch.zeros(1, width, dtype=torch.float64),
            torch.zeros(1, 1, dtype=torch.float64),
            likelihood=GaussianLikelihood(noise_constraint=floor),
            covar_module=kernel,
            mean_module=ShiftedMean(shift) if shift else None,
            outcome_transform=None,
        )
        self.mean_module.raw_constant.requires_grad_(False)
        self.outlier_noise = HomoskedasticNoise(noise_constraint=floor).double() if robust else None
        self.eval()
        self._built, self._shift = True, shift
        self.variances: Tensor | None = None

    def _apply(self, fn: Any) -> Self:
        # An analytic acquisition calls ``.to(X)`` on every evaluation, which walks every module.
        return self if hasattr(self, "_built") else super()._apply(fn)

    def extra_variances(self, data: Data) -> Tensor | None:
        """What each row's noise has beyond σ²: its stated error, and its share as an outlier."""
        if self.outlier_noise is None or data.suspicion is None:
            return data.variances
        suspected: Tensor = self.outlier_noise.noise * data.suspicion
        return suspected if data.variances is None else suspected + data.variances

    def gram(self, inputs: Tensor, variances: Tensor | None = None) -> Tensor:
        """K, differentiable in the hyperparameters. ``variances`` add to each row's noise."""
        return (
            covariance(self.covar_module, inputs, inputs) + self._noises(inputs, variances).diag()
        )

    def _noises(self, inputs: Tensor, variances: Tensor | None) -> Tensor:
        noise: Tensor = self.likelihood.noise
        return noise.expand(len(inputs)) if variances is None else noise + variances

    def factorize(self, inputs: Tensor, variances: Tensor | None = None) -> None:
        """Take these inputs under the present hyperparameters, and find L."""
        self.train_inputs, self.variances = (inputs,), variances
        self._factor = cholesky(self.gram(inputs, variances))

    def whiten(self, columns: Tensor) -> Tensor:
        """L⁻¹ times ``(n, k)`` columns."""
        return torch.linalg.solve_triangular(self._factor, columns, upper=False)  # type: ignore[no-any-return]

    def extend(self, inputs: Tensor, variances: Tensor) -> None:
        """Add m inputs to the n factorised ones, in O(mn²): L gains rows, and keeps its own."""
        known, stated = self.train_inputs[0], self.variances
        cross = covariance(self.covar_module, inputs, known)
        below = self.whiten(cross.T).T
        corner = cholesky(self.gram(inputs, variances) - below @ below.T)
        above = torch.nn.functional.pad(self._factor, (0, len(inputs)))
        self._factor = torch.cat([above, torch.cat([below, corner], dim=1)])
        self.train_inputs = (torch.cat([known, inputs]),)
        both = torch.cat([known.new_zeros(len(known)) if stated is None else stated, variances])
        self.variances = both if both.any() else None

    def condition(self, targets: Tensor, mean: float | None) -> None:
        """Take the targets of the inputs last factorised. Without a ``mean``, the likeliest."""
        self.train_targets, self.prediction_strategy = targets, None
        residuals = targets - self._shift(self.train_inputs[0]) if self._shift else targets
        self._mean, self._alpha = _weights(self._factor, residuals, mean)
        self.mean_module.raw_constant.fill_(self._mean)

    def marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the variance of the noiseless function at ``(m, d)`` points."""
        cross = covariance(self.covar_module, points, self.train_inputs[0])
        half = self.whiten(cross.T)
        prior = covariance(self.covar_module, points, points, diag=True)
        mean = self._mean + self._shift(points) if self._shift else self._mean
        return cross @ self._alpha + mean, prior - half.square().sum(0)

    def smoothed(self) -> Tensor:
        """μ(X) = y − σ²α."""
        return self.train_targets - self._noises(self.train_inputs[0], self.variances) * self._alpha

    def joint_covariance(self, points: Tensor) -> Tensor:
        cross = covariance(self.covar_module, points, self.train_inputs[0])
        half = self.whiten(cross.T)
        return torch.addmm(covariance(self.covar_module, points, points), half.T, half, alpha=-1)

    def posterior(self, X: Tensor, **options: Any) -> Any:
        def joint() -> Any:
            return self.stock().posterior(X, **options)

        if any(value is not None and value is not False for value in options.values()):
            return joint()
        mean, variance = self.marginals(X.reshape(-1, X.shape[-1]))
        shape = (*X.shape[:-1], 1)
        return Marginals(mean.view(shape), variance.view(shape), joint)

    def stock(self) -> SingleTaskGP:
        """The same model as BoTorch builds it, for what needs a joint posterior or a copy."""
        inputs, likelihood = self.train_inputs[0], self.likelihood
        if self.variances is not None:
            likelihood = FixedNoiseGaussianLikelihood(self._noises(inputs, self.variances).detach())
        return SingleTaskGP(
            inputs,
            self.train_targets[:, None],
            likelihood=likelihood,
            covar_module=self.covar_module,
            mean_module=self.mean_module,
            outcome_transform=None,
        ).eval()


def cholesky(gram: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(gram)
    return psd_safe_cholesky(gram, max_tries=6) if failed else factor  # type: ignore[no-any-return]


def _weights(factor: Tensor, targets: Tensor, mean: float | None) -> tuple[float, Tensor]:
    """m and α. The likeliest m is 1ᵀK⁻¹y / 1ᵀK⁻¹1, which counts a cluster of points once."""
    sides = torch.stack([targets, torch.ones_like(targets)], dim=1)
    solved = torch.cholesky_solve(sides, factor).numpy()
    if mean is None:
        mean = float(np.divide(*solved.sum(axis=0)))
    return mean, torch.from_numpy(solved[:, 0] - mean * solved[:, 1])


def log_likelihood(gram: Tensor, targets: Tensor, mean: float | None) -> tuple[float, Tensor]:
    """log p(y), and its gradient with respect to K."""
    factor = cholesky(gram)
    mean, alpha = _weights(factor, targets, mean)
    value = -0.5 * float((targets - mean) @ alpha) - float(factor.diagonal().log().sum())
    slope = torch.addr(torch.cholesky_inverse(factor), alpha, alpha, beta=-0.5, alpha=0.5)
    return value - 0.5 * len(targets) * math.log(2 * math.pi), slope
