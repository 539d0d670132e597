"""Files replaced in one step, so that a full disk or a kill leaves the old contents."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bolab.core.errors import StorageError
from bolab.store.ownership import admit


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of ``path`` unless that is a user's file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            admit(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StorageError(f"cannot write {path}: {cause}; what was recorded is kept") from None


def replace_file(path: Path, contents: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(contents)
