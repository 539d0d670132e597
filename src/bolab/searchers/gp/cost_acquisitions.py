"""Acquisitions that read the cost model themselves, with or without a deadline.

``cost_model`` is a BoTorch model whose posterior mean is the seconds of a full evaluation.
"""

import numpy as np
import torch
from botorch.acquisition import AnalyticAcquisitionFunction, LogExpectedImprovement
from botorch.models.model import Model
from scipy.stats import norm
from torch import Tensor

from bolab.core.errors import InputError

#: z, and the log of h(z) = φ(z) + z Φ(z), the Expected Improvement of N(z, 1) over 0.
_Z = torch.linspace(-30, 8, 3801, dtype=torch.float64)
_LOG_H = torch.from_numpy(np.log(norm.pdf(_Z) + _Z.numpy() * norm.cdf(_Z)))


def _seconds(cost_model: Model, points: Tensor) -> Tensor:
    return cost_model.posterior(points).mean.flatten()  # type: ignore[no-any-return]


class LogEIPerSecond(LogExpectedImprovement):  # type: ignore[misc]
    """log(EI / seconds) (Snoek et al. 2012)."""

    def __init__(self, model: Model, best_f: Tensor, cost_model: Model) -> None:
        super().__init__(model, best_f)
        self.cost_model = cost_model

    def forward(self, X: Tensor) -> Tensor:
        """``(m, 1, d)`` inputs to ``(m,)`` scores."""
        return super().forward(X) - _seconds(self.cost_model, X).log()  # type: ignore[no-any-return]


class GittinsIndex(AnalyticAcquisitionFunction):  # type: ignore[misc]
    """The value g over which a setting's EI would just pay for its time (Xie et al. 2024).

    It solves σ h((μ − g) / σ) = ``price`` · seconds / the mean seconds at the results so far.
    Unlike EI per second, it does not chase a poor setting only because that is quick.
    """

    def __init__(self, model: Model, cost_model: Model, X_observed: Tensor, price: float) -> None:
        super().__init__(model)
        if not (isinstance(price, int | float) and 0 < price < np.inf):
            raise InputError(f"optimizer.acquisition.price: expected a number above 0, got {price}")
        self.cost_model = cost_model
        self._rate = price / float(_seconds(cost_model, X_observed).mean())

    def forward(self, X: Tensor) -> Tensor:
        """``(m, 1, d)`` inputs to ``(m,)`` scores."""
        mean, sigma = (moment.flatten() for moment in self._mean_and_sigma(X))
        wanted = self._rate * _seconds(self.cost_model, X) / sigma
        # h rises with z, so its table is read backwards. Past the table's end, h(z) is z.
        logged = wanted.log()
        upper = torch.searchsorted(_LOG_H, logged.detach()).clamp(1, len(_Z) - 1)
        share = (logged - _LOG_H[upper - 1]) / (_LOG_H[upper] - _LOG_H[upper - 1])
        z = torch.where(wanted > _Z[-1], wanted, torch.lerp(_Z[upper - 1], _Z[upper], share))
        return mean - sigma * z  # type: ignore[no-any-return]
