"""The initial design: the first few trials, before there is anything to model."""

import numpy as np

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Suggestion
from bolab.searchers.random import draw_untried, step_generator
from bolab.searchers.sobol import SobolSearcher, untried_at


class Design:
    """``size`` trials, earlier results included, and more until two have succeeded.

    With ``centre`` the first is the user's defaults, and the middle of each other range. The rest
    are Sobol points in the middle ``spread`` of each range, since the edges say little about
    the inside.
    """

    def __init__(
        self, problem: Problem, seed: int, size: int = 5, centre: bool = True, spread: float = 0.6
    ) -> None:
        if type(size) is not int or size < 1:
            raise InputError(f"optimizer.initial: expected a whole number from 1, got {size!r}")
        if not (isinstance(spread, int | float) and 0 < spread <= 1):
            raise InputError(f"optimizer.spread: expected a number in (0, 1], got {spread!r}")
        self._seed, self._size, self._centre, self._spread = seed, size, centre, spread
        self._sobol = SobolSearcher(problem, seed)
        self._ranged = np.array([p.type != "categorical" for p in problem.space.free.values()])

    def is_done(self, history: History) -> bool:
        successes = (result for result in history.results if result.outcome.value is not None)
        return len(history.trials) >= self._size and all(next(successes, None) for _ in range(2))

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        space, index = history.problem.space, history.next_id
        first = self._centre and not history.spent
        spread = 0.0 if first and not index else self._spread if index < self._size else 1.0
        point = self._sobol.point(index)
        point = np.where(self._ranged, 0.5 + (point - 0.5) * spread, point)
        if first and space.defaults:
            defaults = np.array(space.encode(space.defaults))
            point = np.where(np.isnan(defaults), point, defaults)
        params = untried_at(history, point, fidelity)
        if params and first and space.rows is None:  # as typed, not rounded through the cube
            exact = params | {name: v for name, v in space.defaults.items() if name in params}
            params = None if history.tried(space.key(exact), fidelity) else exact
        params = params or draw_untried(history, fidelity, step_generator(history, self._seed))
        return None if params is None else Suggestion(params, fidelity, "initial")
