"""A command line with ``{name}`` placeholders. It is split into arguments before any is filled."""

import ast
import json
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os.path import expanduser
from typing import Any, Self

import numpy as np

from bolab.core.errors import InputError, nearest

_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_NAME = r"[^\W\d]\w*"
_OPTION = r"--?\w[\w.-]*"
#: Web pages and word processors put these where spaces, hyphens and quotes were typed.
_LOOKALIKE = re.compile(r"[^\S \t\r\n]|[\u200b\ufeff]|(?<!\S)[–—−“‘]")


@dataclass
class Conventions:
    """How a script reads its arguments, as far as its source shows."""

    hydra: bool = False
    #: Options that take several values, by ``nargs``.
    lists: set[str] = field(default_factory=set)
    #: Options that take no value, and those with ``type=bool``, which makes any text true.
    switches: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, scripts: Iterable[ast.Module]) -> Self:
        found = cls()
        for node in (node for script in scripts for node in ast.walk(script)):
            match node:
                case ast.ImportFrom(module=str(name)) | ast.alias(name=name):
                    found.hydra |= name.partition(".")[0] in ("hydra", "omegaconf")
                case ast.Call(func=ast.Attribute(attr="add_argument" | "option" as call)):
                    names = {ast.unparse(name).strip("'") for name in node.args}
                    keys = {key.arg: ast.unparse(key.value) for key in node.keywords}
                    if keys.get("nargs", "None") not in ("None", "'?'"):
                        found.lists |= names
                    elif (
                        re.search("store_(true|false)|BooleanOptional", keys.get("action", ""))
                        or keys.get("is_flag") == "True"
                        or (call, keys.get("type")) == ("add_argument", "bool")
                    ):
                        found.switches |= names
        return found


class Template:
    def __init__(self, command: str | Sequence[Any], names: Collection[str]) -> None:
        self.words = _split(command)
        self.conventions = Conventions()
        self._names = names
        known = "|".join(map(re.escape, names))
        self._field = re.compile(
            rf"\{{\{{(?P<literal>{known}|{_NAME})\}}\}}"
            rf"|\$(?:\{{(?P<braced>{_NAME})\}}|(?P<bare>{_NAME}))"
            rf"|\{{(?P<name>{known}|{_NAME})(?::(?:(?P<spec>\d*(?:\.\d+)?[defg])|(?P<each>\*)"
            rf"|(?P<on>{_OPTION})(?:/(?P<off>{_OPTION}))?))?\}}"
        )
        fields = [match for word in self.words for match in self._field.finditer(word)]
        #: The names that the command mentions.
        self.used = {name for word in self.words for name in self._mentioned(word)}
        #: The environment variables that it mentions.
        self.variables = {m["braced"] or m["bare"] for m in fields} - {None, *self.used}
        for name in sorted(self.used - set(names)):
            hint = f"{nearest(name, names)} (write {{{{{name}}}}} for literal braces)"
            raise InputError(f"command: {{{name}}} is not a parameter; {hint}")
        for match in fields:
            if (match["on"] or match["each"]) and match[0] != match.string:
                raise InputError(f"command: {match[0]} must stand between spaces")

    def _mentioned(self, word: str) -> set[str]:
        return {
            match["name"] or match["braced"]
            for match in self._field.finditer(word)
            if match["name"] or match["braced"] in self._names
        }

    def check_flags(self, booleans: Collection[str]) -> None:
        """``booleans`` are the parameters that are either true or false."""
        for before, word in zip(["", *self.words], self.words, strict=False):
            option, value = _option_and_value(before, word)
            if not (match := self._field.fullmatch(value)):
                continue
            name = match["name"]
            if match["on"] and name not in booleans:
                raise InputError(f"command: {match[0]} needs {name} to have choices: [true, false]")
            if not match["on"] and name in booleans and option in self.conventions.switches:
                raise InputError(
                    f"command: the script's {option} cannot read True or False; write "
                    f'{{{name}:{option}}} in place of both, for an action="store_true"'
                )

    def fill(self, values: Mapping[str, Any], environment: Mapping[str, str]) -> list[str]:
        """The arguments. One whose parameter is inactive is left out, and so is its option."""
        filled: list[str] = []
        for before, word in zip(["", *self.words], self.words, strict=False):
            match = self._field.match(word)
            if self._mentioned(word) <= values.keys():
                filled += self._arguments(before, word, values, environment)
            elif match and not match["on"] and re.fullmatch(_OPTION, before):
                filled.pop()
        return filled

    def _arguments(
        self, before: str, word: str, values: Mapping[str, Any], environment: Mapping[str, str]
    ) -> list[str]:
        option, rest = _option_and_value(before, word)
        if (alone := self._field.fullmatch(rest)) and alone["name"]:
            value = values[alone["name"]]
            if alone["on"]:
                return [*filter(None, [alone["on" if value else "off"]])]
            spread = alone["each"] or option in self.conventions.lists
            if spread and isinstance(value, list | tuple):
                return [*([option] if rest != word else []), *map(spell, value)]
        is_override = self.conventions.hydra and re.match(r"[+~]*\w[\w./@-]*=", word)

        def text(match: re.Match[str]) -> str:
            if match["literal"]:
                return f"{{{match['literal']}}}"
            if (name := match["name"] or match["braced"]) not in values:
                # An unset variable may belong to a script within the command.
                return environment.get(match["braced"] or match["bare"], match[0])
            if match["spec"] and values[name] is not None:
                return _formatted(values[name], match["spec"])
            return _override(values[name]) if is_override else spell(values[name])

        return [self._field.sub(text, expanduser(word))]  # noqa: PTH111

    def shell_line(self, values: Mapping[str, Any]) -> str:
        """To paste into a shell, which fills in the variables: they may hold secrets."""
        words = self.fill(values, {name: f"\0{name}\0" for name in self.variables})
        return " ".join(re.sub("\0(\\w+)\0", "'\"${\\1}\"'", shlex.quote(word)) for word in words)


