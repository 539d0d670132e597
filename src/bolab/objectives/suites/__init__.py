"""Published benchmarks: one class a family, with a ``task`` for each of its problems."""

from collections.abc import Sequence
from typing import TypeVar

from bolab.core.errors import InputError, nearest

Task = TypeVar("Task")


def pick_task(task: object, tasks: Sequence[Task]) -> Task:
    """By spelling, since a config reads ``167168`` as a number and a data file as text."""
    known = {str(name): name for name in tasks}
    if str(task) not in known:
        raise InputError(f"objective.task: unknown task {task!r}; {nearest(str(task), known)}")
    return known[str(task)]
