"""A problem whose experiments are done by hand or by another scheduler."""

from collections.abc import Mapping, Sequence
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import declared_problem
from bolab.core.records import Trial

BY_HAND = "the problem names nothing to run; add function: or command:, or use bolab ask and tell"


class ManualObjective:
    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        direction: str | None = None,
        fidelity: Mapping[str, Any] | None = None,
        noisy: bool = False,
        metric: str | None = None,
        target: str | None = None,
        goals: Mapping[str, str] | None = None,
        constraints: Sequence[str] | str | None = None,
        base: str = ".",
    ) -> None:
        metric = metric or (None if goals else target)
        self.problem = declared_problem(
            space, direction, fidelity, noisy, metric, goals, constraints
        )
        self.target = target

    def evaluate(self, trial: Trial) -> float:
        raise InputError(BY_HAND)
