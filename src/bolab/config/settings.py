"""The top-level keys: conf/config.yaml, then the study, then the command line."""

import ast
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, field_validator

from bolab.config.arguments import find, is_path
from bolab.config.overrides import Override
from bolab.config.sources import read_config
from bolab.config.yaml_files import read_yaml
from bolab.core.clock import parse_duration
from bolab.core.constraints import evaluate
from bolab.core.errors import InputError, nearest, validated
from bolab.core.limits import RUNS, WORKERS, check_limit
from bolab.core.related import with_goal
from bolab.store.manifest import NAME

#: The keys that are config groups.
KINDS = ("objective", "optimizer", "engine")
#: The keys that apply to a whole run, and may be swept.
RUN_AXES = ("budget", "workers", "batch", "max_time", "history", "related")
#: The keys that take one value, and cannot be swept.
_SINGLE = ("study", "engine", "jobs", "output", "shared_design", "reference", "run_on")
_NUMERIC = ("seeds", "budget", "budgets", "workers", "batch", "max_time", "shared_design", "jobs")
_GROUPS = ("kernel", "acquisition", "warp", "searcher", "model", "design")
#: What takes the place of each of Hydra's own settings.
_FOR_HYDRA = {
    r"hydra\.(run|sweep)\.dir": "write output=FOLDER",
    r"hydra[./]launcher": "write jobs=N, or engine=dask or slurm",
    r"hydra[./]sweeper": "write optimizer=NAME",
    r"hydra\.searchpath": "write --config-dir DIR",
    r"hydra\b": "leave it out; output names the folder, and jobs and engine say where to run",
    r"experiment$": "write study=NAME",
}


def scaled(size: Any, dim: int) -> Any:
    """The number that a formula such as ``10*dim+20`` or ``10(d+1)`` stands for, rounded up.

    Anything that is no such formula stays as it is.
    """
    if not isinstance(size, str):
        return size
    text, count = re.subn(r"(?<![a-z])(dim|d)\b", "dim", size.strip().lower().replace("^", "**"))
    text = re.sub(r"(?<=\d) *(?=dim|\()", "*", text)
    try:
        with np.errstate(all="ignore"):
            number = evaluate(ast.parse(text, mode="eval").body, {"dim": np.array(float(dim))})
        return math.ceil(round(float(number), 9)) if count else size
    except (SyntaxError, ValueError, KeyError, OverflowError, RecursionError, MemoryError):
        return size


def is_formula(size: Any) -> bool:
    return scaled(size, 2) is not size


def _budget(value: Any) -> float | str:
    if is_formula(value):
        return str(value)
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"expected a number above 0, or a formula such as 10*dim, got {value!r}")
    return float(value)


def _design(value: Any) -> Any:
    if not is_formula(value) and (type(value) is not int or value < 0):
        raise ValueError(f"expected a count, or a formula such as 2*dim+1, got {value!r}")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Axis = BeforeValidator(_as_list)
Count = Annotated[int, Field(strict=True, gt=0)]
Seconds = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
Budget = Annotated[float | str, PlainValidator(_budget)]
DesignSize = Annotated[int | str, PlainValidator(_design)]


