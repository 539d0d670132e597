"""What is known of an objective before any trial."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from bolab.core.errors import InputError, nearest, validated
from bolab.core.space import Space

DIRECTIONS = ("minimize", "maximize")


class Fidelity(BaseModel):
    """The knob that makes an evaluation cheaper. Whole bounds mean whole values."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    low: int | float
    high: int | float
    resumable: bool = False
    #: The only values there are, as in a table.
    levels: tuple[int | float, ...] | None = None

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


def parse_fidelity(spec: object) -> Fidelity | None:
    return None if spec is None else validated(Fidelity, spec, "fidelity")


@dataclass(frozen=True)
class Problem:
    space: Space
    direction: str = "minimize"
    fidelity: Fidelity | None = None
    #: Repeats of a setting are worth running.
    noisy: bool = False
    #: The best possible quality, where it is known. Optimisers never see it.
    optimum: float | None = None
    #: What the values measure, for axis labels.
    metric: str = "value"
    #: Evaluations run code that may draw from the global random generators.
    live: bool = True
    #: Evaluations run a user's program, so each belongs in a process that may crash or hang.
    isolated: bool = False
    #: Seconds after which an isolated evaluation is ended.
    timeout: float | None = None
    #: The code and data files whose contents define the objective.
    sources: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.direction not in DIRECTIONS:
            hint = nearest(str(self.direction), DIRECTIONS)
            raise InputError(f"direction: unknown direction {self.direction!r}; {hint}")
        if self.fidelity and self.fidelity.name in self.space.names:
            raise InputError(f"fidelity: {self.fidelity.name} is in the space too; keep one")

    @cached_property
    def sign(self) -> int:
        """``sign * value`` is a loss: lower is better."""
        return 1 if self.direction == "minimize" else -1

    @cached_property
    def full_fidelity(self) -> float | None:
        return self.fidelity.snap(self.fidelity.high) if self.fidelity else None

    def share(self, fidelity: float | None) -> float:
        """The cost of reaching ``fidelity`` from nothing, in full evaluations."""
        return 1.0 if fidelity is None or not self.fidelity else fidelity / self.fidelity.high

    def regret(self, quality: float) -> float:
        return math.nan if self.optimum is None else max(self.sign * (quality - self.optimum), 0.0)

    def to_dict(self) -> dict[str, Any]:
        """What a journal keeps: enough for tables, and for an optimiser to go on."""
        return {
            "space": self.space.to_dict(),
            "direction": self.direction,
            "fidelity": self.fidelity
            and self.fidelity.model_dump(mode="json", exclude_defaults=True),
            "noisy": self.noisy,
            "optimum": self.optimum,
            "metric": self.metric,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Problem":
        data = data | {"space": Space(data["space"]), "fidelity": parse_fidelity(data["fidelity"])}
        return cls(**data)
