"""GPyTorch kernels from recipes.

Beside a kernel's own arguments a recipe may hold ``ard`` (a lengthscale for each input; the
default) and ``fixed`` (hyperparameters by name, which are then not fitted).
"""

import inspect
from typing import Any

import torch
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from gpytorch.kernels import AdditiveKernel, Kernel, LinearKernel, ProductKernel, RBFKernel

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
