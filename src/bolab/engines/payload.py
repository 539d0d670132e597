"""A user's code and data, sent to workers that may share no disk with the client."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from bolab.config.sources import (
    anchored,
    folder_keys,
    import_roots,
    map_names,
    needed_files,
)
from bolab.core.recipe import Recipe
from bolab.store.ownership import replace_file


@dataclass(frozen=True)
class Payload:
    """The files that some recipes need. Each worker is sent it once, and jobs name it by id."""

    id: str
    #: Contents and permissions, by the absolute path on the client.
    files: dict[Path, tuple[bytes, int]]
    #: The folders that the user's modules are imported from.
    roots: list[Path]
    #: Each recipe with its paths made absolute, by how it reads on the client.
    recipes: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _Installed:
    payload: Payload
    #: The copies lie below this folder, at their client's paths; None where the originals serve.
    mirror: Path | None
    roots: list[str]


_installed: dict[str, _Installed] = {}


def make_payload(recipes: Iterable[Recipe], sources: Iterable[Path]) -> Payload:
    unique = {repr(recipe): recipe for recipe in recipes}
    paths = needed_files(unique.values(), sources)
    absolute = {key: anchored(recipe, paths) for key, recipe in unique.items()}
    files = {path: (path.read_bytes(), path.stat().st_mode) for path in paths}
    return Payload(uuid.uuid4().hex, files, import_roots(set(map(Path.resolve, paths))), absolute)


def _below(mirror: Path | None, path: Path) -> Path:
    return mirror / path.relative_to(path.anchor) if mirror else path


def install(payload: Payload) -> None:
    """Make a payload importable on this worker: from the originals if it sees them, else copies."""
    same = all(
        os.access(path, os.R_OK) and path.read_bytes() == contents
        for path, (contents, _) in payload.files.items()
    )
    mirror = None if same else Path(tempfile.mkdtemp(prefix="bolab-")).resolve()
    for path, (contents, mode) in payload.files.items() if mirror else ():
        copy = _below(mirror, path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(contents)
        copy.chmod(mode)
    roots = [str(_below(mirror, root)) for root in payload.roots]
    sys.path[:] = [*roots, *sys.path]
    _installed[payload.id] = _Installed(payload, mirror, roots)
    _forget_modules(_installed[payload.id])


def uninstall(payload_id: str) -> None:
    installed = _installed.pop(payload_id)
    _forget_modules(installed)
    for root in installed.roots:
        sys.path.remove(root)
    if installed.mirror:
        shutil.rmtree(installed.mirror, ignore_errors=True)


def _forget_modules(installed: _Installed) -> None:
    """A cluster's workers outlive a study, and must not run the code of an earlier one."""
    files = {str(_below(installed.mirror, path)) for path in installed.payload.files}
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in files and name != "__main__":
            del sys.modules[name]
    invalidate_caches()


def on_this_worker(payload_id: str | None, recipe: Recipe) -> dict[str, Any]:
    """A recipe whose paths hold on this worker. Local workers have no ``payload_id``."""
    if payload_id is None:
        return dict(recipe)
    installed = _installed[payload_id]
    absolute = installed.payload.recipes[repr(recipe)]
    if not installed.mirror:
        return dict(absolute)
    moves = {str(path): str(_below(installed.mirror, path)) for path in installed.payload.files}
    for key in folder_keys(absolute):
        (copy := _below(installed.mirror, Path(absolute[key]))).mkdir(parents=True, exist_ok=True)
        moves[absolute[key]] = str(copy)
    return dict(map_names(absolute, lambda name: moves.get(name, name)))


#: By their paths below one folder: a file's contents, a link's target, or None for a folder.
Files = dict[str, bytes | str | None]


def read_files(folder: Path, parts: Iterable[Path]) -> Files:
    """Those of ``parts`` that exist, and all that lies below them."""
    files: Files = {}
    for part in filter(Path.exists, parts):
        for path in (part, *part.rglob("*")):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                files[name] = str(path.readlink())
            else:
                files[name] = path.read_bytes() if path.is_file() else None
    return files


def write_files(folder: Path, files: Files) -> None:
    """Write what ``read_files`` gave. A folder among them replaces the existing one, whole."""
    for name, contents in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if contents is None:
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
        elif isinstance(contents, str):
            path.symlink_to(contents)
        else:
            replace_file(path, contents)
