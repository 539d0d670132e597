"""A choice, such as an optimiser with its kernel: composed by Hydra, then multiplied out by the
overrides that apply to it into resolved variants."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from math import prod
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bolab.config.arguments import BUILT_IN, find, is_path, options
from bolab.config.overrides import Override, parse_override
from bolab.config.settings import Choice, is_formula
from bolab.config.sources import digest
from bolab.config.yaml_files import PROBLEM_KINDS, read_problem, read_yaml
from bolab.core.errors import InputError, blamed, nearest
from bolab.core.limits import RUNS, check_limit
from bolab.core.recipe import is_recipe, locate, takes
from bolab.store.migrations import refuse_removed_setting, refuse_removed_settings
from bolab.store.sharing import sets_env, storable

Node = dict[str, Any]


class Catalog:
    """The configs in some folders. Its own loader lets it work inside a user's Hydra application.

    The loader is private to Hydra, hence our upper bound on its version. The public ``compose``
    needs the one process-wide instance, which such an application already occupies.
    """

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self.folders = folders
        Plugins.instance()  # registers the kinds of config source
        path = ConfigSearchPathImpl()
        path.append("hydra", "pkg://hydra.conf")
        for folder in folders:
            path.append("main", f"file://{folder}")
        path.append("schema", "structured://")
        self._loader = ConfigLoaderImpl(path)
        self._composed: dict[tuple[str, ...], tuple[Node, dict[str, str]]] = {}
        #: Where ``inspected`` keeps its results; None keeps none.
        self.inspections: dict[str, Any] | None = None

    def inspected(self, function: Callable[..., Any], recipe: Node, *args: str) -> Any:
        """``function(recipe, *args)``, which imports the recipe's targets and may take seconds."""
        known = {} if self.inspections is None else self.inspections
        if (key := digest(function.__name__, storable(recipe), args)) not in known:
            known[key] = function(recipe, *args)
        return known[key]

    def compose(self, kind: str, name: str, groups: Mapping[str, str]) -> tuple[Node, list[str]]:
        """The unresolved config, and the nested groups that it lets one choose from."""
        picks = (f"+{kind}='{name}'", *(f"{group}='{pick}'" for group, pick in groups.items()))
        if picks not in self._composed:
            for group, pick in {kind: name, **groups}.items():
                find(self.folders, group.partition("@")[0], pick)
            try:
                config = self._loader.load_configuration(None, list(picks), RunMode.RUN, False)
            except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
                cause = str(error).partition("\n\n")[0] or error.__cause__
                raise InputError(f"{kind}={name}: {cause}") from None
            data: Any = OmegaConf.to_container(config)
            self._composed[picks] = data.get(kind) or {}, data["hydra"]["runtime"]["choices"]
        node, choices = self._composed[picks]
        return deepcopy(node), [group for group in choices if group.startswith(f"{kind}/")]


def resolve(kind: str, node: Node) -> Node:
    """Fill in ``${...}``, once. From here on a config is plain data."""
    if not any(mark in repr(node) for mark in ("${", "???")):
        return node
    try:
        config = OmegaConf.create({kind: node})
        data: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{error.full_key}: {cause}; set it with {error.full_key}=...") from None
    return dict(data[kind])


#: Constructors are handed these by the run, so a config cannot set them.
_OFFERED = ("problem", "seed", "budget", "folder")


def expand(
    catalog: Catalog,
    kind: str,
    choices: Sequence[Choice],
    given: Sequence[Override],
    shared: Sequence[Override] = (),
    strict: bool = True,
) -> list[Choice]:
    """Every variant, with its ``recipe`` and the ``settings`` that made it.

    The command line (``given``) beats a choice's own overrides, which beat the study's
    (``shared``). Each must apply to some choice; the study's only if ``strict``.
    """
    given, shared = ([o for o in part if o.kind == kind != o.key] for part in (given, shared))
    variants: list[Choice] = []
    for choice in choices:
        own = [parse_override(text) for text in choice.overrides]
        axes = list({o.key: o for o in (*shared, *own, *given) if o.kind == kind}.values())
        check_limit(prod(len(axis.values) for axis in axes), RUNS, "variants", "sweep less")
        with blamed(choice.name):
            found = list(_variants(catalog, kind, choice, axes))
        _check_applied(catalog, own, found)
        variants += found
    _check_applied(catalog, [*given, *(shared if strict else ())], variants)
    return variants


def _variants(
    catalog: Catalog, kind: str, choice: Choice, axes: list[Override]
) -> Iterator[Choice]:
    file = None if choice.recipe else _problem_file(catalog, kind, choice.name)
    plain = read_problem(file) if file else choice.recipe
    name = file.stem if file else choice.name
    groups = [axis for axis in axes if axis.is_group]
    starts = [(plain, {})] if plain else _composed(catalog, kind, name, groups, {})
    for start, picks in starts:
        values = [axis for axis in axes if not axis.is_group]
        for node, settings in _assigned(catalog, start, values, choice.settings | picks):
            recipe = node if plain else resolve(kind, node)
            if not isinstance(recipe.get("_target_"), str):
                raise InputError(f"{kind}={name}: its config needs a _target_, such as module.Name")
            refuse_removed_settings(recipe)
            for task in _each_task(catalog, name, recipe):
                update = {"name": name, "overrides": [], "recipe": recipe, "settings": settings}
                if task is not None:
                    update["recipe"] = recipe | {"task": task}
                    update["settings"] = settings | {f"{kind}.task": task}
                yield choice.model_copy(update=update)


