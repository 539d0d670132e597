"""The frozen records that pass from optimiser to objective to journal."""

import hashlib
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from bolab.core.errors import InputError
from bolab.core.space import Key, Params

Status = Literal["ok", "failed", "timeout"]

#: The ``origin`` of an earlier result, which costs none of the budget.
HISTORY = "history"
#: The ``origin`` of a random point that stood in for a failed model step.
FALLBACK = "fallback"
#: The ``origin`` of an evaluation off the clock, which is never a row of ``trials``.
SCORING = "scoring"


@dataclass(frozen=True, slots=True)
class Prediction:
    """What a model expected of a trial before it ran."""

    #: The median and the 95% band of the observation, in the user's units.
    median: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Suggestion:
    params: Params
    #: None asks for the full fidelity.
    fidelity: float | None = None
    #: Why this setting: ``random``, ``initial``, ``model``, ``promoted``, ``fallback``, ...
    origin: str = "search"
    #: JSON data that is journalled, for its author to read back from ``Trial.state``.
    state: dict[str, Any] | None = None
    prediction: Prediction | None = None


@dataclass(frozen=True, slots=True)
class Trial:
    """One evaluation of one setting at one fidelity."""

    id: int
    params: Params
    fidelity: float | None
    key: Key
    origin: str
    #: In full evaluations.
    cost: float = 1.0
    #: The fidelity that a resumable objective continues from.
    start: float | None = None
    #: How often this setting was asked for at this fidelity before.
    repeat: int = 0
    #: Seconds that the optimiser took to suggest it.
    overhead: float = 0.0
    state: dict[str, Any] | None = None
    prediction: Prediction | None = None

    def seed(self, run_seed: int) -> int:
        """32 bits that are the same whichever optimiser asks for this setting, and whenever."""
        text = repr((run_seed, self.key, self.repeat)).encode()
        return int.from_bytes(hashlib.blake2s(text, digest_size=4).digest())


@dataclass(frozen=True, slots=True)
class Outcome:
    """What an evaluation gave. ``value`` is finite when ``status`` is ok, and None otherwise."""

    value: float | None
    status: Status = "ok"
    error: str | None = None
    #: How long it took. None leaves the measuring to the caller.
    seconds: float | None = None
    #: ``seconds`` was recorded or declared, not measured, so it may decide the order of results.
    declared: bool = False

    @classmethod
    def of(cls, value: Any, seconds: float | None = None, declared: bool = False) -> "Outcome":
        """From a number of any library. None, NaN and the infinities mark a failure."""
        if getattr(value, "shape", None) == ():
            value = value.item()
        if value is not None and not isinstance(value, float | Real):
            shape = getattr(value, "shape", None)
            got = repr(value)[:80] if shape is None else f"an array of shape {tuple(shape)}"
            raise InputError(f"a trial's value must be one number, got {got}")
        if value is None or not math.isfinite(value):
            return cls(None, "failed", f"the value was {value}", seconds, declared)
        return cls(float(value), "ok", None, seconds, declared)


@dataclass(frozen=True, slots=True)
class Result:
    trial: Trial
    outcome: Outcome
    #: The version of the objective's code, where it may change within a search.
    code: str | None = None


@dataclass(frozen=True, slots=True)
class Incumbent:
    """The best setting so far; ``value`` averages its repeats, of which ``trial`` is the first."""

    params: Params
    value: float
    fidelity: float | None
    trial: int


@dataclass(frozen=True, slots=True)
class Score:
    """A setting's worth at full fidelity and without noise, found off the clock."""

    quality: float | None
    test_quality: float | None = None
