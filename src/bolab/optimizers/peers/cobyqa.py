"""COBYQA (Ragonneau and Zhang): a trust-region method on quadratic models, with restarts.

This is the solver behind SciPy's ``method="COBYQA"``, from its authors' own package. It has no ask
and tell, so it runs in a thread that waits at each evaluation. SciPy holds one lock around every
solve, so there a waiting solver would block every other in the process.
"""

import threading
import weakref
from contextlib import suppress
from queue import SimpleQueue

import numpy as np
from cobyqa import minimize

from bolab.core.errors import InputError
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import (
    Adapter,
    Failures,
    Feedback,
    Job,
    Peer,
    require_ordered,
    require_plain,
)


def full_budget(problem: Problem, seed: int, radius: float, retries: int) -> Adapter:
    require_plain(problem, "COBYQA")
    require_ordered(problem.space, "COBYQA")
    if not 0 < radius <= 0.5:
        raise InputError(f"optimizer.radius: expected a number in (0, 0.5], got {radius!r}")
    return Adapter(_Cobyqa(problem.space, seed, radius), problem, seed, retries)


class _Solve:
    """One call of the solver over the unit cube, a point at a time."""

    def __init__(self, start: Array, radius: float) -> None:
        self.losses: SimpleQueue[float | None] = SimpleQueue()
        self._points: SimpleQueue[Array | Exception | None] = SimpleQueue()
        queues = self._points, self.losses
        threading.Thread(target=_solve, args=(start, radius, *queues), daemon=True).start()
        weakref.finalize(self, self.losses.put, None)  # which ends the thread

    def next_point(self) -> Array | None:
        """None once the solver has converged."""
        if isinstance(point := self._points.get(), Exception):
            raise point
        return point


def _solve(
    start: Array,
    radius: float,
    points: SimpleQueue[Array | Exception | None],
    losses: SimpleQueue[float | None],
) -> None:
    def evaluate(point: Array) -> float:
        points.put(point.copy())
        if (loss := losses.get()) is None:
            raise GeneratorExit
        return loss

    try:
        with suppress(GeneratorExit), np.errstate(all="ignore"):
            minimize(evaluate, start, bounds=[(0, 1)] * len(start), options={"radius_init": radius})
    except Exception as error:
        points.put(error)
    points.put(None)


class _Cobyqa(Peer):
    """It starts at the centre, or at the best earlier result, and again at random when it ends."""

    def __init__(self, space: Space, seed: int, radius: float) -> None:
        self._space, self._radius, self._rng = space, radius, np.random.default_rng(seed)
        self._start, self._start_loss = np.full(space.dim, 0.5), np.inf
        self._solve: _Solve | None = None
        self._failures = Failures()
        self._is_waiting = False

    def ask(self) -> Job | None:
        if self._is_waiting:
            return None
        while self._solve is None or (point := self._solve.next_point()) is None:
            self._solve = _Solve(self._start, self._radius)
            self._start = self._rng.random(self._space.dim)
        self._is_waiting = True
        return Job(self._space.decode(point.clip(0, 1)), self._solve)

    def tell(self, job: Job, feedback: Feedback) -> None:
        self._is_waiting = False
        if news := self._failures.note(None, feedback):
            job.handle.losses.put(news[0][1].loss)
        else:  # nothing has succeeded yet, so there is nothing to model here
            self._solve = None

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        self._failures.note(None, feedback)
        if self._solve is None and feedback.loss < self._start_loss:
            self._start, self._start_loss = np.array(self._space.encode(params)), feedback.loss
