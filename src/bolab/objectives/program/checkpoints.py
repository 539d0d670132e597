"""A folder for each setting of a resumable objective, which survives from rung to rung.

A trial works in ``checkpoints/<setting>/latest``. What a lower rung leaves there is set aside as
``at-<fidelity>``, and the next rung works on a copy. So a trial that is killed, or fails, half-way
through a rung cannot spoil the state that its rerun starts from.
"""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import SCORING, Outcome, Trial

#: The name of the function's argument, and of the command's placeholder.
CHECKPOINT_DIR = "checkpoint_dir"


def is_resumable(problem: Problem) -> bool:
    return bool(problem.fidelity and problem.fidelity.resumable)


def setting_folder(folder: Path, trial: Trial) -> Path:
    # By name, so that the order of the parameters in the file does not matter.
    text = repr(sorted(trial.params.items()))
    return folder / "checkpoints" / hashlib.blake2s(text.encode(), digest_size=6).hexdigest()


def rung_folder(folder: Path, trial: Trial, fidelity: float | None) -> Path:
    return setting_folder(folder, trial) / f"at-{fidelity}"


def working_folder(folder: Path, trial: Trial) -> Path:
    name = SCORING if trial.origin == SCORING else "latest"
    return setting_folder(folder, trial) / (f"{name}-{trial.repeat}" if trial.repeat else name)


def with_checkpoint(
    problem: Problem, folder: Path, trial: Trial, run: Callable[[Path | None], Outcome]
) -> Outcome:
    """Call ``run`` with a folder that holds the state at ``trial.start``, and nothing else."""
    if not is_resumable(problem):
        return run(None)
    work = working_folder(folder, trial)
    work.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(work.with_suffix(".lock")):  # two brackets may hold one setting at once
        shutil.rmtree(work, ignore_errors=True)
        if (earlier := rung_folder(folder, trial, trial.start)).is_dir():
            shutil.copytree(earlier, work, symlinks=True)
        else:
            work.mkdir()
        outcome = run(work)
        if outcome.status != "ok" or trial.origin == SCORING:
            shutil.rmtree(work, ignore_errors=True)
        elif trial.fidelity != problem.full_fidelity and work.is_dir():
            kept = rung_folder(folder, trial, trial.fidelity)
            shutil.rmtree(kept, ignore_errors=True)
            work.rename(kept)
        return outcome


def prune(folder: Path, history: History) -> None:
    """After a result is journalled, delete its setting's states that no trial can go on from.

    A state at the full fidelity stays: it is a trained model.
    """
    if not is_resumable(history.problem):
        return
    trial, outcome = history.results[-1].trial, history.results[-1].outcome
    pending = [other for other in history.pending.values() if other.key == trial.key]
    rungs = [history.checkpoint(trial.key, history.problem.full_fidelity)]
    # A pending trial may have ended, and left its state, before its result is journalled.
    rungs += [fidelity for other in pending for fidelity in (other.start, other.fidelity)]
    needed = {rung_folder(folder, trial, fidelity) for fidelity in rungs}
    for state in set(setting_folder(folder, trial).glob("at-*")) - needed:
        shutil.rmtree(state, ignore_errors=True)
    if outcome.value is None and outcome.reached is None and not pending:  # a crash left it
        shutil.rmtree(working_folder(folder, trial), ignore_errors=True)
