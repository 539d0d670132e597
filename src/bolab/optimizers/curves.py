"""Learning curves as a model takes them: a result at each rung that a trial has passed."""

from bisect import bisect_right
from dataclasses import replace

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Report, Result, Trial
from bolab.core.space import Key
from bolab.optimizers.rungs import PROMOTED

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
