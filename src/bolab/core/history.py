"""A run so far: what was asked, what came back, and which setting leads."""

from collections import Counter
from dataclasses import replace

from bolab.core.problem import Problem
from bolab.core.records import Incumbent, Result, Trial
from bolab.core.space import Key


class History:
    """Only ever grows, so an optimiser may keep its place in ``events`` or ``results``."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        #: Asks and tells, in the order they happened.
        self.events: list[Trial | Result] = []
        self.trials: dict[int, Trial] = {}
        self.pending: dict[int, Trial] = {}
        self.results: list[Result] = []
        #: The incumbent after each of ``results``.
        self.incumbents: list[Incumbent | None] = []
        #: The cost of every trial asked for, pending ones included.
        self.spent = 0.0
        self.next_id = 0
        self._asked: dict[Key, float] = {}
        self._repeats: Counter[tuple[Key, float | None]] = Counter()
        self._reached: dict[Key, float] = {}
        self._leaders: dict[Key, tuple[Incumbent, int]] = {}

    @property
    def best(self) -> Incumbent | None:
        """The best value, repeats averaged, at the highest fidelity reached."""
        return self.incumbents[-1] if self.incumbents else None

    def tried(self, key: Key, fidelity: float | None = None) -> bool:
        """Whether a setting was asked for at ``fidelity`` (by default the full one) or above.

        One that failed counts as tried at every fidelity, so that none is spent on it again.
        """
        return self._asked.get(key, 0.0) >= self.problem.share(fidelity)

    def repeats(self, key: Key, fidelity: float | None) -> int:
        return self._repeats[key, fidelity]

    def checkpoint(self, key: Key, fidelity: float | None) -> float | None:
        """The fidelity from which a resumable objective can take a setting on to ``fidelity``."""
        reached = self._reached.get(key)
        return reached if reached and fidelity and reached < fidelity else None

    def cost(self, key: Key, fidelity: float | None) -> float:
        start = self.checkpoint(key, fidelity)
        return self.problem.share(fidelity) - (self.problem.share(start) if start else 0.0)

    def add(self, event: Trial | Result) -> None:
        self.events.append(event)
        if isinstance(event, Trial):
            self._ask(event)
        else:
            self._tell(event)

    def _ask(self, trial: Trial) -> None:
        self.trials[trial.id] = self.pending[trial.id] = trial
        self.next_id = max(self.next_id, trial.id + 1)
        self.spent += trial.cost
        share = self.problem.share(trial.fidelity)
        self._asked[trial.key] = max(share, self._asked.get(trial.key, 0.0))
        self._repeats[trial.key, trial.fidelity] += 1

    def _tell(self, result: Result) -> None:
        trial, value, fidelity = result.trial, result.outcome.value, self.problem.fidelity
        del self.pending[trial.id]
        self.results.append(result)
        self.incumbents.append(self.best if value is None else self._leader(trial, value))
        if value is None:
            self._asked[trial.key] = 1.0
        # An earlier result from elsewhere cost nothing here, and left no checkpoint.
        if value is not None and trial.cost and trial.fidelity and fidelity and fidelity.resumable:
            self._reached[trial.key] = max(trial.fidelity, self._reached.get(trial.key, 0))

    def _leader(self, trial: Trial, value: float) -> Incumbent:
        best, sign, share = self.best, self.problem.sign, self.problem.share
        if best and share(trial.fidelity) < share(best.fidelity):
            return best
        if best and share(trial.fidelity) > share(best.fidelity):
            self._leaders, best = {}, None
        earlier, count = self._leaders.get(trial.key, (None, 0))
        if earlier:
            entry = replace(earlier, value=earlier.value + (value - earlier.value) / (count + 1))
        else:
            entry = Incumbent(trial.params, value, trial.fidelity, trial.id)
        self._leaders[trial.key] = entry, count + 1
        if best and best is earlier:  # a repeat may have cost the leader its place
            return min((e for e, _ in self._leaders.values()), key=lambda e: sign * e.value)
        return entry if best is None or sign * entry.value < sign * best.value else best
