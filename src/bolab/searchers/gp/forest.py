"""A forest of extremely randomised trees (Geurts et al. 2006) as a BoTorch model.

With the T trees' predictions fₜ(x), their mean m(x), and a fixed Matérn kernel k₀, it is the GP

    mean m(x),    covariance Σₜ (fₜ(x) − m(x)) (fₜ(x′) − m(x′)) / T + k₀(x, x′).

Every tree passes through every result, so conditioning leaves the forest's mean and the trees'
disagreement as they are. k₀ adds doubt far from the results, where the trees agree only because
they cannot extrapolate. As a GP, the forest works with acquisitions that draw or fantasise.
"""

import math

import numpy as np
import torch
from botorch.models import SingleTaskGP
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import MaternKernel, ScaleKernel
from sklearn.ensemble import ExtraTreesRegressor
from torch import Tensor

from bolab.core.errors import whole_setting

#: The variance of k₀ and of the noise, in standardised units.
_DOUBT, _NOISE = 0.1, 1e-3


class Forest(SingleTaskGP):  # type: ignore[misc]
    def __init__(self, train_X: Tensor, train_Y: Tensor, trees: int = 24) -> None:
        kernel = ScaleKernel(MaternKernel())
        super().__init__(train_X, train_Y, covar_module=kernel, outcome_transform=None)
        kernel.base_kernel.lengthscale = 0.25 * math.sqrt(train_X.shape[-1])
        kernel.outputscale, self.likelihood.noise = _DOUBT, _NOISE
        self.requires_grad_(False)
        forest = ExtraTreesRegressor(
            whole_setting("model.trees", trees, 2), random_state=int(torch.randint(2**31, ()))
        )
        self._trees = forest.fit(train_X.numpy(), train_Y.numpy().ravel()).estimators_

    def forward(self, x: Tensor) -> MultivariateNormal:
        rows = np.ascontiguousarray(x.detach().reshape(-1, x.shape[-1]), dtype=np.float32)
        each = np.column_stack([tree.predict(rows, check_input=False) for tree in self._trees])
        values = torch.from_numpy(each).view(*x.shape[:-1], -1)
        mean = values.mean(-1)
        apart = (values - mean[..., None]) / math.sqrt(len(self._trees))
        return MultivariateNormal(mean, self.covar_module(x) + apart @ apart.mT)
