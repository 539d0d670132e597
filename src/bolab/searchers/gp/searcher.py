"""The GP searcher: a few spread-out points, then the maximum of an acquisition function."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from bolab.core.errors import validated
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build
from bolab.core.records import Suggestion, Trial
from bolab.searchers.gp.hyperparameters import K
from bolab.searchers.gp.maximize import maximize
from bolab.searchers.gp.surrogate import ModelSettings, Surrogate
from bolab.searchers.random import draw_untried, step_generator
from bolab.searchers.sobol import SobolSearcher, untried_at


class GPSearcher:
    def __init__(
        self,
        problem: Problem,
        seed: int,
        kernel: Recipe,
        acquisition: Recipe,
        warp: Recipe,
        initial: int = 5,
        model: Mapping[str, Any] | None = None,
    ) -> None:
        self._seed, self._initial, self._acquisition = seed, initial, acquisition
        self._design = SobolSearcher(problem, seed)
        settings = validated(ModelSettings, model or {}, "optimizer.model")
        self.surrogate = Surrogate(problem, kernel, warp, settings) if problem.space.dim else None

    @torch.no_grad()
    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        space, rng = history.problem.space, step_generator(history, self._seed)
        good = sum(r.outcome.value is not None for r in history.results)
        if len(history.trials) < self._initial or good < 2 or not self.surrogate:
            point = self._design.point(history.next_id)
            point = 0.5 + (point - 0.5) * K.get("inner", 1.0)
            if not history.trials and K.get("centre", 1):
                point = np.where(self.surrogate.features.sizes > 0, 0.5, point) if self.surrogate else point
            params = untried_at(history, point, fidelity) or draw_untried(history, fidelity, rng)
            return params and Suggestion(params, fidelity, "initial")
        state = next((e.state for e in reversed(history.events) if isinstance(e, Trial) and e.state), None)
        state = self.surrogate.update(history, state)
        best = torch.tensor(self.surrogate.best + K.get("xi", 0.0), dtype=torch.float64)
        acquisition = build(self._acquisition, model=self.surrogate.model, best_f=best)
        for units in maximize(acquisition, self.surrogate, history, fidelity, rng):
            params = space.decode(np.nan_to_num(units))
            if history.problem.noisy or not history.tried(space.key(params), fidelity):
                return Suggestion(params, fidelity, "model", state, self.surrogate.predict(units))
        params = draw_untried(history, fidelity, rng)
        return params and Suggestion(params, fidelity, "random")
