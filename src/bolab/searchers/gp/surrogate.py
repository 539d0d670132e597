"""One metric's model in the user's terms: scale the values, fit, and allow for pending trials."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bolab.core.history import History
from bolab.core.limits import GP_OBSERVATIONS, check_limit
from bolab.core.noise import may_be_lucky
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import STANDARD_ERROR, Prediction
from bolab.searchers.gp.calibration import band_widths
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.gaussian_process import GaussianProcess, ModelSettings
from bolab.searchers.gp.observations import Metric, Observations, Rows, representatives
from bolab.searchers.gp.protocol import Data, Model
from bolab.searchers.gp.warps import LogGap, Scale, Warp

#: The fit runs again once the results have grown by this factor: at first at every step.
_REFIT_GROWTH = 1.07
#: From this noise variance on, a result is judged by the model and not by its own value.
NOTABLE_NOISE = 0.02
#: This worst share of the results may hold outliers, once there are so many results.
_POOR, _ENOUGH = 0.3, 8
#: A widened band ends this many times the results' range, over their number, beyond that range.
_BEYOND = 12
#: At most so many results fit the hyperparameters, and so many condition the model.
_FIT_ROWS, _ROWS = 128, 1000

#: The kernel and the model of ``gp_ei``, for what no config describes, such as a search's page.
DEFAULT_KERNEL = {
    "_target_": "gpytorch.kernels.MaternKernel",
    "nu": 1.5,
    "ard": True,
    "trend": True,
}
DEFAULT_MODEL = ModelSettings(standardize=True, cap=1.5, robust=True)


@dataclass(frozen=True)
class Fit:
    """What a suggestion journals: with the results before it, this rebuilds its model."""

    theta: list[float]
    #: Which of the warp's maps was used.
    warp: int
    #: How many results there were at the last fit.
    results: int
    joint: bool
    #: The factors on a band's better and worse half, over that of the fitted model.
    widths: Sequence[float] = (1.0, 1.0)

    @classmethod
    def read(cls, state: Mapping[str, Any]) -> Self:
        """From a trial's state, which may hold more."""
        return cls(
            **{field.name: state[field.name] for field in fields(cls) if field.name in state}
        )

    @classmethod
    def last(cls, history: History, metric: str) -> Self | None:
        """The latest that a trial holds. That of the first goal lies at the top of its state."""
        states = (trial.state or {} for trial in reversed(history.trials.values()))
        if metric != history.problem.metric:
            states = (state.get("others", {}).get(metric, {}) for state in states)
        return next((cls.read(state) for state in states if "theta" in state), None)


