"""Any BoTorch model as a ``Model``: built anew on each step's data, as BoTorch expects.

θ is the model's parameters. Whatever it draws while it is built comes from the run's seed, so the
same data and θ give the same model again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import botorch
import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskVariationalGP
from botorch.posteriors.fully_bayesian import GaussianMixturePosterior
from botorch.utils.transforms import is_ensemble
from gpytorch.mlls import ExactMarginalLogLikelihood, VariationalELBO
from gpytorch.models import ExactGP
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from bolab.core.errors import InputError
from bolab.core.parameters import Array
from bolab.core.recipe import Recipe, build, takes
from bolab.searchers.gp.dense import Marginals
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.kernels import build_kernel, with_botorch_priors
from bolab.searchers.gp.protocol import Data, Model

#: L-BFGS-B iterations of a fit that goes on from the last one, and of a first one.
_ITERATIONS = 10, 50
#: Points in one call for marginals, of which a model may form the whole covariance.
_POINTS = 256
_DRAWS = 512


class BoTorchModel:
    def __init__(
        self, recipe: Recipe, kernel: Recipe | None, features: Features, joint: bool, seed: int
    ) -> None:
        self._recipe, self._kernel, self._seed = recipe, kernel, seed
        self._features, self._width = features, features.width + joint
        if not takes(recipe, "train_X"):
            raise InputError(
                f"optimizer.model: {recipe['_target_']} must take train_X and train_Y, "
                "as BoTorch's models do"
            )
        # Made-up data, so that a bad recipe is refused before any trial.
        targets = torch.linspace(-1, 1, 4, dtype=torch.float64)
        inputs = torch.rand(4, self._width, dtype=torch.float64)
        self._model = self._build(Data(inputs, targets)).eval()

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(self._seed)
            yield

    def _build(self, data: Data) -> Any:
        ordered, width = len(self._features.ordered), self._width
        offered = {
            "train_X": data.inputs,
            "train_Y": data.targets[:, None],
            "outcome_transform": None,  # the targets are standardised already
            "d": width,
            "indices": list(range(ordered or width)),
            "cat_dims": list(range(ordered, self._features.width)),
            "bounds": torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, width),
        }
        if data.variances is not None and data.variances.all():  # BoTorch needs every row's
            offered["train_Yvar"] = data.variances[:, None]
        with self._seeded():
            if self._kernel and takes(self._recipe, "covar_module"):
                kernel = build_kernel(self._kernel, self._features, width)
                offered["covar_module"] = with_botorch_priors(kernel)
            model = build(self._recipe, **offered)
        if not isinstance(model, botorch.models.model.Model):
            raise InputError(f"optimizer.model: {self._recipe['_target_']} is no BoTorch model")
        return model

    def _train(self, model: Any, rows: int, thorough: bool) -> None:
        options = {"options": {"maxiter": _ITERATIONS[thorough]}}
        with self._seeded():
            if hasattr(model, "fit"):
                model.fit()
            elif isinstance(model, SingleTaskVariationalGP):
                elbo = VariationalELBO(model.likelihood, model.model, rows)
                fit_gpytorch_mll(elbo, optimizer_kwargs=options)
            elif isinstance(model, ExactGP) and _free(model):
                likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
                fit_gpytorch_mll(likelihood, optimizer_kwargs=options)

    def fit(self, theta: Array | None, data: Data) -> Array:
        if hasattr(self._model, "fit") or not _free(self._model):
            return np.empty(0)  # it learns as it is conditioned
        model = self._build(data)
        goes_on = theta is not None and _load(model, theta)
        self._train(model, len(data.inputs), not goes_on)
        return parameters_to_vector(_free(model)).detach().numpy()

    def condition(self, theta: Array, data: Data) -> None:
        self._theta, self._data = theta, data
        model = self._build(data)
        if not _load(model, theta):
            self._train(model, len(data.inputs), thorough=True)
        self._model = model.eval()

    def add_fantasies(self, inputs: Tensor, targets: Tensor) -> None:
        known, variances = self._data, self._data.variances
        if variances is not None:
            variances = torch.cat([variances, variances.min().expand(len(inputs))])
        inputs, targets = torch.cat([known.inputs, inputs]), torch.cat([known.targets, targets])
        self.condition(self._theta, Data(inputs, targets, variances))

    def marginals(self, points: Tensor) -> tuple[Tensor, Tensor]:
        parts = [_moments(self._model.posterior(part)) for part in torch.split(points, _POINTS)]
        means, variances = zip(*parts, strict=True)
        return torch.cat(means), torch.cat(variances)

    def smoothed(self) -> Tensor:
        return self.marginals(self._data.inputs)[0]

    def covariance(self, points: Tensor) -> Tensor:
        """From draws, which every posterior gives."""
        with self._seeded():
            draws = self._model.posterior(points).rsample(torch.Size([_DRAWS]))
        return torch.cov(draws.detach().reshape(-1, len(points)).T).view(len(points), -1)

    def whiten(self, targets: Tensor) -> Tensor:
        return targets  # not every model has a covariance, so the results count as independent

    def botorch(self, marginal: bool) -> Any:
        quick = marginal and not is_ensemble(self._model)
        return MarginalModel([self], self._model) if quick else self._model

    @property
    def noise(self) -> float:
        likelihood = getattr(self._model, "likelihood", None)
        return float(likelihood.noise.mean()) if hasattr(likelihood, "noise") else 0.0  # type: ignore[union-attr]

    @property
    def lengthscales(self) -> Array | None:
        return None


class MarginalModel(botorch.models.model.Model):  # type: ignore[misc]
    """Independent models as the outputs of one, for analytic acquisitions.

    Whatever it is asked beyond means and variances is answered by ``whole``.
    """

    def __init__(self, outputs: Sequence[Model], whole: Any = None) -> None:
        super().__init__()
        self.__dict__.update(_outputs=outputs, _whole=whole)  # no submodules for ``to`` to walk

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_whole"), name)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    def posterior(self, X: Tensor, **options: Any) -> Any:
        def joint() -> Any:
            return self._whole.posterior(X, **options)

        if any(value is not None and value is not False for value in options.values()):
            return joint()
        points, shape = X.reshape(-1, X.shape[-1]), (*X.shape[:-1], -1)
        moments = zip(*(model.marginals(points) for model in self._outputs), strict=True)
        mean, variance = (torch.stack(parts, dim=-1).view(shape) for parts in moments)
        return Marginals(mean, variance, joint)


def _free(model: torch.nn.Module) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def _load(model: torch.nn.Module, theta: Array) -> bool:
    """False where θ does not fit, as with a model that has parameters for each result."""
    fits = 0 < len(theta) == sum(parameter.numel() for parameter in _free(model))
    if fits:
        vector_to_parameters(torch.tensor(theta), _free(model))
    return fits


def _moments(posterior: Any) -> tuple[Tensor, Tensor]:
    if isinstance(posterior, GaussianMixturePosterior):
        return posterior.mixture_mean.reshape(-1), posterior.mixture_variance.reshape(-1)
    return posterior.mean.reshape(-1), posterior.variance.reshape(-1)
