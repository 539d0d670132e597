"""A folder's ``config.yaml``: written without secrets, and read wherever the folder is by now."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bolab.config.sources import map_names, map_paths, own_files
from bolab.config.yaml_files import dump_yaml, read_yaml
from bolab.core.errors import InputError
from bolab.core.names import with_paths
from bolab.core.recipe import Recipe, build
from bolab.objectives.program.base import Program
from bolab.objectives.program.imports import file_digest, with_local_imports
from bolab.store.migrations import Contents, forward_config
from bolab.store.sharing import is_reference, storable

CONFIG = "config.yaml"
#: The key that holds where the folder was when its config was written.
_SAVED_IN = "saved_in"


def dump_config(keys: Mapping[str, Any], folder: Path) -> str:
    """The text of a config whose objectives and optimisers are resolved."""
    stored = dict(keys) | {_SAVED_IN: str(folder.resolve())}
    for choice, recipe in _resolved(stored):
        choice["recipe"] = storable(recipe)
        if isinstance(env := recipe.get("env"), dict):
            # Null stands for the problem file's value. Any other must come from the environment.
            in_file = _env_in_file(choice["name"], recipe)
            for name, value in env.items():
                if not is_reference(value) and value != in_file.get(name):
                    choice["recipe"]["env"][name] = f"${{{name}}}"
    return dump_yaml(stored)


def read_config(file: Path) -> dict[str, Any]:
    """The keys of a study file, which may be the ``config.yaml`` of a folder in any format."""
    keys, folder = read_yaml(file), file.parent.resolve()
    if _SAVED_IN not in keys:
        keys = forward_config(keys, folder)
    then = Path(str(keys.pop(_SAVED_IN, folder)))
    for choice, recipe in _resolved(keys):
        choice["recipe"] = recipe = with_paths(_relocated(choice["name"], recipe, then, folder))
        if isinstance(env := recipe.get("env"), dict) and None in env.values():
            in_file = _env_in_file(choice["name"], recipe)
            env |= {n: in_file.get(n, f"${{{n}}}") for n, value in env.items() if value is None}
    if then != folder and isinstance(imports := keys.get("imports"), list):
        moved = [_moved(str(path), then, folder) for path in imports]
        keys["imports"] = list(dict.fromkeys([*moved, *imports]))
    if then != folder and "history" in keys:
        keys["history"] = map_names(keys["history"], lambda path: _moved(path, then, folder))
    return keys


def recipe_contents(recipe: Recipe, named: Iterable[Path]) -> Contents:
    """What a migration needs to tell whether the user's files are as they were."""
    if recipe.keys() & {"command", "function"} and isinstance(program := build(recipe), Program):
        # Format 1 left out the config files of a command, and the modules on its PYTHONPATH.
        named = with_local_imports(program.scripts, Path(program.base).resolve())
    files = own_files(named)
    return map_paths(recipe, files, file_digest), list(map(file_digest, files))


def _resolved(keys: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each choice that has a recipe, put into ``keys`` as a copy that may be changed."""
    found = []
    for kind in ("objective", "optimizer"):
        if isinstance(keys.get(kind), list):
            keys[kind] = [dict(item) if isinstance(item, dict) else item for item in keys[kind]]
            found += [item for item in keys[kind] if isinstance(item, dict) and "name" in item]
    return [(item, item["recipe"]) for item in found if isinstance(item.get("recipe"), dict)]


def problem_file(name: object, base: object) -> Path | None:
    """The file that an objective came from. It is named after that file, and starts from there."""
    files = (Path(str(base), f"{name}{suffix}") for suffix in (".yaml", ".yml", ".json", ""))
    return next(filter(os.path.isfile, files), None) if base else None


def _env_in_file(name: object, recipe: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(InputError):
        file = problem_file(name, recipe.get("base"))
        if file and isinstance(env := read_yaml(file).get("env"), dict):
            return env
    return {}


def _relocated(name: object, recipe: dict[str, Any], then: Path, now: Path) -> Any:
    """In a project that was copied or moved with its folder, the paths are those of the copy."""
    if then == now:
        return recipe
    if base := recipe.get("base"):
        there = Path(_moved(str(base), then, now))
        words = f"{recipe.get('function')} {recipe.get('command')} {recipe.get('table')}".split()
        scripts = (there / word.partition(".py:")[0] for word in words if "." in word)
        has_script = any(os.path.isfile(f"{s}{end}") for s in scripts for end in ("", ".py"))  # noqa: PTH113
        if not problem_file(name, there) and (problem_file(name, base) or not has_script):
            return recipe  # the folder has moved alone

    def moved(path: str) -> str:
        inside = not base or Path(path).is_relative_to(base)
        return _moved(path, then, now, sure=bool(base) and inside)

    env = {key: recipe[key] for key in recipe.keys() & {"env"}}
    return map_names(recipe, moved) | env


def _moved(path: str, then: Path, now: Path, sure: bool = False) -> str:
    """The path that lies to ``now`` as ``path`` lay to ``then``, if there is a file at it."""
    if not Path(path).is_absolute() or Path(path).anchor != then.anchor:
        return path
    there = os.path.normpath(now / os.path.relpath(path, then))
    return there if sure or os.path.lexists(there) else path
