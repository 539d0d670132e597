"""Bayesian optimisation with early stopping.

One GP spans settings and fidelities. Each step starts a new setting or takes a paused one further,
whichever promises the most improvement at the full fidelity for its cost. A trial that reports is
such a paused setting at each rung, and is stopped there unless it is the one to take further.
Where the lowest rung proves useless or too rough, the search goes on as plain GP-EI.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from statistics import median_low

import numpy as np

from bolab.core.deadline import Deadline
from bolab.core.errors import InputError, whole_setting
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Report, Result, Suggestion, Trial
from bolab.core.space import Key, Params
from bolab.optimizers.rungs import PROMOTED, rungs
from bolab.optimizers.screening import Forecast
from bolab.optimizers.trust import Trust, weigh
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.searcher import Belief, GPSearcher
from bolab.searchers.gp.surrogate import Fit
from bolab.store.run import COST_TOLERANCE

#: The key of ``Trial.state`` that marks a new setting for which no low rung was worth its cost.
_ROUGH = "rough"
#: The full results that plain GP-EI starts from, as many as its own design has.
_RESTART = 5
#: So many of the earliest low results stand for the whole space.
_FIRST = 8


class GPHalving:
    """``conf/optimizer/gp_halving.yaml`` explains each setting."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        searcher: GPSearcher,
        budget: float | None = None,
        max_time: float | None = None,
        eta: int = 3,
        levels: int = 3,
        full_every: int | None = 3,
        odds: float | None = 4.5,
        rough: int | None = 2,
    ) -> None:
        self._rungs = rungs(problem, eta, whole_setting("levels", levels, 2))
        self._problem, self._seed, self.searcher = problem, seed, searcher
        self._budget, self._max_time = budget if budget and budget >= 1 else math.inf, max_time
        self._low, self._full = self._rungs[0], self._rungs[-1]
        self._full_every = _optional("full_every", full_every)
        self._rough = _optional("rough", rough)
        if odds is not None and not (isinstance(odds, int | float) and odds >= 1):
            raise InputError(f"optimizer.odds: expected a number from 1, or null, got {odds!r}")
        self._odds = odds
        self._curves: RungResults | None = None
        if problem.fidelity and problem.fidelity.reports:
            searcher.observe = self._curves = RungResults(problem, self._rungs)
        #: A step's fit and new setting. After a trial is stopped, the next step needs the same.
        self._last: tuple[object, Fit, Params | None] | None = None

    def suggest(self, history: History) -> Suggestion | None:
        choice = self._choose(history)
        if choice and self._curves:
            state = {**(choice.state or {}), UNTIL: choice.fidelity}
            choice = replace(choice, fidelity=self._full, state=state)
        return choice

    def should_stop(self, history: History, report: Report) -> bool:
        trial, curves = history.trials[report.trial], self._curves
        if not (curves and curves.add(history, report)):
            return False
        if report.step < (trial.state or {}).get(UNTIL, self._full):
            return False
        curves.deciding = trial.id
        try:
            choice = self._choose(history, report)
        finally:
            curves.deciding = None
        return choice is not None and self._problem.space.key(choice.params) != trial.key

    def recommend(self, history: History) -> Trial | None:
        """A trial at the highest fidelity, whichever of its setting's results the model chose."""
        pick = self.searcher.recommend(history, self._gave_up(history, self._trust(history)))
        entry = pick and history.leaderboard.entry(pick.key)
        return history.trials[entry.trial] if entry else None

    def _choose(self, history: History, report: Report | None = None) -> Suggestion | None:
        """What a free worker should do, or that of the trial which makes ``report``."""
        if self._low == self._full or not self._problem.space.dim:
            return self.searcher.propose(history, self._full)
        design, trust = self.searcher.design, self._trust(history)
        paused, left = self._paused(history), self._left(history, report)
        if report and (left < 1 or self._gave_up(history, trust)):
            return None  # nothing else could reach the full fidelity, or its curve says nothing
        closing = left < 1 + self._problem.share(self._low)
        if closing and not paused and history.pending:
            return None
        if not design.is_done(history):
            if not closing and (first := design.propose(history, self._low)):
                return first
            if paused:
                return Suggestion(paused[0].params, self._full, PROMOTED)
            return design.propose(history, self._full)
        if check := self._check(history, paused, trust):
            return Suggestion(check.params, self._full, PROMOTED)
        if self._gave_up(history, trust):
            if choice := self.searcher.propose(history, self._full, full_only=True):
                return choice
            closing = True  # the space has no new setting, so the paused ones are all that is left

        def step(rng: np.random.Generator) -> Suggestion | None:
            hopeful = self._hopeful(history, paused)
            due = bool(hopeful) and (closing or self._full_is_due(history, report))
            belief, new = self._believe(history, None if due else rng)
            choice = self._best(
                history, belief, hopeful if new or due else paused, new, report, due or closing
            )
            if choice and left < 1 + self._problem.share(choice.fidelity):
                return belief.suggestion(choice.params, self._full, choice.origin)
            return choice

        return model_step(step, history, self._seed, self._full)

    def _believe(
        self, history: History, rng: np.random.Generator | None
    ) -> tuple[Belief, Params | None]:
        """The model and, given ``rng``, its best new setting."""
        seen = self.searcher.observe(history)
        moment = len(seen.results), history.next_id, list(seen.pending), rng is None
        if self._last and self._last[0] == moment:
            return self.searcher.believe(history, self._last[1]), self._last[2]
        belief = self.searcher.believe(history)
        new = None if rng is None else self.searcher.best_new(belief, history, self._low, rng)
        self._last = moment, belief.fit, new
        return belief, new

    def _best(
        self,
        history: History,
        belief: Belief,
        paused: list[Trial],
        new: Params | None,
        report: Report | None,
        in_full: bool,
    ) -> Suggestion | None:
        """The setting and the rung with the most Expected Improvement for their expected cost."""
        problem, share = self._problem, self._problem.share
        settings = [trial.params for trial in paused] + ([new] if new else [])
        if not settings:
            return None
        forecast = Forecast.of(belief.surrogate, settings, self._rungs[:-1], always=bool(new))
        trials = [paused[row] if row < len(paused) else None for row in forecast.rows]
        reached = np.array([share(trial.fidelity) if trial else 0.0 for trial in trials])
        kept = np.array([self._kept(history, trial, report) for trial in trials])
        shares = np.array([share(rung) for rung in self._rungs[:-1]])
        goes_on = self._curves or (problem.fidelity and problem.fidelity.resumable)
        ahead = shares > reached[:, None]
        look = np.where(ahead & (not in_full), shares - kept[:, None], np.inf)
        worth = np.column_stack(
            [
                forecast.worth(look, 1 - shares if goes_on else np.ones_like(shares)),
                forecast.improvement / (1 - kept),
            ]
        )
        if costs := belief.costs:
            chance, price = costs.terms(belief.inputs([settings[row] for row in forecast.rows]))
            worth = np.log(worth + 1e-300) + (chance - costs.power * price).numpy()[:, None]
        best, level = divmod(int(worth.argmax()), len(self._rungs))
        if goes_on and not in_full:  # a rung on the way costs nothing extra
            level = int((~ahead[best]).sum())
        params = settings[forecast.rows[best]]
        if trials[best]:
            return self._suggestion(belief, params, self._rungs[level], PROMOTED)
        again = history.tried(problem.space.key(params), self._low)  # noise called for it
        choice = self._suggestion(belief, params, self._rungs[-1 if again else level], "model")
        if level == len(shares) and not in_full:
            return replace(choice, state={**(choice.state or {}), _ROUGH: True})
        return choice

    def _suggestion(self, belief: Belief, params: Params, rung: float, origin: str) -> Suggestion:
        """A trial that reports is asked for in full, so its prediction is for that."""
        predicted = belief.suggestion(params, self._full if self._curves else rung, origin)
        return replace(predicted, fidelity=rung)

    def _kept(self, history: History, trial: Trial | None, report: Report | None) -> float:
        """The share of a full evaluation that a setting need not be trained again."""
        if trial and report and trial.key == history.trials[report.trial].key:
            return self._problem.share(report.step)
        return 1 - history.cost(trial.key, self._full) if trial else 0.0

    def _paused(self, history: History) -> list[Trial]:
        """The furthest trial of each setting that can go on, the best loss first."""
        seen = self.searcher.observe(history)
        running = {trial.key for trial in seen.pending.values()}
        losses = {
            result.trial.id: self._problem.sign * result.outcome.value
            for result in seen.results
            if result.outcome.value is not None
            and not (result.trial.advisory or result.trial.key in running)
            and (rung := next((r for r in self._rungs if r > (result.trial.fidelity or 0)), None))
            and not seen.tried(result.trial.key, rung)
        }
        return [seen.trials[trial] for trial in sorted(losses, key=losses.__getitem__)]

    def _hopeful(self, history: History, paused: list[Trial]) -> list[Trial]:
        """Without those that are worse than the median of their rung, and of the first results.

        The model caps poor results and leaves out wild ones, so it cannot see how lost they are.
        """
        losses, groups = {}, defaultdict(list)
        for result in self.searcher.observe(history).results:
            if result.outcome.value is not None:
                losses[result.trial.id] = loss = self._problem.sign * result.outcome.value
                groups[result.trial.fidelity].append(loss)
        bars = {rung: median_low(found) for rung, found in groups.items()}
        first = median_low(groups[self._low][:_FIRST] or [-math.inf])
        return [t for t in paused if losses[t.id] <= max(first, bars[t.fidelity])]

    def _at_full(self, history: History) -> int:
        """How many trials have reached the full fidelity here, or are sure to."""
        seen = self.searcher.observe(history)
        done = [result.trial for result in seen.results if result.outcome.value is not None]
        trials = [*done, *seen.pending.values()]
        return sum(trial.fidelity == self._full and not trial.imported for trial in trials)

    def _full_is_due(self, history: History, report: Report | None) -> bool:
        """Only full results can show the model that it is wrong about the low ones."""
        return self._spent(history, report) >= self._full_every * (self._at_full(history) + 1)

    def _trust(self, history: History) -> Trust:
        return weigh(self.searcher.observe(history), self._low) if self._odds else Trust(0.0, 0)

    def _misleads(self, trust: Trust) -> bool:
        return trust.pairs >= 2 and trust.evidence < -math.log(self._odds or 1)

    def _gave_up(self, history: History, trust: Trust) -> bool:
        """Whether the low results are dropped. A model of the full ones alone needs two."""
        if self._misleads(trust):
            return True
        rough = sum(_ROUGH in (trial.state or {}) for trial in history.trials.values())
        full = (r for r in history.results if r.trial.fidelity == self._full)
        return rough >= self._rough and sum(r.outcome.value is not None for r in full) >= 2

    def _check(self, history: History, paused: list[Trial], trust: Trust) -> Trial | None:
        """A design point to run in full, while the evidence is against the lowest rung.

        Design points were not selected on their low-fidelity score, so they give an unbiased test
        of that rung. Plain GP-EI would have run them too.
        """
        if trust.evidence >= 0 or not trust.pairs:
            return None
        design = [t for t in history.trials.values() if t.origin == "initial"]
        restarts = self._misleads(trust) and self._at_full(history) < _RESTART
        waiting = {trial.key for trial in paused}
        return next((t for t in (design if restarts else design[:1]) if t.key in waiting), None)

    def _spent(self, history: History, report: Report | None) -> float:
        """The cost so far, with each trial that reports charged to where it may next be stopped."""
        if not self._curves:
            return history.spent
        unsure = 0.0
        for trial in history.pending.values():
            deciding = report and report.trial == trial.id
            sure = report.step if report and deciding else self._curves.next_stop(trial)
            unsure += self._problem.share(trial.fidelity) - self._problem.share(sure)
        return history.spent - unsure

    def _left(self, history: History, report: Report | None) -> float:
        """The full evaluations that the budget pays for, and the time at the pace so far."""
        left = self._budget - self._spent(history, report) + COST_TOLERANCE
        if self._max_time is None:
            return left
        own = history.own_results
        # Measured times serve only where none is declared: without a pace it could not close.
        deadline = Deadline(self._max_time, repeatable=any(r.outcome.declared for r in own))
        if not (seconds := sum(deadline.seconds(result) or 0.0 for result in own)):
            return left
        pace = seconds / sum(result.trial.cost for result in own)
        running = self._problem.share(report.step) if report else 0.0
        return min(left, deadline.left(history) / pace - running)


