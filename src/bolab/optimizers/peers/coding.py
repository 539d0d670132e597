"""A space in the plain terms that a peer can read."""

from collections.abc import Callable
from typing import Any

from bolab.core.constraints import Constraint
from bolab.core.errors import UnsupportedError
from bolab.core.parameters import Choice, Parameter, Range
from bolab.core.space import Params, Space


class Coding:
    """A space as plain names, numbers, and positions for choices, since peers refuse much else.

    Constants are left out. A range with a step is the number of steps from its low end, unless
    its scale is logarithmic.
    """

    def __init__(self, space: Space) -> None:
        if not space.dim:
            raise UnsupportedError("every parameter is a constant, so a peer has nothing to search")
        self._space = space
        self._aliases = {name: f"x{axis:03}" for axis, name in enumerate(space.free)}
        #: By alias, parents first.
        self.parameters = {self._aliases[name]: _coded(p) for name, p in space.free.items()}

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

    def linear(self, constraint: Constraint) -> tuple[dict[str, float], float] | None:
        """A constraint's weights and constant in terms of the codes, if it is linear in them."""
        if (form := constraint.linear()) is None:
            return None
        weights, constant = {}, form[1]
        for name, weight in form[0].items():
            parameter = self._space.parameters[name]
            if name not in self._aliases and not parameter.when:
                constant += weight * parameter.decode(0.0)
            elif isinstance(parameter, Choice) or parameter.log or parameter.when:
                return None
            elif _is_counted(parameter):
                constant += weight * parameter.low
                weights[self._aliases[name]] = weight * parameter.grain
            else:
                weights[self._aliases[name]] = weight
        return weights, constant

    def centre(self) -> dict[str, Any]:
        """A code for every parameter, to stand in for the inactive ones."""
        return self.encode({name: p.decode(0.5) for name, p in self._space.free.items()})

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
            elif _is_counted(parameter):
                value = parameter.low + round(code(self._aliases[name])) * parameter.grain
                params[name] = parameter.decode(parameter.encode(value))
            else:
                inside = min(max(code(self._aliases[name]), parameter.low), parameter.high)
                params[name] = parameter.coerce(inside)
        return params


def _is_counted(parameter: Parameter) -> bool:
    return isinstance(parameter, Range) and bool(parameter.step) and not parameter.log


def _coded(parameter: Parameter) -> Parameter:
    if not _is_counted(parameter):
        return parameter
    return Range(type="int", low=0, high=parameter.size - 1, when=parameter.when)


def _code(parameter: Parameter, value: Any) -> Any:
    if isinstance(parameter, Choice):
        return int(parameter.encode(value) * parameter.size)
    return round((value - parameter.low) / parameter.grain) if _is_counted(parameter) else value


def require_ordered(space: Space, name: str) -> None:
    """For a peer that moves through the unit cube, where integers and ordinals are rounded."""
    for parameter in Coding(space).parameters.values():
        if parameter.when or (parameter.type == "categorical" and parameter.size > 2):
            kind = "conditions" if parameter.when else "categoricals of more than two choices"
            raise UnsupportedError(f"{name} searches ordered ranges only, and takes no {kind}")


def configuration_space(coding: Coding, seed: int) -> Any:
    """The space as SMAC and DEHB read it."""
    import ConfigSpace  # installed with those two only

    space = ConfigSpace.ConfigurationSpace(seed=seed)
    added: list[Any] = []
    for alias, p in coding.parameters.items():
        if isinstance(p, Choice):
            codes = list(range(len(p.choices)))
            added.append(ConfigSpace.Categorical(alias, codes, ordered=p.type == "ordinal"))
        elif p.type == "int":
            added.append(ConfigSpace.Integer(alias, (int(p.low), int(p.high)), log=p.log))
        else:
            added.append(ConfigSpace.Float(alias, (p.low, p.high), log=p.log))
    space.add(added)
    for alias in coding.parameters:
        parts = [
            ConfigSpace.InCondition(space[alias], space[parent], codes)
            for parent, codes in coding.conditions(alias).items()
        ]
        if parts:
            space.add(ConfigSpace.AndConjunction(*parts) if len(parts) > 1 else parts[0])
    return space
