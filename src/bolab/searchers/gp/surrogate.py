"""One metric's model in the user's terms: scale the values, fit, and allow for pending trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bolab.core.history import History
from bolab.core.limits import GP_OBSERVATIONS, check_limit
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Prediction
from bolab.searchers.gp.calibration import FIRST_WIDTHS, calibrated_widths, for_few
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.models import Data, Model
from bolab.searchers.gp.observations import Metric, Observations, Rows, representatives
from bolab.searchers.gp.settings import ModelSettings
from bolab.searchers.gp.warps import Scale, Warp

#: The fit runs again once the results have grown by this factor: at first at every step.
_REFIT_GROWTH = 1.09
#: The same where several metrics are modelled, whose fits would be most of a step's cost.
_REFIT_GROWTH_OF_SEVERAL = 1.2
#: From this noise variance on, a result is judged by the model and not by its own value.
NOTABLE_NOISE = 1e-3


@dataclass(frozen=True)
class Fit:
    """What a suggestion journals: with the results before it, this rebuilds its model."""

    theta: list[float]
    #: Which of the warp's maps was used.
    warp: int
    #: How many results there were at the last fit.
    results: int
    joint: bool
    #: The results that were left out, by their place among the observations.
    outliers: Sequence[int] = ()
    #: The factor on the posterior's standard deviation.
    caution: float = 1.0
    #: The factors on a band's better and worse half, over that of the fitted model.
    widths: Sequence[float] = (1.0, 1.0)

    @classmethod
    def read(cls, state: Mapping[str, Any]) -> Self:
        """From a trial's state, which may hold more."""
        return cls(
            **{field.name: state[field.name] for field in fields(cls) if field.name in state}
        )

    @classmethod
    def last(cls, history: History, metric: str | None = None) -> Self | None:
        """The latest that a trial holds, of the first goal or of a further ``metric``."""
        states = (trial.state or {} for trial in reversed(history.trials.values()))
        if metric:
            states = (state.get("others", {}).get(metric, {}) for state in states)
        return next((cls.read(state) for state in states if "theta" in state), None)


