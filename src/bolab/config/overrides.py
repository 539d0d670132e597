"""Command-line arguments in Hydra's grammar, where a comma list is an axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer, ValueType
from hydra.errors import HydraException

from bolab.config.arguments import Parser
from bolab.core.errors import InputError
from bolab.core.limits import RUNS, check_limit

#: Their values are names or paths, so ``output=007`` is not a number.
_NAMES = ("output", "study", "history", "objective", "optimizer", "engine")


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
    dry_run: bool


def parse_arguments(args: Sequence[str]) -> Arguments:
    listed = isinstance(args, Sequence) and not isinstance(args, str)
    if not (listed and all(isinstance(arg, str) for arg in args)):
        raise InputError(f"expected a list such as ['objective=branin', 'seeds=5'], got {args!r}")
    parser = Parser("bolab", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd", action="append", type=Path, default=[])
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parsed = parser.parse_intermixed_args(args)
    overrides = [parse_override(text) for text in parsed.overrides]
    return Arguments(overrides, tuple(parsed.config_dir), parsed.dry_run)


def parse_override(text: str) -> Override:
    left, equals, value = text.partition("=")
    key = left.lstrip("+~")
    prefix = left[:1] if key != left else ""
    if not key or not (equals or prefix == "~"):
        example = f"study={text}" if text.endswith((".yaml", ".yml")) else "objective=branin"
        raise InputError(f"expected key=value, as in {example}; got {text!r}")
    values = _values(key, value)
    check_limit(len(values), RUNS, f"values of {key}", "sweep fewer")
    if not values:
        raise InputError(f"{text}: the list is empty")
    return Override(key, values, prefix, text)


def _values(key: str, value: str) -> tuple[Any, ...]:
    spelt_out = value.startswith(("'", '"', "[", "{", "choice(", "range(", "glob("))
    if key in _NAMES and not spelt_out and value != "null":
        whole = key == "output" or ("," in value and Path(value).exists())
        return (value,) if whole else tuple(part.strip() for part in value.split(","))
    try:
        parsed = OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        if spelt_out:
            quoted = f"\"{key}='{value}'\""
            raise InputError(f"cannot read {key}={value}; if it is text, type {quoted}") from None
        # Hydra's grammar has no accents, = or brackets, and paths and commands do.
        return tuple(value.split(","))
    if not parsed.is_sweep_override():
        return (parsed.value(),)
    if parsed.is_interval_sweep() or parsed.value_type is ValueType.GLOB_CHOICE_SWEEP:
        raise InputError(f"{key}={value}: list the values, as in a,b,c or range(1,5)")
    return tuple(islice(parsed.sweep_iterator(Transformer.encode), RUNS + 1))
