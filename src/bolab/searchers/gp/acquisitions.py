"""BoTorch acquisitions from recipes, each as a function from candidate inputs to scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import AnalyticAcquisitionFunction, OneShotAcquisitionFunction
from botorch.generation.sampling import SamplingStrategy
from botorch.optim import optimize_acqf
from torch import Tensor

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.recipe import Recipe, build, locate, takes
from bolab.core.space import Params
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.random import draw_untried

#: Bounds the memory of a joint posterior, which holds a copy of the data for each candidate.
_BATCH_ELEMENTS = 20_000_000


@dataclass(frozen=True)
class Acquisition:
    #: ``(m, d)`` inputs to ``(m,)`` scores; higher is better.
    score: Callable[[Tensor], Tensor]
    #: False where the scores of one call cannot be compared with those of another.
    pointwise: bool = True
    #: The inputs that it found best by itself, if it searches by itself.
    optimum: Tensor | None = None


def build_acquisition(recipe: Recipe, surrogate: Surrogate) -> Callable[[], Acquisition]:
    """Construct a recipe on the surrogate as it stands; the costly part is left to the call.

    A constructor is handed what it names of ``model``, ``best_f``, ``X_baseline`` and
    ``candidate_set``. An analytic one gets the dense model, and any other BoTorch's own.
    """
    target = locate(recipe["_target_"])
    analytic = isinstance(target, type) and issubclass(target, AnalyticAcquisitionFunction)
    inputs = surrogate.data[0]
    # A Python float would be rounded to float32.
    offered = {"best_f": inputs.new_tensor(surrogate.best), "X_baseline": inputs}
    if takes(recipe, "candidate_set"):
        offered["candidate_set"] = surrogate.at_full(torch.rand(512, surrogate.features.width))
    function = build(recipe, model=surrogate.model.botorch(marginal=analytic), **offered)

    def draw(points: Tensor) -> Tensor:
        return _closeness(points, function(points, num_samples=1))

    def score(points: Tensor) -> Tensor:
        if analytic:
            return function(points[:, None])  # type: ignore[no-any-return]
        batches = torch.split(points, max(_BATCH_ELEMENTS // len(inputs) ** 2, 1))
        return torch.cat([function(batch[:, None]) for batch in batches])

    def solve() -> Acquisition:
        corners = torch.tensor([[0.0], [1.0]]).expand(2, surrogate.features.width)
        with torch.enable_grad():
            best, _ = optimize_acqf(
                function, surrogate.at_full(corners), 1, 2, 32, options={"maxiter": 30}
            )
        return Acquisition(lambda points: _closeness(points, best), False, best)

    if isinstance(function, OneShotAcquisitionFunction):
        return solve
    if isinstance(function, SamplingStrategy):
        return lambda: Acquisition(draw, pointwise=False)
    return lambda: Acquisition(score)


def best_untried(
    score: Callable[[Array], Tensor],
    history: History,
    fidelity: float | None,
    rng: np.random.Generator,
) -> Params | None:
    """The best of a few settings that are left, for when a search met only those already tried."""
    if (first := draw_untried(history, fidelity, rng)) is None:
        return None
    left = [first, *filter(None, (draw_untried(history, fidelity, rng) for _ in range(7)))]
    units = np.array([history.problem.space.encode(params) for params in left])
    return left[int(score(units).argmax())]


def _closeness(points: Tensor, chosen: Tensor) -> Tensor:
    return -(points - chosen).square().sum(1)