class Choice(BaseModel):
    """An objective, optimiser or engine, as a study lists it."""

    model_config = ConfigDict(extra="forbid")

    name: str
    label: str | None = None
    overrides: Annotated[list[str], Axis] = []
    budget: Budget | None = None
    #: For an objective, in place of the study's.
    shared_design: DesignSize | None = None
    #: Runs on only the first so many of the study's seeds.
    seeds: Count | None = None
    #: A saved study holds each variant already resolved, with the settings that made it.
    recipe: dict[str, Any] | None = None
    settings: dict[str, Any] = {}

    @property
    def resolved(self) -> dict[str, Any]:
        assert self.recipe is not None
        return self.recipe


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    study: str | None
    objective: list[Choice]
    optimizer: list[Choice]
    engine: Choice
    overrides: Annotated[list[str], Axis]
    seeds: list[Annotated[int, Field(strict=True, ge=0, lt=2**32)]] = Field(min_length=1)
    budget: Annotated[list[Budget | None], Axis, Field(min_length=1)]
    budgets: dict[str, Budget | None]
    max_seeds: dict[str, Count | None]
    shared_design: DesignSize | None
    reference: str | None
    run_on: bool
    max_time: list[Seconds | None] = Field(min_length=1)
    workers: Annotated[list[Annotated[Count, Field(le=WORKERS)]], Axis, Field(min_length=1)]
    batch: Annotated[list[Annotated[Count, Field(le=WORKERS)]], Axis, Field(min_length=1)]
    jobs: Annotated[Count, Field(le=WORKERS)] | None
    history: Annotated[list[str | None], Axis, Field(min_length=1)]
    #: A count of other tasks, or a path.
    related: list[Annotated[int, Field(strict=True, ge=0)] | str | None] = Field(min_length=1)
    output: str | None = Field(min_length=1)
    imports: Annotated[list[str], Axis]

    @property
    def folder(self) -> Path:
        return Path(self.output or "results/study").expanduser()

    @field_validator("objective", "optimizer", "engine", mode="before")
    @classmethod
    def _choices(cls, value: Any, info: Any) -> Any:
        items = [{"name": item} if isinstance(item, str) else item for item in _as_list(value)]
        for item in items:
            for key in item.keys() - Choice.model_fields if isinstance(item, dict) else ():
                raise ValueError(
                    f"an entry has no key {key!r}; {nearest(str(key), Choice.model_fields)} "
                    f"(a nested setting goes into overrides: [{info.field_name}.{key}=...])"
                )
        choices = [validated(Choice, item, "in the study") for item in items if item is not None]
        return choices[0] if info.field_name == "engine" and len(choices) == 1 else choices

    @field_validator("seeds", mode="before")
    @classmethod
    def _seeds(cls, value: Any) -> Any:
        if isinstance(value, list):
            return list({repr(seed): seed for seed in value}.values())
        if type(value) is not int or value < 1:
            raise ValueError(f"expected a count above 0 or a list such as [0,3], got {value!r}")
        check_limit(value, RUNS, "seeds", "use fewer")
        return list(range(value))

    @field_validator("max_time", mode="before")
    @classmethod
    def _seconds(cls, value: Any) -> Any:
        return [None if t is None else parse_duration(t, "the value") for t in _as_list(value)]

    @field_validator("history")
    @classmethod
    def _absolute(cls, paths: list[str | None]) -> list[str | None]:
        return [str(Path(path).expanduser().absolute()) if path else None for path in paths]

    @field_validator("related", mode="before")
    @classmethod
    def _counts_or_paths(cls, given: Any) -> Any:
        def read(item: Any) -> Any:
            if not (isinstance(item, str) and item):
                return item or None
            is_count = re.fullmatch(r"0|-?[1-9]\d*", item)
            return int(item) if is_count else str(Path(item).expanduser().absolute())

        return list(map(read, _as_list(given)))

    @property
    def earlier_files(self) -> list[Path]:
        """The tables and folders that ``history`` and ``related`` name."""
        related = [with_goal(item)[0] for item in self.related if isinstance(item, str)]
        return [Path(path) for path in (*self.history, *related) if path]


