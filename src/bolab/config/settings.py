"""The top-level keys: conf/config.yaml, then the study, then the command line."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, field_validator

from bolab.config.arguments import find, is_path
from bolab.config.overrides import Override
from bolab.config.sources import read_config
from bolab.config.yaml_files import read_yaml
from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, nearest, validated
from bolab.core.limits import RUNS, WORKERS, check_limit
from bolab.store.manifest import NAME

#: The keys that are config groups.
KINDS = ("objective", "optimizer", "engine")
#: The keys that apply to a whole run, and may be swept.
RUN_AXES = ("budget", "workers", "batch", "max_time", "history")
_SINGLE = ("study", "engine", "jobs", "output", "shared_design", "reference", "run_on")
_GROUPS = ("kernel", "acquisition", "warp", "searcher", "model", "design")
#: One term of a size that grows with the dimension: ``20``, ``10*dim``, ``10d`` or ``dim*10``.
_TERM = re.compile(
    r"(?P<constant>[\d.]+)|(?:(?P<before>[\d.]+)\*?)?(?:dim|d)(?:\*(?P<after>[\d.]+))?"
)
#: What takes the place of each of Hydra's own settings.
_FOR_HYDRA = {
    r"hydra\.(run|sweep)\.dir": "write output=FOLDER",
    r"hydra[./]launcher": "write jobs=N, or engine=dask or slurm",
    r"hydra[./]sweeper": "write optimizer=NAME",
    r"hydra\.searchpath": "write --config-dir DIR",
    r"hydra\b": "bolab keeps no Hydra job, so leave it out",
    r"experiment$": "write study=NAME",
}


def scaled(size: Any, dim: int) -> Any:
    """The number that a formula such as ``10*dim+20`` stands for. Anything else stays as it is."""
    if not isinstance(size, str):
        return size
    terms = [term for text in size.replace(" ", "").split("+") if (term := _TERM.fullmatch(text))]
    if len(terms) <= size.count("+") or all(term["constant"] for term in terms):
        return size
    total = sum(
        float(term["constant"] or float(term["before"] or 1) * float(term["after"] or 1) * dim)
        for term in terms
    )
    return math.ceil(round(total, 9))


def is_formula(size: Any) -> bool:
    return scaled(size, 1) is not size


def _budget(value: Any) -> float | str:
    number = scaled(value, 1)
    if type(number) not in (int, float) or not 0 < number < math.inf:
        raise ValueError(f"expected a number above 0, or a formula such as 10*dim, got {value!r}")
    return value if isinstance(value, str) else float(value)


def _design(value: Any) -> Any:
    if type(number := scaled(value, 1)) is not int or number < 0:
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
    budgets: dict[str, Budget]
    max_seeds: dict[str, Count]
    shared_design: DesignSize | None
    reference: str | None
    run_on: bool
    max_time: list[Seconds | None] = Field(min_length=1)
    workers: Annotated[list[Annotated[Count, Field(le=WORKERS)]], Axis, Field(min_length=1)]
    batch: Annotated[list[Annotated[Count, Field(le=WORKERS)]], Axis, Field(min_length=1)]
    jobs: Annotated[Count, Field(le=WORKERS)] | None
    history: Annotated[list[str | None], Axis, Field(min_length=1)]
    output: str | None = Field(min_length=1)
    imports: Annotated[list[str], Axis]

    @property
    def folder(self) -> Path:
        return Path(self.output or "results/study").expanduser()

    @field_validator("objective", "optimizer", "engine", mode="before")
    @classmethod
    def _choices(cls, value: Any, info: Any) -> Any:
        items = [{"name": item} if isinstance(item, str) else item for item in _as_list(value)]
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


def usable_cores() -> int:
    """Allowing for affinity and for a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def load_settings(folders: Sequence[Path], given: Sequence[Override], study: bool) -> Settings:
    """Without ``study``, only one that the command line names is read."""
    data: dict[str, Any] = {}
    for file in (folder / "config.yaml" for folder in reversed(folders)):
        data |= read_yaml(file) if file.exists() else {}
    typed = _typed(given)
    if not study and (extra := typed.keys() & {"shared_design", "reference", "run_on"}):
        raise InputError(f"{min(extra)} belongs to bolab run, which compares optimisers")
    name = typed.get("study", data["study"] if study else None)
    if isinstance(name, str):
        data |= _study(folders, name, data["output"])
    listed = validated(Settings, data, f"study={name}")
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
        settings.output = _interpolated(data | typed)
    return settings


