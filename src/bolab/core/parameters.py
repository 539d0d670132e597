"""The kinds of parameter, each with a map to and from the unit interval.

A discrete value owns a cell of the interval, so a uniform draw reaches both ends.
"""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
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


def as_given(value: object) -> Any:
    """As ``plain``, but tuples stay tuples, and the keys of a dict keep their types."""
    if isinstance(value, dict):
        if any(isinstance(key, tuple) for key in value):
            raise InputError(f"the keys of a dict must be numbers or text, got {value!r}")
        return {plain(key): as_given(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(as_given, value))
    return plain(value)


class Declared(BaseModel):
    """The keys that every kind of parameter takes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    when: dict[str, list[JsonValue]] = {}
    default: Any = None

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
    """A float or an integer between two bounds, on a linear or a log scale.

    With a ``step``, its values are ``low``, ``low + step`` and so on, as far as ``high``.
    """

    type: Literal["float", "int"]
    low: FiniteFloat
    high: FiniteFloat
    log: bool = False
    step: FiniteFloat | None = None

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
        if self.step is not None and self.step <= 0:
            raise ValueError(f"step must be above 0, got {self.step:g}")
        if self.step and self.type == "int" and not self.step.is_integer():
            raise ValueError(f"an int needs a whole step, got {self.step:g}")
        if self.step and max(-self.low, self.high) > 1e15 * self.step:
            raise ValueError(f"a step of {self.step:g} is too fine for this range; leave it out")
        if self.step and self.size == 1 and self.low < self.high:
            raise ValueError(f"step ({self.step:g}) is wider than the range")
        return self

    @cached_property
    def grain(self) -> float:
        """The distance between neighbouring values; 0 for a float without a step."""
        return self.step or float(self.type == "int")

    @cached_property
    def size(self) -> float:
        if not self.grain:
            return 1 if self.low == self.high else math.inf
        low, high, grain = (Decimal(repr(n)) for n in (self.low, self.high, self.grain))
        return math.floor((high - low) / grain + Decimal("1e-9")) + 1

    @cached_property
    def _decimals(self) -> int:
        """As many as were typed, so that three steps of 0.1 give 0.3."""
        typed = (Decimal(repr(number)).normalize() for number in (self.low, self.grain))
        return max(0, *(-int(number.as_tuple().exponent) for number in typed))

    def _nth(self, index: Any) -> Any:
        value = self.low + index * self.grain
        return np.minimum(np.round(value, self._decimals), self.high) if self.step else value

    @cached_property
    def _axis(self) -> tuple[float, float]:
        """Start and width of the scaled axis that the unit interval covers."""
        top = float(self._nth(self.size - 1)) if self.grain else self.high
        start, end = self.low - self.grain / 2, top + self.grain / 2
        if self.log:
            start, end = math.log(max(start, self.low / 2)), math.log(end)
        return start, (end - start) or 1.0

    def values(self) -> Sequence[Any]:
        """Every value, where ``size`` is finite."""
        if self.type == "int":
            return range(int(self.low), int(self.high) + 1, int(self.grain))
        return [float(self._nth(index)) for index in range(int(self.size))]

    def decode(self, unit: float) -> Any:
        start, width = self._axis
        value = math.exp(start + unit * width) if self.log else start + unit * width
        # exp(log(x)) can miss x by a rounding error, and make 0.010000000000000004 of 0.01.
        if math.isclose(value, short := float(f"{value:.6g}"), rel_tol=1e-14):
            value = short
        value = self.low if unit <= 0 else self.high if unit >= 1 else value
        value = min(max(value, self.low), self.high)
        if self.step:
            value = float(self._nth(min(round((value - self.low) / self.step), self.size - 1)))
        return round(value) if self.type == "int" else value

    def encode(self, value: Any) -> float:
        start, width = self._axis
        return float(((math.log(value) if self.log else value) - start) / width)

    def numbers(self, units: Array) -> Array:
        """``decode`` for a whole column; NaN stays NaN."""
        start, width = self._axis
        values = np.exp(start + units * width) if self.log else start + units * width
        values = values.clip(self.low, self.high)
        if self.step:
            values = self._nth(np.minimum(np.rint((values - self.low) / self.step), self.size - 1))
        return np.rint(values) if self.type == "int" else values

    def units(self, values: Array) -> Array:
        """``encode`` for a whole column, with values outside the range moved to its ends."""
        start, width = self._axis
        inside = values.clip(self.low, self.high)
        return np.asarray(((np.log(inside) if self.log else inside) - start) / width)

    def snap(self, units: Array) -> Array:
        """``encode(decode(u))`` for a whole column."""
        return self.units(self.numbers(units)) if self.grain else units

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
    choices: list[Any]

    @field_validator("choices", mode="before")
    @classmethod
    def _as_data(cls, choices: Any) -> Any:
        return as_given(list(choices) if isinstance(choices, tuple) else choices)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.choices:
            raise ValueError("choices is empty; give at least one")
        if len(self._stored) < len(self.choices):
            twice = next(c for i, c in enumerate(self.choices) if self._stored[json.dumps(c)] != i)
            raise ValueError(f"the choice {twice!r} is listed twice")
        return self

    @cached_property
    def size(self) -> float:
        return len(self.choices)

    @cached_property
    def _index(self) -> dict[str, int]:
        # By repr, because Python holds True, 1 and 1.0 to be equal, and lists have no hash.
        return {repr(choice): i for i, choice in enumerate(self.choices)}

    @cached_property
    def _stored(self) -> dict[str, int]:
        """By JSON, in which a tuple is a list and every key is text."""
        return {json.dumps(choice): i for i, choice in enumerate(self.choices)}

    def values(self) -> Sequence[Any]:
        return self.choices

    def numbers(self, units: Array) -> Array:
        """``decode`` for a whole column, where the choices are numbers; NaN stays NaN."""
        index = (np.nan_to_num(units) * self.size).astype(int).clip(0, len(self.choices) - 1)
        return np.where(np.isnan(units), np.nan, np.array(self.choices, dtype=float)[index])

    def decode(self, unit: float) -> Any:
        return self.choices[min(max(int(unit * self.size), 0), len(self.choices) - 1)]

    def encode(self, value: Any) -> float:
        return (self._index[repr(value)] + 0.5) / self.size

    def snap(self, units: Array) -> Array:
        return np.asarray((np.floor(units * self.size).clip(0, self.size - 1) + 0.5) / self.size)

    def coerce(self, value: Any, bounded: bool = True) -> Any:
        """The listed choice that a value from outside equals, such as ``16`` for ``16.0``."""
        if repr(value) in self._index:
            return self.choices[self._index[repr(value)]]
        if (stored := json.dumps(value := as_given(value))) in self._stored:
            return self.choices[self._stored[stored]]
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