def usable_cores() -> int:
    """The number of cores, allowing for affinity and for a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def load_settings(folders: Sequence[Path], given: Sequence[Override], study: bool) -> Settings:
    """The top-level keys, with no choice resolved. ``study`` is False for a single search."""
    data: dict[str, Any] = {}
    for file in (folder / "config.yaml" for folder in reversed(folders)):
        data |= read_yaml(file) if file.exists() else {}
    typed = _typed(given)
    if not study and (extra := typed.keys() & {"shared_design", "reference", "run_on"}):
        raise InputError(f"{min(extra)} belongs to bolab run, which compares optimisers")
    name = typed.get("study", data["study"] if study else None)
    if isinstance(name, str):
        data |= _study(folders, name, data["output"])
    for key, value in (data | typed).items():
        if value == "???":  # Hydra's mark for a value that has to be given
            raise InputError(f"study={name}: {key} is ???; give it, as in {key}=...")
        if key in _NUMERIC and "${" in str(value):
            raise InputError(f"{key}: only output may hold ${{...}}; write the value out")
    data |= {key: typed[key] for key in data if data[key] == "???"}
    listed = validated(Settings, data, f"study={name}")
    for override in given:
        adds = override.prefix == "+" and not override.text.startswith("++")  # ++ replaces
        if adds and override.key in KINDS[:2] and getattr(listed, override.key):
            raise InputError(
                f"{override.text}: + cannot add to the study's list; "
                f"name all that you want, as in {override.key}=a,b"
            )
    for kind in ("objective", "optimizer"):
        if kind in typed:  # a name that the study lists keeps the overrides it has there
            picks = [(pick, _listed(getattr(listed, kind), pick)) for pick in _as_list(typed[kind])]
            typed[kind] = [item for pick, items in picks for item in items or [pick]]
    for key in ("budgets", "max_seeds"):
        kept = {} if key == "budgets" and "budget" in typed else getattr(listed, key)
        typed[key] = kept | typed.get(key, {})
    settings = validated(Settings, data | typed, "command line")
    for key in typed.keys() & {"budget", "shared_design"}:
        for choice in (*settings.objective, *settings.optimizer):
            setattr(choice, key, None)
    if "${" in (settings.output or ""):
        settings.output = _interpolated(data | typed, settings)
    return settings


def _interpolated(keys: dict[str, Any], settings: Settings) -> str:
    """``output``, with its ``${now:...}``, its ``${oc.env:...}`` and other keys filled in.

    The values of an axis are joined by hyphens, and a file goes by its name.
    """
    setup_globals()  # which registers ``now``
    axes = {key: _as_list(keys[key]) for key in (*_NUMERIC, "reference") if key != "budgets"}
    axes |= {"seed": settings.seeds, "study": [Path(settings.study or "study").stem]}
    for kind in KINDS:
        axes[kind] = [c.label or Path(c.name).stem for c in _as_list(getattr(settings, kind))]
    words = {
        key: "-".join("null" if value is None else str(value).replace("*", "") for value in values)
        for key, values in axes.items()
    }
    try:
        return str(OmegaConf.create(words | {"output": settings.output}).output)
    except (OmegaConfBaseException, ValueError) as error:
        cause = str(error).partition("\n")[0]
        usable = "${now:%Y-%m-%d}, ${oc.env:NAME}, or a key such as ${objective} or ${budget}"
        raise InputError(f"output: {cause}; it may hold {usable}") from None


def _listed(choices: list[Choice], name: object) -> list[dict[str, Any]]:
    return [choice.model_dump() for choice in choices if (choice.label or choice.name) == name]


def _study(folders: Sequence[Path], name: str, output: str | None) -> dict[str, Any]:
    file = Path(name).expanduser() if is_path(name) else find(folders, "study", name)
    file = file / "config.yaml" if file.is_dir() else file
    saved = file.name == "config.yaml" and (file.parent / NAME).exists()
    default = file.parent if saved else output or Path("results", file.stem)
    keys, picks = _with_defaults(folders, file, ())
    overrides = [*_as_list(keys.get("overrides", [])), *picks.values()]
    return {"output": str(default)} | keys | {"overrides": overrides}


def _with_defaults(
    folders: Sequence[Path], file: Path, above: tuple[Path, ...]
) -> tuple[dict[str, Any], dict[str, str]]:
    """A study file's keys on top of its ``defaults``, and each nested group's pick as an override.

    As in Hydra, a later entry wins, and the file itself is ``_self_`` or else comes last.
    """
    if file.resolve() in above:
        raise InputError(f"{file}: its defaults lead back to itself")
    own = _study_file(file)
    entries = _as_list(own.pop("defaults", None) or [])
    keys: dict[str, Any] = {}
    picks: dict[str, str] = {}
    for entry in entries if "_self_" in entries else [*entries, "_self_"]:
        group, name = _default(file, entry)
        layer: dict[str, Any] = {}
        picked: dict[str, str] = {}
        if entry == "_self_":
            layer = own
        elif group == "study":
            base = _base_study(folders, file, str(name).removeprefix("/study/"))
            layer, picked = _with_defaults(folders, base, (*above, file.resolve()))
            layer.pop("output", None)
        elif group in KINDS:
            layer = {group: name}
        else:
            picked = {group: f"{group}={','.join(map(str, _as_list(name)))}"}
        for text in _as_list(layer.get("overrides", [])):
            picks.pop(str(text).lstrip("+").partition("=")[0], None)
        picks |= picked
        for key, value in layer.items():
            merges = key in ("budgets", "max_seeds") and isinstance(value, dict)
            keys[key] = keys.get(key, {}) | value if merges else value
    return keys, picks


def _default(file: Path, entry: Any) -> tuple[str, Any]:
    """The group and the name in an entry of ``defaults``. A name alone is a study's."""
    if isinstance(entry, str):
        return "study", entry
    if not (isinstance(entry, dict) and len(entry) == 1):
        raise InputError(f"{file}: defaults: expected a study, or group: name; got {entry!r}")
    [(key, name)] = entry.items()
    group = re.sub(r"^((override|optional) +)*/?", "", str(key))
    _refuse_hydras(group)
    if "@" in group:
        raise InputError(f"{file}: defaults: {key}: Hydra's @package is not supported")
    if group != "study" and group.partition("/")[0] not in KINDS:
        raise InputError(f"{file}: defaults: no group {group!r}; {nearest(group, KINDS)}")
    if name is None and group not in KINDS:
        raise InputError(f"{file}: defaults: {group} cannot be null; name one, or leave it out")
    return group, name


