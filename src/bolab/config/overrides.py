"""Command-line arguments in Hydra's grammar, where a comma list is an axis."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString, ValueType
from hydra.errors import HydraException

from bolab.config.arguments import Parser
from bolab.core.errors import InputError
from bolab.core.limits import RUNS, check_limit

#: Their values are names or paths, so ``output=007`` is not a number.
_NAMES = ("output", "study", "history", "related", "objective", "optimizer", "engine", "reference")
#: Hydra's flags that have no meaning here, and what to do instead.
_HYDRA_FLAGS = {
    ("--config-name", "-cn"): "name a study with study=NAME",
    ("--config-path", "-cp"): "add your configs with --config-dir DIR",
    ("--package", "-p"): "--cfg job prints the whole study",
    ("--info", "-i"): "see bolab list, or --cfg job",
    ("--hydra-help",): "see --help",
    ("--run", "-r"): "a single value makes a single run",
    ("--experimental-rerun",): "the same command again resumes",
    ("--shell-completion", "-sc"): "bolab list shows the names",
}
#: These take formulas, in which a comma between parentheses makes no axis: ``min(10*(d+1),100)``.
_SIZES = ("budget", "shared_design", "optimizer.initial")
_OUTER_COMMA = re.compile(r",(?!(?:[^()]|\([^()]*\))*\))")


@dataclass(frozen=True)
class Override:
    key: str
    values: tuple[Any, ...]
    #: ``+`` adds a key that a config lacks, and ``~`` deletes one.
    prefix: str
    text: str

    @property
    def kind(self) -> str:
        """The top-level key that it belongs to."""
        return self.key.replace("/", ".").partition(".")[0]

    @property
    def is_group(self) -> bool:
        return "/" in self.key.partition(".")[0]


@dataclass(frozen=True)
class Arguments:
    overrides: list[Override]
    config_dirs: tuple[Path, ...]
    #: ``--dry-run`` or ``--cfg``, where the study is only to be shown.
    preview: str | None


def parse_arguments(args: Sequence[str]) -> Arguments:
    listed = isinstance(args, Sequence) and not isinstance(args, str)
    if not (listed and all(isinstance(arg, str) for arg in args)):
        raise InputError(f"expected a list such as ['objective=branin', 'seeds=5'], got {args!r}")
    for flag in (arg.partition("=")[0] for arg in args):
        for spellings, advice in _HYDRA_FLAGS.items():
            if flag in spellings:
                raise InputError(f"Hydra's {flag} is not supported; {advice}")
    parser = Parser("bolab", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd", action="append", type=Path, default=[])
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job"])
    parser.add_argument("--resolve", action="store_true")  # it always is
    parsed = parser.parse_intermixed_args(args)
    overrides = [parse_override(text) for text in parsed.overrides]
    if parsed.resolve and not parsed.cfg:
        raise InputError("--resolve goes with --cfg job")
    preview = "--cfg" if parsed.cfg else "--dry-run" if parsed.dry_run else None
    return Arguments(overrides, tuple(parsed.config_dir), preview)


def parse_override(text: str) -> Override:
    left, equals, value = text.partition("=")
    key = left.lstrip("+~")
    prefix = left[:1] if key != left else ""
    if not key or not (equals or prefix == "~"):
        example = f"study={text}" if text.endswith((".yaml", ".yml")) else "objective=branin"
        raise InputError(f"expected key=value, as in {example}; got {text!r}")
    if "@" in key:
        raise InputError(f"{key}: Hydra's @package is not supported; write {key.partition('@')[0]}")
    if prefix == "~" and "/" in key.partition(".")[0] and not key.startswith("hydra"):
        raise InputError(f"{text}: ~ cannot remove a group; pick another with {key}=NAME")
    values = _values(key, value)
    check_limit(len(values), RUNS, f"values of {key}", "sweep fewer")
    if not values:
        raise InputError(f"{text}: the list is empty")
    return Override(key, values, prefix, text)


def _values(key: str, value: str) -> tuple[Any, ...]:
    spelt_out = value.startswith(("'", '"', "[", "{", "choice(", "range(", "glob("))
    if key in _NAMES and not spelt_out:
        whole = key in ("output", "reference") or ("," in value and Path(value).exists())
        parts = [value] if whole else [part.strip() for part in value.split(",")]
        return _texts(parts)
    listed = re.sub(r"^choice\((.+)\)$", r"\1", value)  # Hydra's own choice() takes no null
    try:
        parsed = OverridesParser.create().parse_override(f"key={listed}")
    except HydraException:
        if spelt_out:
            quoted = f"\"{key}='{value}'\""
            raise InputError(f"cannot read {key}={value}; if it is text, type {quoted}") from None
        # Hydra's grammar has no accents, = or brackets, and paths, commands and formulas do.
        return _texts(_OUTER_COMMA.split(value) if key.startswith(_SIZES) else value.split(","))
    if not parsed.is_sweep_override():
        return (parsed.value(),)
    if parsed.is_interval_sweep() or parsed.value_type is ValueType.GLOB_CHOICE_SWEEP:
        kind = "interval()" if parsed.is_interval_sweep() else "glob()"
        raise InputError(
            f"{key}: a study takes no {kind}; list the values, as in a,b or range(1,5)"
        )
    return tuple(map(unquoted, islice(parsed.sweep_iterator(), RUNS + 1)))


def _texts(parts: Sequence[str]) -> tuple[str | None, ...]:
    return tuple(None if part == "null" else part for part in parts)


def unquoted(value: Any) -> Any:
    """An element of a sweep as plain data, as Hydra gives a single value."""
    if isinstance(value, dict):
        return {key: unquoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unquoted(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value
