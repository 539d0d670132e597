"""Bayesian optimisation with early stopping."""

import math

import numpy as np
import torch

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Suggestion, Trial
from bolab.optimizers.rungs import PROMOTED, rungs
from bolab.searchers.gp.hyperparameters import K
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.observations import depth
from bolab.searchers.gp.searcher import GPSearcher


class GPHalving:
    def __init__(self, problem: Problem, seed: int, searcher: GPSearcher, eta: int = 3) -> None:
        self._problem, self._seed, self.searcher = problem, seed, searcher
        self._rungs = rungs(problem, K.get("eta", eta))[-K.get("levels", 3):]

    def suggest(self, history: History) -> Suggestion | None:
        if not self.searcher.design.is_done(history):
            return self.searcher.design.propose(history, self._rungs[0])
        return model_step(lambda rng: self._step(history, rng), history, self._seed, self._rungs[-1])

    @torch.no_grad()
    def _step(self, history, rng):
        problem = self._problem
        belief = self.searcher.believe(history)
        s = belief.surrogate
        paused = {}
        for i, r in enumerate(history.results):
            t = r.trial
            nxt = next((f for f in self._rungs if f > t.fidelity), None)
            if nxt and r.outcome.value is not None and not history.tried(t.key, nxt):
                paused[i] = nxt
        d0 = depth(problem, self._rungs[0])
        corr = float(s.model.covar_module.base_kernel.kernels[1](torch.tensor([[0.0]*s.features.width+[0.0]]).double(), torch.tensor([[0.0]*s.features.width+[d0]]).double()).to_dense())
        first = self._rungs[0] if corr > K.get("trust", 0.3) else self._rungs[-1]
        if not paused:
            found = self.searcher.best_new(belief, history, self._rungs[0], rng)
            return found and belief.suggestion(found[0], first, "model")
        idx = list(paused)
        scores = belief.acquisition.score(s.inputs(s.observations.units[idx])).numpy()
        left = np.array([history.cost(history.results[i].trial.key, self._rungs[-1]) for i in idx])
        scores = scores - K.get("gamma", 1.0) * np.log(left)
        j = int(scores.argmax())
        top = sum(t.cost for t in history.trials.values() if t.origin == PROMOTED or t.fidelity == self._rungs[-1])
        force = not (s.observations.depths == 0).any() or top < K.get("quota", 0.3) * history.spent
        if not force:
            found = self.searcher.best_new(belief, history, self._rungs[0], rng)
            if found and found[1] + math.log(K.get("kappa", 0.5)) > scores[j]:
                return belief.suggestion(found[0], first, "model")
        return belief.suggestion(history.results[idx[j]].trial.params, paused[idx[j]] if corr > K.get("trust", 0.3) else self._rungs[-1], PROMOTED)

    def recommend(self, history: History) -> Trial | None:
        return self.searcher.recommend(history)
