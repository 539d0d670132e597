"""Run a bundle again in a scratch folder, and compare its trials with the stored ones."""

import json
import math
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

from bolab.compare.bundle import COMMAND, PROJECT
from bolab.config.sources import CONFIG
from bolab.core.errors import InputError, notify
from bolab.core.records import Result
from bolab.objectives.program.imports import file_digest
from bolab.store.journal import DamagedError
from bolab.store.manifest import NAME, Entry, Manifest, new_manifest
from bolab.store.run import Run, read_run

#: Numbers count as equal within this share, since libraries may sum in another order.
_TOLERANCE = 1e-9


def verify(source: Path, sample: int | None = None, jobs: int | None = None) -> tuple[bool, str]:
    """Whether the rerun gives the stored trials, and a sentence that says so or says why not."""
    with TemporaryDirectory(prefix="bolab-") as scratch:
        folder = Path(scratch).resolve() / "bundle"
        stored = _unpack(source, folder)
        chosen = _sample(stored.runs, sample)
        causes = list(_causes(stored, folder))
        try:
            # Read before the bundle's code runs, which could otherwise write what it is to match.
            before = {_label(entry): _rows(folder, entry) for entry in chosen}
        except DamagedError as error:
            return False, f"{error.path.name}, line {error.line}, is not as written: {error.cause}."
        again = folder.with_name("again")
        if _rerun(folder, again, list(before) if sample else None, jobs):
            return False, " ".join(["The study could not be run again; see above.", *causes])
        entries = {_label(entry): entry for entry in Manifest.read(again).runs}
        if odd := sorted(before.keys() ^ entries.keys()):
            return False, f"{odd[0]}: only one of {CONFIG} and {NAME} has this run."
        for label, rows in before.items():
            if found := _difference(rows, _rows(again, entries[label]), entries[label], causes):
                return False, f"{label}, {found}"
    if not (trials := sum(map(len, before.values()))):
        return False, "The bundle holds no trial."
    runs = f"{len(chosen):,} of {len(stored.runs):,} runs"
    return True, f"Verified: {runs} were run again, and all {trials:,} trials are the same."


def _unpack(source: Path, folder: Path) -> Manifest:
    """Also a folder is copied, so that the rerun leaves it as it was."""
    if source.is_dir() and (source / PROJECT).is_dir() and (source / NAME).is_file():
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns("__pycache__"))
    elif source.is_file():
        try:
            with ZipFile(source) as archive:
                for member in archive.infolist():
                    if not (folder / member.filename).resolve().is_relative_to(folder):
                        raise InputError(f"{source} names {member.filename}, which lies outside it")
                    path = Path(archive.extract(member, folder))
                    path.chmod(path.stat().st_mode | member.external_attr >> 16 & 0o100)
        except BadZipFile as error:
            raise InputError(f"{source} is damaged, or no zip file: {error}") from None
    if not all((folder / name).exists() for name in (PROJECT, NAME, CONFIG)):
        raise InputError(f"{source} is no bundle; make one with: bolab bundle DIR output=paper.zip")
    return Manifest.read(folder)


def _label(entry: Entry) -> str:
    return f"{entry.optimizer} on {entry.objective}, seed {entry.seed}"


def _sample(entries: list[Entry], count: int | None) -> list[Entry]:
    """Drawn afresh, so that an author cannot know them, and from each optimiser in turn."""
    turns, taken = {}, dict.fromkeys((entry.optimizer for entry in entries), 0)
    for entry in random.SystemRandom().sample(entries, len(entries)):
        turns[_label(entry)] = taken[entry.optimizer] = taken[entry.optimizer] + 1
    chosen = set(sorted(turns, key=turns.__getitem__)[:count])
    return [entry for entry in entries if _label(entry) in chosen]


