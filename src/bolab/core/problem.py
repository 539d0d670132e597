"""What is known of an objective before any trial."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bolab.core.constraints import Limit, parse_constraints
from bolab.core.errors import InputError, nearest, validated
from bolab.core.limits import GOALS, check_limit
from bolab.core.records import Incumbent, Outcome, Report, as_number
from bolab.core.space import Params, Space

DIRECTIONS = ("minimize", "maximize")
#: Whatever has a value and named metrics.
Measured = Outcome | Report | Incumbent


class Fidelity(BaseModel):
    """The setting that makes a trial cheaper, such as its epochs. Whole bounds mean whole values.

    Attributes:
        resumable: A longer run goes on from a shorter one's checkpoint.
        reports: A trial reports its value as it goes, and may be stopped.
        levels: The only values there are, as in a table.
        startup_share: The share of a full run's time that a run pays whatever its length. By
            default a search learns it, and a study takes it for 0.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    low: int | float
    high: int | float
    resumable: bool = False
    reports: bool = False
    levels: tuple[int | float, ...] | None = None
    startup_share: float | None = Field(default=None, ge=0, lt=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < self.low <= self.high:
            raise ValueError(f"needs 0 < low <= high, got {self.low} and {self.high}")
        if self.levels and (min(self.levels), max(self.levels)) != (self.low, self.high):
            raise ValueError(f"levels must run from low ({self.low}) to high ({self.high})")
        return self

    def snap(self, value: float) -> float:
        """The nearest fidelity that can be run."""
        if self.levels:
            return min(self.levels, key=lambda level: abs(level - value))
        inside = min(max(value, self.low), self.high)
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        return round(inside) if whole else float(inside)

    def check(self, value: object) -> float:
        """A fidelity that a user gave, which must be one that can be run."""
        level = as_number(value)
        if level and math.isfinite(level) and math.isclose(self.snap(level), level, rel_tol=1e-6):
            return self.snap(level)
        raise InputError(f"{value!r} is not a value of {self.name} ({self.low:g} to {self.high:g})")


def parse_fidelity(spec: object) -> Fidelity | None:
    return None if spec is None else validated(Fidelity, spec, "fidelity")


@dataclass(frozen=True)
class Goal:
    metric: str
    direction: str

    def __post_init__(self) -> None:
        if self.direction not in DIRECTIONS:
            hint = nearest(str(self.direction), DIRECTIONS)
            raise InputError(f"direction: unknown direction {self.direction!r}; {hint}")

    @property
    def sign(self) -> int:
        """``sign * value`` is a loss: lower is better."""
        return 1 if self.direction == "minimize" else -1


@dataclass(frozen=True)
class Problem:
    """A space, and what is wanted of it. ``goals`` and ``metrics`` list all that a trial measures.

    Args:
        direction: ``"minimize"`` or ``"maximize"``, for the first goal, whose name is ``metric``.
        noisy: Whether repeats of a setting give different values.
        optimum: The best possible quality, for regret; with several goals, the greatest
            hypervolume from the ``reference_point``. Optimisers see neither of the two.
        sources: The code and data files whose contents define the objective.
        limits: Bounds that metrics must keep.
        take: Which of a run's scores is its result: the ``"last"`` or the ``"best"``.

    Example:
        >>> problem = Problem(Space({"x": {"type": "float", "low": 0, "high": 1}}), "maximize")
        >>> problem.sign * 0.9  # as a loss
        -0.9
    """

    space: Space
    direction: str = "minimize"
    fidelity: Fidelity | None = None
    noisy: bool = False
    optimum: float | None = None
    metric: str = "value"
    sources: tuple[Path, ...] = ()
    other_goals: tuple[Goal, ...] = ()
    limits: tuple[Limit, ...] = ()
    reference_point: tuple[float, ...] | None = None
    take: str = "last"

    def __post_init__(self) -> None:
        check_limit(len(self.goals), GOALS, "goals", "turn some into constraints")
        if self.take not in ("last", "best"):
            raise InputError(f"take: expected last or best, got {self.take!r}")
        if self.fidelity and self.fidelity.name in self.space.names:
            raise InputError(f"fidelity: {self.fidelity.name} is in the space too; keep one")

    @cached_property
    def goals(self) -> tuple[Goal, ...]:
        return Goal(self.metric, self.direction), *self.other_goals

    @cached_property
    def sign(self) -> int:
        """``sign * value`` is a loss: lower is better."""
        return self.goals[0].sign

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        """The names that every finished trial must give a number for."""
        named = [goal.metric for goal in self.goals] + [limit.metric for limit in self.limits]
        return tuple(dict.fromkeys(named))

    def outcome(self, given: Any) -> Outcome:
        """From what an evaluation gave: a number, a mapping of named numbers, or an outcome.

        A goal or a limited metric that is None or not finite fails the trial. One that is absent
        is an ``InputError``, since no setting is at fault.
        """
        if isinstance(given, Mapping):
            return self._named_outcome(given, self.metrics)
        outcome = given if isinstance(given, Outcome) else Outcome(given)
        absent = [name for name in self.metrics[1:] if name not in outcome.metrics]
        if absent and outcome.status == "ok":
            example = ", ".join(f"{name!r}: ..." for name in self.metrics)
            raise InputError(f"a result needs {absent[0]} too; give a dict, as in {{{example}}}")
        return outcome

    def outcome_so_far(self, given: Any) -> Outcome:
        """From a report. Only the first goal is needed, since the others may be measured later."""
        if not isinstance(given, Mapping):
            return given if isinstance(given, Outcome) else Outcome(given)
        measured = [name for name in self.metrics[1:] if given.get(name) is not None]
        return self._named_outcome(given, [self.metric, *measured])

    def so_far(self, earlier: Outcome | Report | None, later: Outcome) -> Outcome:
        """A run's outcome after one more score: that one, or the best so far if ``take`` says so.

        It has the metrics of that step. A further goal or a limited metric that was not measured
        there keeps the value from another step.
        """
        if earlier is None or earlier.value is None:
            return later
        is_gain = later.value is not None and self.sign * (later.value - earlier.value) < 0
        own, other = (earlier, later) if self.take == "best" and not is_gain else (later, earlier)
        kept = {name: other.metrics[name] for name in self.metrics[1:] if name in other.metrics}
        if later.value is None and own is earlier:  # it diverged after its best step
            later = replace(later, value=own.value, status="ok", error=None)
        return replace(later, value=own.value, metrics=kept | dict(own.metrics))

    def _named_outcome(self, given: Mapping[Any, Any], needed: Sequence[str]) -> Outcome:
        numbers = {str(k): n for k, v in given.items() if (n := as_number(v)) is not None}
        finite = {name: number for name, number in numbers.items() if math.isfinite(number)}
        for name in needed:
            if name not in given:
                hint = nearest(name, map(str, given))
                if len(needed) > 1:
                    hint = f"each needs {', '.join(needed)}, and it has {list(given)}"
                raise InputError(f"metric: the result has no {name!r} among its names; {hint}")
        for name in needed:
            if (alone := Outcome(given[name])).value is None:
                return replace(alone, error=f"{name} was {given[name]}", metrics=finite)
        return Outcome(finite[self.metric], metrics=finite)

    def partial(self, numbers: Mapping[str, float]) -> Outcome:
        """From finite numbers by name, among which some of ``metrics`` may be missing."""
        if all(name in numbers for name in self.metrics):
            return self.outcome(numbers)
        return Outcome(None, "partial", metrics=numbers)

    def measured(self, of: Measured, metric: str) -> float:
        """A result's number for a metric, or NaN."""
        if metric != self.metric or (isinstance(of, Outcome) and of.status == "partial"):
            return of.metrics.get(metric, math.nan)
        return math.nan if of.value is None else of.value

    def losses(self, of: Measured) -> list[float]:
        """For each goal, a number that is better when lower."""
        return [goal.sign * self.measured(of, goal.metric) for goal in self.goals]

    def excess(self, of: Measured) -> list[float]:
        """For each limit, how far past its bound a result lies."""
        return [c.sign * (self.measured(of, c.metric) - c.bound) for c in self.limits]

    def is_feasible(self, of: Measured) -> bool:
        return all(limit.holds(self.measured(of, limit.metric)) for limit in self.limits)

    def breaks_limit(self, of: Measured) -> bool:
        """A limit whose metric was not measured, as in a stopped trial, is not broken."""
        numbers = {limit: self.measured(of, limit.metric) for limit in self.limits}
        return any(not (math.isnan(n) or limit.holds(n)) for limit, n in numbers.items())

    @cached_property
    def full_fidelity(self) -> float | None:
        return self.fidelity.snap(self.fidelity.high) if self.fidelity else None

    def share(self, fidelity: float | None, start: float | None = None) -> float:
        """The share of a full run's training up to ``fidelity``, from ``start`` or from nothing.

        This is progress. ``History.price`` gives the cost.
        """
        if not self.fidelity:
            return 1.0
        high = self.fidelity.high
        return (high if fidelity is None else fidelity) / high - (start or 0) / high

    def regret(self, quality: float) -> float:
        return math.nan if self.optimum is None else max(self.sign * (quality - self.optimum), 0.0)

    def to_dict(self) -> dict[str, Any]:
        """What a journal keeps: enough for tables, and for an optimiser to go on."""
        if_any = {
            "other_goals": [asdict(goal) for goal in self.other_goals],
            "limits": [asdict(limit) for limit in self.limits],
            "take": self.take == "best" and self.take,
            "reference_point": list(self.reference_point or ()),
            "constraints": list(dict.fromkeys(each.text for each in self.space.constraints)),
            "choices": {name: _tagged(p.choices) for name, p in self.space.beyond_json.items()},
        }
        return {
            "space": self.space.to_dict(),
            "direction": self.direction,
            "fidelity": self.fidelity
            and self.fidelity.model_dump(mode="json", exclude_defaults=True),
            "noisy": self.noisy,
            "optimum": self.optimum,
            "metric": self.metric,
        } | {key: value for key, value in if_any.items() if value}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Problem":
        spec = dict(data["space"])
        for name, choices in data.get("choices", {}).items():
            spec[name] = spec[name] | {"choices": _untagged(choices)}
        return cls(
            Space(spec, constraints=parse_constraints(data.get("constraints"), spec)[0]),
            fidelity=parse_fidelity(data["fidelity"]),
            other_goals=tuple(Goal(**goal) for goal in data.get("other_goals", ())),
            limits=tuple(Limit(**limit) for limit in data.get("limits", ())),
            reference_point=tuple(data.get("reference_point", ())) or None,
            take=data.get("take", "last"),
            **{key: data[key] for key in ("direction", "noisy", "optimum", "metric")},
        )


def _tagged(value: Any) -> Any:
    """JSON that tells a tuple from a list, and keeps the types of a dict's keys."""
    if not isinstance(value, list | tuple | dict):
        return value
    parts = value.items() if isinstance(value, dict) else value
    return {type(value).__name__: [_tagged(part) for part in parts]}


def _untagged(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    return {"list": list, "tuple": tuple, "dict": dict}[kind](map(_untagged, parts))


def declared_problem(
    space: Mapping[str, Any] | None = None,
    direction: str | None = None,
    fidelity: Mapping[str, Any] | None = None,
    noisy: bool = False,
    metric: str | None = None,
    goals: Mapping[str, str] | None = None,
    constraints: Sequence[str] | str | None = None,
    rows: Sequence[Params] | None = None,
    take: str = "last",
) -> Problem:
    """From the keys that every problem of a user's own has. ``rows`` are a table's settings."""
    if not isinstance(noisy, bool):
        raise InputError(f"noisy: expected true or false, got {noisy!r}")
    if goals is None:
        goals = {"value" if metric is None else metric: direction or "minimize"}
    elif not (isinstance(goals, Mapping) and goals):
        example = "{accuracy: maximize, latency_ms: minimize}"
        raise InputError(f"goals: expected metrics and directions, as in {example}; got {goals!r}")
    elif metric is not None or direction is not None:
        raise InputError("goals: it takes the place of metric and direction; leave those out")
    first, *others = (Goal(str(name), way) for name, way in goals.items())
    narrowed = Space(space or {}, rows)
    on_parameters, limits = parse_constraints(constraints, narrowed.names, list(map(str, goals)))
    if on_parameters:
        narrowed = Space(space or {}, rows, on_parameters)
    if narrowed.region:
        narrowed.region.check()
    _check_limits(limits)
    return Problem(
        narrowed,
        first.direction,
        parse_fidelity(fidelity),
        noisy,
        metric=first.metric,
        other_goals=tuple(others),
        limits=tuple(limits),
        take=take,
    )


def _check_limits(limits: Sequence[Limit]) -> None:
    for upper, lower in product(limits, repeat=2):
        between = (upper.bound + lower.bound) / 2
        is_pair = upper.metric == lower.metric and upper.sign > lower.sign
        if is_pair and not (upper.holds(between) and lower.holds(between)):
            raise InputError(f"constraints: no result can keep both {lower} and {upper}")
