"""The settings at which one step tries its acquisition, as snapped coordinates in the cube."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

from bolab.core.limits import check_limit
from bolab.core.parameters import Array
from bolab.searchers.gp.features import FINE
from bolab.searchers.gp.surrogate import NOTABLE_NOISE, Surrogate

#: A table with more rows than this is sampled.
_ROWS = 4096
_GRID_POINTS = 100_000
#: The largest mutation is this many times the smallest.
_STEP_RANGE = 40.0
#: A setting within this many lengthscales of one of so many best results is a near-copy of it.
_NEAR, _BEST = 0.01, 64


class Candidates:
    """``taken`` holds the coordinates of settings that must not be proposed.

    A ``region`` keeps the fine coordinates within so many lengthscales of the best result's.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        taken: Array,
        rng: np.random.Generator,
        region: float | None = None,
    ) -> None:
        self._space, self._features, self._rng = surrogate.problem.space, surrogate.features, rng
        self._known = {row.tobytes() for row in taken} if self._space.is_finite else None
        #: How far a mutation goes along each coordinate: its lengthscale, where there is one.
        self.reach = np.ones(self._space.dim)
        lengths, ordered = surrogate.model.lengthscales, self._features.ordered
        if lengths is not None:
            self.reach[ordered] = lengths[: len(ordered)].clip(max=1)
        # A model that takes a rough landscape for noise learns next to nothing from a near-copy,
        # so it would ask for the same one again and again.
        seen = surrogate.observations
        rough = seen.noisy is False and surrogate.noise > NOTABLE_NOISE and not surrogate.joint
        self._shunned = self._scaled(seen.units[surrogate.ranking[:_BEST]]) if rough else None
        #: The box that mutations stay in.
        self.low, self.high = np.zeros(self._space.dim), np.ones(self._space.dim)
        self._is_local = bool(region)
        if region:
            centre = surrogate.leaders[0]
            radius = np.full(self._space.dim, np.inf)
            fine = ordered[~self._features.coarse[: len(ordered)]]
            radius[fine] = region * self.reach[fine]
            self.low, self.high = np.fmax(centre - radius, 0), np.fmin(centre + radius, 1)

    def _scaled(self, units: Array) -> Array:
        return np.asarray(np.nan_to_num(units) / self.reach)

    def new(self, units: Array) -> Array:
        """Without useless near-copies, or repeats, which crowd out the rest in a finite space."""
        if self._shunned is not None:
            units = units[cdist(self._scaled(units), self._shunned).min(axis=1) > _NEAR]
        if self._known is None:
            return units
        fresh = {key: i for i, row in enumerate(units) if (key := row.tobytes()) not in self._known}
        self._known.update(fresh)
        return units[list(fresh.values())]

    def uniform(self, count: int) -> Array:
        return self.low[None][:0] if self._is_local else self._space.sample(count, self._rng)

    def grid(self, steps: int) -> Array:
        check_limit(steps**self._space.dim, _GRID_POINTS, "grid points", "lower search.grid")
        axes = itertools.product(np.linspace(0, 1, steps), repeat=self._space.dim)
        return self._space.snap(np.array(list(axes)))

    def rows(self, leader: Array) -> Array:
        """A table's rows; of a long one, those nearest the leader and a sample of the others."""
        units = self._space.row_units
        if len(units) <= _ROWS:
            return units
        nearest = np.argpartition(self._space.row_distances(leader), _ROWS // 2)
        return units[np.append(nearest[: _ROWS // 2], self._rng.choice(len(units), _ROWS // 2))]

    def near(self, centres: Array, count: int, radius: float) -> Array:
        """Mutations of one to all coordinates, with step sizes spread evenly on a log scale."""
        rng, sizes, shape = self._rng, self._features.sizes, (count, self._space.dim)
        origin = centres[np.arange(count) % len(centres)]
        if (inactive := np.isnan(origin)).any():  # a mutation may switch it on
            origin[inactive] = rng.random(inactive.sum())
        moved = rng.random(shape) < shape[1] ** -rng.random((count, 1))
        moved[np.arange(count), rng.integers(shape[1], size=count)] = True
        size = radius * _STEP_RANGE ** -rng.random((count, 1))
        steps = size * self.reach * rng.standard_normal(shape)
        if (coarse := sizes < FINE).any() or len(self._features.unordered):
            # A small step would round back to the same value, so some leave it for certain.
            jumps = rng.random(shape) < (1.0 if coarse.all() else 0.3)
            steps += np.sign(steps) * (jumps & coarse) * 0.5 / sizes
            unordered = self._features.unordered
            redrawn = rng.random((count, len(unordered))) - origin[:, unordered]
            steps[:, unordered] = redrawn * jumps[:, unordered]
        return self._space.snap((origin + steps * moved).clip(self.low, self.high))
