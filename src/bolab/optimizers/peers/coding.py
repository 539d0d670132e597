"""A space in the terms that every peer accepts: plain names, numbers, and positions for choices."""

from collections.abc import Callable
from typing import Any

from bolab.core.errors import UnsupportedError
from bolab.core.parameters import Choice, Parameter
from bolab.core.space import Params, Space


class Coding:
    """Leaves constants out. Users' names and choices may hold what a peer refuses."""

    def __init__(self, space: Space) -> None:
        if not space.dim:
            raise UnsupportedError("every parameter is a constant, so a peer has nothing to search")
        self._space = space
        self._aliases = {name: f"x{axis:03}" for axis, name in enumerate(space.free)}
        #: By alias, parents first.
        self.parameters = {self._aliases[name]: p for name, p in space.free.items()}

    def conditions(self, alias: str) -> dict[str, list[int]]:
        """The codes of each parent that make a parameter active."""
        return {
            self._aliases[name]: sorted({_code(parent, parent.coerce(v)) for v in values})
            for name, values in self.parameters[alias].when.items()
            if (parent := self._space.free.get(name))
        }

    def encode(self, params: Params) -> dict[str, Any]:
        free = self._space.free
        return {self._aliases[n]: _code(p, params[n]) for n, p in free.items() if n in params}

    def centre(self) -> dict[str, Any]:
        """A code for every parameter, to stand in for the inactive ones."""
        return {alias: _code(p, p.decode(0.5)) for alias, p in self.parameters.items()}

    def decode(self, code: Callable[[str], Any]) -> Params:
        """Asks ``code`` for the active parameters only, parents first."""
        params: Params = {}
        for name, parameter in self._space.parameters.items():
            if not self._space.is_active(name, params):
                continue
            if name not in self._aliases:
                params[name] = parameter.decode(0.0)
            elif isinstance(parameter, Choice):
                params[name] = parameter.choices[int(code(self._aliases[name]))]
            else:
                inside = min(max(code(self._aliases[name]), parameter.low), parameter.high)
                params[name] = parameter.coerce(inside)
        return params


def _code(parameter: Parameter, value: Any) -> Any:
    return int(parameter.encode(value) * parameter.size) if isinstance(parameter, Choice) else value


def require_ordered(space: Space, name: str) -> None:
    """For a peer that moves through the unit cube, where integers and ordinals are rounded."""
    for parameter in Coding(space).parameters.values():
        if parameter.when or (parameter.type == "categorical" and parameter.size > 2):
            kind = "conditions" if parameter.when else "categoricals of more than two choices"
            raise UnsupportedError(f"{name} searches ordered ranges only, and takes no {kind}")