class Surrogate:
    """A ``joint`` model spans fidelities: its last input is the depth below the full one.

    Any other knows the observations at the full fidelity alone.
    """

    def __init__(
        self,
        problem: Problem,
        metric: Metric,
        observations: Observations,
        joint: bool,
        model: Model | None = None,
        warp: Warp | None = None,
        settings: ModelSettings = DEFAULT_MODEL,
    ) -> None:
        self.problem, self.metric, self.observations = problem, metric, observations
        self.features, self.joint, self._settings = Features(problem.space), joint, settings
        self.model = model or GaussianProcess(self.features, DEFAULT_KERNEL, settings, joint)
        self._warp = warp or LogGap()
        #: Poor values may be the only feasible ones, or the far end of a front. So with several
        #: metrics none is capped, and none is suspected as an outlier.
        self._whole_range = len(problem.metrics) > 1
        self._read = 0
        #: The n observations that it learns from, by their place among all, and for each its loss
        #: (NaN for a failure), the standard error that it stated, and whether it may be the answer.
        self.rows: Rows = np.empty(0, dtype=np.intp)
        self.losses, self._errors = np.empty(0), np.empty(0)
        self._eligible = np.empty(0, dtype=bool)
        #: The target to beat.
        self.best = 0.0

    def inputs(self, units: Array, depths: Array | float = 0.0) -> Tensor:
        columns = self.features(units)
        if self.joint:
            columns = np.column_stack([columns, np.broadcast_to(depths, len(units))])
        return torch.from_numpy(columns)

    def at_full(self, inputs: Tensor) -> Tensor:
        """Features, or another surrogate's inputs, as this one's at the full fidelity."""
        if not self.joint and inputs.shape[1] == self.features.width:
            return inputs
        return torch.nn.functional.pad(inputs[:, : self.features.width], (0, int(self.joint)))

    def read(self, history: History) -> int:
        """Catch up with the observations, and count those that have a value."""
        seen, metric = self.observations, self.metric
        seen.update(history)
        new = []
        for place, row in enumerate(seen.rows[self._read :], self._read):
            loss = metric.sign * metric.read(row)
            counts = not math.isnan(loss) or (row.failed and metric.counts_failures)
            if counts and (self.joint or not seen.depths[place]):
                error = row.numbers.metrics.get(STANDARD_ERROR, 0.0) * self._is_first_goal
                new.append((place, loss, abs(error), not (row.trial.advisory or math.isnan(loss))))
        if new:
            old = self.rows, self.losses, self._errors, self._eligible
            columns = map(np.append, old, zip(*new, strict=True))
            self.rows, self.losses, self._errors, self._eligible = columns
        self._read = len(seen.rows)
        #: ``(n, dim)`` coordinates in the unit cube, and ``(n,)`` depths below the full fidelity.
        self.units, self.depths = seen.units[self.rows], seen.depths[self.rows]
        return int(np.isfinite(self.losses).sum())

    @property
    def _is_first_goal(self) -> bool:
        return self.metric.name == self.problem.metric

    def update(self, history: History, exactly: Fit | None = None, afresh: bool = False) -> None:
        """Condition on a history: fitted on from its last step, afresh, or exactly as given."""
        advice = "use optimizer=random or sobol, or keep the best results only"
        check_limit(len(history.results), GP_OBSERVATIONS, "results for one GP", advice)
        self.read(history)
        settings, values = self._settings, self.losses[~np.isnan(self.losses)]
        cap = None if self._whole_range else settings.cap
        #: Whether the results are known to be noisy.
        self.noisy = self._is_first_goal and may_be_lucky(history)
        maps = self._warp(values, self._whole_range)
        scales = [Scale.of(values, each, cap, settings.standardize) for each in maps]
        fit = exactly or self._fitted(
            history, scales, None if afresh else Fit.last(history, self.metric.name)
        )
        self.fit, self.scale = fit, scales[fit.warp % len(scales)]
        self.targets = self.scale.targets(self.losses)
        #: Which of the n the model is conditioned on, and as what.
        self.used = representatives(self.targets, _ROWS)
        self.data = self._data(self.scale, self.targets, self.used)
        self.model.condition(np.array(fit.theta), self.data)
        self._rank()

    def _fitted(self, history: History, scales: list[Scale], fit: Fit | None) -> Fit:
        count = len(self.losses)
        if fit is None or fit.joint != self.joint:
            fit = Fit([], len(scales) // 2, 0, self.joint)
        if self._settings.standardize and not self._settings.outputscale:  # else the user set it
            fit = replace(fit, widths=band_widths(history if self._is_first_goal else None, count))
        if count < fit.results * _REFIT_GROWTH:
            return fit
        scale = scales[fit.warp % len(scales)]
        targets = scale.targets(self.losses)
        data = self._data(scale, targets, rows := representatives(targets, _FIT_ROWS))
        theta = self.model.fit(np.array(fit.theta) if 2 * fit.results > count else None, data)
        if len(scales) > 1:
            self.model.condition(theta, data)
            fit = replace(fit, warp=self._likeliest(scales, rows))
        return replace(fit, theta=theta.tolist(), results=count)

    def _data(self, scale: Scale, targets: Array, rows: Rows) -> Data:
        inputs = self.inputs(self.units[rows], self.depths[rows])
        targets, variances, suspected = targets[rows], None, None
        if self._errors.any():
            variances = torch.from_numpy(scale.variances(self.losses, self._errors)[rows])
        if self._settings.robust and not self._whole_range and len(rows) >= _ENOUGH:
            suspected = suspicion(inputs.numpy(), targets)
            if self.noisy:  # or the unlucky draws would be discounted, and the lucky ones believed
                suspected *= targets <= (scale.centre - scale.ceiling) / scale.spread
        suspects = (
            torch.from_numpy(suspected) if suspected is not None and suspected.any() else None
        )
        return Data(inputs, torch.from_numpy(targets), variances, self.noisy, suspects)

    def _likeliest(self, scales: list[Scale], rows: Rows) -> int:
        """The scale under which the results are likeliest, each at its best amplitude."""
        targets = np.column_stack([scale.targets(self.losses)[rows] for scale in scales])
        misfit = self.model.whiten(torch.from_numpy(targets)).square().mean(0).numpy()
        slopes = np.array([scale.log_slope(self.losses[rows]) for scale in scales])
        return int(np.argmax(slopes - 0.5 * np.log(misfit + 1e-12)))

    def _rank(self) -> None:
        """Order the results by their posterior mean at the full fidelity, and find the best."""
        rows = self.used
        if self.joint:
            means = self.model.marginals(self.at_full(self.data.inputs))[0].numpy()
        elif self.noisy or self.model.noise > NOTABLE_NOISE:
            means = self.model.smoothed().numpy()
        else:
            means = self.targets[rows]
        #: That mean for each of the n; −∞ for one that cannot be the answer.
        self.worth = np.full(len(self.losses), -np.inf)
        self.worth[rows] = np.where(self._eligible[rows], means, -np.inf)
        #: Places among the n, the most promising first.
        self.ranking = rows[np.lexsort([-means, ~self._eligible[rows]])]
        full = self.worth[self.depths == 0]
        self.best = float(
            full.max() if np.isfinite(full).any() else self.worth.max(initial=means.min())
        )
        #: The variance of the next result around the function.
        self.noise = self.model.noise
        if (stated := self._errors > 0).any():
            self.noise += float(np.median(self.scale.variances(self.losses, self._errors)[stated]))

    @property
    def leaders(self) -> Array:
        """The coordinates of the result most worth searching around."""
        return self.units[self.ranking[:1]].clip(0, 1)

    @property
    def pending(self) -> tuple[Tensor, Array]:
        """The inputs and the depths of the trials in flight that it would learn from."""
        seen = self.observations
        kept = (seen.pending_depths == 0) | self.joint
        depths = seen.pending_depths[kept]
        return self.inputs(seen.pending_units[kept], depths), depths

    def add_fantasies(self) -> None:
        """Take the mean as each pending trial's result (Ginsbourger et al. 2010)."""
        if self.observations.pending and len((pending := self.pending)[0]):
            inputs, depths = pending
            believed = self.model.marginals(inputs)[0]
            self.model.add_fantasies(inputs, believed)
            self.best = float(believed.numpy()[depths == 0].max(initial=self.best))
            # Otherwise a batch piles up on one place, for gains that the noise hides.
            self.best += self.noisy * self.noise**0.5

    def band(self, units: Array, depth: float = 0.0, noise: bool = False) -> Array:
        """The ``(3, m)`` median, low and high of a 95% band, in the user's units."""
        mean, variance = (t.numpy() for t in self.model.marginals(self.inputs(units, depth)))
        reach = 1.96 * np.sqrt(variance.clip(0) + noise * self.noise)
        better, worse = self.fit.widths
        edges = mean + np.outer([0, better, -worse, 1, -1], reach)
        median, least, most, own_least, own_most = self.scale.losses(edges)
        # A logarithm squeezes the better side against a wall, so past the best it goes on straight.
        top, (best, worst) = self.targets.max(), (np.nanmin(self.losses), np.nanmax(self.losses))
        slope = (self.scale.losses(np.array([top - 1e-3]))[0] - best) / 1e-3
        least = np.where(edges[1] > top, best - slope * (edges[1] - top), least)
        # And it stretches the worse side without end, so widening stops near the results' range.
        beyond = (worst - best) * _BEYOND / len(self.losses)
        least = np.minimum(np.maximum(least, best - beyond), own_least)
        most = np.maximum(np.minimum(most, worst + beyond), own_most)
        return np.array([median, least, most] if self.metric.sign > 0 else [-median, -most, -least])

    def predict(self, units: Array, depth: float) -> Prediction:
        return Prediction(*self.band(units[None], depth, noise=True)[:, 0].tolist())


def suspicion(inputs: Array, targets: Array) -> Array:
    """How far each result may be a run that diverged by chance: its squared gap below the bulk.

    Only a result among sound ones is suspected: in every input it must lie within the range of
    those with under half the worst gap. One beyond them may be over a cliff, and is believed.
    """
    gaps = (np.sort(targets)[int(_POOR * len(targets))] - targets).clip(0)
    sound = inputs[gaps <= gaps.max() / 2]
    among = ((inputs >= sound.min(axis=0)) & (inputs <= sound.max(axis=0))).all(axis=1)
    return np.asarray(among * gaps**2)
