"""Bayesian optimisation with early stopping. See docs/gp.md.

One GP spans settings and fidelities. Each step starts a new setting or takes a paused one further,
whichever has the best score: the most gain at the full fidelity for its cost. A trial that reports
is such a paused setting at each rung, and is stopped there unless it is the one to take further.
Where the lowest rung proves useless or too rough, the search goes on as plain GP-EI.
"""

import math
from dataclasses import replace

import numpy as np
import torch

from bolab.core.deadline import Deadline
from bolab.core.errors import whole_setting
from bolab.core.history import History, stopping_pays
from bolab.core.problem import Problem
from bolab.core.records import Report, Suggestion, Trial
from bolab.core.space import Key, Params
from bolab.optimizers.rungs import PROMOTED, rungs
from bolab.optimizers.screening import Forecast
from bolab.optimizers.trust import Trust, weigh
from bolab.searchers.gp.acquisitions import LOG_EI, build_acquisition
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.observations import UNTIL, Observation, Observations
from bolab.searchers.gp.searcher import GPSearcher, Step
from bolab.store.run import COST_TOLERANCE

#: One setting runs in full for every so many evaluations' worth of cost.
_FULL_EVERY = 3
#: Early stopping ends once the model has so often chosen to run a new setting in full. The key
#: marks such a trial's state.
_ROUGH_LIMIT, _ROUGH = 2, "rough"
#: Only so many paused settings, those with the most gain, are weighed. It bounds a step's cost.
_SHORTLIST = 12
#: The full results that plain GP-EI starts from, as many as its own design has.
_RESTART = 5


