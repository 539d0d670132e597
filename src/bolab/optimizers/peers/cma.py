"""CMA-ES, through pycma's ask and tell, restarted with twice the population when it ends."""

import sys
from typing import Any

import numpy as np

from bolab.core.errors import InputError
from bolab.core.parameters import Choice, Parameter
from bolab.core.problem import Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import Adapter, Feedback, Job, Peer, quiet, require_plain
from bolab.optimizers.peers.coding import require_ordered

with quiet():
    from cma import CMAEvolutionStrategy


def full_budget(problem: Problem, seed: int, sigma: float, retries: int) -> Adapter:
    require_plain(problem, "CMA-ES")
    require_ordered(problem.space, "CMA-ES")
    if not 0 < sigma <= 1:
        raise InputError(f"optimizer.sigma: expected a number in (0, 1], got {sigma!r}")
    return Adapter(_Cma(problem.space, seed, sigma), problem, seed, retries)


def _count(parameter: Parameter) -> int:
    """How many evenly spaced values it has; 0 for a float without a step, or on a log scale."""
    is_even = isinstance(parameter, Choice) or (parameter.grain and not parameter.log)
    return int(parameter.size) if is_even else 0


class _Cma(Peer):
    """It starts at the centre of the unit cube, or at the best earlier result.

    pycma takes an integer in its own units. So the axis of a parameter with ``n`` evenly spaced
    values is stretched to run from -0.5 to ``n - 0.5``, and every other axis runs from 0 to 1.
    """

    learns_only_at_start = True

    def __init__(self, space: Space, seed: int, sigma: float) -> None:
        self._space, self._sigma, self._rng = space, sigma, np.random.default_rng(seed)
        self._start, self._start_loss = np.full(space.dim, 0.5), np.inf
        # pycma needs two coordinates, so a lone parameter gets an idle one beside it.
        counts = [_count(parameter) for parameter in space.free.values()] + [0] * (space.dim == 1)
        self._integers = np.flatnonzero(counts).tolist()
        self._low, self._width = np.where(counts, -0.5, 0.0), np.maximum(counts, 1.0)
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
        return Job(self._space.decode((self._points[index] - self._low) / self._width), index)

    def _next_generation(self) -> None:
        if self._strategy:
            self._strategy.tell(self._points, [loss for _, loss in sorted(self._losses.items())])
        if not self._strategy or self._strategy.stop():
            options = {
                "bounds": [self._low.tolist(), (self._low + self._width).tolist()],
                "CMA_stds": self._width,
                "integer_variables": self._integers,
                "verbose": -9,
                "signals_filename": "",  # it would take options from a file in the working folder
                "seed": np.nan,  # leaves NumPy's global generator alone
                "randn": lambda *shape: self._rng.standard_normal(shape),
            }
            if self._strategy:
                options["popsize"] = 2 * self._strategy.popsize
            start = self._low + self._width * np.resize(self._start, len(self._low))
            self._strategy = CMAEvolutionStrategy(start, self._sigma, options)
            self._start = self._rng.random(self._space.dim)
        self._points, self._asked, self._losses = self._strategy.ask(), 0, {}

    def tell(self, job: Job, feedback: Feedback) -> None:
        self._losses[job.handle] = min(feedback.loss, sys.float_info.max)  # only ranks count

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        if not self._strategy and feedback.loss < self._start_loss:
            self._start, self._start_loss = np.array(self._space.encode(params)), feedback.loss
