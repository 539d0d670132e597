"""A model's free hyperparameters as one vector θ, and the fit that moves it.

Positive hyperparameters are held as logarithms, where a log-normal prior is a parabola that needs
no autograd. A prior that a kernel brings with it takes the place of that default.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from gpytorch.constraints import Positive
from torch import Tensor

from bolab.core.parameters import Array
from bolab.searchers.gp.dense import DenseGP, log_likelihood
from bolab.searchers.gp.protocol import Data

#: The bounds of every positive hyperparameter.
_LOW, _HIGH = 1e-8, 1e3
#: Rprop's factors on a step, and its bounds.
_GROW, _SHRINK, _SMALLEST, _LARGEST = 1.5, 0.5, 0.08, 1.0


@dataclass(frozen=True)
class LogNormal:
    """The prior of a positive hyperparameter, which may have an element for each input."""

    median: float | Array = 1.0
    #: The standard deviation of each element's logarithm.
    spread: float = 1.5


class Hyperparameters:
    """``priors`` is by the end of a hyperparameter's name, as in ``outputscale``."""

    def __init__(self, model: DenseGP, priors: dict[str, LogNormal]) -> None:
        self._model = model
        self._own_priors = [entry[1:4] for entry in model.named_priors()]
        found = list(self._describe(priors))
        self._free = [parameter for parameter, *_ in found]
        #: For each element of θ: the mode of its prior, that prior's precision, and its bounds.
        rows = [(mode, *rest) for _, modes, *rest in found for mode in modes]
        self.start, self._precision, self._low, self._high = np.reshape(rows, (-1, 4)).T.copy()
        # Every parameter becomes a view of one array, so that setting θ is one copy.
        self._vector = self.start.copy()
        views = torch.split(torch.from_numpy(self._vector), [p.numel() for p in self._free] or [0])
        for parameter, view in zip(self._free, views, strict=False):
            parameter.data = view.view_as(parameter)

    def _describe(
        self, priors: dict[str, LogNormal]
    ) -> Iterator[tuple[Tensor, Array, float, float, float]]:
        """Each free parameter with its start, its prior's precision and its bounds."""
        for path, module in list(self._model.named_modules()):
            for raw, parameter in module.named_parameters(recurse=False):
                if not parameter.requires_grad:
                    continue
                name, size = raw.removeprefix("raw_"), parameter.numel()
                constraint = getattr(module, f"{raw}_constraint", None)
                if type(constraint) is Positive or name == "noise":
                    logged = Positive(transform=torch.exp, inv_transform=torch.log).double()
                    module.register_constraint(raw, logged)
                    keys = [key for key in priors if f"{path}.{name}".endswith(key)]
                    prior = priors[max(keys, key=len)] if keys else LogNormal()
                    if np.size(prior.median) != size:  # one lengthscale for all the inputs
                        prior = replace(prior, median=np.exp(np.log(prior.median).mean()))
                    precision = 0.0 if f"{name}_prior" in module._priors else prior.spread**-2
                    start = np.full(size, np.log(prior.median))
                    yield parameter, start, precision, math.log(_LOW), math.log(_HIGH)
                    continue
                is_bounded = constraint is not None and not constraint.enforced
                low, high = map(float, constraint or ()) if is_bounded else (-math.inf, math.inf)
                start = parameter.detach().numpy().ravel().clip(low, high)
                yield parameter, start, 0.0, low, high

    def expect_noise(self, prior: LogNormal) -> None:
        if self._free and self._free[0] is self._model.likelihood.raw_noise:
            self.start[0], self._precision[0] = np.log(prior.median), prior.spread**-2

    def set(self, theta: Array) -> None:
        self._vector[:] = theta

    def loss(self, theta: Array, data: Data, mean: float | None) -> tuple[float, Array]:
        """−log(likelihood × prior) up to a constant, and its gradient."""
        self.set(theta)
        gram = self._model.gram(data.inputs, self._model.extra_variances(data))
        value, slope = log_likelihood(gram.detach(), data.targets, mean)
        outputs, slopes = [gram], [slope]
        for module, prior, read in self._own_priors:
            if (term := prior.log_prob(read(module)).sum()).requires_grad:
                value += term.item()
                outputs.append(term)
                slopes.append(torch.ones_like(term))
        pull = self._precision * (theta - self.start)
        gradient = pull
        if gram.requires_grad:  # one vector-Jacobian product carries it through any kernel
            parts = torch.autograd.grad(outputs, self._free, slopes, materialize_grads=True)
            gradient = pull - np.concatenate([part.detach().numpy().ravel() for part in parts])
        return 0.5 * float(pull @ (theta - self.start)) - value, gradient

    def fit(self, state: Array, data: Data, count: int, mean: float | None) -> Array:
        """θ and its last steps, as one vector, after ``count`` more steps of Rprop.

        Each element moves downhill by a step of its own, which grows while its direction holds and
        shrinks when that turns (Riedmiller and Braun 1993). Only the gradient's sign counts, so a
        flat likelihood is crossed quickly, and a fit goes on across trials with no line search.
        """
        theta, steps = np.split(state, 2)
        with torch.enable_grad():
            for _ in range(count if len(theta) else 0):
                downhill = -np.sign(self.loss(theta, data, mean)[1])
                sizes = np.abs(steps) * np.where(downhill * steps > 0, _GROW, _SHRINK)
                steps = downhill * sizes.clip(_SMALLEST, _LARGEST)
                theta = (theta + steps).clip(self._low, self._high)
        return np.append(theta, steps)
