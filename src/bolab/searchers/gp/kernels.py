"""GPyTorch kernels from recipes.

Beside a kernel's own arguments a recipe may hold ``ard`` (a lengthscale for each input; the
default), ``fixed`` (hyperparameters by name, which are then not fitted) and ``trend`` (add a
``TrendKernel``).
"""

import inspect
import math
from typing import Any

import torch
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from botorch.sampling.pathwise.features import FeatureMap, gen_kernel_features
from botorch.sampling.pathwise.features.generators import GenKernelFeatures
from gpytorch.constraints import Positive
from gpytorch.kernels import (
    AdditiveKernel,
    Kernel,
    LinearKernel,
    MaternKernel,
    ProductKernel,
    RBFKernel,
    RQKernel,
    ScaleKernel,
)
from linear_operator import to_dense
from torch import Tensor

from bolab.core.errors import InputError, nearest
from bolab.core.recipe import Recipe, build, is_recipe, locate
from bolab.searchers.gp.features import Features


def build_kernel(recipe: Recipe, features: Features, width: int | None = None) -> Kernel:
    """A float64 kernel over the inputs that ``features`` gives, or over ``width`` with a depth."""
    width = width or features.width
    kernel = _part({key: value for key, value in recipe.items() if key != "trend"}, width)
    if not isinstance(kernel, Kernel):
        raise InputError(f"optimizer.kernel: {recipe!r} is not a GPyTorch kernel")
    return WithBasis(kernel, TrendKernel(features, width)) if recipe.get("trend") else kernel


def with_botorch_priors(kernel: Kernel) -> Kernel:
    """Give each free lengthscale without a prior BoTorch's default, and that prior's bound."""
    for part in list(kernel.modules()):
        free = getattr(part, "has_lengthscale", False) and part.raw_lengthscale.requires_grad
        if free and not hasattr(part, "lengthscale_prior"):
            default = get_covar_module_with_dim_scaled_prior(part.ard_num_dims or 1).double()
            part.register_constraint("raw_lengthscale", default.raw_lengthscale_constraint)
            part.register_prior("lengthscale_prior", default.lengthscale_prior, "lengthscale")
    return kernel


def covariance(kernel: Kernel, a: Tensor, b: Tensor, diag: bool = False) -> Tensor:
    """``kernel(a, b).to_dense()``, without the lazy operators in between."""
    if (columns := kernel.active_dims) is not None:
        a, b = a[..., columns], b[..., columns]
    return _forward(kernel, a, b, diag)


def _forward(kernel: Kernel, a: Tensor, b: Tensor, diag: bool) -> Tensor:
    """As in GPyTorch, the caller has picked the kernel's ``active_dims``."""
    kind = type(kernel)
    if kind in (AdditiveKernel, WithBasis, ProductKernel):
        first, *rest = (covariance(part, a, b, diag) for part in kernel.kernels)
        return math.prod(rest, start=first) if kind is ProductKernel else sum(rest, first)
    if kind is ScaleKernel:
        return _forward(kernel.base_kernel, a, b, diag) * kernel.outputscale  # type: ignore[no-any-return]
    if diag and a is b and kind in (MaternKernel, RBFKernel, RQKernel):
        return a.new_ones(a.shape[:-1])
    values = kernel.forward(a, b, diag=True) if diag else kernel.forward(a, b)
    dense: Tensor = to_dense(values)
    ignores_diag = diag and dense.ndim == a.ndim
    return dense.diagonal(dim1=-2, dim2=-1) if ignores_diag else dense


class AcrossFidelities(Kernel):  # type: ignore[misc]
    """k(x, x′) · RBF(d, d′) + v d d′ δ(x, x′), where the last input is the depth d.

    The first term lets the landscape drift with the fidelity. The second is each setting's own
    error at a low fidelity; without it that error would count as noise at the full one too.
    """

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel, self.drift, self.own_error = kernel, RBFKernel(), LinearKernel()

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        a, depths = x1[..., :-1], x1[..., -1:]
        b, others = (a, depths) if x1 is x2 else (x2[..., :-1], x2[..., -1:])
        others = others if diag else others.mT
        values: Tensor = covariance(self.kernel, a, b, diag)
        values = values[..., None] if diag else values
        values = values * (-0.5 * ((depths - others) / self.drift.lengthscale[0]) ** 2).exp()
        if depths.any():
            same = 1 if diag else torch.cdist(a, b) < 1e-6
            values = values + self.own_error.variance[0] * depths * others * same
        return values[..., 0] if diag else values