class GPHalving:
    """``conf/optimizer/gp_halving.yaml`` explains each setting."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        searcher: GPSearcher,
        eta: int,
        levels: int,
        budget: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._rungs = rungs(problem, eta, whole_setting("levels", levels, 2))
        self._problem, self._seed, self.searcher = problem, seed, searcher
        self._budget, self._max_time = budget if budget and budget >= 1 else math.inf, max_time
        self._low, self._full = self._rungs[0], self._rungs[-1]
        self._reports = bool(problem.fidelity and problem.fidelity.reports)
        self._seen = Observations(problem, self._rungs if self._reports else ())
        searcher.observations = self._seen
        self._initial = searcher.design.size
        #: A step's moment and its new setting. After a trial is stopped, the next needs the same.
        self._last: tuple[object, Params | None] | None = None

    def suggest(self, history: History) -> Suggestion | None:
        choice = self._choose(history)
        if choice and self._reports:
            state = {**(choice.state or {}), UNTIL: choice.fidelity}
            choice = replace(choice, fidelity=self._full, state=state)
        return choice

    def should_stop(self, history: History, report: Report) -> bool:
        trial = history.trials[report.trial]
        self._seen.update(history)
        is_at_a_rung = self._seen.add_report(trial, report.step, report)
        if not is_at_a_rung or report.step < (trial.state or {}).get(UNTIL, self._full):
            return False
        self._seen.deciding = trial.id
        try:
            choice = self._choose(history, report)
        finally:
            self._seen.deciding = None
        return choice is not None and self._problem.space.key(choice.params) != trial.key

    def recommend(self, history: History) -> Trial | None:
        """A trial at the highest fidelity, whichever of its setting's results the model chose."""
        self._catch_up(history)
        pick = self.searcher.recommend(history, self._gave_up(history, self._trust()))
        entry = pick and history.leaderboard.entry(pick.key)
        return history.trials[entry.trial] if entry else None

    def _choose(self, history: History, report: Report | None = None) -> Suggestion | None:
        """What a free worker should do, or that of the trial which makes ``report``."""
        if self._low == self._full or not self._problem.space.dim:
            return self.searcher.propose(history, self._full)
        self._catch_up(history)
        if not stopping_pays(history.startup):
            return None if report else self._in_full(history)
        design, trust = self.searcher.design, self._trust()
        paused, left = self._paused(history), self._left(history, report)
        gave_up = self._gave_up(history, trust)
        if report and (left < 1 or gave_up):
            return None  # nothing else could reach the full fidelity, or its curve says nothing
        closing = left < 1 + history.price(None, self._low)
        if closing and not paused and history.pending:
            return None
        if not design.is_done(history):
            if not closing and (first := design.propose(history, self._low)):
                return first
            if paused:
                return Suggestion(paused[0].trial.params, self._full, PROMOTED)
            return design.propose(history, self._full)
        if check := self._check(history, paused, trust):
            return Suggestion(check.params, self._full, PROMOTED)
        if gave_up:
            if choice := self.searcher.propose(history, self._full, full_only=True):
                return choice
            closing = True  # the space has no new setting, so the paused ones are all that is left

        def choose(rng: np.random.Generator) -> Suggestion | None:
            due = bool(paused) and (closing or self._full_is_due(history, report))
            step, new = self._step(history, None if due else rng)
            choice = self._best(history, step, paused, new, report, due or closing)
            if choice and left < 1 + history.price(None, choice.fidelity):
                return step.suggestion(choice.params, self._full, choice.origin)
            return choice

        return model_step(choose, history, self._seed, self._full)

    def _catch_up(self, history: History) -> None:
        """A start-up makes short runs dearer, so the design shrinks, down to plain GP-EI's."""
        self._seen.update(history)
        cheapness = self._problem.share(self._low) / history.price(None, self._low)
        least = min(self._initial, _RESTART)
        self.searcher.design.size = max(round(self._initial * cheapness), least)

    def _in_full(self, history: History) -> Suggestion | None:
        """Plain GP-EI. A short run goes on if it is the last chance, or the space is used up."""
        paused = self._paused(history)
        is_last = paused and not self._at_full() and self._left(history, None) < 2
        full_only = self._gave_up(history, self._trust())
        choice = None if is_last else self.searcher.propose(history, self._full, full_only)
        if choice or not paused:
            return choice
        return Suggestion(paused[0].trial.params, self._full, PROMOTED)

    def _step(
        self, history: History, rng: np.random.Generator | None
    ) -> tuple[Step, Params | None]:
        """The model and, given ``rng``, its best new setting."""
        step, running = self.searcher.step(history), [trial.id for trial, _ in self._seen.pending]
        moment = len(self._seen.rows), history.next_id, running, step.state, rng is None
        if not (self._last and self._last[0] == moment):
            new = self.searcher.best_new(step, history, self._low, rng) if rng else None
            self._last = moment, new
        return step, self._last[1]

    def _best(
        self,
        history: History,
        step: Step,
        paused: list[Observation],
        new: Params | None,
        report: Report | None,
        in_full: bool,
    ) -> Suggestion | None:
        """The setting and the rung with the best score."""
        options: list[Observation | None] = [*paused, *[None] * bool(new)]
        settings = [seen.trial.params for seen in paused] + ([new] if new else [])
        if not settings:
            return None
        inputs = step.inputs(settings)
        log_gain = (step.log_gain or build_acquisition(LOG_EI, step.surrogate)().score)(inputs)
        rows = log_gain[: len(paused)].argsort(descending=True, stable=True)[:_SHORTLIST].tolist()
        rows += [len(paused)] * bool(new)
        #: ``(m, rungs)`` costs of getting there; infinite for a rung that is passed or ruled out.
        costs = np.array([self._costs(history, options[row], report) for row in rows])
        if in_full:
            costs[:, :-1] = np.inf
        ahead, shares = np.isfinite(costs), costs.copy()
        lower, resumable = self._rungs[:-1], bool(getattr(self._problem.fidelity, "resumable", 0))
        goes_on = self._reports or resumable
        rest = np.array([history.price(r * goes_on, self._full, self._reports) for r in lower])
        forecast = Forecast.of(step.surrogate, inputs[rows], lower)
        shares[:, :-1] = forecast.staged_cost(costs[:, :-1], rest)
        scores = step.score(log_gain[rows], inputs[rows], torch.from_numpy(shares.T)).T
        best, level = divmod(int(scores.argmax()), len(self._rungs))
        if self._reports or (resumable and not history.startup):  # a rung on the way is free
            level = int(ahead[best].argmax())
        params, origin = settings[rows[best]], PROMOTED if options[rows[best]] else "model"
        is_repeat = origin == "model" and history.tried(self._problem.space.key(params), self._low)
        rung = self._full if is_repeat else self._rungs[level]  # noise called for the repeat
        # A trial that reports is asked for in full, so its prediction is for that.
        choice = step.suggestion(params, self._full if self._reports else rung, origin)
        is_rough = origin == "model" and level == len(lower) and not in_full
        return replace(
            choice, fidelity=rung, state=step.state | ({_ROUGH: True} if is_rough else {})
        )

    def _costs(
        self, history: History, seen: Observation | None, report: Report | None
    ) -> list[float]:
        """Of taking a paused setting, or a new one, to each rung."""
        if seen is None:
            return [history.price(None, rung) for rung in self._rungs]
        key = seen.trial.key
        running = report if report and key == history.trials[report.trial].key else None
        start = running.step if running else history.checkpoint(key, self._full)
        reached = max(seen.fidelity or 0, start or 0)
        return [
            history.price(start, rung, bool(running)) if rung > reached else math.inf
            for rung in self._rungs
        ]

    def _paused(self, history: History) -> list[Observation]:
        """The furthest observation of each setting that can go on, the best first."""
        furthest: dict[Key, Observation] = {}
        ended = {trial.key for trial, _ in self._seen.pending}
        for seen in self._seen.rows:
            key = seen.trial.key
            if seen.trial.advisory:
                continue
            if seen.numbers.value is None or (seen.fidelity or 0) >= self._full:
                ended.add(key)
            elif key not in furthest or (seen.fidelity or 0) > (furthest[key].fidelity or 0):
                furthest[key] = seen
        paused = (seen for key, seen in furthest.items() if key not in ended)
        return sorted(paused, key=lambda seen: self._problem.losses(seen.numbers))

    def _at_full(self) -> int:
        """How many trials have reached the full fidelity here, or are sure to."""
        done = [(s.trial, s.fidelity) for s in self._seen.rows if s.numbers.value is not None]
        trials = [*done, *self._seen.pending]
        return sum(fidelity == self._full and not trial.imported for trial, fidelity in trials)

    def _full_is_due(self, history: History, report: Report | None) -> bool:
        """Only full results can show the model that it is wrong about the low ones."""
        return self._spent(history, report) >= _FULL_EVERY * (self._at_full() + 1)

    def _trust(self) -> Trust:
        return weigh(self._problem, self._seen.rows, self._low)

    def _gave_up(self, history: History, trust: Trust) -> bool:
        """Whether the low results are dropped. A model of the full ones alone needs two."""
        rough = sum(_ROUGH in (trial.state or {}) for trial in history.trials.values())
        full = (r for r in history.results if r.trial.fidelity == self._full)
        is_futile = rough >= _ROUGH_LIMIT or not stopping_pays(history.startup)
        enough = is_futile and sum(r.outcome.value is not None for r in full) >= 2
        return enough or trust.misleads

    def _check(self, history: History, paused: list[Observation], trust: Trust) -> Trial | None:
        """A design point to run in full, while the evidence is against the lowest rung.

        Design points were not selected on their low-fidelity score, so they give an unbiased test
        of that rung. Plain GP-EI would have run them too. The first setting from related searches
        is run in full in any case, since it did well there in full runs.
        """
        pick = self.searcher.design.related_pick(history)
        if pick and any(seen.trial.key == pick.key for seen in paused):
            return pick
        if trust.evidence >= 0 or not trust.pairs:
            return None
        design = [t for t in history.trials.values() if t.origin == "initial"]
        restarts = trust.misleads and self._at_full() < _RESTART
        waiting = {seen.trial.key for seen in paused}
        return next((t for t in (design if restarts else design[:1]) if t.key in waiting), None)

    def _spent(self, history: History, report: Report | None) -> float:
        """The cost so far, with each trial that reports charged to where it may next be stopped."""
        unsure = 0.0
        for trial in history.pending.values() if self._reports else ():
            is_deciding = report and report.trial == trial.id
            sure = report.step if report and is_deciding else self._seen.next_stop(trial)
            unsure += history.price(sure, trial.fidelity, running=True)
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
        running = history.price(None, report.step) if report else 0.0
        return min(left, deadline.left(history) / pace - running)
