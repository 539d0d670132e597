"""Any number of workers on one thread: an event queue, and no sleeping."""

import heapq
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from bolab.core.clock import Clock
from bolab.core.history import History
from bolab.core.problem import Fidelity
from bolab.core.protocols import Objective, Reporter
from bolab.core.records import Outcome, Progress, Trial
from bolab.runtime.evaluation import evaluate

#: A simulated trial reports at most this often, unless its fidelity lists its levels.
_REPORTS = 100


def _duration(outcome: Outcome, cost: float) -> float:
    """Measured times never decide the order of results, so a config always gives one order."""
    return (outcome.seconds or 0.0) if outcome.declared else cost


def _steps(fidelity: Fidelity) -> list[float]:
    """Where a simulated trial reports: at every level or epoch, or evenly over a wide range."""
    evenly = np.linspace(fidelity.low, fidelity.high, _REPORTS).tolist()
    return sorted(fidelity.levels or {fidelity.snap(step) for step in evenly})


class SimulatedWorkers:
    """Evaluates a trial up to its next report or its end, and holds that back until its turn."""

    def __init__(self, objective: Objective, history: History, seed: int, slots: int = 1) -> None:
        self.slots = slots
        self._objective, self._history, self._seed = objective, history, seed
        self._clock = Clock(lambda r: _duration(r.outcome, r.trial.cost), overhead=False)
        self._read = 0
        fidelity = history.problem.fidelity
        self._steps = _steps(fidelity) if fidelity and fidelity.reports else []
        self._running: dict[int, Generator[Progress | Outcome, None, None]] = {}
        self._queue: list[tuple[float, int, Trial, Progress | Outcome]] = []

    def submit(self, trial: Trial) -> None:
        self._clock.replay(self._history.events[self._read :])
        self._read = len(self._history.events)
        self._running[trial.id] = self._run(trial)
        self._enqueue(trial)

    def collect(self) -> tuple[Trial, Progress | Outcome]:
        _, _, trial, news = heapq.heappop(self._queue)
        if isinstance(news, Outcome):
            self._running.pop(trial.id).close()
        return trial, news

    def answer(self, trial: Trial, go_on: bool) -> None:
        if go_on:
            self._enqueue(trial)
        else:
            self._running.pop(trial.id).close()

    def _enqueue(self, trial: Trial) -> None:
        news = next(self._running[trial.id])
        if isinstance(news, Progress):
            elapsed = _duration(news.outcome, self._up_to(trial, news.step).cost)
        else:
            elapsed = _duration(news, trial.cost)
        due = self._clock.started[trial.id] + elapsed
        heapq.heappush(self._queue, (due, trial.id, trial, news))

    def _run(self, trial: Trial) -> Generator[Progress | Outcome, None, None]:
        """All that a trial has to say, but for the reports that were journalled before a kill."""
        objective, curve = self._objective, self._history.curves.get(trial.id)
        done = curve[-1].step if curve else trial.start or 0
        if not (self._steps and isinstance(objective, Reporter)):
            for step in self._steps:
                if done < step < (trial.fidelity or 0):
                    yield Progress(step, evaluate(objective, self._up_to(trial, step), self._seed))
            outcome = evaluate(objective, trial, self._seed)
            is_report = self._steps and outcome.status == "ok"
            yield replace(outcome, reached=trial.fidelity) if is_report else outcome
            return
        running = objective.stream_reports(trial)
        try:
            # A program runs one trial at a time, so several workers replay whole runs of it.
            stream: Iterator[Progress | Outcome] = (
                iter(list(running)) if self.slots > 1 else running
            )
            for news in stream:
                if isinstance(news, Outcome):
                    yield news
                elif news.step > done:  # how fast a program is must not decide whether it stops
                    yield replace(news, stopping="at_once")
        finally:
            running.close()

    def _up_to(self, trial: Trial, step: float) -> Trial:
        cost = self._history.price(trial.start, step)
        return replace(trial, fidelity=step, cost=cost)
