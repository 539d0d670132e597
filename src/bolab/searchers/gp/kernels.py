"""GPyTorch kernels from recipes.

Beside a kernel's own arguments a recipe may hold ``ard`` (a lengthscale for each input; the
default) and ``fixed`` (hyperparameters by name, which are then not fitted).
"""

import inspect
from typing import Any

import numpy as np
import torch
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from botorch.sampling.pathwise.features import FeatureMap, gen_kernel_features
from botorch.sampling.pathwise.features.generators import GenKernelFeatures
from gpytorch.kernels import AdditiveKernel, Kernel, LinearKernel, ProductKernel, RBFKernel
from torch import Tensor

from bolab.core.errors import InputError, nearest
from bolab.core.recipe import Recipe, build, is_recipe, locate


def build_kernel(recipe: Recipe, width: int) -> Kernel:
    """A float64 kernel over ``width`` inputs."""
    kernel = _part(recipe, width)
    if not isinstance(kernel, Kernel):
        raise InputError(f"optimizer.kernel: {recipe!r} is not a GPyTorch kernel")
    return kernel


def with_botorch_priors(kernel: Kernel) -> Kernel:
    """Give each free lengthscale without a prior BoTorch's default, and that prior's bound."""
    for part in list(kernel.modules()):
        free = getattr(part, "has_lengthscale", False) and part.raw_lengthscale.requires_grad
        if free and not hasattr(part, "lengthscale_prior"):
            default = get_covar_module_with_dim_scaled_prior(part.ard_num_dims or 1).double()
            part.register_constraint("raw_lengthscale", default.raw_lengthscale_constraint)
            part.register_prior("lengthscale_prior", default.lengthscale_prior, "lengthscale")
    return kernel


def across_fidelities(kernel: Kernel, width: int) -> Kernel:
    """k(x, x′) · RBF(d, d′) + v d d′ δ(x, x′), where input ``width`` is the depth d.

    The first term lets the landscape drift with the fidelity. The second is each setting's own
    error at a low fidelity; without it that error would count as noise at the full one too.
    """
    settings = torch.arange(width)
    if kernel.active_dims is None:
        kernel.active_dims = settings
    same = RBFKernel(active_dims=settings).double()
    fix(same, "lengthscale", 1e-4)
    drifting = ProductKernel(kernel, RBFKernel(active_dims=[width]))
    return AdditiveKernel(drifting, ProductKernel(LinearKernel(active_dims=[width]), same))


class MainEffectsKernel(Kernel):  # type: ignore[misc]
    """Σᵢ Σₖ vₖ cos(ωₖ (xᵢ − x′ᵢ)): a smooth function of each input alone, with no hyperparameter.

    What one result says of a parameter then holds, in part, whatever the others are. Three waves
    stand in for a kernel of lengthscale 0.35, so that the sum over inputs is one matrix product.
    ``variance`` is each input's.
    """

    def __init__(self, variance: float) -> None:
        super().__init__()
        self._variance = variance
        waves = np.array([[1.3, 3.7, 7.7], [0.62, 0.3, 0.08]]).repeat(2, axis=1)
        self._frequencies = torch.from_numpy(waves[0])
        self._phases = torch.from_numpy(np.tile([0, -np.pi / 2], 3))
        self._amplitudes = torch.from_numpy(np.sqrt(variance * waves[1]))
        #: The last second argument, which is mostly the results' inputs, and its waves.
        self._known = torch.empty(0), torch.empty(0)

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag and x1 is x2:
            return x1.new_full(x1.shape[:-1], self._variance * x1.shape[-1])
        second = self._known[1] if x2 is self._known[0] else self.waves(x2)
        if not x2.requires_grad:
            self._known = x2, second
        first = second if x1 is x2 else self.waves(x1)
        return (first * second).sum(-1) if diag else first @ second.mT

    def waves(self, inputs: Tensor) -> Tensor:
        angles = torch.addcmul(self._phases, inputs[..., None], self._frequencies)
        return (angles.cos() * self._amplitudes).flatten(-2)


class WithMainEffects(AdditiveKernel):  # type: ignore[misc]
    """The sum of any kernel and a ``MainEffectsKernel``."""


@GenKernelFeatures.register(WithMainEffects)
class _PathFeatures(FeatureMap):  # type: ignore[misc]
    """Both terms' features side by side, from which BoTorch draws whole functions."""

    def __init__(self, kernel: WithMainEffects, num_inputs: int, num_outputs: int) -> None:
        super().__init__()
        own, self._main_effects = kernel.kernels
        self._own = gen_kernel_features(own, num_inputs, num_outputs)
        self.num_outputs = num_outputs + self._main_effects.waves(torch.zeros(num_inputs)).numel()
        self.batch_shape = torch.Size()
        self.input_transform = self.output_transform = torch.nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self._own(inputs), self._main_effects.waves(inputs)], dim=-1)


def _part(value: Any, width: int) -> Any:
    if isinstance(value, list):
        return [_part(item, width) for item in value]
    if not is_recipe(value):
        return value
    recipe = dict(value)
    ard, fixed = recipe.pop("ard", True), recipe.pop("fixed", None) or {}
    width = len(recipe.get("active_dims") or range(width))
    target = locate(recipe["_target_"])
    scaled = getattr(target, "has_lengthscale", False)
    if ard and (scaled or "ard_num_dims" in inspect.signature(target).parameters):
        recipe.setdefault("ard_num_dims", width)
    part = build({key: _part(item, width) for key, item in recipe.items()})
    if isinstance(part, Kernel):
        part.double()
        for name, number in fixed.items():
            fix(part, name, number)
    return part


def fix(module: torch.nn.Module, name: str, value: float | list[float]) -> None:
    """Set one of a GPyTorch module's own hyperparameters, and keep it out of the fit."""
    own = {raw.removeprefix("raw_"): p for raw, p in module.named_parameters(recurse=False)}
    where = f"{type(module).__name__}.fixed"
    if name not in own:
        raise InputError(f"{where}: no hyperparameter {name!r}; {nearest(name, own)}")
    try:
        setattr(module, name, torch.tensor(value, dtype=torch.float64).expand_as(own[name]))
    except (RuntimeError, TypeError, ValueError):
        raise InputError(f"{where}: {name} cannot be {value!r}") from None
    own[name].requires_grad_(False)
