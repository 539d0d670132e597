"""bolab inside other tools: a Hydra sweeper, an Optuna sampler and a scikit-learn search."""

from collections.abc import Sequence
from typing import Any

from bolab.core.records import as_number


def in_order(values: Sequence[Any]) -> list[Any] | None:
    """A list of numbers as an ordinal's choices; None if it holds anything else."""
    if any(as_number(value) is None or str(value) in ("True", "False", "nan") for value in values):
        return None
    # 1 and 1.0 both stay: to scikit-learn one is a count, and the other a share.
    return sorted({repr(value): value for value in values}.values())