class Surrogate:
    """A ``joint`` model spans fidelities: its last input is the depth below the full one.

    Any other knows the trials at the full fidelity alone.
    """

    def __init__(
        self,
        problem: Problem,
        metric: Metric,
        features: Features,
        model: Model,
        warp: Warp,
        settings: ModelSettings,
        joint: bool,
    ) -> None:
        self.problem, self.metric, self.settings, self.joint = problem, metric, settings, joint
        self.features, self.observations = features, Observations(problem, joint, metric)
        self.model, self._warp = model, warp
        #: The target to beat.
        self.best = 0.0

    def inputs(self, units: Array, depths: Array | float = 0.0) -> Tensor:
        columns = self.features(units)
        if self.joint:
            columns = np.column_stack([columns, np.broadcast_to(depths, len(units))])
        return torch.from_numpy(columns)

    def at_full(self, columns: Tensor) -> Tensor:
        """``(m, width)`` features as inputs at the full fidelity."""
        return torch.nn.functional.pad(columns.double(), (0, int(self.joint)))

    def update(
        self, history: History, fit: Fit | None, refit: bool = True, cautious: bool = True
    ) -> Fit:
        """Condition on a history's results: fitted on from ``fit``, or else exactly as it says."""
        seen, settings = self.observations, self.settings
        advice = "use optimizer=random or sobol, or keep the best results only"
        check_limit(len(history.results), GP_OBSERVATIONS, "results for one GP", advice)
        seen.update(history)
        typical = seen.typical(None if self.joint else settings.scale_rows)
        scales = [
            Scale.of(typical, each, settings.cap, settings.standardize)
            for each in self._warp(typical)
        ]
        if fit is None or fit.joint != self.joint:
            fit = Fit([], len(scales) // 2, 0, self.joint)
        if refit:
            fit = self._refitted(fit, scales)
            if settings.standardize and not settings.outputscale:  # else the user set the scale
                adapted = calibrated_widths(history) if self._predicts else FIRST_WIDTHS
                widths = for_few(adapted, len(seen.losses))
                # Where every parameter is continuous, caution costs more precision than it finds.
                cautious = cautious and (self.joint or bool(self.features.coarse.any()))
                fit = replace(fit, caution=settings.caution if cautious else 1.0, widths=widths)
        # Smaller targets under the same hyperparameters are the same mean with a wider spread.
        self._rescale(replace(scales[fit.warp], spread=scales[fit.warp].spread * fit.caution))
        self._fit = fit
        rows = self._rows(settings.rows, fit.outliers)
        data = self._data(rows)
        self.model.condition(np.array(fit.theta), data)
        #: The ``(n, d)`` inputs and ``(n,)`` targets that the model is conditioned on.
        self.data = data.inputs, data.targets
        self._rank(rows)
        return fit

    @property
    def _predicts(self) -> bool:
        """Whether the predictions that trials carry are this surrogate's."""
        return self.metric.name == self.problem.metric

    def _refitted(self, fit: Fit, scales: list[Scale]) -> Fit:
        settings, count = self.settings, len(self.observations.losses)
        theta = np.array(fit.theta) if fit.results else None
        self._rescale(scales[fit.warp])
        if settings.outliers:  # judged by the last fit, which has not yet bent to the newest result
            rows = self._rows(settings.fit_rows, [])
            found = self.model.outliers(theta, self._data(rows), settings.outliers)
            unchecked = set(fit.outliers).intersection(range(count)).difference(rows.tolist())
            fit = replace(fit, outliers=sorted([*rows[found].tolist(), *unchecked]))
        growth = _REFIT_GROWTH if len(self.problem.metrics) == 1 else _REFIT_GROWTH_OF_SEVERAL
        if count < fit.results * growth:
            return fit
        rows = self._rows(settings.fit_rows, fit.outliers)
        theta = self.model.fit(theta, data := self._data(rows), count >= 1.5 * fit.results)
        if len(scales) > 1:
            self.model.condition(theta, data)
            fit = replace(fit, warp=self._likeliest(scales, rows))
        return replace(fit, theta=theta.tolist(), results=count)

    def _rescale(self, scale: Scale) -> None:
        self.scale, self.targets = scale, scale.targets(self.observations.losses)

    def _rows(self, count: int, outliers: Sequence[int]) -> Rows:
        """Chosen by the losses alone, so that the rows do not depend on the warp."""
        losses = self.observations.losses
        rows = representatives(-np.nan_to_num(losses, nan=np.inf), count)
        return np.setdiff1d(rows, outliers) if outliers else rows

    def _data(self, rows: Rows) -> Data:
        seen, variances = self.observations, None
        if seen.errors.any():
            variances = torch.from_numpy(self.scale.variances(seen.losses, seen.errors)[rows])
        inputs = self.inputs(seen.units[rows], seen.depths[rows])
        return Data(inputs, torch.from_numpy(self.targets[rows]), variances, bool(seen.noisy))

    def _likeliest(self, scales: list[Scale], rows: Rows) -> int:
        """The scale under which the results are likeliest, each at its best amplitude."""
        losses = self.observations.losses
        targets = np.column_stack([scale.targets(losses)[rows] for scale in scales])
        misfit = self.model.whiten(torch.from_numpy(targets)).square().mean(0).numpy()
        slopes = np.array([scale.log_slope(losses[rows]) for scale in scales])
        return int(np.argmax(slopes - 0.5 * np.log(misfit + 1e-12)))

    def _rank(self, rows: Rows) -> None:
        """Order the results by their worth at the full fidelity, and find the value to beat."""
        seen, worth = self.observations, self.targets[rows]
        if self.joint:
            worth = self.model.marginals(self.inputs(seen.units[rows]))[0].numpy()
        elif seen.noisy or self.model.noise > NOTABLE_NOISE:
            worth = self.model.smoothed().numpy()
        failed = np.isnan(seen.losses[rows])
        lowest = float(worth.min())
        worth = np.where(failed | ~seen.eligible[rows], -np.inf, worth)
        #: Each result's target as the model judges it; −∞ for one that cannot be the answer.
        self.worth = np.full(len(seen.losses), -np.inf)
        self.worth[rows] = worth
        #: Indices of results, the most promising first, and advisory ones last.
        self.ranking = rows[np.lexsort([~seen.eligible[rows], -worth])]
        full = worth[seen.depths[rows] == 0]
        self.best = float(full.max() if np.isfinite(full).any() else worth.max(initial=lowest))
        #: The variance of the next result around the function.
        self.noise = self.model.noise
        if (stated := seen.errors > 0).any():
            self.noise += float(np.median(self.scale.variances(seen.losses, seen.errors)[stated]))
        if self.noise > NOTABLE_NOISE and not self.joint:
            # Without it, the search would pile trials on one place for gains that noise hides.
            self.best += self.settings.margin * self.noise**0.5

    @property
    def leaders(self) -> Array:
        """The coordinates of the two results most worth searching around."""
        seen, rows = self.observations, self.ranking[:2]
        return seen.units[rows[seen.eligible[rows]] if seen.eligible[rows[0]] else rows].clip(0, 1)

    def assume_pending(self) -> None:
        """Take the mean as each pending trial's result (Ginsbourger et al. 2010)."""
        seen = self.observations
        if len(seen.pending):
            pending = self.inputs(seen.pending, seen.pending_depths)
            believed = self.model.marginals(pending)[0]
            self.model.assume(pending, believed)
            self.best = float(believed.numpy()[seen.pending_depths == 0].max(initial=self.best))

    def band(self, units: Array, depth: float = 0.0, noise: bool = False) -> Array:
        """The ``(3, m)`` median, low and high of a 95% band, in the user's units."""
        mean, variance = (t.numpy() for t in self.model.marginals(self.inputs(units, depth)))
        reach = 1.96 * np.sqrt(variance.clip(0) + noise * self.noise) / self._fit.caution
        better, worse = self._fit.widths
        median, least, most, own = self.scale.losses(
            mean + np.outer([0, better, -worse, -1], reach)
        )
        # The warp makes that side grow exponentially, so widening stops at the worst result seen.
        most = np.minimum(most, np.maximum(own, np.nanmax(self.observations.losses)))
        return np.array([median, least, most] if self.metric.sign > 0 else [-median, -most, -least])

    def predict(self, units: Array, depth: float) -> Prediction:
        return Prediction(*self.band(units[None], depth, noise=True)[:, 0].tolist())
