"""How long a setting takes: one more surrogate learns the log seconds of a full evaluation.

Before a deadline, the score weighs them. An acquisition may instead read them itself, with or
without a deadline: its ``cost_model`` is a BoTorch model whose posterior mean is those seconds.
"""

import math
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
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Result
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.gaussian_process import GaussianProcess, ModelSettings
from bolab.searchers.gp.observations import Metric, Observation, Observations
from bolab.searchers.gp.surrogate import Surrogate
from bolab.searchers.gp.warps import Identity

#: The name under which a trial's state holds the fit.
LOG_SECONDS = "log seconds"
#: Times are mostly products of a few factors, so their logarithm is nearly linear. Long
#: lengthscales and a large amplitude carry a trend on to the edges, where the slowest settings are.
_KERNEL, _LONGER = {"_target_": "gpytorch.kernels.MaternKernel", "nu": 2.5, "trend": True}, 5.0
_SETTINGS = ModelSettings(standardize=True, outputscale=15.0)
#: Below this log chance to end in time, a setting is late.
LATE = math.log(0.8)
#: A shorter time counts as this one, so that zero has a logarithm.
_SHORTEST = 1e-6
#: No trial counts as quicker than this share of ``max_time``, or free ones would crowd out all.
_LEAST_SHARE = 0.002
#: From so many timed results on, the search ends where every setting is late.
_TRUSTED = 5


@dataclass(frozen=True)
class Costs:
    """One step's belief about time. Inputs are ``(m, d)``, as any surrogate of the search has."""

    #: None where every timed trial took equally long.
    surrogate: Surrogate | None
    #: The log seconds of each timed result, had it been a full evaluation.
    known: list[float]
    left: float
    #: What a trial costs beside its own seconds, and the least that it counts as costing.
    overhead: float
    least: float

    def _moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of the log seconds."""
        if (surrogate := self.surrogate) is None:
            mean = inputs.new_full((len(inputs),), self.known[0])
            return mean, torch.full_like(mean, 1e-6)
        mean, variance = surrogate.model.marginals(surrogate.at_full(inputs))
        scale, spread = surrogate.scale, (variance.clamp_min(0) + surrogate.noise).sqrt()
        return scale.centre - scale.spread * mean, scale.spread * spread

    def seconds(self, inputs: Tensor) -> Tensor:
        """The median time of a full evaluation."""
        return self._moments(inputs)[0].exp() + self.overhead

    def terms(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The log chance to end in time, and the log seconds in units of ``least``."""
        if self.surrogate is None:  # they are the same for every setting
            return inputs.new_zeros(len(inputs)), inputs.new_zeros(len(inputs))
        mean, spread = self._moments(inputs)
        multiple = ((mean.exp() + self.overhead) / self.least).clamp_min(1)
        return self._log_in_time(mean, spread, 1.0), multiple.log()

    def _log_in_time(self, mean: Tensor, spread: Tensor, share: float) -> Tensor:
        """Logistic and not normal, since times have outliers; 1.7 matches the two."""
        slack = math.log(max(self.left - self.overhead, _SHORTEST) / share) + 1e-4 - mean
        return torch.nn.functional.logsigmoid(1.7 * slack / spread)

    def is_late(self, inputs: Tensor, share: float = 1.0) -> bool:
        """Whether ``share`` of a full evaluation is late at each of these settings."""
        return float(self._log_in_time(*self._moments(inputs), share).max()) < LATE

    def is_hopeless(self, inputs: Tensor, share: float) -> bool:
        """Whether none of these settings can end in time, by the model and by the times seen."""
        none_did = share * math.exp(min(self.known)) > self.left
        return len(self.known) >= _TRUSTED and none_did and self.is_late(inputs, share)


class CostModel:
    """Learns from every trial that ran to its end or its timeout. A crash is quick by accident."""

    def __init__(self, problem: Problem, deadline: Deadline) -> None:
        self._problem, self._deadline = problem, deadline
        self._metric = Metric(LOG_SECONDS, 1, self._log_seconds, counts_failures=False)
        self._observations = Observations(problem)
        self._surrogates: dict[bool, Surrogate] = {}

    def _log_seconds(self, seen: Observation) -> float:
        trial, outcome = seen.trial, seen.numbers
        assert isinstance(outcome, Outcome)
        seconds = self._deadline.seconds(Result(trial, outcome))
        if seconds is None or outcome.status == "failed" or (trial.imported and not seconds):
            return math.nan
        share = trial.cost or self._problem.share(trial.fidelity)
        return math.log(max(seconds / share, _SHORTEST))

    def update(self, history: History, weighed_elsewhere: bool = False) -> Costs | None:
        """None while no time is known, or where time does not count.

        If the seconds are ``weighed_elsewhere``, by the acquisition, the score leaves them out.
        """
        deadline, seen = self._deadline, self._observations
        if not (weighed_elsewhere or deadline.max_time < math.inf):
            return None
        seen.update(history)
        if (joint := bool(seen.depths.any())) not in self._surrogates:
            features = Features(self._problem.space)
            model = GaussianProcess(features, _KERNEL, _SETTINGS, joint, longer=_LONGER)
            parts = model, Identity(), _SETTINGS
            self._surrogates[joint] = Surrogate(self._problem, self._metric, seen, joint, *parts)
        surrogate = self._surrogates[joint]
        if not surrogate.read(history):
            return None
        known, left, overhead = surrogate.losses, deadline.left(history), deadline.overhead(history)
        least = min(max(deadline.allowance(history, left), _LEAST_SHARE * deadline.max_time), left)
        least = max(least, _SHORTEST)
        if weighed_elsewhere:
            least = math.inf
        elif 3 * np.exp(known.max()) + overhead < least:  # the budget will end the search first
            return None
        if varies := np.ptp(known) > _SHORTEST:
            surrogate.update(history)
        return Costs(surrogate if varies else None, known.tolist(), left, overhead, least)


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
        posterior = self.model.posterior(X)
        mean, sigma = posterior.mean.flatten(), posterior.variance.clamp_min(1e-12).sqrt().flatten()
        wanted = self._rate * _seconds(self.cost_model, X) / sigma
        # h rises with z, so its table is read backwards. Past the table's end, h(z) is z.
        logged = wanted.log()
        upper = torch.searchsorted(_LOG_H, logged.detach()).clamp(1, len(_Z) - 1)
        share = (logged - _LOG_H[upper - 1]) / (_LOG_H[upper] - _LOG_H[upper - 1])
        z = torch.where(wanted > _Z[-1], wanted, torch.lerp(_Z[upper - 1], _Z[upper], share))
        return mean - sigma * z  # type: ignore[no-any-return]
