"""A user's own method as a peer: a class with ``ask()`` and ``tell(x, loss)`` on the unit cube."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Suggestion
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import Adapter, Failures, Feedback, Job, Peer, require_plain

#: Repeated settings in a row that are answered for free, before a random one stands in.
_RETRIES = 100


class AskTell:
    """The method as an optimiser.

    It has no ``restore``, so it is replayed a suggestion at a time, as any user's optimiser is.
    The global random generators are then seeded at each step as they were the first time.
    """

    def __init__(self, method: Any, problem: Problem, seed: int) -> None:
        require_plain(problem, type(method).__name__)
        self._adapter = Adapter(_Method(method, problem.space), problem, seed, _RETRIES)

    def suggest(self, history: History) -> Suggestion | None:
        return self._adapter.suggest(history)


class _Method(Peer):
    def __init__(self, method: Any, space: Space) -> None:
        self._method, self._space, self._failures = method, space, Failures()

    def ask(self) -> Job | None:
        if (x := self._method.ask()) is None:
            return None
        try:
            point = np.array(x, float).reshape(self._space.dim)
        except (TypeError, ValueError):
            point = np.array([math.nan])
        if not np.isfinite(point).all():
            raise InputError(
                f"{type(self._method).__name__}.ask() must return one point of the unit cube, "
                f"{self._space.dim} numbers from 0 to 1; got {x!r:.200}"
            )
        # A copy, since the method may reuse its array for the next point.
        return Job(self._space.decode(point.clip(0, 1)), deepcopy(x))

    def tell(self, job: Job, feedback: Feedback) -> None:
        """Each point is told once. A failure is just worse than the worst loss so far."""
        self._failures.note(None, feedback)
        loss, worst = feedback.loss, self._failures.worst
        if feedback.failed and worst:
            loss = math.nextafter(worst.loss, math.inf)
        self._method.tell(job.handle, loss)

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        point = np.nan_to_num(self._space.encode(params), nan=0.5)  # inactive parameters are NaN
        self.tell(Job(params, point), feedback)
