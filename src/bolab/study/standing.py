"""How far a stored run has got, and the repair of a journal that is not sound."""

import os
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bolab.core.records import HISTORY
from bolab.store.journal import DamagedError, Journal
from bolab.store.run import FORMAT, read_run
from bolab.study.job import Job, trial_folder
from bolab.study.notices import notify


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
            elif last["event"] == "run" and (last["format"] != FORMAT or asked):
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
