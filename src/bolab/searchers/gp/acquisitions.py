"""BoTorch acquisitions from recipes, each as a function from candidate inputs to scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from botorch.acquisition import (
    AnalyticAcquisitionFunction,
    ExpectedImprovement,
    LogExpectedImprovement,
    MCAcquisitionFunction,
    OneShotAcquisitionFunction,
    ProbabilityOfImprovement,
    qExpectedImprovement,
    qKnowledgeGradient,
    qNoisyExpectedImprovement,
    qProbabilityOfImprovement,
)
from botorch.acquisition.analytic import LogProbabilityOfImprovement
from botorch.acquisition.logei import LogImprovementMCAcquisitionFunction
from botorch.generation.sampling import SamplingStrategy
from botorch.models.deterministic import GenericDeterministicModel
from botorch.optim import optimize_acqf
from botorch.utils.transforms import is_ensemble
from torch import Tensor

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.recipe import Recipe, build, locate, takes
from bolab.core.space import Params, Space
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.random import draw_untried

LOG_EI = {"_target_": "botorch.acquisition.LogExpectedImprovement"}
#: The acquisitions that are the logarithm of an expected gain, and those that are one themselves.
_LOG_GAINS = (
    LogExpectedImprovement,
    LogProbabilityOfImprovement,
    LogImprovementMCAcquisitionFunction,
)
_GAINS = (
    *(ExpectedImprovement, qExpectedImprovement, qNoisyExpectedImprovement),
    *(ProbabilityOfImprovement, qProbabilityOfImprovement),
)
#: Bounds the memory of a joint posterior, which holds a copy of the data for each candidate.
_BATCH_ELEMENTS = 20_000_000
#: The settings that stand for the whole space, and the posterior draws whose optima are offered.
_SETTINGS, _OPTIMA = 512, 12

#: From ``(m, d)`` inputs to an ``(m,)`` number for each.
Scores = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Acquisition:
    #: Higher is better.
    score: Scores
    #: False where the scores of one call cannot be compared with those of another.
    pointwise: bool = True
    #: The inputs that it found best by itself, if it searches by itself.
    optimum: Tensor | None = None
    #: For one that weighs a batch as a whole: from the ``(q − 1, d)`` inputs of the other members
    #: to the acquisition of the last.
    beside: Callable[[Tensor], "Acquisition"] | None = None

    def adjusted(self, change: Callable[[Scores], Scores]) -> "Acquisition":
        """With ``change`` applied to its scores, also beside the rest of a batch."""
        plain = self.beside
        beside = (lambda others: plain(others).adjusted(change)) if plain else None
        return replace(self, score=change(self.score), beside=beside)


def is_analytic(recipe: Recipe) -> bool:
    return _is_a(recipe, AnalyticAcquisitionFunction)


def _is_a(recipe: Recipe, *kinds: type) -> bool:
    target = locate(recipe["_target_"])
    return isinstance(target, type) and issubclass(target, kinds)


def is_expected_improvement(recipe: Recipe) -> bool:
    return locate(recipe["_target_"]) in (LogExpectedImprovement, ExpectedImprovement)


def is_gain(recipe: Recipe) -> bool:
    """Whether it is an expected gain, which can be weighed against a risk or a cost."""
    return log_of_gain(recipe) is not None


def log_of_gain(recipe: Recipe) -> Scores | None:
    """From the values of a gain to their logarithms; None for any other acquisition."""
    if _is_a(recipe, *_LOG_GAINS):
        return lambda logs: logs
    if _is_a(recipe, *_GAINS) or getattr(locate(recipe["_target_"]), "is_gain", False):
        return lambda gains: gains.clamp_min(1e-300).log()
    return None


def construct(
    recipe: Recipe,
    model: Any,
    inputs: Tensor,
    best: float,
    pending: Tensor,
    sample: Callable[[int], Tensor],
    seconds: Scores | None = None,
) -> Any:
    """Hand a constructor what it names of all that BoTorch's own acquisitions need.

    ``inputs`` are those of the results, and ``sample`` gives those of so many random settings.
    Without ``seconds``, the cost model says that every setting takes one.
    """
    offered = {
        "model": model,
        "best_f": inputs.new_tensor(best),  # a Python float would be rounded to float32
        "X_baseline": inputs,
        "X_observed": inputs,
        "X_pending": pending if len(pending) else None,
        "bounds": inputs.new_tensor([[0.0], [1.0]]).expand(2, inputs.shape[1]),
    }
    for name, count in {"candidate_set": _SETTINGS, "mc_points": _SETTINGS // 4}.items():
        if takes(recipe, name):
            offered[name] = sample(count)
    if takes(recipe, "optimal_inputs") or takes(recipe, "optimal_outputs"):
        offered |= _optima(model, inputs, sample(_SETTINGS))
    if takes(recipe, "cost_model"):
        offered["cost_model"] = _cost_model(
            seconds or (lambda points: points.new_ones(len(points)))
        )
    function = build(recipe, **offered)
    if isinstance(function, MCAcquisitionFunction) and function.X_pending is None and len(pending):
        function.set_X_pending(pending)
    return function


def _cost_model(seconds: Scores) -> GenericDeterministicModel:
    return GenericDeterministicModel(
        lambda points: seconds(points.flatten(end_dim=-2)).view(*points.shape[:-1], 1)
    )


def random_units(space: Space, count: int) -> Array:
    """Allowed settings, from torch's generator, which a model step has seeded."""
    return space.sample(count, np.random.default_rng(int(torch.randint(2**31, ()))))


