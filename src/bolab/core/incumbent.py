"""The one rule that picks the answer from a run's results, for searches and for analysis alike.

Only settings at the highest fidelity reached compete, each with the mean of its repeats. The
incumbent is the best of those that keep every limit. With several goals the answer is the front,
and the incumbent is its best on the first goal.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Incumbent, Result
from bolab.core.space import Key


class Leaderboard:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._share = 0.0
        #: Each setting's mean so far.
        self._entries: dict[Key, Incumbent] = {}
        self.best: Incumbent | None = None

    def add(self, result: Result) -> None:
        trial, value, metrics = result.trial, result.outcome.value, result.outcome.metrics
        share = self._problem.share(trial.fidelity)
        if value is None or trial.advisory or share < self._share:
            return
        if share > self._share:
            self._share, self._entries, self.best = share, {}, None
        if earlier := self._entries.get(trial.key):
            runs = earlier.runs + 1
            means = {
                name: mean + (metrics.get(name, mean) - mean) / runs
                for name, mean in earlier.metrics.items()
            }
            value = earlier.value + (value - earlier.value) / runs
            entry = replace(earlier, value=value, metrics=means, runs=runs)
        else:
            entry = Incumbent(trial.params, value, trial.fidelity, trial.id, metrics)
        self._entries[trial.key] = entry
        if self.best and self.best is earlier:  # a repeat may have cost the leader its place
            self.best = min(self._feasible(), key=self._problem.losses, default=None)
        elif self._problem.is_feasible(entry):
            self.best = min(self.best or entry, entry, key=self._problem.losses)

    def entry(self, key: Key) -> Incumbent | None:
        """A setting with the mean of its repeats, if it has a value at the highest fidelity."""
        return self._entries.get(key)

    def _feasible(self) -> list[Incumbent]:
        return [entry for entry in self._entries.values() if self._problem.is_feasible(entry)]

    @property
    def ranking(self) -> list[Incumbent]:
        """The feasible settings, best on the first goal first."""
        return sorted(self._feasible(), key=self._problem.losses)

    @property
    def front(self) -> list[Incumbent]:
        """The feasible settings that no other beats on every goal, best on the first goal first."""
        entries = self.ranking
        kept = undominated(np.array([self._problem.losses(entry) for entry in entries]))
        return [entries[index] for index in kept]

    @property
    def nearest_miss(self) -> Incumbent | None:
        """While no setting is feasible, the one that is closest to it."""
        if self.best or not self._entries:
            return None
        entries = list(self._entries.values())
        excess = np.array([self._problem.excess(entry) for entry in entries]).clip(0)
        # Limits have different units, so each excess counts relative to the largest of its kind.
        scale = excess.max(axis=0)
        return entries[int((excess / np.where(scale, scale, 1)).sum(axis=1).argmin())]


def undominated(losses: Array) -> NDArray[np.intp]:
    """The rows of ``(n, goals)`` losses that no other matches on all goals and beats on one."""
    kept, position = np.lexsort(losses.T[::-1]) if len(losses) else np.arange(0), 0
    while position < len(kept):
        rows, leader = losses[kept], losses[kept[position]]
        kept = kept[(rows < leader).any(axis=1) | (rows == leader).all(axis=1)]
        position += 1
    return np.sort(kept)
