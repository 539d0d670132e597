"""Paths that a program may read: a folder of data, or a file that a variable or its code names.

Their names do not tell input from output, so the trials do. A path that any trial has changed is
output. Any other is an input, and is part of the task.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from bolab.core.errors import InputError
from bolab.objectives.program.imports import HASHED_BYTES, file_digest, with_local_imports
from bolab.store.ownership import LISTING, replace_file

#: Of a folder, which is looked at around every trial, only the first so many files count.
_FILES = 2_000
SCRIPTS = {".py", ".sh", ".bash", ".r", ".jl", ".js", ".rb", ".pl", ".lua", ".m"}
CONFIGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin"}
_DATA = {".csv", ".tsv", ".parquet", ".xlsx", ".json", ".jsonl", ".npy", ".npz", ".h5", ".pkl"}


def mentioned_files(sources: Collection[Path], base: Path) -> list[Path]:
    """The project's data and configs whose paths its code spells out, and the scripts it calls."""
    read, found = list(sources), set(sources)
    for source in (path for path in read if path.suffix.lower() in SCRIPTS | CONFIGS):  # it grows
        # Python's imports are followed anyway, and its comments name other scripts.
        kinds = _DATA | CONFIGS | (set() if source.suffix == ".py" else SCRIPTS)
        words = set(re.findall(r"[\w./-]+", source.read_text(errors="replace")))
        names = [word for word in words if "." in word and Path(word).suffix.lower() in kinds]
        paths = {Path(os.path.realpath(at / n)) for n in names for at in (base, source.parent)}
        files = [path for path in paths if path.is_relative_to(base) and os.path.isfile(path)]  # noqa: PTH113
        with suppress(InputError):  # it may be no script of today's Python
            files = list(with_local_imports(files, base))
        read += set(files) - found
        found.update(files)
    # A script may read best.yaml, which the search itself changes.
    return [path for path in found - set(sources) if not (path.parent / LISTING).exists()]


class PossibleInputs:
    """``notes`` is the folder that keeps what the trials showed of each path."""

    def __init__(self, paths: Iterable[Path], base: Path, notes: Path) -> None:
        self._notes = {
            path: notes / f"input-{_digest(str(path).removeprefix(str(base)))}"
            for path in paths
            if os.path.exists(path) and not base.is_relative_to(path)  # noqa: PTH110
        }

    def not_written(self) -> dict[Path, Path]:
        return {p: n for p, n in self._notes.items() if not n.with_suffix(".written").exists()}

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around a trial. The first to leave a path as it was records its version."""
        before = {path: _dates(path) for path in self.not_written()}
        yield
        for path, dates in before.items():
            if _dates(path) != dates:
                replace_file(self._notes[path].with_suffix(".written"), b"")
            elif not self._notes[path].exists():
                replace_file(self._notes[path], path_version(path).encode())

    def changes(self) -> list[str]:
        """The version of each input that is not as the first trial found it."""
        known = {path: note for path, note in self.not_written().items() if note.exists()}
        versions = ((path_version(path), note.read_text()) for path, note in known.items())
        return sorted(now for now, then in versions if now != then)


def files_in(path: Path) -> Iterator[Path]:
    """Without hidden files, Python's caches and bolab's own folders."""
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        if LISTING in names:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def _dates(path: Path) -> dict[Path, tuple[int, int]]:
    dates = {}
    for file in islice(files_in(path), _FILES):
        with suppress(OSError):  # another trial has just removed it
            status = file.stat()
            dates[file] = status.st_size, status.st_mtime_ns
    return dates


def path_version(path: Path) -> str:
    """By the contents of its files or, if those would take too long to read, by their dates."""
    dates = _dates(path)
    is_small = sum(size for size, _ in dates.values()) <= HASHED_BYTES
    versions = []
    for file, date in dates.items():
        is_read = is_small and os.access(file, os.R_OK)
        versions.append((file.relative_to(path).parts, file_digest(file) if is_read else date))
    return _digest(repr(versions))


def _digest(text: str) -> str:
    return hashlib.blake2s(os.fsencode(text), digest_size=8).hexdigest()
