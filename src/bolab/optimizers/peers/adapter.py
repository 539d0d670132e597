"""What every peer shares: ask and tell in step with a run's history.

A peer's state cannot be stored, so a resumed run asks and tells it everything again, in order.
"""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bolab.core.errors import UnsupportedError, whole_setting
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import (
    DEFAULT,
    FALLBACK,
    RELATED,
    SHARED,
    Outcome,
    Report,
    Result,
    Suggestion,
    Trial,
)
from bolab.core.space import Key, Params
from bolab.searchers.random import draw_untried, step_generator, untried_at

#: The ``origin`` of a setting that a peer chose.
PEER = "peer"


@dataclass(frozen=True)
class Job:
    """What a peer asked for, and its own ``handle`` on it."""

    params: Params
    handle: Any
    #: Not yet snapped; None is the full fidelity.
    fidelity: float | None = None


@dataclass(frozen=True)
class Feedback:
    """A trial's outcome as peers take it. A failure is infinitely bad on every count."""

    #: For each goal; lower is better.
    losses: tuple[float, ...]
    #: For each limit; it is kept at zero and below.
    excess: tuple[float, ...]
    #: The declared time, if there is one. A measured time would make a run unrepeatable.
    seconds: float | None
    #: The fidelity at which the peer itself had the trial stopped.
    stopped: float | None = None

    @classmethod
    def of(cls, problem: Problem, outcome: Outcome) -> "Feedback":
        seconds = outcome.seconds if outcome.declared else None
        if outcome.value is None:
            return cls((math.inf,) * len(problem.goals), (math.inf,) * len(problem.limits), seconds)
        stopped = outcome.reached if outcome.status == "stopped" else None
        return cls(tuple(problem.losses(outcome)), tuple(problem.excess(outcome)), seconds, stopped)

    @property
    def loss(self) -> float:
        return self.losses[0]

    @property
    def failed(self) -> bool:
        return math.isinf(self.loss)


class Failures:
    """For a peer whose model takes no infinity: a failure counts as the worst result so far."""

    def __init__(self) -> None:
        self.worst: Feedback | None = None
        self._handles: list[Any] = []

    def note(self, handle: Any, feedback: Feedback) -> list[tuple[Any, Feedback]]:
        """What to tell the peer now: this result, and each failure whose stand-in has changed."""
        if feedback.failed:
            self._handles.append(handle)
            return [(handle, self.worst)] if self.worst else []
        before = self.worst or feedback
        losses = tuple(map(max, before.losses, feedback.losses))
        worst = Feedback(losses, tuple(map(max, before.excess, feedback.excess)), before.seconds)
        revised = [] if worst == self.worst else [(failure, worst) for failure in self._handles]
        self.worst = worst
        return [(handle, feedback), *revised]


class NoSuggestionError(Exception):
    """A peer declined to suggest, in a way that its documentation describes."""


class Peer(Protocol):
    #: Its errors that mean numerical trouble or a documented refusal. Any other fails the run.
    troubles: tuple[type[Exception], ...] = ()
    #: It takes results that it did not ask for only before its first ask, so it is not asked until
    #: the shared design, and the best settings of related searches, have ended.
    learns_only_at_start: bool = False

    def ask(self) -> Job | None:
        """None waits for a result."""

    def tell(self, job: Job, feedback: Feedback) -> None: ...

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        """Learn of a result that it did not ask for."""

    def prunes(self, job: Job, step: float, loss: float) -> bool:
        """Take a running job's report, and say whether to stop it."""
        return False


def require_plain(problem: Problem, name: str) -> None:
    """For a peer that is run on one goal, without limits or constraints."""
    features = {
        "several goals": problem.other_goals,
        "limits on metrics": problem.limits,
        "constraints on parameters": problem.space.region,
    }
    for feature, given in features.items():
        if given:
            raise UnsupportedError(f"{name} is not run on problems with {feature}")


@contextmanager
def quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


