"""What the GP takes from searches on other tasks. See "Related searches" in docs/gp.md.

Each of the S searches gives a function μₛ: the posterior mean of a GP on the normal scores of its
ranks (Salinas et al. 2020). Today's GP then has

    mean      c + Σₛ wₛ μₛ(x), where wₛ is 0 for a search that today's results contradict
    kernel    k(x, x′) + v₁ μ̄(x) μ̄(x′) + v₂ Σₛ (μₛ − μ̄)(x) (μₛ − μ̄)(x′) / S

so it learns how far the consensus μ̄ holds, and which searches today's task is closest to.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from gpytorch.constraints import Positive
from scipy import special, stats
from torch import Tensor

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.related import RelatedSearch, filled, ranking_sign
from bolab.core.space import Space
from bolab.searchers.gp.dense import cholesky
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.front import LIMITED
from bolab.searchers.gp.gaussian_process import GaussianProcess, ModelSettings, Prior
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.kernels import covariance
from bolab.searchers.gp.observations import Metric, Observations, representatives
from bolab.searchers.gp.protocol import Data
from bolab.searchers.gp.surrogate import DEFAULT_KERNEL, Surrogate

#: The searches share their hyperparameters, which so many of them fit, on so many results each.
_FITTED, _FIT_ROWS = 4, 64
#: Every μₛ is interpolated from about so many settings, so that a step's cost is that of one.
_ANCHORS = 256
#: The sum of the wₛ, if no search is set aside.
_TRUST = 0.8
#: In the portfolio: the weights of the consensus, and of the distance to the trials so far.
_CONSENSUS, _APART = 0.2, 0.3
#: A result more than so many ranges outside today's counts as that far, or the trend overflows.
_REACH = 3.0
_JITTER = 1e-4


class EarlierMeans:
    """From ``(..., width)`` inputs to the ``(..., S)`` μₛ. Higher is better.

    ``searches`` holds the ``(n, dim)`` coordinates and the ``(n,)`` ranks of each.
    """

    def __init__(self, space: Space, searches: list[tuple[Array, Array]]) -> None:
        self._space, self._features, self.count = space, Features(space), len(searches)
        data = [
            Data(self.inputs(units), torch.from_numpy(-special.ndtri(ranks)))
            for units, ranks in searches
        ]
        model = GaussianProcess(self._features, DEFAULT_KERNEL, ModelSettings(), joint=False)
        fits = [model.fit(None, _thinned(each, _FIT_ROWS)) for each in data[:_FITTED]]
        share = max(_ANCHORS // self.count, 1)
        self._units = np.vstack([units[representatives(-r, share)] for units, r in searches])
        self._anchors = anchors = self.inputs(self._units)
        columns, constants = [], []
        for each in data:
            model.condition(np.mean(fits, axis=0), each)
            # A search says nothing of a parameter that it did not vary.
            held = torch.where(_varies(each.inputs), anchors, each.inputs[0])
            columns.append(model.marginals(held)[0])
            constants.append(float(model.dense.mean_module.constant))
        self.lengthscales = np.asarray(model.lengthscales)
        self._varied = _varies(torch.cat([each.inputs for each in data]))
        self._kernel = model.dense.covar_module.requires_grad_(False)
        self._constants = anchors.new_tensor(constants)
        gram = covariance(self._kernel, anchors, anchors) + _JITTER * torch.eye(len(anchors))
        sides = torch.stack(columns, dim=1) - self._constants
        self._weights = torch.cholesky_solve(sides, cholesky(gram))

    def inputs(self, units: Array) -> Tensor:
        near = units.clip(-_REACH, 1 + _REACH)
        return torch.from_numpy(np.nan_to_num(self._features(near), nan=0.5))

    def __call__(self, inputs: Tensor) -> Tensor:
        flat = torch.where(self._varied, inputs, self._anchors[0]).flatten(end_dim=-2)
        means = covariance(self._kernel, flat, self._anchors) @ self._weights + self._constants
        return means.view(*inputs.shape[:-1], self.count)

    def portfolio(self, tried: Array) -> Array:
        """The earlier settings, by what each adds to the best that each task has among ``tried``.

        That is the greedy portfolio of Wistuba et al. (2015), with a reward for lying apart.
        """
        units = self._space.snap(filled(self._space, self._units))
        inputs, lengths = self.inputs(units), torch.from_numpy(self.lengthscales)
        means = self(inputs)
        scores = _CONSENSUS * means.mean(dim=1)
        if len(tried):
            known = self.inputs(tried)
            means = torch.maximum(means, self(known).amax(dim=0))
            distances = torch.cdist(inputs / lengths, known / lengths).amin(dim=1)
            scores += _APART * distances.clamp(max=1)
        order = (scores + means.mean(dim=1)).argsort(descending=True, stable=True)
        return np.asarray(units[order.numpy()])

    def correlations(self, data: Data) -> Array:
        """Spearman's of each μₛ with today's targets, ranked within each fidelity."""
        inputs, depths = data.inputs.tensor_split([self._features.width], dim=1)
        ranks, levels = (
            np.column_stack([data.targets, self(inputs).numpy().round(9)]),
            depths.sum(dim=1).numpy(),
        )
        for level in np.unique(levels):
            group = levels == level
            ranks[group] = stats.rankdata(ranks[group], axis=0) - (group.sum() + 1) / 2
        norms = np.linalg.norm(ranks, axis=0)
        return np.asarray(ranks[:, 0] @ ranks[:, 1:] / (norms[0] * norms[1:]).clip(1e-12))


def _thinned(data: Data, count: int) -> Data:
    rows = torch.from_numpy(representatives(data.targets.numpy(), count))
    return Data(data.inputs[rows], data.targets[rows])


def _varies(inputs: Tensor) -> Tensor:
    return inputs.amax(dim=0) > inputs.amin(dim=0)


class RelatedPrior(Prior):
    """The mean and the two terms of the kernel above. ``related`` holds v₁ and v₂."""

    def __init__(self, means: EarlierMeans) -> None:
        super().__init__(means.lengthscales, means.count / (means.count + 1))
        self._means, self._root = means, means.count**0.5
        self._kinds = (torch.arange(means.count + 1) > 0).long()
        self._centre = self._trust = torch.zeros(means.count).double()
        self.register_parameter("raw_related", torch.nn.Parameter(torch.zeros(2).double()))
        self.register_constraint("raw_related", Positive())

    def weigh(self, data: Data) -> None:
        agrees = self._means.correlations(data) > 0
        self._trust = torch.from_numpy(_TRUST * agrees / self._means.count)
        self._centre = self._means(data.inputs[:, : len(self.lengthscales)]).mean(dim=0)
        self._cached.clear()

    def basis(self, inputs: Tensor) -> Tensor:
        means = self._means(inputs) - self._centre
        consensus = means.mean(dim=-1, keepdim=True)
        return torch.cat([consensus, (means - consensus) / self._root], dim=-1)

    def variances(self) -> Tensor:
        return self.raw_related.exp()[self._kinds]  # type: ignore[no-any-return]

    def mean(self, inputs: Tensor) -> Tensor:
        width = len(self.lengthscales)  # a joint model's inputs end with a depth
        basis = self._remembered(inputs if inputs.shape[-1] == width else inputs[..., :width])
        means: Tensor = basis[..., :1] + basis[..., 1:] * self._root
        return means @ self._trust


class RelatedModels:
    """The ``EarlierMeans`` of a history's related searches, each fitted when it is first needed."""

    def __init__(self) -> None:
        self._searches: list[RelatedSearch] = []
        self._fitted: dict[Metric | None, EarlierMeans | None] = {}

    def of(self, history: History, metric: Metric | None = None) -> EarlierMeans | None:
        """For one metric, or for the settings as a whole. None if no search tells of it."""
        problem = history.problem
        if history.related != self._searches:
            self._searches, self._fitted = history.related, {}
        metric = metric if len(problem.metrics) > 1 else None
        if metric not in self._fitted:
            ranked = [(units, r) for _, units, r in _ranks(self._searches, problem, metric)]
            with isolated(0):
                self._fitted[metric] = EarlierMeans(problem.space, ranked) if ranked else None
        return self._fitted[metric]


