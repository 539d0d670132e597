"""A search space: named parameters, the conditions between them, and the unit cube over them.

Searchers work in ``[0, 1]^dim``, with one coordinate for each parameter that is not a constant.
An inactive parameter is NaN there, and absent from a setting.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from bolab.core.errors import InputError, nearest
from bolab.core.limits import PARAMETERS, check_limit
from bolab.core.parameters import Array, Parameter, parse_parameter

Params = dict[str, Any]
Key = tuple[str | None, ...]


class Space:
    """Validates the mapping of a problem file. ``rows`` narrows it to the settings of a table."""

    def __init__(self, spec: Mapping[str, Any], rows: Sequence[Params] | None = None) -> None:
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
        self.rows = rows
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

    def _allowed(self, name: str, parent: str) -> dict[str, Any]:
        where, values = f"space.{name}.when.{parent}", self.parameters[name].when[parent]
        if math.isinf(self.parameters[parent].size):
            raise InputError(f"{where}: a condition needs an int, ordinal or categorical parent")
        if not values:
            raise InputError(f"{where}: lists no value, so {name} could never be active")
        return {repr(v): v for v in (_coerce(self.parameters[parent], v, where) for v in values)}

    def to_dict(self) -> dict[str, Any]:
        """The mapping that builds this space again, spelt the same however it was typed."""
        return {
            name: self.parameters[name].model_dump(exclude_defaults=True)
            | ({"default": self.defaults[name]} if name in self.defaults else {})
            for name in self.names
        }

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
        coordinates = iter(units)
        params: Params = {}
        for name, parameter in self.parameters.items():
            unit = float(next(coordinates)) if name in self.free else 0.0
            if self.is_active(name, params):
                params[name] = parameter.decode(unit)
        return params

    def encode(self, params: Params) -> list[float]:
        return [p.encode(params[n]) if n in params else math.nan for n, p in self.free.items()]

    def snap(self, units: Array) -> Array:
        """``encode(decode(u))`` for each row of an ``(m, dim)`` array."""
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

    def settings(self) -> Iterator[Params]:
        """Every setting, lazily. A continuous parameter stands at its centre."""
        if self.rows is not None:
            yield from self.rows
            return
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
