"""The seams. A class that fits one is named by ``_target_`` in a YAML file.

Its constructor is handed whichever of these it names: ``problem``, ``seed``, ``budget``,
``max_time``, ``deadline`` and ``workers`` for an optimiser or a searcher; ``seed`` and ``folder``
for an objective. A user's optimiser or searcher may keep state, since a resumed run replays its
calls. A class with ``ask()`` and ``tell(x, loss)`` is an optimiser too, and may name ``dim``.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Prediction, Progress, Report, Score, Suggestion, Trial
from bolab.core.space import Params


class Searcher(Protocol):
    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        """A setting to try at ``fidelity``, or None when none is left.

        The same seed and the same calls give the same answers, so that a run resumes exactly.
        """


class Optimizer(Protocol):
    def suggest(self, history: History) -> Suggestion | None:
        """A setting and its fidelity; None to wait for pending trials or, with none, to stop.

        The same seed and the same calls give the same answers. A suggestion that does not fit the
        budget is dropped, and does not appear in the history.
        """


@runtime_checkable
class Stopper(Protocol):
    def should_stop(self, history: History, report: Report) -> bool:
        """Whether to end a running trial at this report, which is not yet in ``history.curves``.

        It is asked only between the lowest fidelity and the trial's own. The answer depends on
        the history, the report and the seed alone.
        """


@runtime_checkable
class Restorable(Protocol):
    def restore(self, history: History) -> None:
        """Catch up with a resumed run, off the clock, in place of a replay."""


@runtime_checkable
class Recommender(Protocol):
    def recommend(self, history: History) -> Trial | None:
        """The finished trial whose setting a model believes best, whatever its luck."""


@runtime_checkable
class Predictor(Protocol):
    def predict(self, history: History, params: Params, name: str) -> Prediction:
        """What a searcher's model expects of the metric ``name`` at a setting."""


@dataclass(frozen=True)
class Execution:
    """How an objective's trials are run. It may say so in an attribute named ``execution``."""

    #: They run code that may draw from the global random generators.
    live: bool = True
    #: They run a user's program, so each belongs in a process that may crash or hang.
    isolated: bool = False
    #: Seconds after which an isolated trial is ended.
    timeout: float | None = None


#: Of a formula or a table.
SIMULATED = Execution(live=False)
_LIVE = Execution()


def execution(objective: object) -> Execution:
    own = getattr(objective, "execution", None)
    return own if isinstance(own, Execution) else _LIVE


class Objective(Protocol):
    @property
    def problem(self) -> Problem: ...

    def evaluate(self, trial: Trial) -> Outcome | Mapping[str, float] | float | None:
        """The value of a trial, or its named metrics. An exception marks that trial failed."""


@runtime_checkable
class Reporter(Protocol):
    def stream_reports(self, trial: Trial) -> Generator[Progress | Outcome, bool | None, None]:
        """Evaluate a trial: each report as it comes, and last the outcome, all with their seconds.

        Closing the generator ends the trial. Sending False stops it ``if_running``.
        """


@runtime_checkable
class Scorer(Protocol):
    def score(self, params: Params) -> Score:
        """An objective's own way to score a setting at full fidelity, without noise."""


class Workers(Protocol):
    @property
    def slots(self) -> int:
        """How many trials may be in flight."""

    def submit(self, trial: Trial) -> None: ...

    def collect(self) -> tuple[Trial, Progress | Outcome]:
        """Wait for the next trial to report or to end."""

    def answer(self, trial: Trial, go_on: bool) -> None:
        """Called once for each ``Progress``, before the next ``collect``.

        A trial that the answer ends (``Progress.is_ended_by``) has its result already. The workers
        end it, deliver nothing more of it, and take another trial in its place.
        """