def _optional(name: str, value: int | None) -> float:
    return math.inf if value is None else whole_setting(name, value, 1)


#: The key of ``Trial.state`` for the fidelity below which a trial that reports is not stopped.
UNTIL = "until"


class RungResults:
    """The history that a run would have had, had each trial paused at every rung.

    A trial's value at a rung is that of its first report there or beyond.
    """

    def __init__(self, problem: Problem, rungs: list[float]) -> None:
        self._rungs, self._history, self._read = rungs, History(problem), 0
        #: The highest rung with a result, for each repeat of each setting.
        self._passed: dict[tuple[Key, int], float] = {}
        #: A running trial that counts as paused, while its report is being decided on.
        self.deciding: int | None = None

    def __call__(self, history: History) -> History:
        """``history`` by rungs. The same object is given each time, and only its results grow."""
        rungs = self._catch_up(history)
        for trial in history.pending.values():
            if trial.id != self.deciding:
                ahead = replace(trial, fidelity=self.next_stop(trial))
                rungs.trials[ahead.id] = rungs.pending[ahead.id] = ahead
        return rungs

    def next_stop(self, trial: Trial) -> float:
        """The fidelity that a running trial is sure to reach."""
        passed = self._passed.get((trial.key, trial.repeat), 0)
        least = (trial.state or {}).get(UNTIL, trial.fidelity or 0)
        return next((r for r in self._rungs if r > passed and r >= least), self._rungs[-1])

    def add(self, history: History, report: Report) -> bool:
        """Take a report that is not yet in ``history``. Whether it is the first at its rung."""
        self._catch_up(history)
        return self._report(history.trials[report.trial], report.step, Outcome(report.value))

    def _catch_up(self, history: History) -> History:
        rungs = self._history
        while rungs.pending:
            del rungs.trials[rungs.pending.popitem()[0]]
        for event in history.log[self._read :]:
            if isinstance(event, Report):
                self._report(history.trials[event.trial], event.step, Outcome(event.value))
            elif isinstance(event, Result):
                trial, outcome = event.trial, event.outcome
                if outcome.status == "stopped" and not trial.imported:
                    self._report(trial, trial.fidelity or 0, Outcome(outcome.value))
                else:
                    self._result(trial, outcome)
        self._read = len(history.log)
        return rungs

    def _report(self, trial: Trial, step: float, outcome: Outcome) -> bool:
        below = self._rungs[: bisect_right(self._rungs, step, hi=len(self._rungs) - 1)]
        if not below or below[-1] <= self._passed.get((trial.key, trial.repeat), 0):
            return False
        # Its prediction was for the full fidelity.
        part = replace(trial, id=self._spare_id(), fidelity=below[-1], prediction=None)
        self._result(part, outcome)
        return True

    def _result(self, trial: Trial, outcome: Outcome) -> None:
        passed = self._passed.get((trial.key, trial.repeat), 0)
        self._passed[trial.key, trial.repeat] = max(passed, trial.fidelity or 0)
        trial = replace(trial, origin=PROMOTED) if passed else trial
        self._history.add(trial)
        self._history.add(Result(trial, outcome))

    def _spare_id(self) -> int:
        """One that no real trial has."""
        return -1 - len(self._history.trials)
