"""How long a setting takes, and what that means for the search before a deadline.

One more surrogate learns the log seconds of a full evaluation. A setting then scores

    log EI + log P(it ends in time) − α log seconds

where α falls as the time runs out: quick trials map the space first, and slow ones are run once
the map says that they are worth it (cost cooling, Lee et al. 2020).

An acquisition may instead read the costs itself, with or without a deadline: its ``cost_model`` is
a BoTorch model whose posterior mean is the seconds of a full evaluation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition import AnalyticAcquisitionFunction, LogExpectedImprovement
from botorch.models.model import Model
from scipy.stats import norm
from torch import Tensor

from bolab.core.deadline import Deadline
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Result
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.gaussian_process import GaussianProcess
from bolab.searchers.gp.observations import Metric
from bolab.searchers.gp.settings import ModelSettings
from bolab.searchers.gp.surrogate import Fit, Surrogate
from bolab.searchers.gp.warps import Identity

#: The name under which a trial's state holds the fit.
LOG_SECONDS = "log seconds"

#: Times are mostly products of a few factors, so their logarithm is nearly linear. Long
#: lengthscales and a large amplitude carry a trend on to the edges, where the slowest settings are.
_SETTINGS = ModelSettings(
    cap=None, lengthscale=1.5, outputscale=15.0, scale_rows=None, fit_steps=3, fit_rows=64, rows=200
)
_KERNEL = {"_target_": "gpytorch.kernels.MaternKernel", "nu": 2.5}
#: The fit runs again once the timed results have grown by this factor.
_REFIT_GROWTH = 1.25
#: A shorter time counts as this one, so that zero has a logarithm.
_SHORTEST = 1e-6
#: α at the start, and at the deadline.
_FIRST_POWER, _LAST_POWER = 1.3, 0.7
#: No trial counts as quicker than this share of ``max_time``, or free ones would crowd out all.
_LEAST_SHARE = 0.002
#: Log chances to end in time. Below the first a setting is late, and comes after all others.
_LATE, _SAFE = math.log(0.25), math.log(0.8)
#: Steep enough to outweigh any score, yet it still leads a search toward quicker settings.
_BARRIER = 1e4
#: From so many timed results on, the search ends where every setting is late.
_TRUSTED = 5


@dataclass(frozen=True)
class Costs:
    """One step's belief about time. Inputs are ``(m, d)``, as any surrogate of the search has."""

    #: None where every timed trial took equally long.
    surrogate: Surrogate | None
    fit: Fit | None
    #: The log seconds of each timed result, had it been a full evaluation.
    known: Array
    left: float
    #: What a trial costs beside its own seconds, and the least that it can cost.
    overhead: float
    least: float
    #: α, the weight of the time in a score.
    power: float

    def _moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of the log seconds."""
        if (surrogate := self.surrogate) is None:
            mean = inputs.new_full((len(inputs),), self.known[0])
            return mean, torch.full_like(mean, 1e-6)
        points = surrogate.at_full(inputs[:, : surrogate.features.width])
        (mean, variance), scale = surrogate.model.marginals(points), surrogate.scale
        spread = (variance.clamp_min(0) + surrogate.noise).sqrt()
        return scale.centre - scale.spread * mean, scale.spread * spread

    def seconds(self, inputs: Tensor) -> Tensor:
        """The median time of a full evaluation."""
        return self._moments(inputs)[0].exp() + self.overhead

    def terms(self, inputs: Tensor, share: float = 1.0) -> tuple[Tensor, Tensor]:
        """The log chance that ``share`` of a full evaluation ends in time, and the log price.

        The chance is logistic and not normal, since times have outliers.
        """
        mean, spread = self._moments(inputs)
        slack = math.log(max(self.left - self.overhead, _SHORTEST) / share) + 1e-4 - mean
        chance = torch.nn.functional.logsigmoid(1.7 * slack / spread)
        chance = chance + _BARRIER * (chance - _LATE).clamp(max=0)
        return chance, (mean.exp() + self.overhead).clamp_min(self.least).log()

    def weighted(self, score: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """For scores that are the logarithm of an expected gain."""

        def for_its_time(inputs: Tensor) -> Tensor:
            chance, price = self.terms(inputs)
            return score(inputs) + chance - self.power * price

        return for_its_time if self.surrogate else score

    def punctual(self, score: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        """For any other scores, which cannot be weighed against a risk: only a small one is run."""

        def if_in_time(inputs: Tensor) -> Tensor:
            return score(inputs) + _BARRIER * (self.terms(inputs)[0] - _SAFE).clamp(max=0)

        return if_in_time if self.surrogate and self.left < math.inf else score

    def is_late(self, inputs: Tensor, share: float = 1.0) -> bool:
        return float(self.terms(inputs, share)[0].max()) < _LATE

    def is_hopeless(self, inputs: Tensor, share: float) -> bool:
        """Whether none of these settings can end in time, by the model and by the times seen."""
        none_did = share * np.exp(self.known.min()) > self.left
        return len(self.known) >= _TRUSTED and none_did and self.is_late(inputs, share)


class CostModel:
    """Learns from every trial that ran to its end or its timeout. A crash is quick by accident."""

    def __init__(self, problem: Problem, features: Features, deadline: Deadline) -> None:
        self._problem, self.features, self.deadline = problem, features, deadline
        self._metric = Metric(LOG_SECONDS, 1, self._log_seconds, punishes=False)
        self._surrogates: dict[bool, Surrogate] = {}
        self._known: list[float] = []
        self._read, self._joint = 0, False

    def _log_seconds(self, result: Result) -> float:
        trial, seconds = result.trial, self.deadline.seconds(result)
        if seconds is None or result.outcome.status == "failed" or (trial.imported and not seconds):
            return math.nan
        return math.log(
            max(seconds / (trial.cost or self._problem.share(trial.fidelity)), _SHORTEST)
        )

    def believe(self, history: History, wanted: bool = False) -> Costs | None:
        """None while no time is known, or where none is ``wanted`` and the deadline is far."""
        deadline = self.deadline
        if not (wanted or deadline.max_time < math.inf):
            return None
        for result in history.results[self._read :]:
            if not math.isnan(logged := self._metric.read(result)):
                self._known.append(logged)
                self._joint |= self._problem.share(result.trial.fidelity) < 1
        self._read, known, left = (
            len(history.results),
            np.array(self._known),
            deadline.left(history),
        )
        allowance, overhead = deadline.allowance(history, left), deadline.overhead(history)
        least = min(max(allowance, _LEAST_SHARE * deadline.max_time), left)
        if not len(known) or (not wanted and 3 * np.exp(known.max()) + overhead < least):
            return None
        surrogate, fit = self._fitted(history) if np.ptp(known) > 1e-6 else (None, None)
        if left == math.inf:
            return Costs(surrogate, fit, known, left, overhead, 0.0, 0.0)
        power = _LAST_POWER + (_FIRST_POWER - _LAST_POWER) * max(left, 0) / deadline.max_time
        return Costs(surrogate, fit, known, left, overhead, least, power)

    def _fitted(self, history: History) -> tuple[Surrogate, Fit]:
        problem, features, joint = self._problem, self.features, self._joint
        if joint not in self._surrogates:
            model = GaussianProcess(problem, features, _KERNEL, _SETTINGS, joint)
            self._surrogates[joint] = Surrogate(
                problem, self._metric, features, model, Identity(), _SETTINGS, joint
            )
        surrogate, last = self._surrogates[joint], Fit.last(history, LOG_SECONDS)
        fresh = last and last.joint == joint and len(self._known) < last.results * _REFIT_GROWTH
        return surrogate, surrogate.update(history, last, refit=not fresh)


#: z, and the log of h(z) = φ(z) + z Φ(z), the Expected Improvement of N(z, 1) over 0.
_Z = torch.linspace(-30, 8, 3801, dtype=torch.float64)
_LOG_H = torch.from_numpy(np.log(norm.pdf(_Z) + _Z.numpy() * norm.cdf(_Z)))


def _seconds(cost_model: Model, points: Tensor) -> Tensor:
    return cost_model.posterior(points).mean.flatten()  # type: ignore[no-any-return]


class LogEIPerSecond(LogExpectedImprovement):  # type: ignore[misc]
    """log(EI / seconds) (Snoek et al. 2012)."""

    def __init__(self, model: Model, best_f: Tensor, cost_model: Model) -> None:
        super().__init__(model, best_f)
        self.cost_model = cost_model

    def forward(self, X: Tensor) -> Tensor:
        """``(m, 1, d)`` inputs to ``(m,)`` scores."""
        return super().forward(X) - _seconds(self.cost_model, X).log()  # type: ignore[no-any-return]


class GittinsIndex(AnalyticAcquisitionFunction):  # type: ignore[misc]
    """The value g over which a setting's EI would just pay for its time (Xie et al. 2024).

    It solves σ h((μ − g) / σ) = ``price`` · seconds / the mean seconds at the results so far.
    Unlike EI per second, it does not chase a poor setting only because that is quick.
    """

    def __init__(self, model: Model, cost_model: Model, X_observed: Tensor, price: float) -> None:
        super().__init__(model)
        if not (isinstance(price, int | float) and 0 < price < np.inf):
            raise InputError(f"optimizer.acquisition.price: expected a number above 0, got {price}")
        self.cost_model = cost_model
        self._rate = price / float(_seconds(cost_model, X_observed).mean())

    def forward(self, X: Tensor) -> Tensor:
        """``(m, 1, d)`` inputs to ``(m,)`` scores."""
        mean, sigma = (moment.flatten() for moment in self._mean_and_sigma(X))
        wanted = self._rate * _seconds(self.cost_model, X) / sigma
        # h rises with z, so its table is read backwards. Past the table's end, h(z) is z.
        logged = wanted.log()
        upper = torch.searchsorted(_LOG_H, logged.detach()).clamp(1, len(_Z) - 1)
        share = (logged - _LOG_H[upper - 1]) / (_LOG_H[upper] - _LOG_H[upper - 1])
        z = torch.where(wanted > _Z[-1], wanted, torch.lerp(_Z[upper - 1], _Z[upper], share))
        return mean - sigma * z  # type: ignore[no-any-return]
