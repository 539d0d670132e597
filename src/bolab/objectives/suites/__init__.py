"""Published benchmarks: one class a family, with a ``task`` for each of its problems."""

from collections.abc import Iterable
from typing import TypeVar

from bolab.core.errors import InputError, nearest

Name = TypeVar("Name")


def pick(key: str, given: object, names: Iterable[Name]) -> Name:
    """The one of ``names`` that ``objective.<key>`` spells. A config reads 167168 as a number."""
    known = {str(name): name for name in names}
    if str(given) not in known:
        raise InputError(f"objective.{key}: unknown {key} {given!r}; {nearest(str(given), known)}")
    return known[str(given)]
