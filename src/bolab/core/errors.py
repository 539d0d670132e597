"""The errors and notices that reach users, and the wording they share."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class UnsupportedError(InputError):
    """This optimiser cannot run on this objective; a study skips the pair with a notice."""


class UnclearScoreError(InputError):
    """A trial ran, but its score cannot be read without a guess. Its output is kept."""


class StorageError(OSError):
    """A folder cannot be written, or another process holds it."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest known ones, or all of them."""
    options = list(known)
    if close := get_close_matches(name, options):
        return f"did you mean {' or '.join(close)}?"
    return f"choose from {', '.join(options[:20])}{', ...' if len(options) > 20 else ''}"


def validated(model: type[Model], data: object, where: str) -> Model:
    """Validate a user's mapping, and word pydantic's first complaint as one line."""
    if not isinstance(data, Mapping):
        raise InputError(f"{where}: expected keys and values, got {data!r}")
    try:
        return model.model_validate(dict(data))
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        first: Any = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        key = str(first["loc"][0]) if first["loc"] else ""
        if first["type"] == "extra_forbidden":
            problem = f"unknown key {key!r}; {nearest(key, model.model_fields)}"
        elif first["type"] == "missing":
            problem = f"{key} is missing"
        elif first["type"] == "value_error":
            problem = f"{key}{': ' if key else ''}{first['ctx']['error']}"
        else:
            problem = f"{key}: {first['msg'][0].lower()}{first['msg'][1:]}, got {first['input']!r}"
        raise InputError(f"{where}: {problem}") from None


def whole_number(where: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{where}: expected a whole number from {least}, got {value!r:.80}")
    return int(value)


def whole_setting(name: str, value: object, least: int) -> int:
    return whole_number(f"optimizer.{name}", value, least)


def describe_character(text: str, index: int) -> str:
    """Where a character that an editor does not show stands in a text, and which it is."""
    before, character = text[:index].replace("\r\n", "\n").replace("\r", "\n"), text[index]
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    name = unicodedata.name(character, "control character").lower() if ord(character) else "NUL"
    return f"line {line}, character {column}: an invisible {name} (U+{ord(character):04X})"


def one_line(text: object) -> str:
    """Without the line breaks and escape codes that a terminal would obey."""
    joined = " ".join(line.strip() for line in str(text).splitlines())
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in joined)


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
