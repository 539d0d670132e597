"""``manifest.json``: which journals make up a folder's study, and what produced them."""

import platform
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from bolab.core.errors import InputError
from bolab.store.atomic import replace_file
from bolab.store.migrations import FORMAT, check_format

NAME = "manifest.json"


class RunOn(BaseModel):
    """How a baseline went on past its budget, for comparisons at equal time. It is no trial."""

    #: The cost, the overhead and the wall-clock that it set out to reach.
    target: tuple[float, float, float]
    #: Up to each new incumbent, and then to the end: the added cost, overhead and evaluation
    #: seconds, then the quality and the test quality.
    steps: list[tuple[float, float, float, float | None, float | None]] = []
    exhausted: bool = False


class Entry(BaseModel):
    """One run of the study. Its journal is absent until it starts."""

    #: Relative to the folder.
    journal: str
    #: Each label is unique to one variant, as in ``gp_ei[kernel=rbf]``.
    objective: str
    optimizer: str
    seed: int
    budget: float | None
    max_time: float | None = None
    #: Swept settings, each a column of the tables.
    settings: dict[str, Any] = {}
    #: What ended the run, if it failed.
    error: str | None = None
    run_on: RunOn | None = None


class Skipped(BaseModel):
    objective: str
    optimizer: str
    reason: str


class _Versioned(BaseModel):
    format: int = FORMAT


class Manifest(_Versioned):
    #: ``run`` for a comparison, ``tune`` for one search.
    kind: str = "run"
    #: The command line that reproduces the folder.
    command: str = ""
    versions: dict[str, str] = {}
    commit: str | None = None
    machine: str = ""
    threads: int = 1
    runs: list[Entry] = []
    skipped: list[Skipped] = []
    #: The optimiser that each other one is tested against; without it, every pair is tested.
    reference: str | None = None

    def write(self, folder: Path) -> None:
        replace_file(folder / NAME, self.model_dump_json(indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / NAME
        if not path.is_file():
            raise InputError(f"{folder} is not a bolab folder: it has no {NAME}")
        text = path.read_bytes()
        try:
            check_format(_Versioned.model_validate_json(text).format, path)
            return cls.model_validate_json(text)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(f"{path} is damaged ({cause}); run the same command again") from None


@cache
def this_machine() -> str:
    """The kind of hardware, without its name: timings compare only within one kind."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.processor())}, {platform.system()} {platform.machine()}"
