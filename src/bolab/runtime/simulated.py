"""Any number of workers on one thread: an event queue, and no sleeping."""

import heapq

from bolab.core.clock import Clock
from bolab.core.history import History
from bolab.core.protocols import Objective
from bolab.core.records import Outcome, Result, Trial
from bolab.runtime.evaluation import evaluate


def _declared_duration(result: Result) -> float:
    """Measured times never decide the order of results, so a config always gives one order."""
    return (result.outcome.seconds or 0.0) if result.outcome.declared else result.trial.cost


class SimulatedWorkers:
    """Evaluates a trial at once, and holds its result back until its turn."""

    def __init__(self, objective: Objective, history: History, seed: int, slots: int = 1) -> None:
        self.slots = slots
        self._objective, self._seed = objective, seed
        self._clock = Clock(_declared_duration, overhead=False)
        self._clock.replay(history.events)
        self._queue: list[tuple[float, int, Result]] = []

    def submit(self, trial: Trial) -> None:
        if trial.id not in self._clock.started:  # an interrupted trial keeps its first start
            self._clock.advance(trial)
        result = Result(trial, evaluate(self._objective, trial, self._seed))
        due = self._clock.started[trial.id] + _declared_duration(result)
        heapq.heappush(self._queue, (due, trial.id, result))

    def collect(self) -> tuple[Trial, Outcome]:
        result = heapq.heappop(self._queue)[2]
        self._clock.advance(result)
        return result.trial, result.outcome