def _optima(model: Any, inputs: Tensor, settings: Tensor) -> dict[str, Tensor]:
    """Where posterior draws peak, and how high. Draws at settings need nothing of the kernel."""
    latest = inputs[-_SETTINGS // 4 :]
    points = torch.cat([settings, latest, torch.lerp(latest, settings[: len(latest)], 0.1)])
    draws = model.posterior(points).rsample(torch.Size([_OPTIMA]))
    highest, where = draws.squeeze(-1).max(dim=-1)
    return {"optimal_inputs": points[where], "optimal_outputs": highest[..., None]}


def build_acquisition(
    recipe: Recipe,
    surrogate: Surrogate,
    seconds: Scores | None = None,
    baseline: Tensor | None = None,
    best: float | None = None,
) -> Callable[[], Acquisition]:
    """Construct a recipe on the surrogate as it stands; the costly part is left to the call.

    Under limits, ``baseline`` are the inputs of the feasible results and ``best`` is their best.
    """
    space, inputs = surrogate.problem.space, surrogate.data.inputs

    def sample(count: int) -> Tensor:
        if space.rows is not None:
            rows = torch.randperm(len(space.rows))[:count].numpy()
            return surrogate.inputs(space.row_units[rows])
        return surrogate.inputs(random_units(space, count))

    analytic = is_analytic(recipe)
    model = surrogate.model.botorch(marginal=analytic)
    pending = surrogate.pending[0] if surrogate.observations.pending else inputs[:0]
    to_beat = (inputs if baseline is None else baseline), surrogate.best if best is None else best
    function = construct(recipe, model, *to_beat, pending, sample, seconds)

    def draw(points: Tensor) -> Tensor:
        return _closeness(points, function(points, num_samples=1))

    def joint(batches: Tensor) -> Tensor:
        """``(m, q, d)`` inputs to ``(m,)`` scores."""
        if analytic and not is_ensemble(model):
            return function(batches)  # type: ignore[no-any-return]
        size = max(_BATCH_ELEMENTS // (len(inputs) + len(pending) + batches.shape[1]) ** 2, 1)
        return torch.cat([function(part) for part in torch.split(batches, min(size, _SETTINGS))])

    def beside(others: Tensor) -> Acquisition:
        return Acquisition(
            lambda points: joint(
                torch.cat([others.expand(len(points), -1, -1), points[:, None]], 1)
            )
        )

    def solve() -> Acquisition:
        corners = torch.tensor([[0.0], [1.0]]).double().expand(2, surrogate.features.width)
        best = optimum(function, surrogate.at_full(corners), 2, 32, maxiter=30)
        return Acquisition(lambda points: _closeness(points, best), False, best)

    if isinstance(function, OneShotAcquisitionFunction):
        return solve
    if isinstance(function, SamplingStrategy):
        return lambda: Acquisition(draw, pointwise=False)
    batched = beside if isinstance(function, MCAcquisitionFunction) else None
    return lambda: Acquisition(lambda points: joint(points[:, None]), beside=batched)


@torch.enable_grad()
def optimum(function: Any, bounds: Tensor, restarts: int, samples: int, **options: int) -> Tensor:
    """The ``(1, d)`` maximum by BoTorch's own optimiser."""
    # It makes room by itself for the fantasy points of the knowledge gradient, but of no other.
    grows = isinstance(function, OneShotAcquisitionFunction)
    grows = grows and not isinstance(function, qKnowledgeGradient)
    q = function.get_augmented_q_batch_size(1) if grows else 1
    return optimize_acqf(function, bounds, q, restarts, samples, options=options)[0]  # type: ignore[no-any-return]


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
