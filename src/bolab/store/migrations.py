"""Older formats, read forward. The rest of bolab knows only today's."""

from pathlib import Path

from bolab.core.errors import InputError
from bolab.store.journal import Record

FORMAT = 2


def check_format(version: object, path: Path) -> int:
    if not (isinstance(version, int) and 1 <= version <= FORMAT):
        raise InputError(
            f"{path} is in format {version}, and this bolab reads up to format {FORMAT}; "
            "upgrade bolab"
        )
    return version


def forward(record: Record, version: int) -> Record:
    """A journal's record in today's format.

    A resumed journal keeps its first line, so records of today's format pass through unchanged.
    """
    if version == 1 and record["event"] == "tell" and record["trial"]["origin"] == "history":
        record["trial"]["imported"] = True
    return record
