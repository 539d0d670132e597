"""From a command line to resolved configs: a whole study, one search, or one optimiser."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

from bolab.config.arguments import BUILT_IN, options, search_path
from bolab.config.overrides import Arguments, Override, parse_arguments, parse_override
from bolab.config.settings import (
    KINDS,
    RUN_AXES,
    Choice,
    Settings,
    is_formula,
    load_settings,
    usable_cores,
)
from bolab.config.variants import Catalog, expand
from bolab.core.errors import InputError, nearest, notify
from bolab.core.names import CODE_KEYS
from bolab.core.recipe import Recipe, allow_imports, differences, offer_imports
from bolab.store.sharing import foreign_code


@cache
def _built_in() -> Catalog:
    return Catalog((BUILT_IN,))


def _catalog(arguments: Arguments) -> Catalog:
    """Users' own files are read afresh each time, since they may have been edited."""
    folders = search_path(arguments.config_dirs)
    for folder in (*folders[:-1], Path.cwd()):
        offer_imports(folder)
    return Catalog(folders) if arguments.config_dirs else _built_in()


def _only(variants: Sequence[Any], key: str) -> Any:
    if len(variants) > 1:
        raise InputError(f"{key}: expected one value here; to compare several, use bolab run")
    return variants[0]


def _resolved(catalog: Catalog, given: Sequence[Override], study: bool) -> Settings:
    settings = load_settings(catalog.folders, given, study)
    for folder in settings.imports:
        allow_imports(Path(folder).resolve())
    shared = [parse_override(text) for text in settings.overrides]
    for override in shared:
        if override.kind not in KINDS or override.key in KINDS:
            raise InputError(
                f"overrides: {override.key} is no nested key; give it a line of its own"
            )
    for kind in ("objective", "optimizer"):
        if choices := getattr(settings, kind):
            as_listed = all(override.key != kind for override in given)
            setattr(settings, kind, expand(catalog, kind, choices, given, shared, as_listed))
    settings.engine = _only(expand(catalog, "engine", [settings.engine], given, shared), "engine")
    settings.overrides = []
    return settings


def study_folder(arguments: Arguments) -> Path:
    """A study's output folder, which is known before anything is imported."""
    return load_settings(search_path(arguments.config_dirs), arguments.overrides, True).folder


def study(arguments: Arguments, inspections: dict[str, Any] | None = None) -> Settings:
    """A study with each variant resolved. Saved as it is, it runs the same study again.

    ``inspections`` gains what had to be imported to be known, such as the settings that a class
    takes. Given again while the code is unchanged, it saves those imports.
    """
    catalog = copy(_catalog(arguments))
    catalog.inspections = inspections
    settings = _resolved(catalog, arguments.overrides, study=True)
    allow_imports()  # a study runs the user's programs
    for kind in ("objective", "optimizer"):
        if not getattr(settings, kind):
            raise InputError(f"the study has no {kind}; add {kind}=NAME (see bolab list)")
    if any(choice.seeds for choice in settings.objective):
        raise InputError("objective: only an optimiser can have seeds of its own")
    if any(choice.shared_design is not None for choice in settings.optimizer):
        raise InputError(
            "optimizer: a shared_design is for all; give it to the study or an objective"
        )
    typed = {override.key for override in arguments.overrides}
    _assign_by_name(settings, "budgets", "budget", typed)
    _assign_by_name(settings, "max_seeds", "seeds", typed)
    if len(settings.budget) > 1 and any(choice.budget for choice in settings.objective):
        raise InputError("budget: it cannot be an axis while an objective has a budget of its own")
    return settings


def _assign_by_name(settings: Settings, key: str, field: str, typed: set[str]) -> None:
    """Move each of the ``budgets`` or ``max_seeds`` to the choices of that label, name or task."""
    owners = [*settings.optimizer, *(settings.objective if key == "budgets" else ())]
    for name, value in getattr(settings, key).items():
        named = (
            [c for c in owners if name == (c.label or c.name)]
            or [c for c in owners if name == c.name]
            or [c for c in owners if name.lower() == str(c.resolved.get("task", "")).lower()]
        )
        # A study file may name a choice that the command line has left out.
        if not named and (f"{key}.{name}" in typed or typed.isdisjoint(KINDS[:2])):
            hint = nearest(name, {c.label or c.name: None for c in owners})
            what = "optimiser or objective" if key == "budgets" else "optimiser"
            raise InputError(f"{key}.{name}: the study has no such {what}; {hint}")
        for choice in named:
            setattr(choice, field, value)
    setattr(settings, key, {})


