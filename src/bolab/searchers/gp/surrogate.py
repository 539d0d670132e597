"""From a history to a conditioned model: scale the values, fit, and allow for pending trials."""

from dataclasses import dataclass

import numpy as np
import torch
from gpytorch.kernels import ScaleKernel
from torch import Tensor

from bolab.core.history import History
from bolab.core.limits import GP_OBSERVATIONS, check_limit
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build
from bolab.core.records import Prediction
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import Hyperparameters
from bolab.searchers.gp.kernels import across_fidelities, build_kernel, fix
from bolab.searchers.gp.model import DenseGP
from bolab.searchers.gp.observations import Observations, Rows, representatives
from bolab.searchers.gp.priors import default_priors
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


class Surrogate:
    """A ``joint`` model spans fidelities: its last input is the depth below the full one.

    Any other knows the trials at the full fidelity alone.
    """

    def __init__(
        self, problem: Problem, kernel: Recipe, warp: Recipe, settings: ModelSettings, joint: bool
    ) -> None:
        self.problem, self.settings, self.joint = problem, settings, joint
        self.features, self.observations = Features(problem.space), Observations(problem, joint)
        self._warp: Warp = build(warp)
        width = self.features.width
        self.kernel = covariance = build_kernel(kernel, width)
        if joint:
            covariance = across_fidelities(self.kernel, width)
        self.model = DenseGP(ScaleKernel(covariance), width + joint)
        if settings.noise:
            fix(self.model.likelihood.noise_covar, "noise", settings.noise)
        if settings.outputscale:
            fix(self.model.covar_module, "outputscale", settings.outputscale)
        #: The target to beat.
        self.best = 0.0
        priors = default_priors(problem, self.features, settings, joint)
        self._hyperparameters = Hyperparameters(self.model, priors)

    def inputs(self, units: Array, depths: Array | float = 0.0) -> Tensor:
        columns = self.features(units)
        if self.joint:
            columns = np.column_stack([columns, np.broadcast_to(depths, len(units))])
        return torch.from_numpy(columns)

    def at_full(self, columns: Tensor) -> Tensor:
        """``(m, width)`` features as inputs at the full fidelity."""
        return torch.nn.functional.pad(columns.double(), (0, int(self.joint)))

    def update(self, history: History, fit: Fit | None, refit: bool = True) -> Fit:
        """Condition on a history, starting from an earlier step's ``fit``."""
        seen, settings = self.observations, self.settings
        advice = "use optimizer=random or sobol, or keep the best results only"
        check_limit(len(history.results), GP_OBSERVATIONS, "results for one GP", advice)
        seen.update(history)
        count, typical = len(seen.losses), seen.typical(None if self.joint else settings.scale_rows)
        maps = self._warp(typical)
        if fit is None or fit.joint != self.joint:
            fit = Fit(self._hyperparameters.start.tolist(), len(maps) // 2, 0, self.joint)
        refit = refit and count >= fit.results * _REFIT_GROWTH
        scales = [Scale.of(typical, m, settings.cap, settings.standardize) for m in maps]
        theta, choice = np.array(fit.theta), fit.warp
        if refit:
            targets = scales[choice].targets(seen.losses)
            rows = representatives(targets, settings.fit_rows)
            steps = settings.fit_steps * (1 if count < 1.5 * fit.results else 4)
            inputs = self.inputs(seen.units[rows], seen.depths[rows])
            theta = self._hyperparameters.fit(
                theta, inputs, torch.from_numpy(targets[rows]), steps, settings.mean
            )
        self._hyperparameters.set(theta)
        # Chosen by the losses alone, so that the rows do not depend on the warp.
        rows = representatives(-np.nan_to_num(seen.losses, nan=np.inf), settings.rows)
        inputs = self.inputs(seen.units[rows], seen.depths[rows])
        factor = self.model.factorize(inputs)
        if refit and len(scales) > 1:
            choice = _likeliest(scales, seen.losses, rows, factor)
        self.scale = scales[choice]
        self.targets = self.scale.targets(seen.losses)
        self.model.condition(torch.from_numpy(self.targets[rows]), settings.mean)
        self._rank(rows)
        if len(seen.pending):
            self._believe(self.inputs(seen.pending, seen.pending_depths))
        return Fit(theta.tolist(), choice, count if refit else fit.results, self.joint)

    def _rank(self, rows: Rows) -> None:
        """Order the results by their worth at the full fidelity, and find the value to beat."""
        seen, worth = self.observations, self.targets[rows]
        if self.problem.noisy or self.joint:
            worth = self.model.marginals(self.inputs(seen.units[rows]))[0].numpy()
        worth = np.where(np.isnan(seen.losses[rows]), -np.inf, worth)
        #: Indices of results, the most promising first.
        self.ranking = rows[np.argsort(-worth, kind="stable")]
        full = worth[seen.depths[rows] == 0]
        self.best = float(full.max() if np.isfinite(full).any() else worth.max())

    def _believe(self, pending: Tensor) -> None:
        """Take the mean as each pending trial's result (Ginsbourger et al. 2010)."""
        inputs, targets = self.model.data
        believed = self.model.marginals(pending)[0]
        self.model.factorize(torch.cat([inputs, pending]))
        self.model.condition(torch.cat([targets, believed]), float(self.model.mean_module.constant))
        full = believed.numpy()[self.observations.pending_depths == 0]
        self.best = float(full.max(initial=self.best))

    def band(self, units: Array, depth: float = 0.0, noise: bool = False) -> Array:
        """The ``(3, m)`` median, low and high of a 95% band, in the user's units."""
        mean, variance = (t.numpy() for t in self.model.marginals(self.inputs(units, depth)))
        reach = 1.96 * np.sqrt(variance.clip(0) + noise * float(self.model.likelihood.noise))
        sign = self.problem.sign
        return sign * self.scale.losses(mean + np.outer([0, sign, -sign], reach))

    def predict(self, units: Array, depth: float) -> Prediction:
        return Prediction(*self.band(units[None], depth, noise=True)[:, 0].tolist())


def _likeliest(scales: list[Scale], losses: Array, rows: Rows, factor: Tensor) -> int:
    """The scale under which the results are likeliest, each at its best amplitude."""
    targets = torch.from_numpy(np.column_stack([scale.targets(losses)[rows] for scale in scales]))
    misfit = torch.linalg.solve_triangular(factor, targets, upper=False).square().mean(0).numpy()
    slopes = np.array([scale.log_slope(losses[rows]) for scale in scales])
    return int(np.argmax(slopes - 0.5 * np.log(misfit + 1e-12)))