class BasisKernel(Kernel):  # type: ignore[misc]
    """Σₖ vₖ φₖ(x) φₖ(x′): a sum of a few fixed functions φₖ, whose weights have variances vₖ."""

    def __init__(self) -> None:
        super().__init__()
        #: The last two arguments, which are mostly the results and the candidates, with their φ.
        self._cached: list[tuple[Tensor, Tensor]] = []

    def basis(self, inputs: Tensor) -> Tensor:
        """φ, from ``(..., d)`` to ``(..., k)``."""
        raise NotImplementedError

    def variances(self) -> Tensor:
        """The ``(k,)`` v."""
        raise NotImplementedError

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        second = self._remembered(x2)
        first = self._remembered(x1) * self.variances()
        return (first * second).sum(-1) if diag else first @ second.mT

    def _remembered(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            return self.basis(inputs)
        found = next((entry for entry in self._cached if entry[0] is inputs), None)
        found = found or (inputs, self.basis(inputs))
        others = [entry for entry in self._cached if entry is not found]
        self._cached[:] = [found, *others[:1]]
        return found[1]


class TrendKernel(BasisKernel):
    """A slope along each range, an offset for each choice, and one bowl around the centre.

    A stationary kernel falls back to the mean far from the results. The slopes carry a trend on
    to an edge or a corner, and the bowl learns whether edges are poor as a whole. ``trend`` holds
    the variance of all slopes together, and that of the bowl.
    """

    def __init__(self, features: Features, width: int) -> None:
        super().__init__()
        ranges, dim = len(features.ordered), len(features.sizes)
        is_range = (torch.arange(width) < ranges).double()
        # Over a range, x − 1/2 has a variance of 1/12, and its square has one of 1/180.
        self._centre = is_range / 2
        self._slopes = ((2 + 10 * is_range) / dim).sqrt()
        # An inactive parameter stands at the centre, which says nothing about the edges.
        always = torch.zeros_like(is_range)
        always[:ranges] = torch.from_numpy(~features.conditional[features.ordered])
        self._bowl = always[:, None] * math.sqrt(180 / max(float(always.sum()), 1))
        self._kinds = (torch.arange(width + 1) == width).long()
        self.register_parameter("raw_trend", torch.nn.Parameter(torch.zeros(2).double()))
        self.register_constraint("raw_trend", Positive())

    def basis(self, inputs: Tensor) -> Tensor:
        offsets = inputs - self._centre
        return torch.cat([offsets * self._slopes, (offsets * offsets - 1 / 12) @ self._bowl], -1)

    def variances(self) -> Tensor:
        return self.raw_trend.exp()[self._kinds]  # type: ignore[no-any-return]


class WithBasis(AdditiveKernel):  # type: ignore[misc]
    """The sum of any kernel and a ``BasisKernel``."""


@GenKernelFeatures.register(WithBasis)
class _PathFeatures(FeatureMap):  # type: ignore[misc]
    """Both terms' features side by side, from which BoTorch draws whole functions."""

    def __init__(self, kernel: WithBasis, num_inputs: int, num_outputs: int) -> None:
        super().__init__()
        own, self._added = kernel.kernels
        self._own = gen_kernel_features(own, num_inputs, num_outputs)
        self.batch_shape = torch.Size()
        self.input_transform = self.output_transform = torch.nn.Identity()
        self.num_outputs = self.forward(torch.zeros(1, num_inputs).double()).numel()

    def forward(self, inputs: Tensor) -> Tensor:
        added = self._added.basis(inputs) * self._added.variances().sqrt()
        return torch.cat([self._own(inputs), added], dim=-1)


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
