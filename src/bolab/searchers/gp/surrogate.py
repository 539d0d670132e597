"""From a history to a conditioned model: warp, standardise, fit, and allow for pending trials.

The model always maximises. Its targets are the losses, warped, standardised and negated.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gpytorch.kernels import ScaleKernel
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build
from bolab.core.records import Prediction
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import K, Hyperparameters
from bolab.searchers.gp.kernels import build_kernel, fix
from bolab.searchers.gp.model import DenseGP
from bolab.searchers.gp.observations import Observations, representatives
from bolab.searchers.gp.warps import Map, Warp

State = dict[str, Any]


class ModelSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    noise: PositiveFloat | None = None
    outputscale: PositiveFloat | None = None
    mean: float | None = None
    standardize: bool = True
    fit_steps: int = 4
    fit_rows: PositiveInt = 128
    rows: PositiveInt = 1000


@dataclass(frozen=True)
class Scale:
    """Between losses and the model's targets."""

    warp: Map
    centre: float
    spread: float

    def losses(self, targets: Array) -> Array:
        return self.warp.inverse(self.centre - self.spread * targets)


class Surrogate:
    def __init__(
        self, problem: Problem, kernel: Recipe, warp: Recipe, settings: ModelSettings
    ) -> None:
        self.problem, self.settings = problem, settings
        self.features = Features(problem.space)
        self.observations = Observations(problem)
        self._warp: Warp = build(warp)
        width = self.features.width
        k = ScaleKernel(build_kernel(kernel, width))
        if K.get("extra"):
            k = k + ScaleKernel(K["extra"](width))
        self.model = DenseGP(k, width)
        if settings.noise:
            fix(self.model.likelihood.noise_covar, "noise", settings.noise)
        if settings.outputscale:
            fix(self.model.covar_module, "outputscale", settings.outputscale)
        ls = np.full(width, K.get("ls", 0.35) * problem.space.dim ** K.get("lsp", 0.5))
        ls[len(self.features.ordered):] *= K.get("lscat", 1.0)
        self._hyperparameters = Hyperparameters(
            self.model,
            {
                "lengthscale": (ls if K.get("lscat") else ls[0], K.get("lsw", 1.0), 5e-3, 1e3),
                "outputscale": (K.get("os", 1.0), K.get("osw", 1.5), 1e-3, 1e4),
                "noise": (0.05, 2.0, 1e-6, 10.0) if problem.noisy else (K.get("nz", 1e-3), K.get("nzw", 3.0), 1e-8, 10.0),
            } | K.get("priors", {}),
        )

    def _targets(self, warp: Map) -> tuple[Array, Scale]:
        losses = self.observations.losses
        warped = warp.forward(losses[self._ok])
        if K.get("cap") and len(warped) > 3:
            s = np.sort(warped); q = s[(3 * len(s) - 1) // 4]
            if q > s[0]:
                warped = warped.clip(max=q + K["cap"] * (q - s[0]))
        centre, spread = 0.0, 1.0
        if self.settings.standardize:
            centre, spread = float(warped.mean()), float(warped.std()) or 1.0
        targets = np.empty(len(losses))
        targets[self._ok] = (centre - warped) / spread
        if len(warped) < len(losses):
            targets[~self._ok] = min(targets[self._ok].min(), targets[self._ok].max() - 1)
        return targets, Scale(warp, centre, spread)

    def _mean(self, targets: Array) -> float:
        if self.settings.mean is not None:
            return self.settings.mean
        return float(K.get("pess", 0.0) * targets.min())

    def update(self, history: History, state: State | None, fit: bool = True) -> State:
        """Condition on a history, from the hyperparameters of an earlier step's ``state``."""
        self.observations.update(history)
        losses, settings = self.observations.losses, self.settings
        self._ok = ~np.isnan(losses)
        inputs = torch.from_numpy(self.features(self.observations.units))
        maps = self._warp(losses[self._ok])
        theta = np.array(state["theta"]) if state else self._hyperparameters.start
        choice = state["warp"] if state else len(maps) // 2
        fitted = state["fitted"] if state else 0
        targets, self.scale = self._targets(maps[choice])
        fit = fit and len(losses) >= fitted * K.get("grow", 1.04)
        if fit:
            rows = representatives(targets, settings.fit_rows)
            residuals = torch.from_numpy(targets[rows] - self._mean(targets))
            steps = settings.fit_steps * (1 if len(losses) < 1.5 * fitted else 4)
            theta = self._hyperparameters.fit(theta, inputs[rows], residuals, steps)
            fitted = len(losses)
        self._hyperparameters.set(theta)
        rows = representatives(targets, settings.rows)
        factor = self.model.factorize(inputs[rows])
        if fit and len(maps) > 1:
            options = [self._targets(warp) for warp in maps]
            stacked = np.array([t[rows] - self._mean(t) for t, _ in options]).T
            white = torch.linalg.solve_triangular(factor, torch.from_numpy(stacked), upper=False)
            misfit = white.square().mean(0).numpy() + 1e-12
            seen = losses[rows][self._ok[rows]]
            seen = np.sort(seen)[K.get("skip", 0):]
            slopes = [s.warp.log_slope(seen).mean() - math.log(s.spread) for _, s in options]
            choice = int(np.argmax(slopes - 0.5 * np.log(misfit) + np.array(K.get("wprior", 0.0)) / len(seen)))
            targets, self.scale = options[choice]
        self.targets = targets
        mean = self._mean(targets)
        if K.get("gls"):
            w = torch.cholesky_solve(torch.ones(len(factor), 1, dtype=torch.float64), factor)[:, 0].numpy()
            mean = float(w @ targets[rows] / w.sum())
        self.model.condition(torch.from_numpy(targets[rows]), mean)
        self.best = float(targets.max())
        if self.problem.noisy or K.get("plugin"):
            self.best = float(self.model.marginals(inputs[rows])[0].max())
        if history.pending:
            encode = self.problem.space.encode
            units = np.array([encode(trial.params) for trial in history.pending.values()])
            pending = torch.from_numpy(self.features(units))
            believed = self.model.marginals(pending)[0]
            self.model.factorize(torch.cat([inputs[rows], pending]))
            self.model.condition(torch.cat([torch.from_numpy(targets[rows]), believed]), mean)
            self.best = max(self.best, float(believed.max()))
        return {"theta": theta.tolist(), "warp": choice, "fitted": fitted}

    def inputs(self, units: Array) -> torch.Tensor:
        return torch.from_numpy(self.features(units))

    def predict(self, units: Array) -> Prediction:
        mean, variance = map(float, self.model.marginals(self.inputs(units[None])))
        reach = 1.96 * math.sqrt(max(variance, 0.0) + float(self.model.likelihood.noise))
        values = self.problem.sign * self.scale.losses(mean + np.array([0.0, -reach, reach]))
        return Prediction(float(values[0]), float(values[1:].min()), float(values[1:].max()))
