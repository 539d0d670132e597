"""The synchronous schedulers, each a rule for the shape of its brackets.

A bracket fills a rung, waits for it, promotes its best, and goes on so to the top.

The bracket in progress is read off the history, so a run resumes inside any rung. Where the
history departs from the plan (a larger budget, a space that ran out), the history is followed.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean

from bolab.core.errors import whole_setting
from bolab.core.history import History, stopping_pays
from bolab.core.problem import Problem
from bolab.core.protocols import Searcher
from bolab.core.records import Result, Suggestion, Trial
from bolab.core.space import Key
from bolab.core.startup import TIMING
from bolab.optimizers.rungs import PROMOTED, require_fidelity, require_ladder, rungs
from bolab.store.run import COST_TOLERANCE


@dataclass(frozen=True)
class Rule:
    """What sets one bracket scheduler apart from another."""

    #: Of the rungs, lowest first.
    fidelities: list[float]
    #: How many settings a whole bracket starts with, for each rung that it may start on.
    widths: list[int]
    #: How many of a rung's settings go on, given the budget left when its bracket began.
    survivors: Callable[[int, float], int]
    #: Each bracket starts one rung above the last one, in a cycle.
    rotate: bool = False


@dataclass
class _Rung:
    level: int
    #: How many trials it takes.
    size: int
    #: The settings that may fill it, best first; None on the rung that a bracket starts on.
    queue: dict[Key, Trial] | None = None
    trials: set[int] = field(default_factory=set)
    results: list[Result] = field(default_factory=list)


class Brackets:
    def __init__(
        self, problem: Problem, searcher: Searcher, budget: float | None, rule: Rule
    ) -> None:
        self._problem, self._searcher, self._rule = problem, searcher, rule
        self._resumable = require_fidelity(problem).resumable
        self._top = len(rule.fidelities) - 1
        self._left = self._left_at_start = math.inf if budget is None else budget
        self._rung = _Rung(self._top, 0)
        self._next_start = self._read = 0
        self._history = History(problem)

    def suggest(self, history: History) -> Suggestion | None:
        self.restore(history)
        rung = self._rung
        if len(rung.trials) < rung.size and (suggestion := self._fill(rung, history)):
            return suggestion
        if rung.level < self._top:
            if len(rung.results) < len(rung.trials):
                return None
            if suggestion := self._fill(self._above(rung), history):
                return suggestion
        # A small space runs out at a low fidelity first, and then brackets start higher.
        for level in range(self._next_start, self._top + 1):
            if suggestion := self._fill(self._first(level), history):
                return suggestion
        return None

    def restore(self, history: History) -> None:
        self._history = history
        for event in history.events[self._read :]:
            if isinstance(event, Result):
                if event.trial.id in self._rung.trials:
                    self._rung.results.append(event)
            elif not event.imported:
                # A search may have begun under another optimiser, on other rungs.
                # Another task's trials are in no bracket, since their values cannot be ranked.
                is_placed = event.origin != TIMING and not event.other_task
                if is_placed and event.fidelity in self._rule.fidelities:
                    self._place(event, self._rule.fidelities.index(event.fidelity))
                self._left -= event.cost
        self._read = len(history.events)

    def _place(self, trial: Trial, level: int) -> None:
        rung = self._rung
        if trial.origin == PROMOTED:
            if level != rung.level:
                rung = self._above(rung)
                rung.level = level
            (rung.queue or {}).pop(trial.key, None)
        elif level != rung.level or rung.queue is not None or len(rung.trials) >= rung.size:
            rung = _Rung(level, self._first(level).size)
            self._left_at_start = self._left
            self._next_start = (level + 1) % (self._top + 1) if self._rule.rotate else 0
        rung.trials.add(trial.id)
        self._rung = rung

    def _fill(self, rung: _Rung, history: History) -> Suggestion | None:
        fidelity = self._rule.fidelities[rung.level]
        if rung.queue is None:
            return self._searcher.propose(history, fidelity)
        for key, trial in rung.queue.items():
            if self._problem.noisy or not history.tried(key, fidelity):
                return Suggestion(trial.params, fidelity, PROMOTED)
        return None

    def _first(self, level: int) -> _Rung:
        """The first rung of the widest bracket that the budget can take to full fidelity."""
        if not stopping_pays(self._history.startup):
            return _Rung(self._top, 1)
        sizes = range(1, self._rule.widths[level] + 1)
        size = bisect_right(sizes, self._left + COST_TOLERANCE, key=lambda n: self._cost(level, n))
        return _Rung(level, size) if size > 1 else _Rung(self._top, 1)

    def _above(self, rung: _Rung) -> _Rung:
        losses: dict[Key, list[float]] = defaultdict(list)
        trials = {result.trial.key: result.trial for result in rung.results}
        for result in rung.results:
            if result.outcome.value is not None:
                losses[result.trial.key].append(self._problem.sign * result.outcome.value)
        ranked = sorted(losses, key=lambda key: (fmean(losses[key]), trials[key].id))
        level, size = self._step(rung.level, len(rung.trials), self._left_at_start)
        return _Rung(level, size, {key: trials[key] for key in ranked})

    def _step(self, level: int, size: int, left: float) -> tuple[int, int]:
        """The next level and its size. A lone survivor has no rival, so it skips to the top."""
        survivors = self._rule.survivors(size, left)
        goes_on = survivors > 1 and stopping_pays(self._history.startup)
        return (level + 1, survivors) if goes_on else (self._top, 1)

    def _cost(self, level: int, size: int) -> float:
        total = reached = 0.0
        while True:
            fidelity = self._rule.fidelities[level]
            total += size * self._history.price(reached, fidelity)
            if level == self._top:
                return total
            reached = fidelity if self._resumable else 0.0
            level, size = self._step(level, size, self._left)


def successive_halving(
    problem: Problem, searcher: Searcher, budget: float | None, eta: int = 3
) -> Brackets:
    """``eta**s`` settings start ``s`` rungs below the top (Jamieson and Talwalkar, 2016)."""
    fidelities = rungs(problem, eta)
    widths = [eta**s for s in reversed(range(len(fidelities)))]
    return Brackets(problem, searcher, budget, Rule(fidelities, widths, lambda n, _: n // eta))


def hyperband(problem: Problem, searcher: Searcher, budget: float | None, eta: int = 3) -> Brackets:
    """Brackets of ``ceil((s_max + 1) eta**s / (s + 1))`` settings in turn (Li et al., 2018)."""
    fidelities = rungs(problem, eta)
    count = len(fidelities)
    widths = [(count * eta**s + s) // (s + 1) for s in reversed(range(count))]
    rule = Rule(fidelities, widths, lambda n, _: n // eta, rotate=True)
    return Brackets(problem, searcher, budget, rule)


def top_k(problem: Problem, searcher: Searcher, budget: float | None, k: int = 3) -> Brackets:
    """Screen at the lowest fidelity with all that is left once the best ``k`` are paid for."""
    fidelity = require_ladder(problem)
    whole_setting("k", k, 1)
    fidelities = sorted({fidelity.snap(fidelity.low), fidelity.snap(fidelity.high)})
    # With no budget it goes in rounds, whose screening costs as much as their finalists.
    width = math.ceil((budget or k) / problem.share(fidelities[0]))

    def finalists(screened: int, left: float) -> int:
        """Fewer than ``k`` where they would leave less than one evaluation to screen with."""
        return int(min(k, screened, left - 1))

    return Brackets(problem, searcher, budget, Rule(fidelities, [width, 1], finalists))
