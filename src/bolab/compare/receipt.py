"""What a finished study leaves behind, so that the same command again has nothing to do.

Planning a study imports its models, and drawing it takes longer still. A receipt holds while the
config, bolab, the libraries, the user's files and the folder's own files are all as they were.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bolab.config.settings import Settings
from bolab.config.sources import PACKAGE, digest
from bolab.store.atomic import replace_file
from bolab.store.manifest import versions
from bolab.store.ownership import STUDY
from bolab.store.sharing import private_digest

_NAME = ".finished.json"
#: These change without any effect on a study.
_IGNORED = (".lock", "work", "__pycache__")


class Receipt(BaseModel):
    #: The user's code and data.
    files: list[Path]
    #: Where only a new plan can tell whether the runs are still the same, their journals.
    journals: list[str] | None
    #: What the terminal was shown.
    notices: list[str]
    ranking: str
    warnings: str
    fingerprint: str = ""

    def write(self, settings: Settings) -> None:
        self.fingerprint = self._fingerprint(settings)
        replace_file(settings.folder / _NAME, self.model_dump_json().encode())

    @classmethod
    def read(cls, settings: Settings) -> "Receipt | None":
        """The folder's receipt, if it still holds."""
        try:
            receipt = cls.model_validate_json((settings.folder / _NAME).read_bytes())
            return receipt if receipt.fingerprint == receipt._fingerprint(settings) else None
        except (OSError, ValidationError):
            return None

    def _fingerprint(self, settings: Settings) -> str:
        config = settings.model_dump(exclude={"study", "engine", "jobs", "output"})
        for recipe in (choice["recipe"] for choice in config["objective"]):
            recipe["env"] = recipe.get("env") and private_digest(recipe["env"])
        folder = settings.folder.resolve()
        own = [path for name in (*STUDY, "plots") if (path := folder / name).exists()]
        return digest(config, Path.cwd(), versions(), sorted(_stats([PACKAGE, *own, *self.files])))


def _stats(paths: Iterable[Path]) -> Iterator[tuple[str, int, int]]:
    for path in paths:
        if path.name in _IGNORED:
            continue
        if path.is_dir():
            yield from _stats(path.iterdir())
        else:
            status = path.stat()
            yield os.fspath(path), status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
