"""bolab's own model: a dense ``SingleTaskGP`` whose fit goes on from the last step's."""

import math
from dataclasses import replace

import numpy as np
import torch
from botorch.models import SingleTaskGP
from gpytorch.kernels import ScaleKernel
from pydantic import BaseModel, ConfigDict, PositiveFloat
from torch import Tensor

from bolab.core.parameters import Array
from bolab.core.recipe import Recipe
from bolab.searchers.gp.dense import DenseGP
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import Hyperparameters, LogNormal
from bolab.searchers.gp.kernels import AcrossFidelities, BasisKernel, WithBasis, build_kernel, fix
from bolab.searchers.gp.protocol import Data

#: A lengthscale's median is this times the root of the dimension, as distances in the cube are
#: (Hvarfner et al. 2024).
_LENGTHSCALE = LogNormal(0.3, 0.75)
#: It is so many times longer for a parameter with few values, and in a model across fidelities.
_IF_COARSE, _IF_JOINT = 2.0, 2.5
#: By whether the space has unordered choices. Each is seen a few times at most, and a freely
#: fitted output scale would shrink until one poor result writes a choice off.
_OUTPUTSCALE = {False: LogNormal(3.0, 0.8), True: LogNormal(8.0, 0.25)}
#: Likewise, the variance of the trend's slopes and of its bowl, as shares of the output scale.
_TREND = {False: LogNormal(np.array([0.3, 0.06]), 1.2), True: LogNormal(np.array([0.3, 6e-3]), 1.2)}
#: The same of the related searches' consensus, and of their differences.
_RELATED = LogNormal(np.array([0.05, 0.05]), 1.0)
#: By whether the results are known to be noisy.
_NOISE = {False: LogNormal(3e-3, 2.5), True: LogNormal(0.1, 1.5)}
_OUTLIER_NOISE = LogNormal(0.3, 1.5)
#: Across fidelities: the lengthscale of the depth, and the variance of each setting's own error.
_DRIFT, _OWN_ERROR = LogNormal(2.0, 1.0), LogNormal(1e-4, 3.0)
#: The most steps of a first fit, and those of one that goes on from the last.
_STEPS = 20, 2
#: The noise variance of a fantasy.
_EXACT = 1e-4


class ModelSettings(BaseModel):
    """``optimizer.model``, which conf/optimizer/model/gp.yaml explains. What is absent is off."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    noise: PositiveFloat | None = None
    outputscale: PositiveFloat | None = None
    mean: float | None = None
    standardize: bool = False
    cap: PositiveFloat | None = None
    robust: bool = False


class Prior(BasisKernel):
    """What is known before any result: a term of the kernel, a mean, and likely lengthscales.

    Those have this ``weight``, from 0 to 1, against the default ones.
    """

    def __init__(self, lengthscales: Array, weight: float) -> None:
        super().__init__()
        self.lengthscales, self.weight = lengthscales, weight

    def weigh(self, data: Data) -> None:
        """Decide what to trust, given these results."""
        raise NotImplementedError

    def mean(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError


class GaussianProcess:
    """A ``Model``. A ``joint`` one has a last input for the depth below the full fidelity.

    ``longer`` is a factor on the lengthscales that it expects.
    """

    def __init__(
        self,
        features: Features,
        kernel: Recipe,
        settings: ModelSettings,
        joint: bool,
        prior: Prior | None = None,
        longer: float = 1.0,
    ) -> None:
        self._mean, self._width, self._prior = settings.mean, features.width, prior
        covariance = build_kernel(kernel, features)
        self._kernel = covariance.kernels[0] if isinstance(covariance, WithBasis) else covariance
        if prior:
            covariance = WithBasis(covariance, prior)
        if joint:
            covariance = AcrossFidelities(covariance)
        shift = prior.mean if prior else None
        self.dense = DenseGP(ScaleKernel(covariance), self._width + joint, settings.robust, shift)
        if settings.noise:
            fix(self.dense.likelihood.noise_covar, "noise", settings.noise)
        if settings.outputscale:
            fix(self.dense.covar_module, "outputscale", settings.outputscale)
        longer = max(longer, _IF_JOINT) if joint else longer
        self._hyperparameters = Hyperparameters(self.dense, _priors(features, longer, prior))

    def fit(self, theta: Array | None, data: Data) -> Array:
        """This θ holds the hyperparameters and then the last step of each."""
        hyperparameters = self._hyperparameters
        if self._prior:
            self._prior.weigh(data)
            data = replace(data, targets=data.targets - self._prior.mean(data.inputs))
        # Stated errors may be all the noise there is.
        hyperparameters.expect_noise(_NOISE[data.noisy and data.variances is None])
        if theta is not None and len(theta) == 2 * len(hyperparameters.start):
            return hyperparameters.fit(theta, data, _STEPS[1], self._mean)
        first = np.append(hyperparameters.start, np.full(len(hyperparameters.start), 0.5))
        count = min(len(data.targets), _STEPS[0])
        return hyperparameters.fit(first, data, count, self._mean)

    def condition(self, theta: Array, data: Data) -> None:
        size = len(self._hyperparameters.start)
        fits = len(theta) in (size, 2 * size)  # another release's may not
        self._hyperparameters.set((theta if fits else self.fit(None, data))[:size])
        if self._prior:
            self._prior.weigh(data)
        self.dense.factorize(data.inputs, self.dense.extra_variances(data))
        self.dense.condition(data.targets, self._mean)

    def add_fantasies(self, inputs: Tensor, targets: Tensor) -> None:
        """Fantasies are noiseless, so that the variance at a pending point falls to zero."""
        self.dense.extend(inputs, torch.full_like(targets, min(_EXACT - self.noise, 0.0)))
        together = torch.cat([self.dense.train_targets, targets])
        self.dense.condition(together, float(self.dense.mean_module.constant))

    def marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        return self.dense.marginals(points)

    def smoothed(self) -> Tensor:
        return self.dense.smoothed()

    def covariance(self, points: Tensor) -> Tensor:
        return self.dense.joint_covariance(points)

    def whiten(self, targets: Tensor) -> Tensor:
        return self.dense.whiten(targets)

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


def _priors(features: Features, longer: float, prior: Prior | None) -> dict[str, LogNormal]:
    """By the end of a hyperparameter's name."""
    root, has_choices = math.sqrt(len(features.sizes)), bool(len(features.unordered))
    median = _LENGTHSCALE.median * root * longer * np.where(features.coarse, _IF_COARSE, 1)
    if prior:
        median = median * (longer * prior.lengthscales / median) ** prior.weight
    priors = {
        "lengthscale": replace(_LENGTHSCALE, median=median),
        "outputscale": _OUTPUTSCALE[has_choices],
        "trend": _TREND[has_choices],
        "related": _RELATED,
        "noise": _NOISE[False],
        "outlier_noise.noise": _OUTLIER_NOISE,
    }
    return priors | {"drift.lengthscale": _DRIFT, "own_error.variance": _OWN_ERROR}