def _ranks(
    searches: list[RelatedSearch], problem: Problem, metric: Metric | None
) -> Iterator[tuple[str, Array, Array]]:
    """The name, coordinates and ranks of each search that tells settings apart on a metric."""
    name = metric.name.removeprefix(LIMITED) if metric else problem.metric
    for search in searches:
        listed = search.metric_ranks[problem.metrics.index(name) :] if metric else [search.ranks]
        ranks = np.array(listed[0] if listed else [], dtype=float)
        if metric and metric.sign != ranking_sign(problem, name):
            ranks = 1 - ranks
        if len(np.unique(ranks[known := np.isfinite(ranks)])) > 1:
            yield search.name, search.units(problem.space)[known], ranks[known]


@dataclass(frozen=True)
class Agreement:
    name: str
    #: Spearman's, between what the search expects and today's ``results`` on the first goal.
    correlation: float
    results: int


def agreements(history: History) -> list[Agreement]:
    """What the prior mean goes by: a search whose correlation is not above 0 is set aside."""
    problem, seen = history.problem, Observations(history.problem)
    goal = Metric.named(problem, problem.metric, problem.sign)
    if not (problem.space.dim and (means := RelatedModels().of(history, goal))):
        return []
    searches = _ranks(history.related, problem, goal if len(problem.metrics) > 1 else None)
    with isolated(0):
        today = Surrogate(problem, goal, seen, joint=True)
        today.read(history)
        targets = torch.from_numpy(-np.nan_to_num(today.losses, nan=np.inf))
        found = means.correlations(Data(today.inputs(today.units, today.depths), targets))
    return [
        Agreement(name, float(r), len(targets))
        for (name, *_), r in zip(searches, found, strict=True)
    ]
