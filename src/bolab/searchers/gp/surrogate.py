"""One metric's model in the user's terms: scale the values, fit, and allow for pending trials."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bolab.core.history import History
from bolab.core.limits import GP_OBSERVATIONS, check_limit
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Prediction
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.models import Model
from bolab.searchers.gp.observations import Metric, Observations, Rows, representatives
from bolab.searchers.gp.scale import Scale
from bolab.searchers.gp.settings import ModelSettings
from bolab.searchers.gp.warps import Warp

#: The fit runs again once the results have grown by this factor: at first at every step.
_REFIT_GROWTH = 1.04


@dataclass(frozen=True)
class Fit:
    """What a suggestion journals: with the results before it, this rebuilds its model."""

    theta: list[float]
    #: Which of the warp's maps was used.
    warp: int
    #: How many results there were at the last fit.
    results: int
    joint: bool

    @classmethod
    def read(cls, state: Mapping[str, Any]) -> Self:
        """From a trial's state, which may hold more."""
        return cls(
            **{field.name: state[field.name] for field in fields(cls) if field.name in state}
        )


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

    def update(self, history: History, fit: Fit | None, refit: bool = True) -> Fit:
        """Condition on a history's results, starting from an earlier step's ``fit``."""
        seen, settings = self.observations, self.settings
        advice = "use optimizer=random or sobol, or keep the best results only"
        check_limit(len(history.results), GP_OBSERVATIONS, "results for one GP", advice)
        seen.update(history)
        count, typical = len(seen.losses), seen.typical(None if self.joint else settings.scale_rows)
        maps = self._warp(typical)
        scales = [Scale.of(typical, m, settings.cap, settings.standardize) for m in maps]
        if fit is None or fit.joint != self.joint:
            fit = Fit([], len(maps) // 2, 0, self.joint)
        refit = refit and count >= fit.results * _REFIT_GROWTH
        theta, choice = np.array(fit.theta), fit.warp
        self.scale = scales[choice]
        self.targets = self.scale.targets(seen.losses)
        if refit:
            rows = representatives(self.targets, settings.fit_rows)
            start, thorough = theta if fit.results else None, count >= 1.5 * fit.results
            theta = self.model.fit(start, *self._data(rows), thorough)
        # Chosen by the losses alone, so that the rows do not depend on the warp.
        rows = representatives(-np.nan_to_num(seen.losses, nan=np.inf), settings.rows)
        #: The ``(n, d)`` inputs and ``(n,)`` targets that the model is conditioned on.
        self.data = self._data(rows)
        self.model.condition(theta, *self.data)
        if refit and len(scales) > 1 and (choice := self._likeliest(scales, rows)) != fit.warp:
            self.scale = scales[choice]
            self.targets = self.scale.targets(seen.losses)
            self.data = self._data(rows)
            self.model.condition(theta, *self.data)
        self._rank(rows)
        return Fit(theta.tolist(), choice, count if refit else fit.results, self.joint)

    def _data(self, rows: Rows) -> tuple[Tensor, Tensor]:
        seen = self.observations
        inputs = self.inputs(seen.units[rows], seen.depths[rows])
        return inputs, torch.from_numpy(self.targets[rows])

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
        if self.problem.noisy or self.joint:
            worth = self.model.marginals(self.inputs(seen.units[rows]))[0].numpy()
        worth = np.where(np.isnan(seen.losses[rows]), -np.inf, worth)
        #: Each result's target as the model judges it; −∞ if it failed or is not among the rows.
        self.worth = np.full(len(seen.losses), -np.inf)
        self.worth[rows] = worth
        #: Indices of results, the most promising first.
        self.ranking = rows[np.argsort(-worth, kind="stable")]
        full = worth[seen.depths[rows] == 0]
        self.best = float(full.max() if np.isfinite(full).any() else worth.max())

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
        reach = 1.96 * np.sqrt(variance.clip(0) + noise * self.model.noise)
        sign = self.metric.sign
        return sign * self.scale.losses(mean + np.outer([0, sign, -sign], reach))

    def predict(self, units: Array, depth: float) -> Prediction:
        return Prediction(*self.band(units[None], depth, noise=True)[:, 0].tolist())