class Adapter:
    """Runs a peer as an optimiser.

    A repeated setting is answered from the history, ``retries`` times in a row at most. Results
    that the peer did not ask for are passed on at the full fidelity only, unless ``any_fidelity``.
    """

    def __init__(
        self, peer: Peer, problem: Problem, seed: int, retries: int, any_fidelity: bool = False
    ) -> None:
        self._peer, self._problem, self._seed = peer, problem, seed
        self._any_fidelity = any_fidelity
        self._troubles: tuple[type[Exception], ...] = (
            NoSuggestionError,
            np.linalg.LinAlgError,
            *peer.troubles,
        )
        self._retries = whole_setting("retries", retries, 0)
        #: The run as far as the peer has seen it.
        self._seen = History(problem)
        #: The row of a table that each setting stands for.
        self._rows = {problem.space.key(row): row for row in problem.space.rows or ()}
        #: A suggestion that is not yet a trial; a fallback has no job.
        self._held: tuple[Suggestion, Job | None] | None = None
        self._trials: dict[tuple[Key, float | None], Trial] = {}
        self._failed: dict[Key, Trial] = {}
        self._waiting: dict[int, list[Job]] = {}
        self._feedback: dict[int, Feedback] = {}
        #: For each trial, the last step that the peer has heard of.
        self._reported: dict[int, float] = {}

    def suggest(self, history: History) -> Suggestion | None:
        with quiet():
            self._catch_up(history)
            return self._choose()

    def restore(self, history: History) -> None:
        with quiet():
            self._catch_up(history)

    def should_stop(self, history: History, report: Report) -> bool:
        with quiet():
            self._catch_up(history)
            return self._prunes(report)

    def _prunes(self, report: Report) -> bool:
        jobs = self._waiting.get(report.trial)
        if not jobs or report.step <= self._reported.get(report.trial, 0):
            return False
        self._reported[report.trial] = report.step
        return self._peer.prunes(jobs[0], report.step, self._problem.sign * report.value)

    def _catch_up(self, history: History) -> None:
        for event in history.log[len(self._seen.log) :]:
            if isinstance(event, Trial):
                self._asked(event)
            elif isinstance(event, Report):
                self._prunes(event)
            else:
                self._told(event)
            self._seen.add(event)

    def _asked(self, trial: Trial) -> None:
        # The user's defaults take the place of a suggestion, so the peer was asked for that too.
        chosen_here = trial.origin in (PEER, FALLBACK, DEFAULT)
        if chosen_here and self._held is None:
            self._choose()
        # After a corrected value the peer asks for other settings than it once did. Its request
        # is then kept for later, and the recorded trials reach it as results from outside.
        if chosen_here and self._held:
            suggestion, job = self._held
            if self._place(suggestion) == (trial.key, trial.fidelity):
                self._held = None
                if job:
                    self._waiting[trial.id] = [job]
        self._trials[trial.key, trial.fidelity] = trial

    def _told(self, result: Result) -> None:
        trial, problem = result.trial, self._problem
        if trial.advisory:  # it may lie outside the bounds, which no peer accepts
            return
        if result.outcome.status == "partial":  # a peer takes all metrics or none, so it waits
            return
        if result.outcome.status == "stopped" and trial.fidelity:
            self._prunes(Report(trial.id, trial.fidelity, result.outcome.value or 0.0))
        feedback = Feedback.of(problem, result.outcome)
        self._feedback[trial.id] = feedback
        if feedback.failed:
            self._failed[trial.key] = trial
        is_full = trial.fidelity == problem.full_fidelity
        if trial.id not in self._waiting and (self._any_fidelity or is_full):
            self._peer.add(trial.params, trial.fidelity, feedback)
        for job in self._waiting.pop(trial.id, ()):
            self._peer.tell(job, feedback)

    def _choose(self) -> Suggestion | None:
        if self._problem.space.is_finite and self._random("") is None:
            return None
        waiting = self._seen.pending.values() if self._peer.learns_only_at_start else ()
        if any(trial.origin in (SHARED, RELATED) for trial in waiting):
            return None
        cause = f"it asked for {self._retries + 1} settings in a row that had been tried"
        for _ in range(self._retries + 1):
            try:
                self._held = self._held or self._ask()
            except self._troubles as error:
                cause = f"{type(error).__name__}: {error}"
                break
            if self._held is None:
                return None
            suggestion, job = self._held
            place = self._place(suggestion)
            twin = self._trials.get(place) or self._failed.get(place[0])
            if twin is None or twin.advisory or self._problem.noisy:
                return suggestion
            self._held = None
            if job and twin.id in self._feedback:
                self._peer.tell(job, self._feedback[twin.id])
            elif job:
                self._waiting.setdefault(twin.id, []).append(job)
        fallback = self._random(cause)
        self._held = (fallback, None) if fallback else None
        return fallback

    def _ask(self) -> tuple[Suggestion, Job] | None:
        job, space, ladder = self._peer.ask(), self._problem.space, self._problem.fidelity
        if job is None:
            return None
        fidelity = ladder.snap(job.fidelity or ladder.high) if ladder else None
        params, key = job.params, space.key(job.params)
        if self._rows:
            if key not in self._rows:
                nearest = untried_at(self._seen, np.array(space.encode(params)), fidelity)
                self._rows[key] = nearest or next(iter(self._rows.values()))
            params = self._rows[key]
        else:
            params = space.nearest(params)
        return Suggestion(params, fidelity, PEER), job

    def _random(self, cause: str) -> Suggestion | None:
        full = self._problem.full_fidelity
        params = draw_untried(self._seen, full, step_generator(self._seen, self._seed))
        return None if params is None else Suggestion(params, full, FALLBACK, {"error": cause})

    def _place(self, suggestion: Suggestion) -> tuple[Key, float | None]:
        return self._problem.space.key(suggestion.params), suggestion.fidelity