def _problem_file(catalog: Catalog, kind: str, name: str) -> Path | None:
    """A path, or a problem file that a user keeps among their configs."""
    if kind != "objective":
        return None
    if is_path(name):
        return Path(name).expanduser()
    keys = read_yaml(file := find(catalog.folders, kind, name))
    is_hydra_config = "_target_" in keys or "defaults" in keys
    return file if keys.keys() & {*PROBLEM_KINDS, "space"} and not is_hydra_config else None


def _composed(
    catalog: Catalog, kind: str, name: str, axes: list[Override], picks: dict[str, str]
) -> Iterator[tuple[Node, dict[str, str]]]:
    """A config for each combination of the picks on ``axes``, with those picks.

    One pick can bring in further groups, as a GP searcher brings the kernel, so they go in turn.
    """
    node, groups = catalog.compose(kind, name, picks)
    waiting = [axis for axis in axes if axis.key in groups and axis.key not in picks]
    if not waiting:
        yield node, picks
        return
    axis = min(waiting, key=lambda a: (a.key != "optimizer/searcher", a.key != "optimizer/model"))
    for value in axis.values:
        for pick in value if isinstance(value, list) else [value]:
            yield from _composed(catalog, kind, name, axes, picks | {axis.key: str(pick)})


def _assigned(
    catalog: Catalog, node: Node, axes: list[Override], settings: dict[str, Any]
) -> Iterator[tuple[Node, dict[str, Any]]]:
    if not axes:
        yield node, settings
        return
    for value in axes[0].values:
        changed = deepcopy(node)
        if not _assign(catalog, changed, axes[0], value):
            yield from _assigned(catalog, node, axes[1:], settings)
            return
        # Settings are stored as labels and columns, and a value of env may be a secret.
        shown = f"#{axes[0].values.index(value) + 1}" if sets_env(axes[0].key) else value
        yield from _assigned(catalog, changed, axes[1:], settings | {axes[0].key: shown})


def _assign(catalog: Catalog, node: Any, override: Override, value: Any) -> bool:
    """Set a dotted key, if the config or its constructor has it."""
    *parents, last = override.key.split(".")[1:]
    for part in parents:
        if isinstance(node, list) and part.isdecimal() and int(part) < len(node):
            node = node[int(part)]
        else:
            node = node.get(part) if isinstance(node, dict) else None
    if not isinstance(node, dict):
        return False
    if override.prefix == "~":
        return node.pop(last, node) is not node
    may_add = override.prefix == "+" or override.key == "objective.fidelity.reports"
    if last not in (*node, "_target_") and not may_add:  # noqa: SIM102
        if last in _OFFERED or not (is_recipe(node) and catalog.inspected(takes, node, last)):
            return False
    old, group = node.get(last), override.key.replace(".", "/")
    if isinstance(old, dict) and not isinstance(value, dict) and options(catalog.folders, group):
        raise InputError(f"{override.key} is a group; write {group}={value}, with a slash")
    if isinstance(old, bool) and not isinstance(value, bool):
        raise InputError(f"{override.key}: expected true or false, got {value!r}")
    # Some optimisers first use a setting in mid-run; an objective checks its own when built.
    is_text = isinstance(value, str) and not (last == "initial" and is_formula(value))
    if override.kind == "optimizer" and type(old) in (int, float) and is_text:
        raise InputError(f"{override.key}: expected a number, got {value!r}")
    merges = isinstance(old, dict) and isinstance(value, dict) and not is_recipe(value)
    node[last] = old | value if merges else value
    return True


def _each_task(catalog: Catalog, name: str, recipe: Node) -> list[Any]:
    if recipe.get("task") != "all":
        return [None]
    # A user's class may list other tasks next time, such as the files in a folder.
    is_built_in = name in options((BUILT_IN,), "objective")
    return list(catalog.inspected(tasks_of, recipe)) if is_built_in else tasks_of(recipe)


def tasks_of(recipe: Node) -> list[Any]:
    tasks = getattr(locate(recipe["_target_"]), "tasks", None)
    if tasks is None:
        raise InputError(f"task=all: {recipe['_target_']} has no tasks() to list them; name each")
    named = inspect.signature(tasks).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values())
    keys = [key for key in recipe if key in named or (takes_all and not key.startswith("_"))]
    return list(tasks(**{key: recipe[key] for key in keys}))


def _check_applied(catalog: Catalog, overrides: list[Override], variants: list[Choice]) -> None:
    for override in overrides:
        if any(override.key in variant.settings for variant in variants):
            continue
        refuse_removed_setting(override.key)
        names = ", ".join(dict.fromkeys(variant.name for variant in variants))
        known = [key for variant in variants for key in _keys(variant.recipe, override.kind)]
        slashed = [key.replace(".", "/") for key in known]
        groups = [key for key in slashed if options(catalog.folders, key)]
        hint = nearest(override.key, dict.fromkeys(groups if override.is_group else known))
        if override.key == "optimizer.budget":
            hint = f"write budgets.{variants[0].name}={override.values[0]}"
        elif override.is_group and options(catalog.folders, override.key):
            hint = f"name an {override.kind} that has it, or leave it out"
        elif not known:
            hint = "add engine=dask or slurm" if override.kind == "engine" else "it has none"
        raise InputError(f"{override.key} is not a setting of {names}; {hint}")


def _keys(node: Any, prefix: str) -> Iterator[str]:
    for key, value in node.items() if isinstance(node, dict) else ():
        if not str(key).startswith("_"):
            yield f"{prefix}.{key}"
            yield from _keys(value, f"{prefix}.{key}")
