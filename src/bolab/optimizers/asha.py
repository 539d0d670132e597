"""Asynchronous successive halving, in the promotion variant (Li et al., 2020, Algorithm 2).

A free worker takes on the best waiting setting that ranks in the top ``1 / eta`` of its rung,
looking at the highest rung first. If there is none, it starts a new setting on the lowest rung.
"""

import heapq
from bisect import bisect_left, insort
from dataclasses import dataclass, field

from bolab.core.history import History, stopping_pays
from bolab.core.problem import Problem
from bolab.core.protocols import Searcher
from bolab.core.records import Result, Suggestion, Trial
from bolab.optimizers.rungs import PROMOTED, rungs

#: A loss, and the id of the trial that gave it.
_Entry = tuple[float, int]


@dataclass
class _Rung:
    #: The fidelity that its settings are promoted to.
    above: float
    #: Failed trials count, as the worst, but never wait.
    finished: int = 0
    #: A heap.
    waiting: list[_Entry] = field(default_factory=list)
    #: Sorted.
    promoted: list[_Entry] = field(default_factory=list)

    def promote_best(self) -> None:
        insort(self.promoted, heapq.heappop(self.waiting))

    def best(self, history: History) -> Trial | None:
        """The best waiting trial whose setting has not already been run higher up."""
        while self.waiting:
            trial = history.trials[self.waiting[0][1]]
            repeats = history.problem.noisy and stopping_pays(history.startup)
            if repeats or not history.tried(trial.key, self.above):
                return trial
            self.promote_best()
        return None


class ASHA:
    def __init__(self, problem: Problem, searcher: Searcher, eta: int = 3) -> None:
        self._problem, self._searcher, self._eta = problem, searcher, eta
        self._fidelities = rungs(problem, eta)
        self._below: dict[float | None, _Rung] = {f: _Rung(f) for f in self._fidelities[1:]}
        self._at: dict[float | None, _Rung] = dict(
            zip(self._fidelities, self._below.values(), strict=False)
        )
        self._read = 0
        self._exhausted = False

    def suggest(self, history: History) -> Suggestion | None:
        self.restore(history)
        if promotion := self._promotion(history, earned=True):
            return promotion
        if not self._exhausted:
            first = self._fidelities[0 if stopping_pays(history.startup) else -1]
            if suggestion := self._searcher.propose(history, first):
                return suggestion
            self._exhausted = True
        if history.pending:
            return None
        # A small space has run out, so no rung will grow: the rest go up in order of merit.
        promotion = self._promotion(history, earned=False)
        return promotion or self._searcher.propose(history, self._fidelities[-1])

    def restore(self, history: History) -> None:
        for event in history.events[self._read :]:
            if isinstance(event, Result):
                # Another task's values are on another scale, so they have no rank here.
                if not event.trial.other_task and (rung := self._at.get(event.trial.fidelity)):
                    rung.finished += 1
                    if (value := event.outcome.value) is not None:
                        heapq.heappush(rung.waiting, (self._problem.sign * value, event.trial.id))
            elif event.origin == PROMOTED and self._problem.noisy and not event.other_task:
                # Where repeats are allowed, ``best`` cannot tell from the history what went up.
                rung = self._below.get(event.fidelity)
                if rung and rung.waiting:
                    rung.promote_best()
        self._read = len(history.events)

    def _promotion(self, history: History, earned: bool) -> Suggestion | None:
        for rung in reversed(self._at.values()):
            if (trial := rung.best(history)) is None:
                continue
            rank = bisect_left(rung.promoted, rung.waiting[0])
            if not earned or rank < rung.finished // self._eta:
                above = rung.above if stopping_pays(history.startup) else self._fidelities[-1]
                return Suggestion(trial.params, above, PROMOTED)
        return None
