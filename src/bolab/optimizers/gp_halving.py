"""Bayesian optimisation with early stopping.

One GP spans settings and fidelities. Each step either starts a new setting at the lowest rung or
takes a paused one further, whichever has more Expected Improvement at the full fidelity. Where
the lowest rung proves useless, its results are dropped and the search goes on as plain GP-EI.
"""

import math

import numpy as np

from bolab.core.clock import Clock
from bolab.core.errors import whole_setting
from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Suggestion, Trial
from bolab.core.space import Params
from bolab.optimizers.rungs import PROMOTED, rungs
from bolab.optimizers.trust import Trust, weigh
from bolab.searchers.gp.acquisitions import build_acquisition
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.searcher import Belief, GPSearcher

#: Evidence above this trusts the lowest rung, and below its negative drops it.
_DECISIVE = 1.5
#: The cost that goes to screening before any promotion is due.
_HEAD_START = 2.0
#: The least share of the later cost that goes to promotions, when trusting and when in doubt.
_QUOTA, _QUOTA_IN_DOUBT = 0.3, 0.7
#: A new setting must promise this many times the EI of the best paused one.
_PREMIUM = 2.0
#: The full results that plain GP-EI starts from.
_RESTART = 5
#: The schedule compares scores by their ratio, whatever acquisition the searcher has.
_LOG_EI = {"_target_": "botorch.acquisition.LogExpectedImprovement"}


class GPHalving:
    def __init__(
        self,
        problem: Problem,
        seed: int,
        searcher: GPSearcher,
        budget: float | None = None,
        max_time: float | None = None,
        eta: int = 3,
        levels: int = 3,
    ) -> None:
        self._rungs = rungs(problem, eta, whole_setting("levels", levels, 2))
        self._problem, self._seed, self.searcher = problem, seed, searcher
        self._budget = budget if budget and budget >= 1 else math.inf
        self._max_time = max_time
        self._low, self._full = self._rungs[0], self._rungs[-1]

    def suggest(self, history: History) -> Suggestion | None:
        if self._low == self._full or not self._problem.space.dim:
            return self.searcher.propose(history, self._full)
        paused, closing = self._paused(history), self._too_late(history, self._low)
        if closing and not paused and history.pending:
            return None
        if not self.searcher.design.is_done(history):
            if not closing and (first := self.searcher.design.propose(history, self._low)):
                return first
            if paused:
                return Suggestion(paused[0].params, self._full, PROMOTED)
            return self.searcher.design.propose(history, self._full)
        trust = weigh(history, self._low)
        if check := self._check(history, trust):
            return Suggestion(check.params, self._full, PROMOTED)
        if _misleads(trust):
            return self.searcher.propose(history, self._full, full_only=True)

        def step(rng: np.random.Generator) -> Suggestion | None:
            return self._step(history, paused, trust.evidence < _DECISIVE, closing, rng)

        return model_step(step, history, self._seed, self._full)

    def _paused(self, history: History) -> list[Trial]:
        """The furthest trial of each setting that can go on, the best loss first."""
        losses = {
            result.trial.id: self._problem.sign * result.outcome.value
            for result in history.results
            if result.outcome.value is not None
            and (rung := self._next_rung(result.trial))
            and not history.tried(result.trial.key, rung)
        }
        return [history.trials[trial] for trial in sorted(losses, key=losses.__getitem__)]

    def _next_rung(self, trial: Trial) -> float | None:
        return next((rung for rung in self._rungs if rung > (trial.fidelity or math.inf)), None)

    def _check(self, history: History, trust: Trust) -> Trial | None:
        """A setting of the design to run in full, while the evidence is against the lowest rung.

        Not chosen for its low result, it tests that rung best, and plain GP-EI would run it too.
        """
        if trust.evidence >= 0 or not trust.pairs:
            return None
        design = [t for t in history.trials.values() if t.origin == "initial"]
        at_full = sum(trial.fidelity == self._full for trial in history.trials.values())
        wanted = design if _misleads(trust) and at_full < _RESTART else design[:1]
        open_ = (t for t in wanted if t.id not in history.pending and not history.tried(t.key))
        return next(open_, None)

    def _step(
        self,
        history: History,
        paused: list[Trial],
        in_doubt: bool,
        closing: bool,
        rng: np.random.Generator,
    ) -> Suggestion | None:
        belief = self.searcher.believe(history)
        promoted = sum(t.cost for t in history.trials.values() if t.fidelity != self._low)
        quota = _QUOTA_IN_DOUBT if in_doubt else _QUOTA
        due = closing or promoted < quota * (history.spent - _HEAD_START)
        new = None if due and paused else self.searcher.best_new(belief, history, self._low, rng)
        if paused:
            scores = _log_ei(belief, [trial.params for trial in paused] + ([new] if new else []))
            best = int(scores[: len(paused)].argmax())
            if not new or scores[-1] - scores[best] <= math.log(_PREMIUM):
                rung = self._next_rung(paused[best])
                if due or in_doubt or self._too_late(history, rung):
                    rung = self._full
                return belief.suggestion(paused[best].params, rung, PROMOTED)
        if not new:
            return None
        again = history.tried(self._problem.space.key(new), self._low)  # noise called for it
        return belief.suggestion(new, self._full if closing or again else self._low, "model")

    def _too_late(self, history: History, rung: float | None) -> bool:
        """Whether a trial at ``rung`` would leave too little to take any setting to the top."""
        needed = self._problem.share(rung) + 1
        return needed > min(self._budget - history.spent, self._time_left(history)) + 1e-9

    def _time_left(self, history: History) -> float:
        """In full evaluations, at the pace of the trials so far."""
        own = [result for result in history.results if not result.trial.imported]
        seconds = sum(result.outcome.seconds or 0.0 for result in own)
        if self._max_time is None or not seconds:
            return math.inf
        clock = Clock()
        clock.replay(history.events)
        return (self._max_time - clock.now) * sum(result.trial.cost for result in own) / seconds

    def recommend(self, history: History) -> Trial | None:
        return self.searcher.recommend(history, _misleads(weigh(history, self._low)))


def _misleads(trust: Trust) -> bool:
    return trust.pairs >= 2 and trust.evidence < -_DECISIVE


def _log_ei(belief: Belief, settings: list[Params]) -> Array:
    surrogate = belief.surrogate
    space = surrogate.problem.space
    units = np.array([space.encode(params) for params in settings])
    return build_acquisition(_LOG_EI, surrogate)().score(surrogate.inputs(units)).numpy()
