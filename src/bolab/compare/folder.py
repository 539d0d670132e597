"""A study's folder: one writer at a time, its saved config, and how far each run has got."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from bolab.compare.job import Job, trial_folder
from bolab.config.arguments import ELSEWHERE, output_folder
from bolab.config.settings import Settings
from bolab.config.sources import anchored, import_roots
from bolab.config.yaml_files import dump_yaml
from bolab.core.errors import InputError, StorageError, notify
from bolab.core.records import HISTORY
from bolab.store.atomic import replace_file
from bolab.store.journal import DamagedError, Journal
from bolab.store.manifest import NAME, Manifest
from bolab.store.migrations import FORMAT
from bolab.store.run import read_run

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


@dataclass(frozen=True, slots=True)
class Standing:
    finished: bool = False
    #: The number of trials, where the optimiser ran out of settings before its budget.
    exhausted_after: int | None = None
    #: Why the run has no result, where it has none.
    error: str | None = None
    #: It ended with errors alone, whose cause, such as a missing package, may since be gone.
    starts_again: bool = False


def standing(folder: Path, job: Job) -> Standing:
    """From the bare records: rebuilding ten thousand runs would make a resume slow."""
    asked, told, failures, last, has_earlier = [], set(), [], None, False
    try:
        for last in Journal(folder / job.journal).read():
            if last["event"] == "ask":
                asked.append(last["id"])
            elif last["event"] == "tell" and last["trial"]["origin"] == HISTORY:
                has_earlier |= last["outcome"]["status"] == "ok"
            elif last["event"] == "tell":
                told.add(last["trial"]["id"])
                if last["outcome"]["status"] != "ok":
                    failures.append(last["outcome"])
            elif last["event"] == "run" and (last["format"] > FORMAT or asked):
                return Standing()
    except (DamagedError, KeyError, TypeError):
        return Standing()
    if not last or last["event"] != "end":
        return Standing()
    whole = len(set(asked)) == len(asked) and told.issuperset(asked)
    far_enough = last["reason"] != "budget" or last["budget"] >= job.cell.reach
    barren = bool(failures) and len(failures) >= len(told)
    # Timeouts are too dear to repeat.
    again = barren and far_enough and all(outcome["status"] == "failed" for outcome in failures)
    error = None if told or has_earlier else "no trial was run; is the budget too small for one?"
    if barren:
        error = f"every trial failed, the first with: {failures[0]['error'] or 'timeout'}"
    exhausted_after = len(told) if last["reason"] == "exhausted" else None
    return Standing(whole and far_enough and not again, exhausted_after, error, again)


def repair(folder: Path, job: Job, found: Standing) -> None:
    """Set a damaged journal aside, and keep its sound start: the rest will come out the same."""
    path = folder / job.journal
    if found.starts_again:
        shutil.rmtree(trial_folder(folder, job.journal), ignore_errors=True)
        path.unlink()
    try:
        read_run(path)
    except DamagedError as error:
        copies = (path.with_suffix(f".damaged-{number}") for number in count(1))
        copy = next(copy for copy in copies if not copy.exists())
        shutil.copyfile(path, copy)
        # Checkpoints are ahead of the sound records, so a run that has any starts afresh.
        checkpoints = trial_folder(folder, job.journal) / "checkpoints"
        os.truncate(path, 0 if checkpoints.exists() else error.offset)
        shutil.rmtree(checkpoints, ignore_errors=True)
        notify(f"{path}, line {error.line}: {error.cause}; running it again, with a copy in {copy}")