def _interpolated(keys: dict[str, Any]) -> str:
    """``output``, with its ``${now:...}``, its ``${oc.env:...}`` and other keys filled in."""
    setup_globals()  # which registers ``now``
    plain = {k: v for k, v in keys.items() if k == "output" or isinstance(v, int | float)}
    try:
        return str(OmegaConf.create(plain | {"study": Path(keys["study"] or "study").stem}).output)
    except (OmegaConfBaseException, ValueError) as error:
        cause = str(error).partition("\n")[0]
        usable = "${now:%Y-%m-%d}, ${oc.env:NAME}, ${study} or a number such as ${budget}"
        raise InputError(f"output: {cause}; it may hold {usable}") from None


def _listed(choices: list[Choice], name: object) -> list[dict[str, Any]]:
    return [choice.model_dump() for choice in choices if (choice.label or choice.name) == name]


def _study(folders: Sequence[Path], name: str, output: str | None) -> dict[str, Any]:
    file = Path(name).expanduser() if is_path(name) else find(folders, "study", name)
    file = file / "config.yaml" if file.is_dir() else file
    saved = file.name == "config.yaml" and (file.parent / NAME).exists()
    default = file.parent if saved else output or Path("results", file.stem)
    return {"output": str(default)} | _with_defaults(folders, file, ())


def _with_defaults(folders: Sequence[Path], file: Path, above: tuple[Path, ...]) -> dict[str, Any]:
    """A study file on top of its ``defaults``: other studies, and picks from groups.

    As in Hydra, a later entry wins, and the file itself is ``_self_`` or else comes last.
    """
    if file.resolve() in above:
        raise InputError(f"{file}: its defaults lead back to itself")
    own, picks = _anchored(file), []
    entries = _as_list(own.pop("defaults", None) or [])
    keys: dict[str, Any] = {}
    for entry in entries if "_self_" in entries else [*entries, "_self_"]:
        if not (isinstance(entry, str) or (isinstance(entry, dict) and len(entry) == 1)):
            raise InputError(f"{file}: defaults: expected a study, or group: name; got {entry!r}")
        [(group, name)] = entry.items() if isinstance(entry, dict) else [("study", entry)]
        group, layer = str(group).removeprefix("override ").lstrip("/"), {}
        if entry == "_self_":
            layer = own
        elif group == "study":
            name = str(name).removeprefix("/study/")
            near = file.parent / (
                name if Path(name).suffix in (".yaml", ".yml") else f"{name}.yaml"
            )
            base = (
                near
                if is_path(name) or (near.is_file() and near != file)
                else find(folders, "study", name)
            )
            layer = _with_defaults(folders, base, (*above, file.resolve()))
            layer.pop("output", None)
        elif group in KINDS:
            layer = {group: name}
        elif group.partition("/")[0] in KINDS:
            picks.append(f"{group}={','.join(map(str, _as_list(name)))}")
        else:
            _refuse_hydras(group)
            raise InputError(f"{file}: defaults: no group {group!r}; {nearest(group, KINDS)}")
        for key, value in layer.items():
            merges = key in ("budgets", "max_seeds") and isinstance(value, dict)
            keys[key] = keys.get(key, {}) | value if merges else value
    return keys | {"overrides": [*_as_list(keys.get("overrides", [])), *picks]}


def _refuse_hydras(key: str) -> None:
    for pattern, advice in _FOR_HYDRA.items():
        if re.match(pattern, key):
            raise InputError(f"{key} belongs to a Hydra application, not to bolab; {advice}")


def _anchored(file: Path) -> dict[str, Any]:
    keys = read_config(file)
    for key in keys:
        _refuse_hydras(key)

    def beside(item: Any) -> Any:
        """Paths in a file are relative to that file."""
        if isinstance(item, dict) and "name" in item:
            return item | {"name": beside(item["name"])}
        return str(file.parent / item) if isinstance(item, str) and is_path(item) else item

    if "objective" in keys:
        keys["objective"] = [beside(item) for item in _as_list(keys["objective"])]
    for key in keys.keys() & {"history", "imports"}:
        keys[key] = [path and str(file.parent / str(path)) for path in _as_list(keys[key])]
    return keys


def _typed(given: Sequence[Override]) -> dict[str, Any]:
    """The top-level keys of a command line."""
    typed: dict[str, Any] = {}
    for override in given:
        key, values = override.key, override.values
        value = None if override.prefix == "~" else values[0] if len(values) == 1 else list(values)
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