def _base_study(folders: Sequence[Path], file: Path, name: str) -> Path:
    """A study that ``file`` builds on: a file beside it, or else one that ``bolab list`` shows."""
    near = file.parent / (name if Path(name).suffix in (".yaml", ".yml") else f"{name}.yaml")
    is_near = is_path(name) or (near.is_file() and near != file)
    return near if is_near else find(folders, "study", name)


def _refuse_hydras(key: str) -> None:
    for pattern, advice in _FOR_HYDRA.items():
        if re.match(pattern, key):
            raise InputError(f"{key} belongs to a Hydra application, not to bolab; {advice}")


def _study_file(file: Path) -> dict[str, Any]:
    keys = read_config(file)
    for key in keys:
        _refuse_hydras(key)
        if re.match(rf"({'|'.join(KINDS)})[./]", key):
            raise InputError(f"{file}: a nested key goes into overrides: [{key}=...]")

    def beside(item: Any) -> Any:
        """Paths in a file are relative to that file."""
        if isinstance(item, dict) and "name" in item:
            return item | {"name": beside(item["name"])}
        return str(file.parent / item) if isinstance(item, str) and is_path(item) else item

    if "objective" in keys:
        keys["objective"] = [beside(item) for item in _as_list(keys["objective"])]
    for key in keys.keys() & {"history", "imports"}:
        keys[key] = [path and str(file.parent / str(path)) for path in _as_list(keys[key])]
    if "related" in keys:
        listed = _as_list(keys["related"])
        keys["related"] = [str(file.parent / v) if isinstance(v, str) else v for v in listed]
    return keys


def _typed(given: Sequence[Override]) -> dict[str, Any]:
    """The top-level keys of a command line."""
    typed: dict[str, Any] = {}
    for override in given:
        key, values = override.key, override.values
        value = None if override.prefix == "~" else values[0] if len(values) == 1 else list(values)
        if override.prefix == "~" and key in KINDS:
            raise InputError(f"{override.text}: name all that you want instead, as in {key}=a,b")
        if override.kind in ("budgets", "max_seeds") and "." in key:
            typed.setdefault(override.kind, {})[key.partition(".")[2]] = value
        elif key == "seed":
            typed["seeds"] = _as_list(value)
        elif key in Settings.model_fields and key not in ("budgets", "max_seeds", "overrides"):
            if isinstance(value, list) and key in _SINGLE:
                raise InputError(f"{override.text}: {key} takes one value")
            swept = key == "seeds" and override.text.endswith(")")  # range(3,4) is not a count
            typed[key] = _as_list(value) if swept else value
        elif override.kind not in KINDS:
            _refuse_hydras(key)
            if key in _GROUPS:
                raise InputError(f"unknown key {key!r}; did you mean optimizer/{key}?")
            known = [*Settings.model_fields, *(f"optimizer/{group}" for group in _GROUPS)]
            known = [f"{k}.NAME" if k in ("budgets", "max_seeds") else k for k in known]
            known.remove("overrides")
            raise InputError(f"unknown key {key!r}; {nearest(key, known)}")
    return typed
