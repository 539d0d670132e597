"""The seams. A class that fits one is named by ``_target_`` in a YAML file.

Its constructor is handed whichever of these it names: ``problem``, ``seed`` and ``budget`` for an
optimiser or a searcher; ``seed`` and ``folder`` for an objective.
"""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Score, Suggestion, Trial
from bolab.core.space import Params


class Searcher(Protocol):
    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        """A setting to try at ``fidelity``, or None when none is left.

        The answer depends on the history and the seed alone, so that a run resumes exactly.
        """


class Optimizer(Protocol):
    def suggest(self, history: History) -> Suggestion | None:
        """A setting and its fidelity; None to wait for pending trials or, with none, to stop.

        The answer depends on the history and the seed alone. A suggestion that does not fit the
        budget is dropped, and does not appear in the history.
        """


@runtime_checkable
class Restorable(Protocol):
    def restore(self, history: History) -> None:
        """Catch up with a resumed run, off the clock."""


@runtime_checkable
class Recommender(Protocol):
    def recommend(self, history: History) -> Trial | None:
        """The finished trial whose setting a model believes best, whatever its luck."""


class Objective(Protocol):
    @property
    def problem(self) -> Problem: ...

    def evaluate(self, trial: Trial) -> Outcome | Mapping[str, float] | float | None:
        """The value of a trial, or its named metrics. An exception marks that trial failed."""


@runtime_checkable
class Scorer(Protocol):
    def score(self, params: Params) -> Score:
        """An objective's own way to score a setting at full fidelity, without noise."""


class Workers(Protocol):
    @property
    def slots(self) -> int:
        """How many trials may be in flight."""

    def submit(self, trial: Trial) -> None: ...

    def collect(self) -> tuple[Trial, Outcome]:
        """Wait for the next trial to end."""
