"""A command line with ``{name}`` placeholders. It is split into arguments before any is filled."""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from os.path import expanduser
from typing import Any

import numpy as np

from bolab.core.errors import InputError, nearest

_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_NAME = r"[^\W\d]\w*"


class Template:
    def __init__(self, command: str | Sequence[Any], names: Collection[str]) -> None:
        self.words = _split(command)
        self._names = names
        known = "|".join(map(re.escape, names))
        self._field = re.compile(
            rf"\{{\{{(?P<literal>{known}|{_NAME})\}}\}}"
            rf"|\$(?:\{{(?P<braced>{_NAME})\}}|(?P<bare>{_NAME}))"
            rf"|\{{(?P<name>{known}|{_NAME})(?::(?P<spec>\d*(?:\.\d+)?[defg]))?\}}"
        )
        #: The names that the command mentions.
        self.used = {name for word in self.words for name in self._mentioned(word)}
        for name in sorted(self.used - set(names)):
            hint = f"{nearest(name, names)} (write {{{{{name}}}}} for literal braces)"
            raise InputError(f"command: {{{name}}} is not a parameter; {hint}")

    def _mentioned(self, word: str) -> set[str]:
        return {
            match["name"] or match["braced"]
            for match in self._field.finditer(word)
            if match["name"] or match["braced"] in self._names
        }

    def fill(self, values: Mapping[str, Any], environment: Mapping[str, str]) -> list[str]:
        """The arguments. One whose parameter is inactive is left out, and so is its flag."""

        def text(match: re.Match[str]) -> str:
            if match["literal"]:
                return f"{{{match['literal']}}}"
            if (name := match["name"] or match["braced"]) in values:
                return format(values[name], match["spec"]) if match["spec"] else spell(values[name])
            # An unset variable may belong to a script within the command.
            return environment.get(match["braced"] or match["bare"], match[0])

        filled: list[str] = []
        for before, word in zip(["", *self.words], self.words, strict=False):
            if self._mentioned(word) <= values.keys():
                filled.append(self._field.sub(text, expanduser(word)))  # noqa: PTH111
            elif self._field.match(word) and re.fullmatch(r"--?\w[\w.-]*", before):
                filled.pop()
        return filled


def spell(value: Any) -> str:
    """A value as one argument."""
    if isinstance(value, float) and value < 0:  # argparse takes -1e-05 for an option
        return np.format_float_positional(value, trim="0")
    return json.dumps(value) if isinstance(value, list | dict) else str(value)


def _split(command: str | Sequence[Any]) -> list[str]:
    if isinstance(command, list) and command:
        if nested := [word for word in command if isinstance(word, list | dict)]:
            raise InputError(f'command: got {nested[0]!r}; in a list, quote a placeholder: "{{x}}"')
        return [str(word) for word in command]
    if not (isinstance(command, str) and command.strip()):
        raise InputError(f"command: expected a line such as python train.py, got {command!r}")
    line = command.replace("\\\n", " ")
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"command: {str(error).lower()} in {command!r}") from None
    if operators := sorted(_OPERATORS.intersection(words, line.split())):
        advice = "put it in a script, and pass the parameters to that"
        raise InputError(f"command: no shell is used, so {operators[0]} has no effect; {advice}")
    return ["env", *words] if re.match(r"\w+=", words[0]) else words
