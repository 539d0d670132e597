"""Recipes on disk: the files behind one, their digest, and a folder's ``config.yaml``.

Equal digests make two runs the same. A config is written without secrets, and is read wherever its
folder has moved to.
"""

import hashlib
import inspect
import json
import os
import sys
import sysconfig
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bolab.config.yaml_files import dump_yaml, read_yaml
from bolab.core.errors import InputError
from bolab.core.names import with_paths
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build, locate, targets
from bolab.objectives.program.base import Program
from bolab.objectives.program.imports import file_digest, with_local_imports
from bolab.objectives.program.inputs import mentioned_files
from bolab.objectives.program.logs import ScoreFolder
from bolab.store.migrations import Contents, forward_config, forward_recipe
from bolab.store.sharing import is_reference, private_digest, storable

PACKAGE = Path(__file__).resolve().parents[1]
#: Keys whose value is a folder.
FOLDER_KEYS = ("base", "data_dir")


@cache
def is_installed(file: Path) -> bool:
    """Whether a file comes with bolab, Python or a library, so that every worker has it."""
    roots = (PACKAGE, Path(sysconfig.get_path("stdlib")).resolve())
    return any(map(file.is_relative_to, roots)) or not {
        "site-packages",
        "dist-packages",
    }.isdisjoint(file.parts)


def code_files(recipe: Recipe) -> list[Path]:
    """The source file of each target and, for a user's own, the local files that it imports."""
    files: list[Path] = []
    for target in targets(recipe):
        if file := _source_file(target):
            files += _with_own_imports(file)
    return list(dict.fromkeys(files))


def objective_files(recipe: Recipe, problem: Problem) -> list[Path]:
    """An objective's code and data. A user's program already lists its imports."""
    files = list(problem.sources)
    for source in () if _is_program(recipe) else problem.sources:
        files += _with_own_imports(source)
    return list(dict.fromkeys([*files, *code_files(recipe)]))


def _is_program(recipe: Recipe) -> bool:
    kind = locate(recipe["_target_"])
    return isinstance(kind, type) and issubclass(kind, Program)


def fileless(recipes: Any) -> list[str]:
    """The targets that a notebook or a prompt defines."""
    return [t for t in targets(recipes) if t.startswith("__main__") and not _source_file(t)]


def _source_file(target: str) -> Path | None:
    module = inspect.getmodule(locate(target))
    named = target.rpartition(":")[0] if ".py:" in target else getattr(module, "__file__", None)
    return file if named and (file := Path(named).resolve()).is_file() else None


def _with_own_imports(file: Path) -> Sequence[Path]:
    own = file.suffix == ".py" and not is_installed(file.resolve())
    return with_local_imports([file], import_root(file)) if own else [file]


def import_root(file: Path) -> Path:
    """The nearest folder above a file that is on the import path."""
    roots = {Path(entry).resolve() for entry in sys.path}
    return next((folder for folder in file.parents if folder in roots), file.parent)


def map_names(value: Any, change: Callable[[str], str]) -> Any:
    """Apply ``change`` to each text that may name a file, as ``train.py:objective`` does."""
    if isinstance(value, Mapping):  # a space's choices are text, whatever they look like
        return {k: item if k == "space" else map_names(item, change) for k, item in value.items()}
    if isinstance(value, list):
        return [map_names(item, change) for item in value]
    if not isinstance(value, str) or "\0" in value:
        return value
    name, colon, attribute = value.rpartition(":") if ".py:" in value else (value, "", "")
    return change(name) + colon + attribute


def map_paths(recipe: Recipe, files: Collection[Path], change: Callable[[Path], str]) -> Any:
    """A recipe with ``change`` applied to the absolute path of each of ``files`` that it names."""
    base = Path(recipe.get("base") or ".").absolute()

    def named(name: str) -> str:
        path = Path(os.path.normpath(base / os.path.expanduser(name)))  # noqa: PTH111
        return change(path) if Path(os.path.realpath(path)) in files else name

    return map_names(recipe, named)


def folder_keys(recipe: Recipe) -> list[str]:
    return [key for key in FOLDER_KEYS if recipe.get(key)]


def anchored(
    recipe: Recipe, files: Collection[Path], change: Callable[[Path], str] = str
) -> dict[str, Any]:
    """A recipe that means the same from any working folder."""
    folders = {key: str(Path(recipe[key]).expanduser().resolve()) for key in folder_keys(recipe)}
    return dict(map_paths(recipe, files, change)) | folders


def needed_files(recipes: Collection[Recipe], sources: Iterable[Path]) -> set[Path]:
    """The user's code and data that another machine needs in order to build the recipes."""
    code = [file for recipe in recipes for file in code_files(recipe)]
    paths = {file for file in map(Path.resolve, [*sources, *code]) if not is_installed(file)}

    def as_named(path: Path) -> str:
        paths.add(path)  # which may be a link to the source
        return str(path)

    for recipe in recipes:
        map_paths(recipe, paths, as_named)
    return paths


def input_paths(recipe: Recipe, scores: ScoreFolder) -> list[Path]:
    """The further files and folders that a user's command or code names, and did not write."""
    if _is_program(recipe):
        return list(build(recipe).input_paths(scores))
    own = [file for file in code_files(recipe) if not is_installed(file)]
    return mentioned_files(own, Path.cwd().resolve())


def import_roots(files: Collection[Path]) -> list[Path]:
    return sorted({import_root(file) for file in files if file.suffix == ".py"})


def digest(*parts: Any) -> str:
    return hashlib.blake2s(json.dumps(parts, default=repr).encode(), digest_size=8).hexdigest()


def own_files(files: Iterable[Path]) -> dict[Path, None]:
    """The files that count in a digest: all but bolab's, whose version the manifest records."""
    return {file: None for file in map(Path.resolve, files) if not file.is_relative_to(PACKAGE)}


