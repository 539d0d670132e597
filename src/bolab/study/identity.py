"""What makes two runs the same run: contents and settings, never paths or the engine."""

import hashlib
import json
import uuid
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe
from bolab.study.sources import (
    FOLDER_KEYS,
    PACKAGE,
    code_files,
    fileless,
    map_paths,
    objective_files,
)


def digest(*parts: Any) -> str:
    return hashlib.blake2s(json.dumps(parts, default=repr).encode(), digest_size=8).hexdigest()


def file_digest(path: Path) -> str:
    try:
        status = path.stat()
        return _contents(path, status.st_size, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=1024)
def _contents(path: Path, size: int, changed: int) -> str:
    """The tasks of a suite share their files, which may be large."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _recipe_digest(recipe: Recipe, files: Iterable[Path], *more: Any) -> str:
    if fileless(recipe):  # an edit could not be seen, so no run may match an earlier one
        more = (*more, uuid.uuid4().hex)
    resolved = dict.fromkeys(file.resolve() for file in files)
    placeless = map_paths(recipe, resolved, file_digest)
    keys = sorted(key for key in placeless if key not in FOLDER_KEYS)
    return digest({key: placeless[key] for key in keys}, sorted(map(file_digest, resolved)), *more)


def objective_digest(recipe: Recipe, problem: Problem) -> str:
    return _recipe_digest(recipe, objective_files(recipe, problem), problem.to_dict())


def optimizer_digest(recipe: Recipe) -> str:
    """Code counts where it is not bolab's own, whose version the manifest records."""
    return _recipe_digest(recipe, [f for f in code_files(recipe) if not f.is_relative_to(PACKAGE)])