def single(args: Sequence[str]) -> dict[str, Any]:
    """The config of one search, as plain data; ``objective`` and ``optimizer`` may be None."""
    arguments = parse_arguments(args)
    if arguments.preview:
        raise InputError(f"{arguments.preview} belongs to bolab run")
    settings = _resolved(_catalog(arguments), arguments.overrides, study=False)
    config = {key: _only(getattr(settings, key), key) for key in RUN_AXES if key != "related"}
    # Here a list is no axis, and a number is a folder's name.
    config["related"] = [str(item) for item in settings.related if item is not None]
    for count in (item for item in settings.related if isinstance(item, int)):
        if not Path(str(count)).exists():
            raise InputError(f"related={count}: a count belongs to bolab run; name the searches")
    if config.pop("batch") > 1:
        raise InputError("batch= belongs to bolab run; use workers= to tune, or bolab ask n=")
    if is_formula(config["budget"]):
        raise InputError(f"budget: one search takes a number, got {config['budget']!r}")
    for kind in ("objective", "optimizer"):
        choice = _only(getattr(settings, kind) or [None], kind)
        config[kind] = choice and choice.recipe
        config[f"{kind}_name"] = choice and (choice.label or choice.name)
    nested = [override for override in arguments.overrides if override.key != override.kind]
    if not settings.objective and any(override.kind == "objective" for override in nested):
        raise InputError("objective.KEY=... needs objective=... beside it")
    return config | {
        "optimizer_overrides": [f"--config-dir={folder}" for folder in arguments.config_dirs]
        + [override.text for override in nested if override.kind == "optimizer"],
        "engine": settings.engine.recipe,
        "seed": _only(settings.seeds, "seeds"),
        "jobs": settings.jobs or usable_cores(),
        "output": settings.output,
    }


def optimizer_recipe(name: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    arguments = parse_arguments(overrides)
    for override in arguments.overrides:
        if override.kind != "optimizer" or override.key == "optimizer":
            example = "optimizer/kernel=rbf or optimizer.initial=3"
            raise InputError(f"overrides: expected keys such as {example}, got {override.text!r}")
    choices = [Choice(name=str(name))]
    variants = expand(_catalog(arguments), "optimizer", choices, arguments.overrides)
    return dict(_only(variants, "overrides").recipe)


def keeps_its_settings(
    kind: str, name: str, typed: Iterable[str], stored: Recipe, wanted: Recipe
) -> bool:
    """Whether ``wanted`` differs from the ``stored`` recipe only where a default has changed.

    If so, a notice names those settings. ``typed`` are the keys that the user overrode. Any
    optimiser, a user's own too, may build on the GP, so the defaults of ``gp_ei`` count as well.
    """
    is_built_in = name in options((BUILT_IN,), kind)
    defaults: dict[str, Any] = {}
    for source in ["gp_ei"] * (kind == "optimizer") + [name] * is_built_in:
        defaults |= expand(_built_in(), kind, [Choice(name=source)], [])[0].resolved
    chosen = [
        tuple(re.split(r"[./]", key)[1:]) for key in typed if key.lstrip("+~").startswith(kind)
    ]
    changes = list(differences(stored, wanted))
    for path, old, new in changes:
        default: Any = defaults
        for key in path:
            default = default.get(key) if isinstance(default, dict) else None
        is_typed = old is not None and any(path[: len(keys)] == keys for keys in chosen)
        is_code = path[-1] in CODE_KEYS
        if new != default or is_typed or (is_code and not is_built_in):
            return False
        if foreign_code({"_target_": old} if is_code else old, kind):  # it was never a default
            return False
    if keys := [".".join(path) for path, old, _ in changes if old is not None]:
        notify(f"{name} keeps the {', '.join(keys)} that it started with, not today's default")
    return True
