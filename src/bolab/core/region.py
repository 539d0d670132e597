"""The part of the unit cube that a space's constraints allow: even draws, and the way back in.

Each linear equation is solved for one *dependent* parameter. What is left is a set with volume in
the other coordinates, but it may be tiny: of a mixture of ten parts, 1 in 9! points is allowed.
A population is spread over it once, and a draw then starts from a member of that population.

Linear constraints are met by exponential tilting: each coordinate is drawn from an exponential
density whose mean keeps them, and rejection undoes the tilt. Where that finds too few points,
subset simulation (Au and Beck 2001) leads a population in by ever tighter bounds on its violation,
and keeps it even by Metropolis moves.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bolab.core.constraints import Constraint
from bolab.core.errors import InputError
from bolab.core.parameters import Array, Parameter, Range

_POPULATION = 1024
#: Tilted points are drawn a population's worth at a time, at most this often.
_TILTED_ROUNDS = 1000
#: The share of the population that sets each tighter bound.
_ELITE = 0.15
#: The search for an allowed point ends after so many bounds, or so many that gain next to nothing.
_LEVELS, _STALLS = 400, 6
#: The shares of the way to an allowed point that are tried, from the least.
_RETREATS = 2.0 ** np.arange(-12, 1)
#: A dependent value this far off its range or its step, in the unit interval, is rounding error.
_ROUNDING = 1e-10


class Region:
    """``parameters`` are all of the space's, and ``snap`` is its rounding without constraints."""

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        constraints: Sequence[Constraint],
        snap: Callable[[Array], Array],
    ) -> None:
        self._parameters, self._constraints, self._snap = parameters, constraints, snap
        self._axes = {
            name: i for i, name in enumerate(n for n in parameters if parameters[n].size > 1)
        }
        self._names = list(dict.fromkeys(name for each in constraints for name in each.names))
        self._equations = self._linear_equations()
        self._solved: dict[bytes, dict[str, Array]] = {}
        parents = [parent for parameter in parameters.values() for parent in parameter.when]
        #: Where a parameter of an equation is inactive, the equation binds none of the others.
        self._may_lapse = any(
            parameters[name].when and self._equations[:, column].any()
            for column, name in enumerate(self._names)
        )
        dependents = self._dependents(np.ones(len(self._equations), bool))
        moving = {*self._names, *parents} - (set() if self._may_lapse else dependents.keys())
        #: The coordinates on which it depends whether a point is allowed.
        self._moving = np.array([axis for name, axis in self._axes.items() if name in moving], int)

    def _linear_equations(self) -> Array:
        """A row an equation: the weight of each of ``_names``, and then the constant."""
        rows = []
        for constraint in (each for each in self._constraints if each.relation == "=="):
            if form := constraint.linear():
                rows.append([*(form[0].get(name, 0.0) for name in self._names), form[1]])
            elif any(math.isinf(self._parameters[name].size) for name in constraint.names):
                raise InputError(
                    f"constraints: {constraint.text}: an equation between floats must be linear; "
                    "give them a step, use <= or >=, or work one of them out in your script"
                )
        return np.array(rows).reshape(len(rows), len(self._names) + 1)

    def _binding(self, units: Array) -> NDArray[np.bool_]:
        """``(m, equations)``: whether all of an equation's parameters are active at a point."""
        if not self._may_lapse:
            return np.ones((len(units), len(self._equations)), bool)
        return np.asarray(~(np.isnan(self._values(self._snap(units))) @ (self._equations != 0).T))

    def _dependents(self, binding: NDArray[np.bool_]) -> dict[str, Array]:
        if (key := binding.tobytes()) not in self._solved:
            self._solved[key] = self._solve(self._equations[binding])
        return self._solved[key]

    def _solve(self, equations: Array) -> dict[str, Array]:
        """By Gauss-Jordan elimination, each dependent parameter as a row of weights on the rest."""
        rows, pivots = equations.copy(), {}
        for index, row in enumerate(rows):
            fitness = {}
            for column, name in enumerate(self._names):
                parameter = self._parameters[name]
                used = abs(row[column]) > 1e-12 * np.abs(equations[index, :-1]).max()
                if used and isinstance(parameter, Range) and name in self._axes:
                    # The finest and widest one is the likeliest to take whatever value is left.
                    grain, width = parameter.grain, parameter.high - parameter.low
                    weight = abs(row[column])
                    fitness[column] = -grain * weight, not parameter.log, width * weight
            if fitness:
                column = max(fitness, key=fitness.__getitem__)
                row /= row[column]
                others = np.arange(len(rows)) != index
                rows[others] -= np.outer(rows[others, column], row)
                pivots[column] = index
        identity = np.eye(len(self._names) + 1)
        return {self._names[column]: identity[column] - rows[i] for column, i in pivots.items()}

    def _values(self, units: Array) -> Array:
        """``(m, names + 1)``: each constrained parameter's value, NaN if inactive, and then 1."""
        values = np.ones((len(units), len(self._names) + 1))
        for column, name in enumerate(self._names):
            parameter, axis = self._parameters[name], self._axes.get(name)
            values[:, column] = parameter.numbers(np.zeros(1) if axis is None else units[:, axis])
        return values

    def _complete(self, units: Array) -> tuple[Array, Array]:
        """Points snapped and with their dependent coordinates, and how far each is from allowed."""
        units, misses = units.copy(), np.zeros(len(units))
        binding = self._binding(units)
        for pattern in np.unique(binding, axis=0) if self._may_lapse else binding[:1]:
            if not (dependents := self._dependents(pattern)):
                continue
            rows = (binding == pattern).all(axis=1)
            values = np.nan_to_num(self._values(units[rows]))
            for name, weights in dependents.items():
                parameter, wanted = self._parameters[name], values @ weights
                assert isinstance(parameter, Range)
                unit = parameter.units(wanted)
                # What the others leave may be 4e-17, which means none.
                units[rows, self._axes[name]] = unit = np.where(unit < 1e-15, 0.0, unit)
                miss = np.abs(parameter.numbers(unit) - wanted) / (parameter.high - parameter.low)
                misses[rows] += np.log1p(np.where(miss > _ROUNDING, miss, 0.0))
        units = self._snap(units)
        columns = dict(zip(self._names, self._values(units).T, strict=False))
        gaps = [constraint.gap(columns) for constraint in self._constraints]
        # The logarithm keeps a constraint in large units from drowning out the others.
        return units, misses + np.log1p(gaps).sum(axis=0)

    def check(self) -> None:
        """Refuse constraints that nothing satisfies."""
        self.sample(1, np.random.default_rng(0))

    def _walk(
        self, points: Array, crowd: Array, bound: float, moves: int, rng: np.random.Generator
    ) -> Array:
        """Metropolis moves within a violation of ``bound``, which keep an even spread even.

        A step is the difference of two members of ``crowd`` (ter Braak 2006), so it has the shape
        and the size of the region. Half of the steps move a few coordinates only.
        """
        axes, shape = self._moving, (len(points), len(self._moving))
        for _ in range(moves):
            first, second = crowd[:, axes][rng.integers(len(crowd), size=(2, shape[0]))]
            chosen = rng.random(shape) < rng.choice([1, 1.5 / max(shape[1], 1)], (shape[0], 1))
            size = 2 * rng.random((shape[0], 1)) / np.sqrt(chosen.sum(1, keepdims=True).clip(1))
            moved = points.copy()
            moved[:, axes] += chosen * size * (first - second)
            inside = ((moved >= 0) & (moved <= 1)).all(axis=1)
            inside &= self._complete(moved.clip(0, 1))[1] <= bound
            points = np.where(inside[:, None], moved, points)
        return points

    @cached_property
    def population(self) -> Array:
        """Allowed points, evenly spread and not yet snapped. The same on every call."""
        rng = np.random.default_rng(0)
        tilted = self._tilted(rng)
        return tilted if len(tilted) >= _POPULATION else self._led_in(rng)

    def _tilt(self) -> Array:
        """For each coordinate u, the rate t of the density exp(-t u) that suits linear constraints.

        It is the density of greatest entropy whose mean keeps them, found from the convex dual.
        """
        from scipy.optimize import minimize  # slow to import, and most spaces never need it
        from scipy.special import exprel

        rows, signs = [], []
        for constraint in self._constraints:
            used = [self._parameters[name] for name in constraint.names]
            is_even = not any(p.when or (isinstance(p, Range) and p.log) for p in used)
            if not (is_even and (form := constraint.linear())) or constraint.relation == "!=":
                continue
            # The constraint as slopes · u + offset <= 0, or == 0.
            (weights, constant), row = form, np.zeros(len(self._axes) + 1)
            row[-1] = constant
            for name, weight in weights.items():
                parameter = self._parameters[name]
                low, high = parameter.numbers(np.array([0.0, 1.0]))
                step = (high - low) / max(parameter.size - 1, 1)  # each value is a cell's centre
                row[-1] += weight * (low - step / 2)
                row[self._axes.get(name, -1)] += weight * (high - low + step)
            rows.append(row * (-1 if ">" in constraint.relation else 1) / (abs(row).max() or 1))
            signs.append((None if constraint.relation == "==" else 0, None))
        if not rows:
            return np.zeros(len(self._axes))
        slopes, offsets = np.array(rows)[:, :-1], np.array(rows)[:, -1]

        def dual(multipliers: Array) -> float:
            rates = multipliers @ slopes
            log_masses = np.maximum(-rates, 0) + np.log(exprel(-np.abs(rates)))
            return float(log_masses.sum() - multipliers @ offsets)

        found = minimize(dual, np.zeros(len(rows)), bounds=signs, options={"maxiter": 100})
        return np.asarray(np.nan_to_num(found.x @ slopes).clip(-1e9, 1e9))

    def _tilted(self, rng: np.random.Generator) -> Array:
        """Allowed points, evenly spread; few or none unless linear constraints are what binds."""
        rates, dependents = self._tilt(), self._dependents(np.ones(len(self._equations), bool))
        rates[[self._axes[name] for name in dependents]] = 0.0
        steep, points, lots = np.abs(rates).clip(1e-9), [], np.zeros((2, 0))
        for drawn in range(1, _TILTED_ROUNDS + 1):
            tries = -np.log1p(rng.random((_POPULATION, len(rates))) * np.expm1(-steep)) / steep
            tries = np.where(rates < 0, 1 - tries, tries)
            units, violations = self._complete(tries)
            points.append(tries[violations == 0])
            # Each is kept with a chance in proportion to 1 / its density.
            weights = np.nan_to_num(units[violations == 0]) @ rates
            lots = np.hstack([lots, [weights, rng.exponential(size=len(weights))]])
            kept = lots.sum(axis=0) >= lots[0].max(initial=-math.inf)
            enough = kept.sum() >= _POPULATION * (4 if drawn < 32 else 1)  # more, if they are cheap
            if enough or kept.sum() * _TILTED_ROUNDS < (drawn - 4) * _POPULATION:
                break
        return np.asarray(np.vstack(points)[kept])

    def _led_in(self, rng: np.random.Generator) -> Array:
        moves = 6 + 2 * len(self._moving)
        points, bound, stalls = rng.random((8 * _POPULATION, len(self._axes))), math.inf, 0
        for _ in range(_LEVELS):
            violations = self._complete(points)[1]
            # A lattice has many points at one violation, which may be more than the elite.
            closer = violations[violations < bound]
            tighter = min(np.quantile(violations, _ELITE), closer.max()) if len(closer) else bound
            stalls += tighter > 0.999 * bound
            bound, elite = tighter, points[violations <= tighter]
            if not bound and len(elite) >= _POPULATION:
                return np.asarray(elite[:_POPULATION])
            if stalls > _STALLS:
                break
            starts = elite[np.arange(_POPULATION) % len(elite)]
            crowd = elite if len(elite) > 2 * len(self._moving) else points
            points = self._walk(starts, crowd, bound, moves, rng)
            if not bound:
                return self._walk(points, points, 0.0, 3 * moves, rng)
        units, violations = self._complete(points)
        closest = units[[violations.argmin()]]
        columns = dict(zip(self._names, self._values(closest).T, strict=False))
        broken = [each for each in self._constraints if each.gap(columns).any()]
        texts = " and ".join(dict.fromkeys(each.text for each in broken))
        floats = {
            n: n for each in broken for n in each.names if self._parameters[n].size == math.inf
        }
        edge = f". If it holds only at an edge, such as 0, give {', '.join(floats)} a step"
        others = ", together with the others" * (len(self._constraints) > 1)
        raise InputError(
            f"constraints: no setting was found that keeps {texts}{others}; "
            f"check it against the ranges and steps of the space{edge * bool(floats)}"
        )

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``(count, dim)`` snapped points, spread evenly over what is allowed."""
        tries = rng.random((max(2 * count, 64), len(self._axes)))
        units, violations = self._complete(tries)
        found = units[violations == 0][:count]
        if missing := count - len(found):
            members = self.population[rng.integers(len(self.population), size=missing)]
            starts = rng.random(members.shape)
            starts[:, self._moving] = members[:, self._moving]
            walked = self._walk(starts, self.population, 0.0, 12, rng)
            found = np.vstack([found, self._complete(walked)[0]])
        return np.asarray(found)

    def repair(self, units: Array) -> Array:
        """``(m, dim)`` points snapped, each moved about as little as it takes to be allowed."""
        units = self._onto_equations(units.clip(0, 1))
        repaired, violations = self._complete(units)
        if len(outside := np.flatnonzero(violations)):
            points, anchors = units[outside][:, self._moving], self.population[:256, self._moving]
            distances = (anchors**2).sum(axis=1) - 2 * points @ anchors.T
            shares = _RETREATS[:, None, None]
            path = np.tile(units[outside], (len(_RETREATS), 1, 1))
            path[..., self._moving] = (1 - shares) * points + shares * anchors[distances.argmin(1)]
            stops, violations = self._complete(path.reshape(-1, units.shape[1]))
            first = (violations == 0).reshape(path.shape[:2]).argmax(axis=0)
            repaired[outside] = stops.reshape(path.shape)[first, np.arange(len(outside))]
        return repaired

    def _onto_equations(self, units: Array) -> Array:
        """Share out what an equation lacks among the ranges that can still move that way."""
        if not len(self._equations):
            return units
        values, binding = np.nan_to_num(self._values(units)), self._binding(units)
        low, high = values.copy(), values.copy()
        ranges = {}
        for column, name in enumerate(self._names):
            if isinstance(parameter := self._parameters[name], Range) and name in self._axes:
                low[:, column], high[:, column] = parameter.low, parameter.high
                ranges[column] = parameter
        for _ in range(8):
            for weights, binds in zip(self._equations, binding.T, strict=True):
                lack = -(binds * (values @ weights))[:, None]
                room = np.where(lack * weights > 0, high - values, values - low)
                steps = (room > 0) * weights * (high - low) ** 2
                reach = (steps @ weights)[:, None]
                values = (values + lack * steps / np.where(reach, reach, 1)).clip(low, high)
        for column, parameter in ranges.items():
            units[:, self._axes[self._names[column]]] = parameter.units(values[:, column])
        return units
