"""The top-level keys: conf/config.yaml, then the study, then the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from bolab.config.folders import find, is_path
from bolab.config.overrides import Override
from bolab.config.yaml_files import read_yaml
from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, nearest, validated
from bolab.core.limits import RUNS, WORKERS, check_limit
from bolab.store.manifest import NAME

#: The keys that are config groups.
KINDS = ("objective", "optimizer", "engine")
#: The keys that apply to a whole run, and may be swept.
RUN_AXES = ("budget", "workers", "max_time", "history")
_GROUPS = ("kernel", "acquisition", "warp", "searcher")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Axis = BeforeValidator(_as_list)
Count = Annotated[int, Field(strict=True, gt=0)]
Budget = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]


class Choice(BaseModel):
    """An objective, optimiser or engine, as a study lists it."""

    model_config = ConfigDict(extra="forbid")

    name: str
    label: str | None = None
    overrides: Annotated[list[str], Axis] = []
    budget: Budget | None = None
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
    max_time: list[Budget | None] = Field(min_length=1)
    workers: Annotated[list[Annotated[Count, Field(le=WORKERS)]], Axis, Field(min_length=1)]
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
    for choice in settings.optimizer if "budget" in typed else ():
        choice.budget = None
    return settings


def _listed(choices: list[Choice], name: object) -> list[dict[str, Any]]:
    return [choice.model_dump() for choice in choices if (choice.label or choice.name) == name]


def _study(folders: Sequence[Path], name: str, output: str | None) -> dict[str, Any]:
    file = Path(name).expanduser() if is_path(name) else find(folders, "study", name)
    file = file / "config.yaml" if file.is_dir() else file
    keys = read_yaml(file)

    def beside(item: Any) -> Any:
        """Paths in a file are relative to that file."""
        if isinstance(item, dict) and "name" in item:
            return item | {"name": beside(item["name"])}
        return str(file.parent / item) if isinstance(item, str) and is_path(item) else item

    if "objective" in keys:
        keys["objective"] = [beside(item) for item in _as_list(keys["objective"])]
    for key in keys.keys() & {"history", "imports"}:
        keys[key] = [path and str(file.parent / str(path)) for path in _as_list(keys[key])]
    saved = file.name == "config.yaml" and (file.parent / NAME).exists()
    default = file.parent if saved else output or Path("results", file.stem)
    return {"output": str(default)} | keys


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
            if isinstance(value, list) and key in ("study", "engine", "jobs", "output"):
                raise InputError(f"{override.text}: {key} takes one value")
            swept = key == "seeds" and override.text.endswith(")")  # range(3,4) is not a count
            typed[key] = _as_list(value) if swept else value
        elif override.kind not in KINDS:
            if key in _GROUPS:
                raise InputError(f"unknown key {key!r}; did you mean optimizer/{key}?")
            known = [*Settings.model_fields, *(f"optimizer/{group}" for group in _GROUPS)]
            known = [f"{k}.NAME" if k in ("budgets", "max_seeds") else k for k in known]
            known.remove("overrides")
            raise InputError(f"unknown key {key!r}; {nearest(key, known)}")
    return typed
