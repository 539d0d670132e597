"""Paths that a program may read: its arguments, and the files that a variable or its code names.

A name does not tell input from output, so the trials do. What they leave as it was is an input,
and is part of the task.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bolab.core.errors import InputError
from bolab.objectives.program.imports import HASHED_BYTES, file_digest, with_local_imports
from bolab.objectives.program.logs import ScoreFolder
from bolab.store.ownership import LISTING, replace_file

#: Of a folder, which is looked at around every trial, only the first so many files count.
_FILES = 2_000
SCRIPTS = {".py", ".sh", ".bash", ".r", ".jl", ".js", ".rb", ".pl", ".lua", ".m"}
CONFIGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin"}
_DATA = {".csv", ".tsv", ".parquet", ".xlsx", ".json", ".jsonl", ".npy", ".npz", ".h5", ".pkl"}
#: In an option or a file's name, these words mark what the program writes.
WRITTEN = re.compile(
    r"(?<![a-z])(o|out(put)?s?|logs?|save|results?|metrics|scores?|dest|report|write|dump|export"
    r"|cache|db|preds?|predictions?|plots?|summary|trace|tmp|lock)(file|path)?(?![a-z])",
    re.IGNORECASE,
)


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


def is_code(path: Path) -> bool:
    """A script or a config file, unless its name marks it as output."""
    return path.suffix.lower() in SCRIPTS | CONFIGS and not WRITTEN.search(path.name)


@dataclass(frozen=True)
class PossibleInputs:
    """Each path goes by a key that is the same wherever the project is."""

    scores: ScoreFolder
    #: The files that a command names. Their versions are in the task's digest from the start.
    named: Mapping[str, Path]
    #: Any other path, which is in the digest once it has changed.
    others: Mapping[str, Path]
    #: Those of ``others`` that may be written now and then, as a cache or a best model is.
    doubtful: Collection[Path]

    def _is_doubtful(self, key: str) -> bool:
        return self.others.get(key) in self.doubtful

    def _is_output(self, key: str) -> bool:
        """What every trial wrote is output, and so is a doubtful path that any trial wrote."""
        scores = self.scores
        return scores.was(key, "written") if self._is_doubtful(key) else scores.is_output(key)

    def paths(self) -> set[Path]:
        """Those that exist, and are not output."""
        files = {key: path for key, path in self.named.items() if os.path.isfile(path)}  # noqa: PTH113
        return {path for key, path in {**files, **self.others}.items() if not self._is_output(key)}

    def note_first_versions(self) -> None:
        for key, path in self.others.items():
            if not (first := self._first_version(key)).exists():
                with suppress(InputError):  # another trial has just removed one of its files
                    replace_file(first, path_version(path).encode())

    @contextmanager
    def watched(self) -> Iterator[list[str]]:
        """Around a trial, to note which paths it writes. The list gets the keys of the rest."""
        self.note_first_versions()
        paths = {key: path for key, path in self.named.items() if not os.path.isdir(path)}  # noqa: PTH112
        for key, path in self.others.items():
            if not (self._is_doubtful(key) and self._is_output(key)):
                paths[key] = path
        before, unwritten = {key: _dates(path) for key, path in paths.items()}, list[str]()
        try:
            yield unwritten
        finally:
            for key, path in paths.items():
                if _dates(path) != before[key]:
                    self.scores.note(key, "written")
                elif self._is_doubtful(key):
                    self.scores.note(key, "unwritten")
                elif before[key]:
                    unwritten.append(key)

    def changes(self) -> list[str]:
        """The version of each of the other inputs that is not as the first trial found it."""
        return sorted(
            version
            for key, path in self.others.items()
            if self.scores.was(key, "unwritten") and not self._is_output(key)
            if (first := self._first_version(key)).exists()
            if (version := path_version(path)) != first.read_text()
        )

    def _first_version(self, key: str) -> Path:
        return self.scores.path / f"input-{key}"


def files_in(path: Path) -> Iterator[Path]:
    """Without hidden files, Python's caches and bolab's own folders."""
    if os.path.isfile(path):  # noqa: PTH113 (it takes any word of a command, however long)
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
    return short_digest(versions)


def short_digest(value: object) -> str:
    return hashlib.blake2s(repr(value).encode(), digest_size=8).hexdigest()
