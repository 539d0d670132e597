"""The kinds of parameter, each with a map to and from the unit interval.

A discrete value owns a cell of the interval, so a uniform draw reaches both ends.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, FiniteFloat, JsonValue, field_validator, model_validator
from pydantic_core import to_jsonable_python

from bolab.core.errors import InputError, nearest, validated

Array = NDArray[np.float64]

#: Two floats this close, relatively, are one number: it covers a trip through float32.
_ROUNDING = 2e-7


def plain(value: object) -> Any:
    """Tuples, ranges and NumPy values as the JSON data that a journal gives back."""

    def unwrap(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise InputError(f"expected a number, text, true, false, null or a list, got {item!r}")
        return item.tolist()

    return to_jsonable_python(list(value) if isinstance(value, range) else value, fallback=unwrap)


class Declared(BaseModel):
    """The keys that every kind of parameter takes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    when: dict[str, list[JsonValue]] = {}
    default: JsonValue = None

    @field_validator("when", mode="before")
    @classmethod
    def _as_lists(cls, when: Any) -> Any:
        if not isinstance(when, Mapping):
            return when
        return {name: v if isinstance(v, list) else [v] for name, v in plain(dict(when)).items()}

    @property
    def has_default(self) -> bool:
        return "default" in self.model_fields_set


class Range(Declared):
    """A float or an integer between two bounds, on a linear or a log scale."""

    type: Literal["float", "int"]
    low: FiniteFloat
    high: FiniteFloat
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low:g}) is above high ({self.high:g}); swap them")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range needs low > 0, got {self.low:g}")
        if self.type == "int" and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError(f"an int needs whole bounds, got {self.low:g} and {self.high:g}")
        # Past this, a float no longer holds the halves between whole numbers.
        if self.type == "int" and max(-self.low, self.high) > 1e15:
            raise ValueError("an int needs bounds within 1e15 of zero; narrow it, or use a float")
        if not math.isfinite(self.high - self.low):
            raise ValueError("the range is too wide for a float")
        return self

    @cached_property
    def size(self) -> float:
        if self.type == "int" or self.low == self.high:
            return self.high - self.low + 1
        return math.inf

    @cached_property
    def _axis(self) -> tuple[float, float]:
        """Start and width of the scaled axis that the unit interval covers."""
        margin = 0.5 if self.type == "int" else 0.0
        start, end = self.low - margin, self.high + margin
        if self.log:
            start, end = math.log(start), math.log(end)
        return start, (end - start) or 1.0

    def values(self) -> Sequence[Any]:
        """Every value, where ``size`` is finite."""
        return range(int(self.low), int(self.high) + 1) if self.type == "int" else [self.low]

    def decode(self, unit: float) -> Any:
        start, width = self._axis
        value = math.exp(start + unit * width) if self.log else start + unit * width
        # exp(log(x)) can miss x by a rounding error on either side.
        value = self.low if unit <= 0 else self.high if unit >= 1 else value
        value = min(max(value, self.low), self.high)
        return round(value) if self.type == "int" else value

    def encode(self, value: Any) -> float:
        start, width = self._axis
        return float(((math.log(value) if self.log else value) - start) / width)

    def snap(self, units: Array) -> Array:
        """``encode(decode(u))`` for a whole column."""
        if self.type == "float":
            return units
        start, width = self._axis
        scaled = start + units * width
        whole = np.rint(np.exp(scaled) if self.log else scaled).clip(self.low, self.high)
        return np.asarray(((np.log(whole) if self.log else whole) - start) / width)

    def coerce(self, value: Any, bounded: bool = True) -> Any:
        """The declared type for a value from outside, such as ``3`` for ``"3.0"``."""
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"expected a number, got {value!r}") from None
        if self.type == "int" and not number.is_integer():
            raise InputError(f"expected a whole number, got {value}")
        inside = min(max(number, self.low), self.high)
        if not math.isclose(number, inside, rel_tol=0 if self.type == "int" else _ROUNDING):
            if bounded or not math.isfinite(number) or (self.log and number <= 0):
                raise InputError(f"{value} is outside {self.low:g} to {self.high:g}")
            inside = number
        return int(inside) if self.type == "int" else inside


class Choice(Declared):
    """One of a list of values, which is in order for an ordinal."""

    type: Literal["ordinal", "categorical"]
    choices: list[JsonValue]

    @field_validator("choices", mode="before")
    @classmethod
    def _as_data(cls, choices: Any) -> Any:
        return plain(choices)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.choices:
            raise ValueError("choices is empty; give at least one")
        if len(self._index) < len(self.choices):
            twice = next(c for i, c in enumerate(self.choices) if self._index[repr(c)] != i)
            raise ValueError(f"the choice {twice!r} is listed twice")
        return self

    @cached_property
    def size(self) -> float:
        return len(self.choices)

    @cached_property
    def _index(self) -> dict[str, int]:
        # By repr, because Python holds True, 1 and 1.0 to be equal, and lists have no hash.
        return {repr(choice): i for i, choice in enumerate(self.choices)}

    def values(self) -> Sequence[Any]:
        return self.choices

    def decode(self, unit: float) -> Any:
        return self.choices[min(max(int(unit * self.size), 0), len(self.choices) - 1)]

    def encode(self, value: Any) -> float:
        return (self._index[repr(value)] + 0.5) / self.size

    def snap(self, units: Array) -> Array:
        return np.asarray((np.floor(units * self.size).clip(0, self.size - 1) + 0.5) / self.size)

    def coerce(self, value: Any, bounded: bool = True) -> Any:
        """The listed choice that a value from outside equals, such as ``16`` for ``16.0``."""
        if repr(value) in self._index or repr(value := plain(value)) in self._index:
            return self.choices[self._index[repr(value)]]
        with suppress(ValueError):
            return self.choices[self.choices.index(value)]
        if isinstance(value, float):
            numbers: list[Any] = [choice for choice in self.choices if type(choice) in (int, float)]
            close = [n for n in numbers if math.isclose(value, n, rel_tol=_ROUNDING)]
            if len(close) == 1:
                return close[0]
        hint = nearest(str(value), map(repr, self.choices))
        raise InputError(f"{value!r} is not one of the choices; {hint}")


Parameter = Range | Choice

_KINDS: dict[str, type[Range] | type[Choice]] = {
    "float": Range,
    "int": Range,
    "ordinal": Choice,
    "categorical": Choice,
}


def parse_parameter(spec: object, where: str) -> Parameter:
    if not isinstance(spec, Mapping) or "type" not in spec:
        example = "{type: float, low: 0, high: 1}"
        raise InputError(f"{where}: needs a type, as in {example}; got {spec!r}")
    kind = str(spec["type"])
    if kind not in _KINDS:
        raise InputError(f"{where}: unknown type {kind!r}; {nearest(kind, _KINDS)}")
    return validated(_KINDS[kind], spec, where)