def _rerun(folder: Path, again: Path, labels: list[str] | None, jobs: int | None) -> int:
    """In a process of its own, whose caches and temporary files stay in the scratch folder."""
    env = os.environ | dict.fromkeys(
        ("TMPDIR", "XDG_CACHE_HOME", "XDG_STATE_HOME"), str(again.parent)
    )
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", "")])
    args = [f"study=../{CONFIG}", f"output=../../{again.name}", "engine=local", "run_on=false"]
    request = json.dumps([args + [f"jobs={jobs}"] * bool(jobs), labels]).encode()
    command = [sys.executable, "-P", "-c", f"import {__name__} as verify; verify.run_chosen()"]
    return subprocess.run(command, input=request, cwd=folder / PROJECT, env=env).returncode


def run_chosen() -> None:
    """The whole life of that process."""
    from bolab.compare.comparison import executed
    from bolab.config import compose
    from bolab.config.overrides import parse_arguments

    args, labels = json.load(sys.stdin)
    try:
        settings = compose.study(parse_arguments(args))
        with executed(settings, COMMAND, lambda entry: not labels or _label(entry) in labels):
            pass
    except InputError as error:
        notify(f"bolab: {error}")
        sys.exit(1)


def _rows(folder: Path, entry: Entry) -> list[dict[str, Any]]:
    if not (run := read_run(folder / entry.journal)):
        return []
    if entry.budget:
        run.cut(entry.budget)
    return [_row(run, result) for result in run.history.results]


def _row(run: Run, result: Result) -> dict[str, Any]:
    """All of a trial that the tables rest on, times aside. What was asked for comes first."""
    trial, outcome, problem = result.trial, result.outcome, run.header.problem
    score = run.scores.get(trial.key)
    row = {f"parameter {name}": value for name, value in trial.params.items()}
    row |= {"trial": trial.id, "status": outcome.status, "value": outcome.value}
    row |= {f"metric {name}": outcome.metrics.get(name) for name in problem.metrics[1:]}
    row |= {"fidelity": trial.fidelity, "cost": trial.cost, "optimum": problem.optimum}
    row |= {"quality": score.quality, "test quality": score.test_quality} if score else {}
    return row | {"error": outcome.error}


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=_TOLERANCE)
    return bool(old == new)


def _difference(
    stored: list[dict[str, Any]], again: list[dict[str, Any]], entry: Entry, causes: list[str]
) -> str | None:
    """The first trial that differs, with the likely cause."""
    for old, new in zip_longest(stored, again):
        if old and new:
            # An error's text may hold a path, and a score is stored only for an incumbent.
            keys = (key for key in old if key != "error" and (key in new or "quality" not in key))
            if not (key := next((k for k in keys if not _is_same(old[k], new.get(k))), None)):
                continue
            found = f"its {key} was {old[key]!r}, and is now {new.get(key)!r}."
            found += f" It failed with: {new['error']}." if new["error"] else ""
            part = "optimiser" if key.startswith(("parameter", "fidelity")) else "objective"
        elif entry.max_time and not entry.error:  # measured time decides where such a run ends
            return None
        else:
            found, part = f"only the {'bundle' if old else 'rerun'} has it.", "optimiser"
            found += f" The run failed with: {entry.error}." if entry.error else ""
        unseeded = (
            f"The code and the versions are the same. Likely cause: the {part} depends on unseeded "
            "random numbers, the clock, a variable or a file that is not in the bundle; or the "
            "config was edited."
        )
        return " ".join([f"trial {(old or new)['trial']}: {found}", *(causes or [unseeded])])
    return None


def _causes(stored: Manifest, folder: Path) -> Iterator[str]:
    """What is not as it was for the author, the likeliest cause of a difference first."""
    here, files = new_manifest("run", COMMAND), stored.files or {}
    changed = [
        n for n in files if not (folder / n).is_file() or file_digest(folder / n) != files[n]
    ]
    if changed:
        yield f"Likely cause: {', '.join(changed)} changed after the bundle was made."
    was, now = (m.versions | {"bolab's commit": m.commit} for m in (stored, here))
    if other := [
        f"{n} {now[n]} for {was[n]}" for n in was if was[n] and now.get(n) not in (None, was[n])
    ]:
        yield f"Other versions may be the cause: {', '.join(other)}. See constraints.txt."
    if here.machine != stored.machine:
        yield f"It first ran on another processor, which may round differently: {stored.machine}."
