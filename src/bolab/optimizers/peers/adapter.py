"""What every peer shares: its own ask and tell, kept in step with a run's history.

A peer's state cannot be stored, so a resumed run asks and tells it everything again, in order.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bolab.core.errors import whole_setting
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import FALLBACK, Result, Suggestion, Trial
from bolab.core.space import Key, Params
from bolab.searchers.random import draw_untried, step_generator
from bolab.searchers.sobol import untried_at


@dataclass(frozen=True)
class Job:
    """What a peer asked for, and its own ``handle`` on it."""

    params: Params
    handle: Any
    #: Not yet snapped; None is the full fidelity.
    fidelity: float | None = None


class Peer(Protocol):
    """Always minimises. A loss of None is a failed trial."""

    def ask(self) -> Job: ...

    def tell(self, job: Job, loss: float | None) -> None: ...

    def add(self, params: Params, fidelity: float | None, loss: float) -> None:
        """Learn of a result that it did not ask for."""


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
    """A repeated setting is answered from the history, ``retries`` times in a row at most.

    Results from outside are passed on at the full fidelity only, unless ``any_fidelity``.
    """

    def __init__(
        self, peer: Peer, problem: Problem, seed: int, retries: int, any_fidelity: bool = False
    ) -> None:
        self._peer, self._problem, self._seed = peer, problem, seed
        self._any_fidelity = any_fidelity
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
        self._losses: dict[int, float | None] = {}

    def suggest(self, history: History) -> Suggestion | None:
        with quiet():
            self._catch_up(history)
            return self._choose()

    def restore(self, history: History) -> None:
        with quiet():
            self._catch_up(history)

    def _catch_up(self, history: History) -> None:
        for event in history.events[len(self._seen.events) :]:
            if isinstance(event, Trial):
                self._asked(event)
            else:
                self._told(event)
            self._seen.add(event)

    def _asked(self, trial: Trial) -> None:
        if not trial.imported and self._held is None:
            self._choose()
        # After a corrected value the peer asks for other settings than it once did. Its request
        # is then kept for later, and the recorded trials reach it as results from outside.
        if not trial.imported and self._held:
            suggestion, job = self._held
            if self._place(suggestion) == (trial.key, trial.fidelity):
                self._held = None
                if job:
                    self._waiting[trial.id] = [job]
        self._trials[trial.key, trial.fidelity] = trial

    def _told(self, result: Result) -> None:
        trial, value = result.trial, result.outcome.value
        loss = self._losses[trial.id] = None if value is None else self._problem.sign * value
        is_full = trial.fidelity == self._problem.full_fidelity
        if loss is None:
            self._failed[trial.key] = trial
        elif trial.id not in self._waiting and (self._any_fidelity or is_full):
            self._peer.add(trial.params, trial.fidelity, loss)
        for job in self._waiting.pop(trial.id, ()):
            self._peer.tell(job, loss)

    def _choose(self) -> Suggestion | None:
        if self._problem.space.is_finite and self._random() is None:
            return None
        for _ in range(self._retries + 1):
            try:
                suggestion, job = self._held = self._held or self._ask()
            except Exception:  # each peer fails in its own way; the fallback is counted
                break
            place = self._place(suggestion)
            twin = self._trials.get(place) or self._failed.get(place[0])
            if twin is None or self._problem.noisy:
                return suggestion
            self._held = None
            if job and twin.id in self._losses:
                self._peer.tell(job, self._losses[twin.id])
            elif job:
                self._waiting.setdefault(twin.id, []).append(job)
        fallback = self._random()
        self._held = (fallback, None) if fallback else None
        return fallback

    def _ask(self) -> tuple[Suggestion, Job]:
        job, space, ladder = self._peer.ask(), self._problem.space, self._problem.fidelity
        fidelity = ladder.snap(job.fidelity or ladder.high) if ladder else None
        params, key = job.params, space.key(job.params)
        if self._rows:
            if key not in self._rows:
                nearest = untried_at(self._seen, np.array(space.encode(params)), fidelity)
                self._rows[key] = nearest or next(iter(self._rows.values()))
            params = self._rows[key]
        return Suggestion(params, fidelity, "peer"), job

    def _random(self) -> Suggestion | None:
        full = self._problem.full_fidelity
        params = draw_untried(self._seen, full, step_generator(self._seen, self._seed))
        return None if params is None else Suggestion(params, full, FALLBACK)

    def _place(self, suggestion: Suggestion) -> tuple[Key, float | None]:
        return self._problem.space.key(suggestion.params), suggestion.fidelity
