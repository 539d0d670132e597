"""A peer that has no ask and tell, but calls the objective itself: it runs in a thread of its own.

The thread waits at each evaluation, and works only while the next point is being asked for.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import numpy as np

from bolab.core.parameters import Array
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import Failures, Feedback, Job, Peer

Loss = Callable[[Array], float]
#: Points of the unit cube, each with its loss.
Earlier = list[tuple[Array, float]]
#: From a start, minimises a function over the unit cube.
Minimize = Callable[[Array, Earlier, Loss], object]


class _Solve:
    """One call of the solver, a point at a time."""

    def __init__(self, run: Callable[[Loss], object]) -> None:
        self._losses: SimpleQueue[float | None] = SimpleQueue()
        self._points: SimpleQueue[Array | Exception | None] = SimpleQueue()
        threading.Thread(target=_solve, args=(run, self._points, self._losses), daemon=True).start()
        weakref.finalize(self, self._losses.put, None)  # which ends the thread
        #: Of the last point.
        self.loss: float | None = None

    def next_point(self) -> Array | None:
        """None once the solver has converged."""
        if self.loss is not None:
            self._losses.put(self.loss)
        if isinstance(point := self._points.get(), Exception):
            raise point
        return point


def _solve(
    run: Callable[[Loss], object],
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
            run(evaluate)
    except Exception as error:
        points.put(error)
    points.put(None)


class Solver(Peer):
    """It starts at the centre, or at the best earlier result, and again at random when it ends."""

    learns_only_at_start = True

    def __init__(self, space: Space, rng: np.random.Generator, minimize: Minimize) -> None:
        self._space, self._rng, self._minimize = space, rng, minimize
        self._start, self._start_loss = np.full(space.dim, 0.5), np.inf
        self._earlier: Earlier = []
        self._solve: _Solve | None = None
        self._failures = Failures()
        self._is_waiting = False

    def ask(self) -> Job | None:
        if self._is_waiting:
            return None
        while self._solve is None or (point := self._solve.next_point()) is None:
            run = partial(self._minimize, self._start, self._earlier)
            self._start, self._earlier = self._rng.random(self._space.dim), []
            self._solve = _Solve(run)
        self._is_waiting = True
        return Job(self._space.decode(point.clip(0, 1)), self._solve)

    def tell(self, job: Job, feedback: Feedback) -> None:
        self._is_waiting = False
        if news := self._failures.note(None, feedback):
            job.handle.loss = news[0][1].loss
        else:  # nothing has succeeded yet, so there is nothing to model here
            self._solve = None

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        self._failures.note(None, feedback)
        if self._solve is None and not feedback.failed:
            self._earlier.append((np.array(self._space.encode(params)), feedback.loss))
            if feedback.loss < self._start_loss:
                self._start, self._start_loss = self._earlier[-1]
