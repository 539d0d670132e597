"""``bolab.log``. Training scripts import this, so it loads nothing but the standard library."""

import json
import os
from collections.abc import Callable, Mapping

#: The environment variable that names a trial's file of metrics.
METRICS = "BOLAB_METRICS"

#: Called after each line is written. A function that is being tuned is stopped from here.
listeners: list[Callable[[], object]] = []


def log(metrics: Mapping[str, object] | None = None, /, **named: object) -> None:
    """Give bolab the metrics of the trial that is running. Outside a trial, this does nothing.

    A trial's result is the last value of each name. Once a trial logs, its printed text is not
    read.

    Args:
        metrics: Names and values, for names such as ``val/loss`` that cannot be keywords.
        named: More names and values. A value is a number, a NumPy scalar or a tensor with one
            element. ``step`` is optional, and says how much training is done, in the units of the
            fidelity. It may count from 0 or from 1.

    Example::

        for epoch in range(1, 51):
            bolab.log(step=epoch, val_loss=train_one_epoch())
    """
    if path := os.environ.get(METRICS):
        line = json.dumps({**(metrics or {}), **named}, default=_plain) + "\n"
        # One unbuffered write, so that the lines of several processes do not mix.
        with open(path, "ab", buffering=0) as file:  # noqa: PTH123 (pathlib is slow to import)
            file.write(line.encode())
        for listener in listeners:
            listener()


def _plain(value: object) -> float | str:
    """A number of any library as a float. Of anything else, only the type is written."""
    try:
        return float(value.item() if hasattr(value, "item") else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        return type(value).__name__