def _option_and_value(before: str, word: str) -> tuple[str, str]:
    """The same for ``--lr {lr}`` and ``--lr={lr}``."""
    joined = re.fullmatch(rf"({_OPTION})=(.*)", word)
    return (joined[1], joined[2]) if joined else (before, word)


def spell(value: Any) -> str:
    """A value as one argument."""
    if isinstance(value, float) and value < 0:  # argparse takes -1e-05 for an option
        return np.format_float_positional(value, trim="0")
    return json.dumps(value) if isinstance(value, list | tuple | dict) else str(value)


def _formatted(value: float, spec: str) -> str:
    text = format(value, spec)
    return np.format_float_positional(float(text), trim="-") if re.match("-.*e", text) else text


def _override(value: Any, nested: bool = False) -> str:
    """A value in Hydra's grammar, which reads None as text and allows no quotes around a key."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_override(v, True)}" for key, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_override(item, True) for item in value) + "]"
    return json.dumps(value, ensure_ascii=False) if nested or value is None else spell(value)


def _split(command: str | Sequence[Any]) -> list[str]:
    if isinstance(command, list) and command:
        if nested := [word for word in command if isinstance(word, list | dict)]:
            raise InputError(f'command: got {nested[0]!r}; in a list, quote a placeholder: "{{x}}"')
        return [str(word) for word in command]
    if not (isinstance(command, str) and command.strip()):
        raise InputError(f"command: expected a line such as python train.py, got {command!r}")
    line = command.replace("\\\n", " ")
    if odd := _LOOKALIKE.search(re.sub(r"'[^']*'|\"[^\"]*\"", "''", line)):
        name = unicodedata.name(odd[0], "control character").lower()
        where = f"after {odd.string[: odd.start()][-20:]!r}"
        raise InputError(f"command: has a {name} {where}; type it again as a plain character")
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if not re.search(r"""\\[^\w.{]""", line):  # as in C:\data\train.py
        lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise InputError(f"command: {str(error).lower()} in {command!r}") from None
    if operators := sorted(_OPERATORS.intersection(words, line.split())):
        advice = "put it in a script, and pass the parameters to that"
        raise InputError(f"command: no shell is used, so {operators[0]} has no effect; {advice}")
    return words
