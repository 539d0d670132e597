"""A study's folder: one writer at a time, and nothing of anyone else's overwritten."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from bolab.analysis.drafts import replace_file
from bolab.core.errors import InputError, StorageError
from bolab.store.manifest import NAME, Manifest
from bolab.study.arguments import ELSEWHERE, output_folder
from bolab.study.documents import dump_yaml
from bolab.study.notices import notify
from bolab.study.settings import Settings
from bolab.study.sources import anchored, import_roots

_CONFIG = "config.yaml"


def earlier_study(folder: Path) -> Manifest | None:
    """What the folder holds, refusing one that is not a study's."""
    output_folder(folder)
    if not (folder / NAME).exists():
        if (folder / _CONFIG).exists() and not (folder / "journal").is_dir():
            raise InputError(f"output: {folder} has a {_CONFIG} that would be lost; {ELSEWHERE}")
        return None
    try:
        manifest = Manifest.read(folder)
    except InputError as error:
        if isinstance(error.__context__, ValidationError) and (folder / "journal").is_dir():
            return None  # damaged, and about to be written again
        raise
    if manifest.kind != "run" or "bolab" not in manifest.versions:
        raise InputError(f"output: {folder} holds something other than a study; {ELSEWHERE}")
    return manifest


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Wait for any other study in the folder to end. The lock dies with its holder."""
    lock = FileLock(folder / ".lock")
    with ExitStack() as stack:
        try:
            (folder / "journal").mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock.acquire(timeout=0))
        except Timeout:
            notify(f"waiting for another bolab process to finish in {folder}")
            stack.enter_context(lock.acquire())
        except OSError as error:
            raise StorageError(f"cannot write to {folder}: {error.strerror}") from None
        yield


def describe(settings: Settings, files: set[Path]) -> str:
    """A study file that needs no other config, and runs from any working folder."""
    keys = settings.model_dump(exclude={"study", "engine", "jobs", "output"})
    for kind in ("objective", "optimizer"):
        keys[kind] = [
            choice.model_dump(exclude_defaults=True) | {"recipe": anchored(choice.resolved, files)}
            for choice in getattr(settings, kind)
        ]
    return dump_yaml({"study": None} | keys | {"imports": list(map(str, import_roots(files)))})


def save_config(folder: Path, settings: Settings, files: set[Path]) -> None:
    heading = f"# Run it again with: bolab run study=PATH/TO/{_CONFIG}\n"
    replace_file(folder / _CONFIG, (heading + describe(settings, files)).encode())