def _recipe_digest(recipe: Recipe, files: Iterable[Path], *more: Any) -> str:
    if fileless(recipe):  # an edit could not be seen, so no run may match an earlier one
        more = (*more, uuid.uuid4().hex)
    resolved = own_files(files)
    placeless = storable(map_paths(recipe, resolved, file_digest))
    keys = sorted(key for key in placeless if key not in FOLDER_KEYS)
    return digest({key: placeless[key] for key in keys}, sorted(map(file_digest, resolved)), *more)


def objective_digest(
    recipe: Recipe,
    problem: Problem,
    scores: ScoreFolder | None = None,
    searched_as: tuple[Recipe, Problem] | None = None,
) -> str:
    """A user's program also depends on the variables and the files that it names.

    With ``searched_as``, it is the digest of that recipe and problem, over the same files.
    """
    more = [private_digest(recipe["env"])] if recipe.get("env") else []
    if _is_program(recipe):
        program = build(recipe)
        more += map(private_digest, sorted(program.variables().items()))
        more += filter(None, program.named_files(scores).values())
        more += program.possible_inputs(scores).changes() if scores else []
    files = objective_files(recipe, problem)
    recipe, problem = searched_as or (recipe, problem)
    return _recipe_digest(recipe, files, problem.to_dict(), *more)


def optimizer_digest(recipe: Recipe) -> str:
    return _recipe_digest(recipe, code_files(recipe))


CONFIG = "config.yaml"
#: The key that holds where the folder was when its config was written.
SAVED_IN = "saved_in"


def dump_config(keys: Mapping[str, Any], folder: Path) -> str:
    """The text of a config whose objectives and optimisers are resolved."""
    stored = dict(keys) | {SAVED_IN: str(folder.resolve())}
    for choice, recipe in _resolved(stored):
        choice["recipe"] = storable(recipe)
        if isinstance(env := recipe.get("env"), dict):
            # No value is stored: null where the problem file has it, and otherwise ${NAME}.
            in_file = _env_in_file(choice["name"], recipe)
            for name, value in env.items():
                if not is_reference(value) and value != in_file.get(name):
                    choice["recipe"]["env"][name] = f"${{{name}}}"
    return dump_yaml(stored)


def read_config(file: Path) -> dict[str, Any]:
    """The keys of a study file, which may be the ``config.yaml`` of a folder in any format."""
    keys, folder = read_yaml(file), file.parent.resolve()
    if SAVED_IN not in keys:
        keys = forward_config(keys, folder)
    then = Path(str(keys.pop(SAVED_IN, folder)))
    for choice, recipe in _resolved(keys):
        recipe = forward_recipe(_relocated(choice["name"], recipe, then, folder))
        choice["recipe"] = recipe = with_paths(recipe)
        if isinstance(env := recipe.get("env"), dict) and None in env.values():
            in_file = _env_in_file(choice["name"], recipe)
            env |= {n: in_file.get(n, f"${{{n}}}") for n, value in env.items() if value is None}
    if then != folder and isinstance(imports := keys.get("imports"), list):
        moved = [moved_path(str(path), then, folder) for path in imports]
        keys["imports"] = list(dict.fromkeys([*moved, *imports]))
    if then != folder and "history" in keys:
        keys["history"] = map_names(keys["history"], lambda path: moved_path(path, then, folder))
    return keys


def recipe_contents(recipe: Recipe, problem: Problem | None = None) -> Contents:
    """Of an objective with its ``problem``, or of an optimiser, for a migration to compare."""
    named: Iterable[Path] = objective_files(recipe, problem) if problem else code_files(recipe)
    if recipe.keys() & {"command", "function"} and isinstance(program := build(recipe), Program):
        named = with_local_imports(program.scripts, Path(program.base).resolve())
    files = own_files(named)
    return map_paths(recipe, files, file_digest), list(map(file_digest, files))


def _resolved(keys: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each choice that has a recipe, with it. ``keys`` gets copies, so that they may be changed."""
    found = []
    for kind in ("objective", "optimizer"):
        if isinstance(keys.get(kind), list):
            keys[kind] = [dict(item) if isinstance(item, dict) else item for item in keys[kind]]
            found += [item for item in keys[kind] if isinstance(item, dict) and "name" in item]
    return [(item, item["recipe"]) for item in found if isinstance(item.get("recipe"), dict)]


def problem_file(name: object, base: object) -> Path | None:
    """The problem file behind an objective, from its ``name`` and its ``base`` folder."""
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
        there = Path(moved_path(str(base), then, now))
        words = f"{recipe.get('function')} {recipe.get('command')} {recipe.get('table')}".split()
        scripts = (there / word.partition(".py:")[0] for word in words if "." in word)
        has_script = any(os.path.isfile(f"{s}{end}") for s in scripts for end in ("", ".py"))  # noqa: PTH113
        if not problem_file(name, there) and (problem_file(name, base) or not has_script):
            return recipe  # only the output folder has moved, and not the project

    def moved(path: str) -> str:
        inside = not base or Path(path).is_relative_to(base)
        return moved_path(path, then, now, sure=bool(base) and inside)

    env = {key: recipe[key] for key in recipe.keys() & {"env"}}
    return map_names(recipe, moved) | env


def moved_path(path: str, then: Path, now: Path, sure: bool = False) -> str:
    """Where ``path`` is if it moved along with a folder that went from ``then`` to ``now``.

    Unless that is ``sure``, it stays as it is where there is no file at the new place.
    """
    if not Path(path).is_absolute() or Path(path).anchor != then.anchor:
        return path
    there = os.path.normpath(now / os.path.relpath(path, then))
    return there if sure or os.path.lexists(there) else path
