"""A model's free hyperparameters as one vector θ, and the fit that moves it.

Positive hyperparameters are held as logarithms, where a log-normal prior is a parabola that needs
no autograd. A prior that a kernel brings with it takes the place of that default.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from gpytorch.constraints import Positive
from scipy.optimize import fmin_l_bfgs_b
from torch import Tensor

from bolab.core.parameters import Array
from bolab.searchers.gp.model import DenseGP, log_likelihood, log_likelihoods
from bolab.searchers.gp.models import Data

#: The median, the spread of the logarithm, and the bounds of a positive hyperparameter.
LogNormal = tuple[float | Array, float | Array, float, float]

#: A start, the precision of the prior around it, and the bounds.
_Row = tuple[float | Array, float | Array, float, float]

_ANY_OTHER: LogNormal = (1.0, 1.5, 1e-4, 1e4)
#: The noise variances from which a fit may start afresh: none to speak of, a little, and much.
_NOISES = np.log([1e-5, 3e-3, 0.1])


class Hyperparameters:
    """``priors`` is by the end of a hyperparameter's name, as in ``noise``."""

    def __init__(self, model: DenseGP, priors: dict[str, LogNormal]) -> None:
        self._model = model
        self._own_priors = [entry[1:4] for entry in model.named_priors()]
        self._free: list[Tensor] = []
        #: Where in θ the noise is, unless it is fixed.
        self._noise: int | None = None
        rows = []
        for parameter, row in self._describe(priors):
            if parameter is model.likelihood.raw_noise:
                self._noise = sum(earlier.numel() for earlier in self._free)
            self._free.append(parameter)
            rows.append(np.broadcast_arrays(parameter.detach().numpy().ravel(), *row)[1:])
        table: Array = np.hstack(rows) if rows else np.empty((4, 0))
        self.start, self._precision, self._bounds = table[0], table[1], table[2:].T
        # Every parameter becomes a view of one array, so that setting θ is one copy.
        self._vector = self.start.copy()
        views = torch.split(torch.from_numpy(self._vector), [p.numel() for p in self._free] or [0])
        for parameter, view in zip(self._free, views, strict=False):
            parameter.data = view.view_as(parameter)

    def _describe(self, priors: dict[str, LogNormal]) -> Iterator[tuple[Tensor, _Row]]:
        for path, module in list(self._model.named_modules()):
            for raw, parameter in module.named_parameters(recurse=False):
                if not parameter.requires_grad:
                    continue
                name = raw.removeprefix("raw_")
                constraint = getattr(module, f"{raw}_constraint", None)
                if type(constraint) is Positive or name == "noise":
                    logged = Positive(transform=torch.exp, inv_transform=torch.log).double()
                    module.register_constraint(raw, logged)
                    keys = [key for key in priors if f"{path}.{name}".endswith(key)]
                    median, spread, low, high = priors[max(keys, key=len)] if keys else _ANY_OTHER
                    if np.size(median) not in (1, parameter.numel()):  # one for all the inputs
                        median, spread = np.exp(np.log(median).mean()), np.max(spread)
                    precision = 0.0 if f"{name}_prior" in module._priors else spread**-2
                    yield parameter, (np.log(median), precision, math.log(low), math.log(high))
                    continue
                low, high = -math.inf, math.inf
                if constraint is not None and not constraint.enforced:
                    low, high = map(float, constraint)
                start = parameter.detach().numpy().ravel()
                yield parameter, (start.clip(low, high), 0.0, low, high)

    def set(self, theta: Array) -> None:
        self._vector[:] = theta

    def expect_noise(self, median: float, spread: float) -> None:
        if self._noise is not None:
            self.start[self._noise], self._precision[self._noise] = math.log(median), spread**-2

    def likeliest_noise(self, theta: Array, gram: Tensor, targets: Tensor) -> Array:
        """``theta``, whose K is ``gram``, with the most probable of a few levels of noise.

        The likelihood is flat where the noise is small, so gradients alone never lead out of there.
        """
        if (index := self._noise) is None:
            return theta
        levels = np.append(theta[index], _NOISES)
        changes = np.multiply.outer(np.exp(levels) - np.exp(theta[index]), np.eye(len(gram)))
        grams = gram + torch.from_numpy(changes)
        pulls = 0.5 * self._precision[index] * (levels - self.start[index]) ** 2
        theta = theta.copy()
        theta[index] = levels[np.argmax(log_likelihoods(grams, targets) - pulls)]
        return theta

    def loss(self, theta: Array, data: Data, mean: float | None) -> tuple[float, Array]:
        """−log(likelihood × prior) up to a constant, and its gradient."""
        self.set(theta)
        gram = self._model.gram(data.inputs, data.variances)
        value, slope = log_likelihood(gram.detach(), data.targets, mean)
        outputs, slopes = [gram], [slope]
        for module, prior, read in self._own_priors:
            if (term := prior.log_prob(read(module)).sum()).requires_grad:
                value += term.item()
                outputs.append(term)
                slopes.append(torch.ones_like(term))
        # One vector-Jacobian product carries the gradient through any kernel.
        parts = torch.autograd.grad(outputs, self._free, slopes, materialize_grads=True)
        pull = self._precision * (theta - self.start)
        gradient = pull - np.concatenate([part.numpy().ravel() for part in parts])
        return 0.5 * float(pull @ (theta - self.start)) - value, gradient

    def fit(self, theta: Array, data: Data, steps: int, mean: float | None) -> Array:
        """``theta`` after about ``steps`` evaluations of L-BFGS-B."""
        if not (len(theta) and steps):
            return theta
        # L-BFGS-B first tries the whole gradient as a step; these units make that about right.
        unit = (self._precision + 0.3 * len(data.inputs) * self._curvature + 0.1) ** -0.5

        def scaled(z: Array) -> tuple[float, Array]:
            value, gradient = self.loss(z * unit, data, mean)
            return value, gradient * unit

        bounds = self._bounds / unit[:, None]
        with torch.enable_grad():
            found, _, _ = fmin_l_bfgs_b(
                scaled, theta / unit, bounds=bounds, maxfun=steps - 1, maxls=4, pgtol=0.05
            )
        return np.asarray(found * unit)

    @property
    def _curvature(self) -> Array:
        return np.concatenate([np.full(p.numel(), p.numel() ** -0.5) for p in self._free])
