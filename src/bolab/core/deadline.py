"""What an optimiser may know of time: how long trials took, and how long is left."""

import math

from bolab.core.clock import Clock
from bolab.core.history import History
from bolab.core.records import Result


class OutOfTime(Exception):
    """Raised in place of a suggestion, where no trial could end before the deadline."""


class Deadline:
    """A search's ``max_time``, which is infinite where it has none.

    A ``repeatable`` search, as in a study, sees declared times alone, so that its trials do not
    depend on the machine. Overhead is always measured, so it counts only beside measured times.
    """

    def __init__(
        self,
        max_time: float | None = None,
        budget: float | None = None,
        workers: int = 1,
        repeatable: bool = False,
    ) -> None:
        self.max_time, self._budget = max_time or math.inf, budget or math.inf
        self._workers, self._repeatable = workers, repeatable

    def seconds(self, result: Result) -> float | None:
        """How long a trial took; None where that is unknown, or must not steer the search."""
        outcome = result.outcome
        return outcome.seconds if outcome.declared or not self._repeatable else None

    def _is_measured(self, history: History) -> bool:
        return not (self._repeatable or all(r.outcome.declared for r in history.own_results))

    def left(self, history: History) -> float:
        """The seconds that a trial has, if it starts now."""
        if self.max_time == math.inf:
            return math.inf
        clock = Clock(lambda result: self.seconds(result) or 0.0, self._is_measured(history))
        clock.replay(history.events)
        return self.max_time - clock.now

    def overhead(self, history: History) -> float:
        """The seconds that a trial adds to the clock beside its own."""
        if not self._is_measured(history):
            return 0.0
        recent = sorted(result.trial.overhead for result in history.results[-5:])
        return recent[len(recent) // 2]

    def allowance(self, history: History, left: float) -> float:
        """The seconds that each full evaluation may take, for the budget to be spent in time.

        A quicker one gains nothing, since the budget would then end the search first.
        """
        trials = max(self._budget - history.spent, 1.0)
        workers = max(self._workers, len(history.pending) + history.wanted)
        return math.inf if left == math.inf else left / max(trials / workers, 1.0)
