"""A problem whose experiments are done by hand or by another scheduler."""

from collections.abc import Mapping
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import Problem, parse_fidelity
from bolab.core.records import Trial
from bolab.core.space import Space

BY_HAND = "the problem names nothing to run; add function: or command:, or use bolab ask and tell"


def declared_problem(
    space: Mapping[str, Any] | None,
    direction: str,
    fidelity: Mapping[str, Any] | None,
    noisy: bool,
    metric: str | None = None,
) -> Problem:
    """The keys that every problem of a user's own has."""
    if not isinstance(noisy, bool):
        raise InputError(f"noisy: expected true or false, got {noisy!r}")
    label = "value" if metric is None else str(metric)
    return Problem(Space(space or {}), direction, parse_fidelity(fidelity), noisy, metric=label)


class ManualObjective:
    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        direction: str = "minimize",
        fidelity: Mapping[str, Any] | None = None,
        noisy: bool = False,
        metric: str | None = None,
        target: str | None = None,
        base: str = ".",
    ) -> None:
        self.problem = declared_problem(space, direction, fidelity, noisy, metric or target)
        self.target = target

    def evaluate(self, trial: Trial) -> float:
        raise InputError(BY_HAND)
