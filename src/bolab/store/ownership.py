"""Which files of a folder are bolab's. It replaces, moves and deletes no others.

A folder lists them in ``bolab-files.txt``. A file that is written whole, such as a table, is listed
with a checksum, so that one which a user has edited or put in its place is not taken for it. Files
that grow, such as journals and logs, are listed by kind, once none of the user's has such a name.
"""

import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from bolab.core.errors import InputError, StorageError, notify
from bolab.store.migrations import unlisted_files

LISTING = "bolab-files.txt"
_HEADING = b"# The files here that bolab wrote, and may replace: a checksum, or * for a kind.\n"

#: For each kind of working file, the names that bolab gives them, relative to the folder.
_WORKING = {
    "manifest.json": r"manifest\.json",
    ".lock": r"\.lock",
    "journal": r"journal/(search|\w{16}-\w{16}-\d+)\.(jsonl|lock|damaged-\d+)",
    "asked": r"asked/\d+",
    "logs": r"logs/((import|trial-\d+|scoring-\d+)(\.stderr)?\.log|scores)",
    "checkpoints": r"checkpoints/[0-9a-f]{12}",
    "work": r"work/(\w{16}-\w{16}-\d+|scores)",
}

TABLES = (
    *("trials", "runs", "sources", "curves", "summary", "comparisons", "break_even"),
    *("overall", "ranks", "ratios", "floors", "ecdf", "profile"),
    *("calibration", "importance", "front"),
)
#: What each command writes. Other figures are checked as they are saved.
REPORT = (
    *(f"{table}.{suffix}" for table in TABLES for suffix in ("csv", "parquet")),
    *("summary.md", "summary.tex", "problems.tex", "report.html"),
)
WALKTHROUGH = ("explain.html", "rounds.csv")
STUDY = ("manifest.json", "config.yaml", ".lock", "journal", "work", *REPORT)
SEARCH = ("manifest.json", "config.yaml", "best.yaml", "journal", "asked")
TRIAL_OUTPUT = ("logs", "checkpoints")
#: No command can go on without writing these, so a user's edit is kept in a copy.
_STATE = ("config.yaml", "best.yaml")


def check(folder: Path, names: Sequence[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder in which writing ``names`` would cost a file of the user's, or an input."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give bolab a folder of its own")
    # Found before the listing is read: another process lists a file before it writes it.
    present = [path for name in names for path in _present(folder, name)]
    listing = _listing(folder)
    for path in present:
        _refuse_unless_own(folder, path, listing)
    for path in map(Path.resolve, inputs):
        if path.parent == folder.resolve() and path.name in (*names, *REPORT):
            raise InputError(f"bolab would write over {path}, which it reads; use a copy of it")


def claim(folder: Path, names: Sequence[str]) -> None:
    """``check``, and from now on guard every file that is replaced or removed in the folder."""
    check(folder, names)
    written = _written_listing(folder)
    listing = _listing(folder)
    kinds = [_line("*", name) for name in names if name in _WORKING]
    listing += b"".join(line for line in kinds if line not in listing)
    if listing != written:
        _append(folder, listing.removeprefix(written))


def working_files(folder: Path, kind: str) -> list[Path]:
    """Those of one kind, such as ``logs``, that bolab wrote."""
    return list(_present(folder, kind)) if _line("*", kind) in _listing(folder) else []


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of ``path`` unless that is a user's file.

    It does so in one step, so that a full disk or a kill leaves the old contents.
    """
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            _admit(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StorageError(f"cannot write {path}: {cause}; what was recorded is kept") from None


def replace_file(path: Path, contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents)


def _admit(path: Path, draft: Path) -> None:
    """List ``draft`` as the next contents of ``path``, unless a user's file has that name."""
    if (folder := _claimed_folder(path)) is None:
        return
    name, listing = path.relative_to(folder).as_posix(), _listing(folder)
    if os.path.lexists(path):
        _refuse_unless_own(folder, path, listing)
        if name in _STATE and not _is_own(folder, path, listing):
            _keep_a_copy(path)
    if not _kind(name) and (line := _line(_checksum(draft), name)) not in listing:
        _append(folder, line)


def remove(paths: Iterable[Path]) -> None:
    """Delete those of ``paths`` that are as bolab wrote them."""
    for path in list(paths):
        folder = _claimed_folder(path)
        if folder and path.is_file() and _is_own(folder, path, _listing(folder)):
            path.unlink(missing_ok=True)


def _claimed_folder(path: Path) -> Path | None:
    return next((folder for folder in path.parents[:2] if (folder / LISTING).exists()), None)


def _present(folder: Path, name: str) -> Iterator[Path]:
    path = folder / name
    if path.is_dir() and "/" in _WORKING.get(name, ""):
        yield from (child for child in sorted(path.iterdir()) if _kind(f"{name}/{child.name}"))
    elif os.path.lexists(path):
        yield path


def _kind(name: str) -> str | None:
    kind = name.partition("/")[0]
    return kind if kind in _WORKING and re.fullmatch(_WORKING[kind], name) else None


def _is_own(folder: Path, path: Path, listing: bytes) -> bool:
    name = path.relative_to(folder).as_posix()
    if kind := _kind(name):
        return _line("*", kind) in listing
    if not (_line("", name) in listing and path.is_file()):
        return False
    # A power cut can leave a file empty.
    return _line(_checksum(path), name) in listing or not path.stat().st_size


def _refuse_unless_own(folder: Path, path: Path, listing: bytes) -> None:
    name = path.relative_to(folder).as_posix()
    listed = _line("", name) in listing
    if not (_is_own(folder, path, listing) or (listed and name in _STATE)):
        cause = "it has changed since bolab wrote it" if listed else "bolab did not write it"
        raise InputError(
            f"{folder} has a {name} that would be lost ({cause}); "
            "rename or delete it, or choose another output folder"
        )


def _keep_a_copy(path: Path) -> None:
    copies = (path.with_suffix(f".edited-{number}{path.suffix}") for number in count(1))
    copy = next(copy for copy in copies if not copy.exists())
    shutil.copyfile(path, copy)
    notify(f"{path} has changed since bolab wrote it; that version is kept as {copy.name}")


def _listing(folder: Path) -> bytes:
    """With what bolab wrote before there was a listing, or whose listing was lost."""
    listing = _written_listing(folder)
    if _line("*", "manifest.json") in listing or (listing and not (folder / "journal").exists()):
        return listing
    files, has_runs = unlisted_files(folder)
    lines = [_line(_checksum(file), file.relative_to(folder).as_posix()) for file in files]
    kinds = [_line("*", kind) for kind in _WORKING if has_runs]
    return listing if listing and not has_runs else b"".join([listing or _HEADING, *lines, *kinds])


def _written_listing(folder: Path) -> bytes:
    path = folder / LISTING
    listing = path.read_bytes().replace(b"\r\n", b"\n") if path.exists() else b""
    if listing and not listing.startswith(_HEADING):
        raise InputError(f"{folder} has a {LISTING} that is not bolab's; rename it")
    return listing


def _line(mark: str, name: str) -> bytes:
    return os.fsencode(f"{mark} {name}\n")


def _checksum(path: Path) -> str:
    """Blind to line ends, which git may change."""
    return f"{zlib.crc32(path.read_bytes().translate(None, bytes([13]))):08x}"


def _append(folder: Path, lines: bytes) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LISTING).open("ab") as file:
            file.write(lines)
    except OSError as error:
        raise StorageError(f"cannot write to {folder}: {error.strerror}") from None
