"""Random search: uniform in the unit cube, or over a table's rows, without replacement."""

import numpy as np

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.records import Suggestion
from bolab.core.space import Params, Space

#: After this many repeats in a row so little is left that listing it is quicker than drawing.
_DRAWS = 200


def step_generator(history: History, seed: int, stream: int = 0) -> np.random.Generator:
    """The next trial's own random numbers, the same in a resumed run as in an unbroken one."""
    return np.random.default_rng((seed, stream, history.next_id))


def _draw(space: Space, rng: np.random.Generator) -> Params:
    if space.rows is not None:
        return space.rows[int(rng.integers(len(space.rows)))]
    if space.region:
        return space.decode(space.sample(1, rng)[0])
    return space.decode(rng.random(space.dim).tolist())


def untried_at(history: History, units: Array, fidelity: float | None) -> Params | None:
    """The allowed setting nearest to a point of the cube; None if it was tried.

    On a table, the nearest row that was not.
    """
    space = history.problem.space
    if space.rows is None:
        settings = iter([space.nearest(space.decode(units.tolist()))])
    else:
        distances = space.row_distances(units)
        settings = map(space.rows.__getitem__, np.argsort(distances, kind="stable").tolist())
    return next((s for s in settings if not history.tried(space.key(s), fidelity)), None)


def draw_untried(
    history: History, fidelity: float | None, rng: np.random.Generator
) -> Params | None:
    """A random new setting. When none is left: a repeat if the objective is noisy, or None."""
    space = history.problem.space
    for _ in range(_DRAWS // 10 if space.region else _DRAWS):  # those draws cost more
        params = _draw(space, rng)
        if not history.tried(space.key(params), fidelity):
            return params
    left = (s for s in space.settings() if not history.tried(space.key(s), fidelity))
    return next(left, params if history.problem.noisy else None)


class RandomSearcher:
    """``stream`` gives an independent sequence for the same seed."""

    def __init__(self, seed: int, stream: int = 0) -> None:
        self._seed, self._stream = seed, stream

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        params = draw_untried(history, fidelity, step_generator(history, self._seed, self._stream))
        return None if params is None else Suggestion(params, fidelity, "random")
