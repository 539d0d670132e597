"""The local files that a script imports, found by reading it and never by running it."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from bolab.core.errors import InputError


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


def with_local_imports(files: Iterable[Path], base: Path) -> tuple[Path, ...]:
    """``files``, and all that they import from their own folders or from ``base``."""
    found = list(dict.fromkeys(files))
    roots = list(dict.fromkeys([*(path.parent for path in found), base]))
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
