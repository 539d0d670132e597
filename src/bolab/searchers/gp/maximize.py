"""Maximising an acquisition in a few wide calls, since a call costs more than its points do.

A pool of candidates, spread over the space and around the best results, is refined by rounds of
smaller mutations of its leaders. That works alike for every kind of parameter. Mutations are
clipped to the box, so that edges and corners are reached exactly.
"""

import itertools

import numpy as np

from bolab.core.limits import check_limit
from bolab.core.parameters import Array
from bolab.core.space import Space
from bolab.searchers.gp.acquisitions import Acquisition
from bolab.searchers.gp.features import FINE, Features
from bolab.searchers.gp.surrogate import Surrogate

#: Candidates over the whole space, and mutations in each round.
_UNIFORM, _MUTATIONS = 128, 256
#: The later rounds, without and with a coarse parameter, which a mutation moves less often.
_ROUNDS = 1, 2
#: The largest step of the first round and of a later one, as a share of a range. The smallest
#: is so many times smaller.
_RADII, _STEP_RANGE = (1.2, 0.3), 100.0
#: So many of the best candidates are mutated in a later round.
_PARENTS = 4
#: The chance that a parameter with few values leaves its own for certain, when it is mutated.
_JUMP = 0.4
#: A table with more rows than this is sampled.
_ROWS = 4096
_GRID_POINTS = 100_000


def maximize(
    acquisition: Acquisition,
    surrogate: Surrogate,
    leaders: Array,
    taken: Array,
    rng: np.random.Generator,
    grid: int | None = None,
    box: tuple[Array, Array] | None = None,
) -> Array:
    """``(m, dim)`` coordinates of settings, the best first.

    ``leaders`` are searched around, and what is ``taken`` is left out. A ``grid`` of so many steps
    along each parameter takes the place of the search, and a ``box`` confines it.
    """
    space, features = surrogate.problem.space, surrogate.features
    pool, scores = np.empty((0, space.dim)), np.empty(0)
    known = {row.tobytes() for row in taken} if space.is_finite else None

    def consider(units: Array) -> None:
        nonlocal pool, scores
        if known is not None:  # in a finite space, repeats would crowd out the rest
            fresh = {key: i for i, row in enumerate(units) if (key := row.tobytes()) not in known}
            known.update(fresh)
            units = units[list(fresh.values())]
        if len(units):
            found = acquisition.score(surrogate.inputs(units)).numpy()
            if np.isnan(found).all():
                raise FloatingPointError("the acquisition is NaN everywhere")
            scores = np.append(scores, found)
            order = np.argsort(-scores, kind="stable")
            pool, scores = np.vstack([pool, units])[order], scores[order]

    def near(parents: Array, radius: float) -> Array:
        return space.snap(_mutations(parents, radius, features, rng).clip(*(box or (0, 1))))

    if grid or space.rows is not None:
        consider(_grid(space, grid) if grid else _rows(space, leaders[0], rng))
        return pool
    first = [near(leaders, _RADII[0])] + ([] if box else [space.sample(_UNIFORM, rng)])
    if acquisition.optimum is not None:
        first.append(space.snap(features.inverse(acquisition.optimum.numpy())))
    consider(np.vstack(first))
    rounds = _ROUNDS[bool(features.coarse.any())]
    for _ in range(rounds if acquisition.pointwise and len(pool) else 0):
        consider(near(pool[:_PARENTS], _RADII[1]))
    return pool


def _mutations(
    parents: Array, radius: float, features: Features, rng: np.random.Generator
) -> Array:
    """Of one to all coordinates, with step sizes spread evenly on a log scale."""
    count, dim = shape = _MUTATIONS, parents.shape[1]
    origin = parents[np.arange(count) % len(parents)]
    if (inactive := np.isnan(origin)).any():  # a mutation may switch it on
        origin[inactive] = rng.random(inactive.sum())
    moved = rng.random(shape) < dim ** -rng.random((count, 1))
    moved[np.arange(count), rng.integers(dim, size=count)] = True
    steps = radius * _STEP_RANGE ** -rng.random((count, 1)) * rng.standard_normal(shape)
    if features.coarse.any():  # a small step would round back to the same value
        jumps, unordered = rng.random(shape) < _JUMP, features.unordered
        steps += np.sign(steps) * (jumps & (features.sizes < FINE)) * 0.5 / features.sizes
        redrawn = rng.random((count, len(unordered))) - origin[:, unordered]
        steps[:, unordered] = redrawn * jumps[:, unordered]
    return np.asarray(origin + steps * moved)


def _grid(space: Space, steps: int) -> Array:
    check_limit(steps**space.dim, _GRID_POINTS, "grid points", "lower search.grid")
    axes = itertools.product(np.linspace(0, 1, steps), repeat=space.dim)
    return space.snap(np.array(list(axes)))


def _rows(space: Space, leader: Array, rng: np.random.Generator) -> Array:
    """A table's rows; of a long one, those nearest the leader and a sample of the others."""
    units, half = space.row_units, _ROWS // 2
    if len(units) <= _ROWS:
        return units
    nearest = np.argpartition(space.row_distances(leader), half)[:half]
    return units[np.append(nearest, rng.choice(len(units), half))]
