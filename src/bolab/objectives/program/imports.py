"""A program's files: those that it imports, found without running it, and their versions."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from bolab.core.errors import InputError

#: A larger file's version is its date, since reading it would take too long.
HASHED_BYTES = 100_000_000
_TRACEBACK = re.compile(
    r'File "(?P<file>[^"\n]+\.py)", line (?P<line>\d+), in <module>\n(?: .*\n)*'
    r"(?P<error>(?:ModuleNotFound|Import)Error.*)"
)


def parse_script(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None


def module_files(name: str, root: Path) -> list[Path]:
    """The files under ``root`` that importing ``name`` runs: its packages, then itself."""
    files = []
    for part in name.split("."):
        files += [root / f"{part}.py", root / part / "__init__.py"]
        root /= part
    return [path.resolve() for path in files if path.is_file()]


def with_local_imports(files: Iterable[Path], *places: Path) -> tuple[Path, ...]:
    """``files``, and all that they import from their own folders or from ``places``."""
    found = list(dict.fromkeys(files))
    roots = list(dict.fromkeys([*(path.parent for path in found), *places]))
    seen = set(found)
    for path in found:  # grows as it is read
        for imported in _imported(path, roots) if path.suffix == ".py" else ():
            if imported not in seen:
                seen.add(imported)
                found.append(imported)
    return tuple(found)


def _imported(path: Path, roots: list[Path]) -> Iterator[Path]:
    for node in ast.walk(parse_script(path)):
        if isinstance(node, ast.Import):
            names, places = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
            places = list(path.parents[node.level - 1 : node.level]) if node.level else roots
        else:
            continue
        for name in names:
            for place in places:
                yield from module_files(name, place)


def file_digest(path: Path) -> str:
    try:
        status = path.stat()
        return _contents(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=4096)
def _contents(path: Path, *size_and_dates: int) -> str:
    """Files may be large, and are looked at before every trial."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_versions(files: Iterable[Path]) -> list[str | None]:
    """For each file, a text that changes with its contents; None if it is gone."""

    def version(path: Path) -> str:
        status = path.stat()
        return file_digest(path) if status.st_size <= HASHED_BYTES else str(status.st_mtime_ns)

    # Unlike Path.is_file, this takes any word of a command, however long.
    return [version(path) if os.path.isfile(path) else None for path in files]  # noqa: PTH113


def import_failure(output: str, sources: Iterable[Path], base: Path) -> str | None:
    """The error, where a traceback shows that a script's own top-level import is what failed.

    No setting can be the cause of that, so it is no verdict on one.
    """
    found = _TRACEBACK.search(output[max(output.rfind("Traceback (most"), 0) :])
    if found and (path := (base / found["file"]).resolve()) in sources:
        imports = (n for n in parse_script(path).body if isinstance(n, ast.Import | ast.ImportFrom))
        if any(node.lineno == int(found["line"]) for node in imports):
            return f"{path.name}, line {found['line']}: {found['error']}"
    return None
