"""Reproducible comparisons of hyperparameter optimisers.

All but ``log`` is imported on first use, so that commands and training scripts start quickly.
"""

import os
from collections.abc import Sequence

from bolab.core.metrics import log

TYPE_CHECKING = False  # importing it from typing would double the time that this module takes
if TYPE_CHECKING:
    from typing import Any

    from bolab.integrations.optuna import OptunaSampler
    from bolab.integrations.sklearn import SearchCV
    from bolab.report.results import Results
    from bolab.tune.tuner import Tuner

__all__ = ["OptunaSampler", "SearchCV", "Tuner", "load", "log", "run"]

_CLASSES = {
    "Tuner": "tune.tuner",
    "OptunaSampler": "integrations.optuna",
    "SearchCV": "integrations.sklearn",
}


def run(overrides: Sequence[str] = ()) -> "Results":
    """Run or resume a study, and return its tables.

    Args:
        overrides: The arguments of ``bolab run``.

    Example::

        bolab.run(["objective=branin", "seeds=5"]).summary

    Bad input raises a ``ValueError``. A run that fails is reported on standard error and in
    ``Results.runs``.
    """
    from bolab.compare.comparison import compare

    return compare(overrides).results


def load(directory: str | os.PathLike[str], *others: str | os.PathLike[str]) -> "Results":
    """The tables of a study or a search, rebuilt from its journals.

    Args:
        directory: Its output folder.
        others: More folders to merge with it, or tables of results from elsewhere.

    Example::

        bolab.load("results/default", "theirs.csv").summary
    """
    from bolab.report import results

    return results.load(directory, *others)


def __getattr__(name: str) -> "Any":
    if name not in _CLASSES:
        raise AttributeError(f"module 'bolab' has no attribute {name!r}")
    from bolab.core.recipe import locate  # which says what to install for an integration

    return locate(f"bolab.{_CLASSES[name]}.{name}")
