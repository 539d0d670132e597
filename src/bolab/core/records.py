"""The frozen records that pass from optimiser to objective to journal."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from bolab.core.errors import InputError
from bolab.core.space import Key, Params

Status = Literal["ok", "stopped", "partial", "failed", "timeout"]
#: How a report may stop its trial. A command runs on while bolab decides, so it is stopped only
#: ``if_running``, and its outcome tells whether it was.
Stopping = Literal["at_once", "if_running", "never"]

#: The ``origin`` of an earlier result, which costs none of the budget.
HISTORY = "history"
#: The ``origin`` of a first trial that was given the user's defaults.
DEFAULT = "default"
#: The ``origin`` of a setting that the user asked to have tried.
ENQUEUED = "enqueued"
#: The ``origin`` of the best setting of another task, which is run again on today's, to its end.
RERUN = "rerun"
#: The ``origin`` of a related search's best setting, for an optimiser that has no other use for it.
RELATED = "related"
#: The origins of a confirmation's runs: those that choose its winner, and those that measure it.
RUNOFF, CONFIRM = CONFIRMATION = "runoff", "confirm"
#: The start of the ``code`` of a result that came from another task.
ELSEWHERE = "elsewhere:"
#: A trial of the design that every optimiser of a study starts with. It is never stopped early.
SHARED = "shared"
#: The ``origin`` of a random point that stood in for a failed model step.
FALLBACK = "fallback"
#: The origins that only an optimiser with a model gives.
MODEL_BASED = ("initial", "portfolio", "model", "peer", FALLBACK)
#: The ``origin`` of an evaluation off the clock, which is never a row of ``trials``.
SCORING = "scoring"
#: The metric by which a result states the standard error of its value.
STANDARD_ERROR = "standard_error"


@dataclass(frozen=True, slots=True)
class Prediction:
    """What a model expects of a result: its median and its 95% band, in the user's units."""

    median: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Suggestion:
    """What an optimiser wants to run next, as in ``Suggestion({"x": 0.5}, origin="model")``.

    Args:
        fidelity: None asks for the full fidelity.
        origin: Why this setting: ``random``, ``initial``, ``model``, ``promoted``, ...
        state: JSON data that is journalled, for its author to read back from ``Trial.state``.
    """

    params: Params
    fidelity: float | None = None
    origin: str = "search"
    state: dict[str, Any] | None = None
    prediction: Prediction | None = None


@dataclass(frozen=True, slots=True)
class Trial:
    """One evaluation of one setting at one fidelity.

    The trial of a ``Result`` is what was really run, which may differ from what was asked for: one
    that was stopped has the fidelity that it reached, and the cost of that.

    Attributes:
        params: The active parameters by name; ``key`` is the same setting in a hashable form.
        cost: In full evaluations.
        start: The fidelity that a resumable objective continues from.
        repeat: How often this setting was asked for at this fidelity before.
        overhead: Seconds that the optimiser took to suggest it; ``overhead_cpu`` is its CPU time.
        imported: It is an earlier result, which is off the budget and off the clock.
        outside: Its setting is not in today's space, as with a row beyond the bounds.
        other_task: Its result was measured by other code or data than today's.
    """

    id: int
    params: Params
    fidelity: float | None
    key: Key
    origin: str
    cost: float = 1.0
    start: float | None = None
    repeat: int = 0
    overhead: float = 0.0
    state: dict[str, Any] | None = None
    prediction: Prediction | None = None
    imported: bool = False
    outside: bool = False
    other_task: bool = False
    overhead_cpu: float | None = None

    @property
    def advisory(self) -> bool:
        """Whether it only informs a model, and is never the answer."""
        return self.outside or self.other_task

    @property
    def charge(self) -> float:
        """What it takes of the budget."""
        return 0.0 if self.origin in CONFIRMATION else self.cost

    @property
    def cause(self) -> str:
        """Why a random point stood in, for a trial whose ``origin`` is ``FALLBACK``."""
        return str((self.state or {}).get("error", "it offered no new setting"))

    def seed(self, run_seed: int) -> int:
        """32 bits that are the same whichever optimiser asks for this setting, and whenever."""
        text = repr((run_seed, self.key, self.repeat)).encode()
        return int.from_bytes(hashlib.blake2s(text, digest_size=4).digest())


