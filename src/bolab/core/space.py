"""A search space: named parameters, the conditions between them, and the unit cube over them.

Searchers work in ``[0, 1]^dim``, with one coordinate for each parameter that is not a constant.
An inactive parameter is NaN there, and absent from a setting.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from bolab.core.constraints import WEIGHING, Constraint, evaluate
from bolab.core.errors import InputError, nearest
from bolab.core.limits import PARAMETERS, check_limit
from bolab.core.parameters import Array, Choice, Parameter, Range, parse_parameter
from bolab.core.region import Region

Params = dict[str, Any]
Key = tuple[str | None, ...]

#: The most settings that are tested against the constraints one by one.
_SIFTED = 10_000


def spell_setting(params: Params) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


class Space:
    """The parameters of a problem, and the map between their settings and the unit cube.

    Args:
        spec: The ``space`` of a problem file.
        rows: For a table, the only settings that exist.
        constraints: Parsed constraints, which every setting must keep.

    Example:
        >>> lr = {"type": "float", "low": 1e-4, "high": 1, "log": True}
        >>> space = Space({"lr": lr, "solver": {"type": "categorical", "choices": ["adam", "sgd"]}})
        >>> space.dim, space.decode([0.5, 0.9])
        (2, {'lr': 0.01, 'solver': 'sgd'})
        >>> space.encode({"lr": 1e-4, "solver": "adam"})
        [0.0, 0.25]
    """

    def __init__(
        self,
        spec: Mapping[str, Any],
        rows: Sequence[Params] | None = None,
        constraints: Sequence[Constraint] = (),
    ) -> None:
        if not isinstance(spec, Mapping) or not spec:
            raise InputError(f"space: expected at least one named parameter, got {spec!r}")
        check_limit(len(spec), PARAMETERS, "parameters", "tune fewer at a time")
        for name in spec:
            if not isinstance(name, str):
                raise InputError(f"space: a name was read as {name!r}; put it in quotes")
        declared = {name: parse_parameter(entry, f"space.{name}") for name, entry in spec.items()}
        self.names = tuple(declared)
        #: Parents come before the parameters that depend on them.
        self.parameters = {name: declared[name] for name in _parents_first(declared)}
        #: The coordinates of the unit cube, in order.
        self.free = {name: p for name, p in self.parameters.items() if p.size > 1}
        self.dim = len(self.free)
        self.constraints = tuple(constraints)
        self._check_constraints()
        self.rows = self._allowed_rows(rows) if rows and constraints else rows
        self._conditions = {
            name: {parent: self._allowed(name, parent) for parent in p.when}
            for name, p in self.parameters.items()
            if p.when
        }
        self.defaults = {
            name: _coerce(p, p.default, f"space.{name}.default")
            for name, p in declared.items()
            if p.has_default
        }

    def _check_constraints(self) -> None:
        for constraint in self.constraints:
            for name in constraint.names:
                choices = getattr(self.parameters[name], "choices", ())
                if others := [choice for choice in choices if not isinstance(choice, int | float)]:
                    cause = f"{name} can be {others[0]!r}, which is no number"
                    raise InputError(f"constraints: {constraint.text}: {cause}")

    def _allowed_rows(self, rows: Sequence[Params]) -> list[Params]:
        broken = np.any([gap > 0 for gap in self._gaps(rows, measured=True)], axis=0)
        if broken.all():
            texts = " and ".join(dict.fromkeys(each.text for each in self.constraints))
            raise InputError(f"constraints: no row of the table keeps {texts}")
        return [row for row, out in zip(rows, broken, strict=True) if not out]

    def _gaps(self, settings: Sequence[Params], measured: bool) -> Iterator[Array]:
        """Floats that were ``measured``, and not suggested, may miss an equation slightly."""
        for constraint in self.constraints:
            values = {
                name: np.array([params.get(name, math.nan) for params in settings], float)
                for name in constraint.names
            }
            gap = constraint.gap(values)
            if measured and gap.any() and self._is_weighed(constraint):
                gap = np.where(constraint.is_within_weighing(values), 0.0, gap)
            yield gap

    def _is_weighed(self, constraint: Constraint) -> bool:
        """Whether it is an equation between amounts. Whole numbers are counted, and are exact."""
        kinds = (type(self.parameters[name].decode(0.5)) for name in constraint.names)
        return constraint.relation == "==" and float in kinds

    @cached_property
    def region(self) -> Region | None:
        """What the constraints leave of the cube; None without any, and for a table."""
        if not self.constraints or self.rows is not None:
            return None
        return Region(self.parameters, self.constraints, self._round)

    def broken(self, params: Params, measured: bool = False) -> Constraint | None:
        """The first constraint that a setting breaks. A table's rows were all ``measured``."""
        gaps = self._gaps([params], measured or self.rows is not None)
        return next((c for c, gap in zip(self.constraints, gaps, strict=True) if gap.any()), None)

    def contains(self, params: Params) -> bool:
        """Whether a checked setting, as it was run, keeps the ranges and the constraints."""
        return not self.why_outside(params)

    def why_outside(self, params: Params) -> str | None:
        """The range or the constraint that keeps ``contains`` from holding, with the numbers."""
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Range) and name in params:
                low, high = parameter.low, parameter.high
                if not low <= params[name] <= high:
                    return f"{name}={params[name]} is not in {low:g} to {high:g}"
        if not (constraint := self.broken(params, measured=True)):
            return None
        values = {name: np.array(params[name], float) for name in constraint.names}
        with np.errstate(all="ignore"):
            left, right = (evaluate(side, values) for side in (constraint.left, constraint.right))
        slack = f", and may be off by {WEIGHING:.0%}" * self._is_weighed(constraint)
        return f"{constraint.text} has {left:.10g} against {right:.10g}{slack}"

    def nearest(self, params: Params) -> Params:
        """A setting that is on every step and keeps every constraint: this one, or one close by."""
        if self.rows is not None:
            if not self.broken(params):
                return params
            return self.rows[int(self.row_distances(np.array(self.encode(params))).argmin())]
        stepped = {n: p.decode(p.encode(params[n])) for n, p in self._stepped if n in params}
        if self.region is None or not self.broken(params | stepped):
            return params | stepped
        units = np.nan_to_num([self.encode(params)], nan=0.5)
        return self.decode(self.snap(units)[0])

    @cached_property
    def _stepped(self) -> list[tuple[str, Parameter]]:
        return [(name, p) for name, p in self.free.items() if getattr(p, "step", None)]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``(count, dim)`` random points that keep the constraints, NaN where inactive.

        For settings: ``map(space.decode, space.sample(10, np.random.default_rng(0)))``. A table's
        settings are in ``rows`` instead.
        """
        if self.region:
            return self.region.sample(count, rng)
        return self._round(rng.random((count, self.dim)))

    def _allowed(self, name: str, parent: str) -> dict[str, Any]:
        where, values = f"space.{name}.when.{parent}", self.parameters[name].when[parent]
        if math.isinf(self.parameters[parent].size):
            raise InputError(f"{where}: a condition needs an int, ordinal or categorical parent")
        if not values:
            raise InputError(f"{where}: lists no value, so {name} could never be active")
        return {repr(v): v for v in (_coerce(self.parameters[parent], v, where) for v in values)}

    def to_dict(self) -> dict[str, Any]:
        """The mapping that builds this space again, spelt the same however it was typed."""
        spec = {
            name: self.parameters[name].model_dump(exclude_defaults=True)
            | ({"default": self.defaults[name]} if name in self.defaults else {})
            for name in self.names
        }
        return dict(json.loads(json.dumps(spec)))

    @cached_property
    def beyond_json(self) -> dict[str, Choice]:
        """The parameters with a choice that JSON would change: a tuple, or a dict with int keys."""
        return {
            name: p
            for name, p in self.parameters.items()
            if isinstance(p, Choice) and repr(json.loads(json.dumps(p.choices))) != repr(p.choices)
        }

    def from_json(self, params: Params) -> Params:
        """A stored setting, with each choice as it was given."""
        return params | {n: p.coerce(params[n]) for n, p in self.beyond_json.items() if n in params}

    def is_active(self, name: str, params: Params) -> bool:
        """Whether ``name`` applies, given the active values of its parents."""
        return name not in self._conditions or all(
            parent in params and repr(params[parent]) in allowed
            for parent, allowed in self._conditions[name].items()
        )

    def key(self, params: Params) -> Key:
        """Equal for two settings exactly when they are the same experiment."""
        return tuple([repr(params[name]) if name in params else None for name in self.names])

    def decode(self, units: Iterable[float]) -> Params:
        """The setting at ``dim`` coordinates from 0 to 1, without its inactive parameters.

        A coordinate beyond the cube gives the end of its range. Constraints are not applied: for
        those, ``snap`` the point first. For example, ``space.decode([0.5] * space.dim)``.
        """
        coordinates = dict(zip(self.free, units, strict=False))
        if len(coordinates) < self.dim:
            raise InputError(f"decode: expected {self.dim} coordinates, got {len(coordinates)}")
        params: Params = {}
        for name, parameter in self.parameters.items():
            if self.is_active(name, params):
                params[name] = parameter.decode(float(coordinates.get(name, 0.0)))
        return params

    def encode(self, params: Params) -> list[float]:
        """A setting's ``dim`` coordinates, in the order of ``free``; NaN where it is inactive.

        A discrete value gives the centre of its cell. For example, ``space.encode(trial.params)``.
        """
        return [p.encode(params[n]) if n in params else math.nan for n, p in self.free.items()]

    def snap(self, units: Array) -> Array:
        """The coordinates of the allowed setting nearest to each row of an ``(m, dim)`` array."""
        return self.region.repair(units) if self.region else self._round(units)

    def _round(self, units: Array) -> Array:
        """``encode(decode(u))`` for each row."""
        snapped = units.copy()
        columns = dict(zip(self.free, snapped.T, strict=True))
        for name, parameter in self.parameters.items():
            if name not in columns:
                columns[name] = np.full(len(units), parameter.encode(parameter.decode(0.0)))
            elif math.isfinite(parameter.size):
                columns[name][:] = parameter.snap(columns[name])
            for parent, allowed in self._conditions.get(name, {}).items():
                cells = [self.parameters[parent].encode(value) for value in allowed.values()]
                active = (np.abs(columns[parent][:, None] - cells) < 1e-12).any(axis=1)
                columns[name][~active] = np.nan
        return snapped

    def check(self, given: Mapping[str, Any], bounded: bool = True) -> Params:
        """A setting from outside, in the declared types and without its inactive parameters.

        Unless ``bounded``, a number may lie outside its range.
        """
        if not isinstance(given, Mapping):
            raise InputError(f"params: expected names and values, got {given!r:.80}")
        for name in given:
            if name not in self.parameters:
                raise InputError(f"unknown parameter {name!r}; {nearest(str(name), self.names)}")
        params: Params = {}
        for name, parameter in self.parameters.items():
            if not self.is_active(name, params):
                continue
            if name not in given and name in self.free:
                raise InputError(f"{name}: no value given")
            params[name] = _coerce(parameter, given.get(name, parameter.decode(0.0)), name, bounded)
        return params

    @cached_property
    def is_finite(self) -> bool:
        return self.rows is not None or all(math.isfinite(p.size) for p in self.free.values())

    @cached_property
    def row_units(self) -> Array:
        """The ``(len(rows), dim)`` coordinates of a table's settings."""
        return np.array([self.encode(row) for row in self.rows or ()])

    def row_distances(self, units: Array) -> Array:
        """The squared distance of each of a table's settings from a point of the cube."""
        return np.asarray(np.nansum((self.row_units - units) ** 2, axis=1))

    def settings(self) -> Iterator[Params]:
        """Every allowed setting, lazily. A continuous parameter stands at its centre.

        Where constraints leave a few settings of too many to sift, those that sampling meets.
        """
        if self.rows is not None:
            return iter(self.rows)
        if self.region and math.prod(p.size for p in self.free.values()) > _SIFTED:
            return map(self.decode, self.sample(_SIFTED, np.random.default_rng(0)))
        return (params for params in self._combinations() if not self.broken(params))

    def _combinations(self) -> Iterator[Params]:
        names = list(self.parameters)
        stack: list[tuple[int, Iterator[Params]]] = [(0, iter([{}]))]
        while stack:
            depth, partial = stack[-1]
            if (params := next(partial, None)) is None:
                stack.pop()
            elif depth == len(names):
                yield params
            else:
                stack.append((depth + 1, self._extend(params, names[depth])))

    def _extend(self, params: Params, name: str) -> Iterator[Params]:
        parameter = self.parameters[name]
        if not self.is_active(name, params):
            return iter([params])
        values = parameter.values() if math.isfinite(parameter.size) else [parameter.decode(0.5)]
        return (params | {name: value} for value in values)


def _coerce(parameter: Parameter, value: Any, where: str, bounded: bool = True) -> Any:
    try:
        return parameter.coerce(value, bounded)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _parents_first(declared: dict[str, Parameter]) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for name, parameter in declared.items():
        for parent in parameter.when:
            if parent not in declared:
                hint = nearest(parent, declared)
                raise InputError(f"space.{name}.when: unknown parameter {parent!r}; {hint}")
        sorter.add(name, *parameter.when)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = error.args[1]
        raise InputError(f"space.{cycle[0]}.when: a cycle, {' -> '.join(cycle)}") from None
