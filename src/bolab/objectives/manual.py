"""A problem whose experiments are done by hand or by another scheduler."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import declared_problem
from bolab.core.records import Trial

BY_HAND = "the problem names nothing to run; add function: or command:, or use bolab ask and tell"


@dataclass(kw_only=True)
class Declared:
    """The keys that every problem file may have, whatever runs its trials."""

    space: Mapping[str, Any] | None = None
    direction: str | None = None
    fidelity: Mapping[str, Any] | None = None
    noisy: bool = False
    metric: str | None = None
    target: str | None = None
    goals: Mapping[str, str] | None = None
    constraints: Sequence[str] | str | None = None
    take: str = "last"
    base: str = "."

    def __post_init__(self) -> None:
        keys = self.space, self.direction, self.fidelity, self.noisy, self.metric
        self.problem = declared_problem(*keys, self.goals, self.constraints, take=self.take)


class ManualObjective(Declared):
    def __post_init__(self) -> None:
        self.metric = self.metric or (None if self.goals else self.target)
        super().__post_init__()

    def evaluate(self, trial: Trial) -> float:
        raise InputError(BY_HAND)
