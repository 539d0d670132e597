"""Lines for the person at the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bolab.core.errors import InputError
from bolab.core.text import one_line


def notify(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


@contextmanager
def blamed(where: str) -> Iterator[None]:
    """Whatever goes wrong while a config is made into objects is a fault of that config."""
    try:
        yield
    except InputError as error:
        if where in str(error):
            raise
        raise InputError(f"{where}: {error}") from error.__cause__
    except Exception as error:
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
