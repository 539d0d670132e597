"""A study from its arguments to its report."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress
from rich.console import Console

from bolab.compare.dispatch import dispatch
from bolab.compare.folder import (
    RunProgress,
    claimed,
    earlier_study,
    repair,
    run_progress,
    save_config,
)
from bolab.compare.job import Job
from bolab.compare.plan import Plan, make_plan
from bolab.config import compose
from bolab.config.overrides import parse_arguments
from bolab.config.settings import Settings, usable_cores
from bolab.config.sources import targets
from bolab.core.errors import InputError, notify
from bolab.core.recipe import locate
from bolab.engines.base import Engine, open_engine
from bolab.engines.local import LocalEngine, is_local
from bolab.engines.parcel import pack
from bolab.store.manifest import NAME, Manifest
from bolab.store.provenance import command_line, new_manifest

if TYPE_CHECKING:
    from bolab.report.results import Results


@dataclass(frozen=True)
class Comparison:
    folder: Path
    results: "Results"
    #: Runs that ended in an error, or in which every trial failed.
    failures: int


def prepare(args: Sequence[str]) -> tuple[Settings, Plan, Path]:
    settings = compose.study(parse_arguments(args))
    return settings, _checked_plan(settings), settings.folder


def _checked_plan(settings: Settings) -> Plan:
    earlier_study(settings.folder)
    locate(settings.engine.resolved["_target_"])
    plan = make_plan(settings)
    for note in dict.fromkeys(plan.notes):
        notify(note)
    for skipped in plan.skipped:
        notify(f"skipping {skipped.optimizer} on {skipped.objective}: {skipped.reason}")
    return plan


def compare(args: Sequence[str]) -> Comparison:
    with executed(args) as (folder, failures):
        from bolab.report.output import write  # pandas and matplotlib would delay the first run

        return Comparison(folder, write(folder), failures)


@contextmanager
def executed(args: Sequence[str]) -> Iterator[tuple[Path, int]]:
    """Run a study up to its last journal. Gives its folder, still claimed, and its failures."""
    arguments = parse_arguments(args)
    if arguments.dry_run:
        raise InputError("--dry-run gives no results; use it on the command line")
    settings = compose.study(arguments)
    with ExitStack() as claim:
        with _early_workers(settings) as engine:
            plan = _checked_plan(settings)
            claim.enter_context(claimed(settings.folder))
            failures = execute(settings, plan, settings.folder, command_line("run", args), engine)
        yield settings.folder, failures


@contextmanager
def _early_workers(settings: Settings) -> Iterator[Engine | None]:
    """Local workers that import PyTorch while the plan is being made.

    None where the study may need no worker: it has one job, or is being resumed.
    """
    cores, config = usable_cores(), settings.engine.resolved
    runs = len(settings.objective) * len(settings.optimizer) * len(settings.seeds)
    jobs = settings.jobs or cores
    early = min(jobs, runs, cores) - 1  # one core is left to the plan
    if not (early and is_local(config)) or (settings.folder / NAME).exists():
        yield None
        return
    recipes = [choice.recipe for choice in (*settings.objective, *settings.optimizer)]
    modules = dict.fromkeys(re.findall(r"'(bolab\.[\w.]+)\.\w+'", repr(recipes)))
    with open_engine(config, jobs) as engine:
        assert isinstance(engine, LocalEngine)
        engine.start(early, _import, ["bolab.compare.job", *modules])
        yield engine


def _import(modules: Sequence[str]) -> None:
    """Nobody waits for this: the plan meets any error too, and reports it."""
    for module in modules:
        import_module(module)


def execute(
    settings: Settings, plan: Plan, folder: Path, command: str, engine: Engine | None = None
) -> int:
    """Bring every journal to its end, and count the runs that failed."""
    manifest = new_manifest("run", command)
    manifest.runs, manifest.skipped = plan.entries, plan.skipped
    if earlier := earlier_study(folder):
        announce_changes(earlier, manifest)
    manifest.write(folder)
    save_config(folder, settings, plan.files)
    progress_of = {name: run_progress(folder, job) for name, job in plan.jobs.items()}
    waiting = [job for name, job in plan.jobs.items() if not progress_of[name].finished]
    if len(waiting) < len(plan.jobs):
        notify(f"{len(plan.jobs) - len(waiting):,} of {len(plan.jobs):,} runs are already done")
    for job in waiting:
        repair(folder, job, progress_of[job.journal])
    errors = {}
    for job, error in _run(settings, plan, waiting, folder, engine) if waiting else ():
        errors[job.journal], progress_of[job.journal] = error, run_progress(folder, job)
    if any(errors.values()):
        for entry in plan.entries:
            entry.error = errors.get(entry.journal)
        manifest.write(folder)
    return announce_endings(plan, progress_of)


def _run(
    settings: Settings, plan: Plan, jobs: list[Job], folder: Path, started: Engine | None
) -> Iterator[tuple[Job, str | None]]:
    config, count = settings.engine.resolved, min(settings.jobs or usable_cores(), len(jobs))
    specs = dict.fromkeys(job.spec for job in jobs)
    recipes = [recipe for spec in specs for recipe in (spec.objective, spec.optimizer)]
    # A user's code gets a process of its own, since it may crash or have been edited since its
    # import; but what a notebook or a script defines exists in this process alone.
    own_code = any(file.suffix == ".py" for file in plan.files)
    only_here = any(target.startswith("__main__") for target in targets(recipes))
    here = is_local(config) and (only_here or (count == 1 and not own_code))
    with ExitStack() as stack:
        engine = Engine() if here else started or stack.enter_context(open_engine(config, count))
        parcel = pack(recipes, plan.files) if engine.remote else None
        bar = stack.enter_context(_progress_bar())
        task = bar.add_task("runs", total=len(jobs))
        for ended in dispatch(engine, jobs, folder.absolute(), parcel):
            bar.advance(task)
            yield ended


def _progress_bar() -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "runs in",
        progress.TimeElapsedColumn(),
        "with",
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        refresh_per_second=2,
        speed_estimate_period=math.inf,  # runs differ too much for a recent average
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


def announce_changes(earlier: Manifest, now: Manifest) -> None:
    before, after = _digests(earlier), _digests(now)
    changed = (key[0] for key in after if before.get(key, after[key]) != after[key])
    for name in dict.fromkeys(changed):
        notify(f"{name} has changed (its settings, code or data), so its last runs are not reused")
    upgrades = [
        f"{package} {version} (now {now.versions[package]})"
        for package, version in earlier.versions.items()
        if now.versions.get(package, version) != version
    ]
    if upgrades and {entry.journal for entry in earlier.runs} & {e.journal for e in now.runs}:
        notify(f"keeping runs made with {', '.join(upgrades)}; for new ones, give another output=")


def _digests(manifest: Manifest) -> dict[tuple[str, ...], str]:
    """A journal's name is the digest of its objective, that of its optimiser, and its seed."""
    digests: dict[tuple[str, ...], str] = {}
    for entry in manifest.runs:
        objective, _, rest = entry.journal.partition("-")
        digests[(entry.objective,)] = objective
        digests[entry.optimizer, entry.objective] = rest.partition("-")[0]
    return digests


def announce_endings(plan: Plan, progress_of: dict[str, RunProgress]) -> int:
    exhausted, failed = Counter[str](), []
    for entry in plan.entries:
        found, pair = progress_of[entry.journal], f"{entry.optimizer} on {entry.objective}"
        if cause := entry.error or found.error:
            failed.append(f"{pair}, seed {entry.seed}: {cause}")
        elif found.exhausted_after is not None and not exhausted[pair]:
            exhausted[pair] += 1
            trials = f"{found.exhausted_after:,} trials"
            notify(f"{pair} stopped after {trials}: the space is exhausted, no new setting is left")
    if failed:
        notify(f"{len(failed):,} of {len(plan.entries):,} runs failed. First: {failed[0]}")
    return len(failed)
