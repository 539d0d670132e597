"""CMA-ES, through pycma's ask and tell, restarted with twice the population when it ends."""

import sys
from typing import Any

import numpy as np

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import (
    Adapter,
    Feedback,
    Job,
    Peer,
    quiet,
    require_ordered,
    require_plain,
)

with quiet():
    from cma import CMAEvolutionStrategy


def full_budget(problem: Problem, seed: int, sigma: float, retries: int) -> Adapter:
    require_plain(problem, "CMA-ES")
    require_ordered(problem.space, "CMA-ES")
    if not 0 < sigma <= 1:
        raise InputError(f"optimizer.sigma: expected a number in (0, 1], got {sigma!r}")
    return Adapter(_Cma(problem.space, seed, sigma), problem, seed, retries)


class _Cma(Peer):
    """It starts at the centre of the unit cube, or at the best earlier result."""

    def __init__(self, space: Space, seed: int, sigma: float) -> None:
        self._space, self._sigma, self._rng = space, sigma, np.random.default_rng(seed)
        self._start, self._start_loss = np.full(space.dim, 0.5), np.inf
        self._strategy: Any = None
        #: This generation's points, how many have been handed out, and their losses so far.
        self._points: list[Any] = []
        self._asked = 0
        self._losses: dict[int, float] = {}

    def ask(self) -> Job | None:
        if len(self._losses) == len(self._points):
            self._next_generation()
        if (index := self._asked) == len(self._points):
            return None
        self._asked += 1
        return Job(self._space.decode(self._points[index][: self._space.dim]), index)

    def _next_generation(self) -> None:
        if self._strategy:
            self._strategy.tell(self._points, [loss for _, loss in sorted(self._losses.items())])
        if not self._strategy or self._strategy.stop():
            options = {
                "bounds": [0, 1],
                "verbose": -9,
                "signals_filename": "",  # it would take options from a file in the working folder
                "seed": np.nan,  # leaves NumPy's global generator alone
                "randn": lambda *shape: self._rng.standard_normal(shape),
            }
            if self._strategy:
                options["popsize"] = 2 * self._strategy.popsize
            # pycma needs two coordinates, so a lone parameter gets an idle one beside it.
            start = np.resize(self._start, max(self._space.dim, 2))
            self._strategy = CMAEvolutionStrategy(start, self._sigma, options)
            self._start = self._rng.random(self._space.dim)
        self._points, self._asked, self._losses = self._strategy.ask(), 0, {}

    def tell(self, job: Job, feedback: Feedback) -> None:
        self._losses[job.handle] = min(feedback.loss, sys.float_info.max)  # only ranks count

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        if not self._strategy and feedback.loss < self._start_loss:
            self._start, self._start_loss = np.array(self._space.encode(params)), feedback.loss
