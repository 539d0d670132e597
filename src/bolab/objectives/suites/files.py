"""Public data files: from a user's ``data_dir``, or fetched at a pinned commit and checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from bolab.core.errors import InputError
from bolab.core.recipe import locate
from bolab.store.ownership import replace_file

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class DataFile:
    #: Its place under ``data_dir`` and in the cache.
    name: str
    #: ``owner/repository/commit/path`` on GitHub.
    origin: str
    #: None where only the commit pins it.
    sha256: str | None = None

    @property
    def url(self) -> str:
        return f"{HOST}/{quote(self.origin)}"


def find_files(files: list[DataFile], data_dir: str | None) -> list[Path]:
    if data_dir is not None:
        folder = Path(str(data_dir)).expanduser().absolute()
        found = [_inside(folder, file.name) for file in files]
        if missing := [file for file, path in zip(files, found, strict=True) if not path.is_file()]:
            raise InputError(f"objective.data_dir: files are missing; {_advice(missing, folder)}")
        return found
    cache = Path(locate("pooch.os_cache")("bolab"))
    try:
        return [_fetch(file, cache) for file in files]
    except (OSError, ValueError) as error:
        cause = "a checksum differs" if "hash" in str(error) else type(error).__name__
        raise InputError(
            f"cannot download the data ({cause}); {_advice(files, cache)}, "
            "or name a folder that holds them with objective.data_dir=FOLDER"
        ) from None


def find_table(
    name: str, parts: list[DataFile], convert: Callable[..., bytes], data_dir: str | None
) -> Path:
    """A table that is published in another form: ``convert`` makes it once from its ``parts``."""
    if data_dir is not None:
        given = _inside(Path(str(data_dir)).expanduser().absolute(), name)
        if given.is_file():
            return given
    paths = find_files(parts, data_dir)
    made = Path(locate("pooch.os_cache")("bolab"), name)
    if not made.is_file() or made.stat().st_mtime < max(path.stat().st_mtime for path in paths):
        with read_as("the published table", parts[0], paths[0]):
            table = convert(*(path.read_bytes() for path in paths))
        replace_file(made, table)
    return made


@contextmanager
def read_as(what: str, file: DataFile, path: Path) -> Iterator[None]:
    """Around the parsing of a file, and of those beside it, that a user may have put there."""
    try:
        yield
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise InputError(
            f"{path.parent} does not hold {what} ({type(error).__name__}); "
            f"fetch its files again, as from {file.url}"
        ) from None


def _inside(folder: Path, name: str) -> Path:
    """``folder`` may be the root of all the data, or any folder on the way to this file."""
    parts = PurePosixPath(name).parts
    places = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    return next((place for place in places if place.is_file()), places[0])


def _fetch(file: DataFile, cache: Path) -> Path:
    path = cache / file.name
    locate("pooch.retrieve")(
        file.url, file.sha256 and f"sha256:{file.sha256}", path.name, path.parent
    )
    return path


def _advice(files: list[DataFile], folder: Path) -> str:
    return "save " + " and ".join(f"{file.url} as {folder / file.name}" for file in files)