def as_number(value: Any) -> float | None:
    """A number of any library as a float, and None for anything else."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    return float(value) if isinstance(value, float | Real) else None


@dataclass(frozen=True, slots=True)
class Outcome:
    """What an evaluation gave.

    ``value`` is that of the first goal. It is finite when ``status`` is ok or stopped, and None
    otherwise: None, NaN and the infinities make the outcome a failure. A partial outcome is an
    experiment of which only some ``metrics`` were measured. They inform a model, but without a
    value it is never the answer.

    Attributes:
        seconds: How long it took. None leaves the measuring to bolab.
        declared: ``seconds`` was given, not measured, so it may decide the order of results.
        metrics: Every finite number that the evaluation gave a name.
        reached: The step of the report that ended the trial, early or not.
        source: The history file or the sheet's row that it was read from.
    """

    value: float | None
    status: Status = "ok"
    error: str | None = None
    seconds: float | None = None
    declared: bool = False
    metrics: Mapping[str, float] = field(default_factory=dict)
    reached: float | None = None
    source: str | None = None

    def __post_init__(self) -> None:
        number = as_number(self.value)
        if number is None and self.value is not None:
            shape = getattr(self.value, "shape", None)
            got = repr(self.value)[:80] if shape is None else f"an array of shape {tuple(shape)}"
            raise InputError(f"a trial's value must be one number, got {got}")
        if self.status in ("ok", "stopped") and (number is None or not math.isfinite(number)):
            object.__setattr__(self, "status", "failed")
            object.__setattr__(self, "error", self.error or f"the value was {number}")
        object.__setattr__(self, "value", number if self.status in ("ok", "stopped") else None)

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "timeout")


@dataclass(frozen=True, slots=True)
class Progress:
    """What a running trial says of itself: its outcome, were it to end at this ``step``.

    The step is in the fidelity's units, and ``outcome.seconds`` counts from the trial's start.
    """

    step: float
    outcome: Outcome
    stopping: Stopping = "at_once"

    def is_ended_by(self, go_on: bool) -> bool:
        """Whether, after this answer, the trial has its result."""
        return not go_on and self.stopping != "if_running"


@dataclass(frozen=True, slots=True)
class Report:
    """A trial's named numbers part of the way through it, as the journal keeps them.

    The report that ends a trial is kept as its ``Result`` instead.
    """

    trial: int
    step: float
    #: That of the first goal.
    value: float
    #: A further goal or a limited metric keeps its latest value. Until it has one, it is absent.
    metrics: Mapping[str, float] = field(default_factory=dict)
    #: Since the trial began.
    seconds: float | None = None
    #: As for an ``Outcome``: ``seconds`` was recorded or declared, not measured.
    declared: bool = False

    @classmethod
    def of(cls, trial: int, step: float, outcome: Outcome) -> "Report":
        assert outcome.value is not None
        return cls(trial, step, outcome.value, outcome.metrics, outcome.seconds, outcome.declared)


@dataclass(frozen=True, slots=True)
class Result:
    """A finished trial, as in ``result.trial.params`` and ``result.outcome.value``."""

    trial: Trial
    outcome: Outcome
    #: The version of the task that gave it, where that may change within a search.
    code: str | None = None
    #: Seconds that the optimiser took to decide on the trial's reports, and the processor's.
    overhead: float = 0.0
    overhead_cpu: float = 0.0


@dataclass(frozen=True, slots=True)
class Incumbent:
    """A leading setting, such as a search's answer.

    Attributes:
        value: The mean of its ``runs`` results, the first of which came from ``trial``.
        confirmed: Those runs were fresh ones, which had no say in choosing it.
        standard_error: The true mean lies within 1.96 of these from ``value`` 19 times in 20. It
            is a model's view until confirmed, and None without evidence of noise.
        estimate: The true mean and its 95% interval, from the fresh runs or else by the model.
    """

    params: Params
    value: float
    fidelity: float | None
    trial: int
    metrics: Mapping[str, float] = field(default_factory=dict)
    runs: int = 1
    confirmed: bool = False
    standard_error: float | None = None
    estimate: Prediction | None = None


@dataclass(frozen=True, slots=True)
class Score:
    """A setting's worth at full fidelity and without noise, found off the clock."""

    quality: float | None
    test_quality: float | None = None
