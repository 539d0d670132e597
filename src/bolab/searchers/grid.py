"""Grid search: the smallest even grid that the budget does not outlast, then finer ones.

A grid is never listed. Its points are numbered in an order that moves every parameter at each
step, so a budget that covers only a part of it still spreads over all of them.
"""

import math
import zlib
from bisect import bisect_left

import numpy as np

from bolab.core.history import History
from bolab.core.parameters import Array, Parameter
from bolab.core.problem import Problem
from bolab.core.records import Suggestion, Trial
from bolab.core.space import Space
from bolab.searchers.random import draw_untried, step_generator, untried_at

#: After this many known settings in a row, a grid counts as used up. Points that differ only in
#: inactive parameters are one setting, so there may be far too many to visit.
_MISSES = 200


def _levels(space: Space, points: int) -> list[int]:
    """How many values each free parameter takes in a grid of at least ``points``."""
    parents = {parent for parameter in space.parameters.values() for parent in parameter.when}
    # To leave out a category, or a value that activates a parameter, is not a coarser look at it.
    whole = [p.type == "categorical" or name in parents for name, p in space.free.items()]

    def even(level: int) -> list[int]:
        sizes = (parameter.size for parameter in space.free.values())
        return [int(n if keep else min(n, level)) for n, keep in zip(sizes, whole, strict=True)]

    if math.prod(even(2)) > points:  # no grid can be completed, so show a third value as well
        return even(3)
    candidates = range(2, min(points, 2**53) + 2)
    level = 2 + bisect_left(candidates, points, key=lambda n: math.prod(even(n)))
    levels = even(level)
    for axis, fewer in reversed(list(enumerate(even(max(level - 1, 2))))):
        if math.prod(levels) // levels[axis] * fewer >= points:
            levels[axis] = fewer
    return levels


def _unit(parameter: Parameter, level: int, levels: int) -> float:
    if levels == parameter.size:
        return parameter.encode(parameter.values()[level])
    # Two values at the bounds would put every point in a corner.
    return (level + 0.5) / 2 if levels == 2 else level / (levels - 1)


class _Grid:
    def __init__(self, space: Space, points: int, seed: int) -> None:
        self._seed, self._dim = seed, space.dim
        levels = _levels(space, points)
        self.size = math.prod(levels)
        self._axes = [
            (axis, parameter, levels[axis], _stride(levels[axis]))
            for axis, parameter in sorted(
                enumerate(space.free.values()), key=lambda e: levels[e[0]]
            )
        ]

    def point(self, index: int) -> Array:
        """Each digit of ``index`` is shifted by a function of those before it: a bijection."""
        units = np.empty(self._dim)
        first, shift = None, zlib.crc32(b"%d" % self._seed)
        for axis, parameter, levels, stride in self._axes:
            index, digit = divmod(index, levels)
            # CRC is linear, so its low bits alone would tie parameters to each other.
            level = (digit + (first or 0) + shift * shift // 2**24) * stride % levels
            units[axis] = _unit(parameter, level, levels)
            shift = zlib.crc32(b"%d," % (0 if first is None else digit), shift)
            first = digit if first is None else first
        return units


def _stride(levels: int) -> int:
    """A step near the golden section that visits every level, far from the last ones."""
    return next(n for n in range(round(0.618 * levels), levels) if math.gcd(n, levels) == 1)


class GridSearcher:
    def __init__(self, problem: Problem, seed: int, budget: float | None) -> None:
        self._problem, self._seed, self._budget = problem, seed, budget
        self._grids: dict[int, _Grid] = {}
        #: For each fidelity, the points asked of its latest grid, and the last index used.
        self._places: dict[float | None, list[int]] = {}
        self._read = 0

    def propose(self, history: History, fidelity: float | None) -> Suggestion | None:
        for event in history.events[self._read :]:
            if isinstance(event, Trial) and event.state and "grid" in event.state:
                self._places[event.fidelity] = event.state["grid"]
        self._read = len(history.events)
        affordable = max(int((self._budget or 0) / history.price(None, fidelity)), 1)
        points, last = self._places.get(fidelity, (affordable, -1))
        spare = draw_untried(history, fidelity, step_generator(history, self._seed))
        if spare is None:
            return None
        while not history.tried(self._problem.space.key(spare), fidelity):
            grid = self._grid(points)
            for index in range(last + 1, min(last + 1 + _MISSES, grid.size)):
                if params := untried_at(history, grid.point(index), fidelity):
                    return Suggestion(params, fidelity, "grid", {"grid": [points, index]})
            if grid.size < points:  # it is the whole space, so there is no finer one
                break
            points, last = 2 * grid.size, -1
        return Suggestion(spare, fidelity, "grid", {"grid": [points, last]})

    def _grid(self, points: int) -> _Grid:
        if points not in self._grids:
            self._grids[points] = _Grid(self._problem.space, points, self._seed)
        return self._grids[points]
