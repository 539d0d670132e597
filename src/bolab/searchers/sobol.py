"""A scrambled Sobol sequence: a searcher of its own, and the initial design of the GP searchers."""

import numpy as np
from scipy.stats import qmc

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Suggestion, Trial
from bolab.core.space import Params
from bolab.searchers.random import draw_untried, step_generator, untried_at


def evenly_at(history: History, units: Array, fidelity: float | None) -> Params | None:
    """As ``untried_at``, but None for a point that breaks a constraint.

    A design draws another instead: moved to the nearest allowed settings, its points would pile up
    on the boundary.
    """
    space = history.problem.space
    outside = space.region and space.broken(space.decode(units.tolist()))
    return None if outside else untried_at(history, units, fidelity)


class SobolSearcher:
    def __init__(self, problem: Problem, seed: int) -> None:
        self._seed = seed
        self._engine = qmc.Sobol(max(problem.space.dim, 1), rng=seed)
        self._points = self._engine.random_base2(4)
        self._dim = problem.space.dim
        self._read = self._used = 0

    def point(self, index: int) -> Array:
        while index >= len(self._points):  # the sequence is balanced in powers of two
            self._points = np.vstack([self._points, self._engine.random(len(self._points))])
        return self._points[index, : self._dim]

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        # Promotions and earlier results use up no point of the sequence.
        unread, self._read = history.events[self._read :], len(history.events)
        self._used += sum(isinstance(event, Trial) and event.origin == "sobol" for event in unread)
        params = evenly_at(history, self.point(self._used), fidelity)
        params = params or draw_untried(history, fidelity, step_generator(history, self._seed))
        return None if params is None else Suggestion(params, fidelity, "sobol")
