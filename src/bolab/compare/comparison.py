"""A study from its arguments to its report."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

from bolab.compare.folder import (
    FinishedStudy,
    RunProgress,
    claimed,
    earlier_study,
    keep_former_settings,
    repair,
    reuse_former_runs,
    run_progress,
    save_config,
)
from bolab.compare.job import SCORES
from bolab.compare.plan import Plan, make_plan
from bolab.compare.run_on import Shortfall, share_out, shortfalls
from bolab.compare.workers import StudyWorkers
from bolab.config import compose
from bolab.config.overrides import parse_arguments
from bolab.config.settings import Settings
from bolab.config.sources import input_paths, needed_files
from bolab.core.errors import InputError, notify
from bolab.core.recipe import locate
from bolab.objectives.program.inputs import path_version
from bolab.objectives.program.logs import ScoreFolder
from bolab.store import ownership
from bolab.store.manifest import Entry, Manifest, command_line, new_manifest
from bolab.store.ownership import replace_file

if TYPE_CHECKING:
    from bolab.report.results import Results


@dataclass(frozen=True)
class Comparison:
    folder: Path
    #: Runs that ended in an error, or in which every trial failed.
    failures: int
    #: The tables, unless the study had been finished before, and they were not needed.
    built: "Results | None"
    #: What a terminal is shown, on standard output and on standard error.
    ranking: str
    warnings: str

    @property
    def results(self) -> "Results":
        from bolab.report.results import Results

        return self.built or Results.from_journals(self.folder)


def checked_plan(settings: Settings) -> Plan:
    """The plan, with the output folder checked and its notices printed. Nothing is written."""
    earlier_study(settings.folder)
    locate(settings.engine.resolved["_target_"])
    keep_former_settings(settings)
    plan = make_plan(settings)
    reuse_former_runs(settings.folder, plan)
    ownership.check(settings.folder, (), [*plan.files, *settings.earlier_files])
    for note in _notices(plan):
        notify(note)
    return plan


def _notices(plan: Plan) -> list[str]:
    skipped = [f"skipping {s.optimizer} on {s.objective}: {s.reason}" for s in plan.skipped]
    return [*dict.fromkeys(plan.notes), *skipped]


def compare(args: Sequence[str]) -> Comparison:
    """Run what a study still lacks, and write its tables and its report."""
    arguments = parse_arguments(args)
    if arguments.preview:
        raise InputError(f"{arguments.preview} gives no results; use it on the command line")
    finished = FinishedStudy.read(compose.study_folder(arguments))
    inspections = finished.inspections if finished else {}
    settings = compose.study(arguments, inspections)
    folder = settings.folder
    if finished and finished.is_of(settings):
        for notice in finished.notices:
            notify(notice)
        return Comparison(folder, 0, None, finished.ranking, finished.warnings)
    with executed(settings, command_line("run", args)) as (plan, failures):
        from bolab.report.output import write  # pandas and matplotlib would delay the first run
        from bolab.report.terminal import print_ranking

        results = write(folder)
        with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
            print_ranking(results)
        comparison = Comparison(folder, failures, results, out.getvalue(), err.getvalue())
        if plan.is_reusable and not failures:
            done = f"{len(plan.jobs):,} of {len(plan.jobs):,} runs are already done"
            FinishedStudy(
                files=sorted([*plan.files, *settings.earlier_files]),
                own_objectives=plan.own_objectives,
                inspections=inspections,
                notices=[*_notices(plan), done],
                ranking=comparison.ranking,
                warnings=comparison.warnings,
            ).write(settings)
        return comparison


@contextmanager
def executed(
    settings: Settings, command: str, chosen: Callable[[Entry], bool] = lambda entry: True
) -> Iterator[tuple[Plan, int]]:
    """Run a study up to its last journal, and give its plan and the number of failed runs.

    The folder stays locked until the block ends, so that the report can be written in it.
    """
    with ExitStack() as claim:
        with ExitStack() as engine:
            workers = StudyWorkers(settings, engine)
            workers.start_early()
            plan = checked_plan(settings)
            plan.entries = list(filter(chosen, plan.entries))
            plan.jobs = {entry.journal: plan.jobs[entry.journal] for entry in plan.entries}
            claim.enter_context(claimed(settings.folder))
            failures = _execute(settings, plan, command, workers)
        yield plan, failures


def _execute(settings: Settings, plan: Plan, command: str, workers: StudyWorkers) -> int:
    """Bring every journal to its end, and count the runs that failed."""
    folder, manifest = settings.folder, new_manifest("run", command)
    manifest.runs, manifest.skipped = plan.entries, plan.skipped
    manifest.reference = plan.reference
    if earlier := earlier_study(folder):
        _announce_changes(earlier, manifest)
        ran_on = {(entry.journal, entry.budget): entry.run_on for entry in earlier.runs}
        for entry in plan.entries:
            if plan.jobs[entry.journal].spec.may_run_on:
                entry.run_on = ran_on.get((entry.journal, entry.budget))
    manifest.write(folder)
    save_config(folder, settings, plan.files)
    ScoreFolder(folder / SCORES).pin(plan.named_files)
    for inputs in plan.inputs:  # here, since a worker may have only some of the files
        inputs.note_first_versions()
    for record, identity in plan.adopted.items():
        replace_file(record, identity.encode())
    progress_of = {name: run_progress(folder, job) for name, job in plan.jobs.items()}
    waiting = [job for name, job in plan.jobs.items() if not progress_of[name].finished]
    if len(waiting) < len(plan.jobs):
        notify(f"{len(plan.jobs) - len(waiting):,} of {len(plan.jobs):,} runs are already done")
    for notice in dict.fromkeys(filter(None, (plan.upgrades.get(job.journal) for job in waiting))):
        notify(f"{notice}, so the report mixes the two; to compare one method, give a new output=")
    for job in waiting:
        repair(folder, job, progress_of[job.journal])
    errors, seconds = {}, 0.0
    for job, result in workers.run(waiting, plan.files, "runs"):
        errors[job.journal], progress_of[job.journal] = result.error, run_progress(folder, job)
        seconds += result.seconds
    for entry in plan.entries:
        entry.error = errors.get(entry.journal)
    try:
        with suppress(InputError):  # its code was broken by an edit while the study ran
            manifest.files = _files_read(settings, plan)
        _run_on(plan, folder, progress_of, workers, seconds)
    finally:
        manifest.write(folder)
    return _announce_endings(plan, progress_of)


def _files_read(settings: Settings, plan: Plan) -> dict[str, str]:
    """Stored, so that ``bolab bundle`` has to run none of the user's code to find them."""
    recipes = [choice.resolved for choice in (*settings.objective, *settings.optimizer)]
    scores = ScoreFolder(settings.folder / SCORES)
    inputs = [path for recipe in recipes for path in input_paths(recipe, scores)]
    paths = {*needed_files(recipes, [*plan.files, *inputs]), *settings.earlier_files}
    if pooch := sys.modules.get("pooch"):  # public data in its cache is fetched again
        cache = Path(pooch.os_cache("bolab")).resolve()
        paths = {path for path in paths if not path.is_relative_to(cache)}
    return {str(path): path_version(path) for path in sorted(paths)}


def _run_on(
    plan: Plan,
    folder: Path,
    progress_of: dict[str, RunProgress],
    workers: StudyWorkers,
    took: float,
) -> None:
    """Let each baseline that may do so go on, unless it already has as far as is needed."""
    entries = [
        entry
        for entry in plan.entries
        if plan.jobs[entry.journal].spec.may_run_on and progress_of[entry.journal].finished
    ]
    if len({entry.optimizer for entry in entries}) < 2:
        return
    short, allowance = shortfalls(folder, entries, lambda e: plan.jobs[e.journal].spec.live, took)
    # Entries that differ only in their label share a journal, and run on once.
    due: dict[str, list[Shortfall]] = defaultdict(list)
    for each in short:
        entry, is_done = each.entry, each.entry.run_on and each.entry.run_on.target == each.target
        if entry.budget == plan.jobs[entry.journal].spec.budget and not is_done:
            due[entry.journal].append(each)

    def run(wave: list[tuple[Shortfall, float]]) -> float:
        jobs = [replace(plan.jobs[s.entry.journal], run_on=(s.target, most)) for s, most in wave]
        seconds = 0.0
        for job, result in workers.run(jobs, plan.files, "baselines run on"):
            seconds += result.seconds
            for each in due[job.journal]:
                each.entry.run_on = result.run_on
        return seconds

    share_out([same[0] for same in due.values()], allowance, run)


def _announce_changes(earlier: Manifest, now: Manifest) -> None:
    before, after = _digests(earlier), _digests(now)
    changed = (key[0] for key in after if before.get(key, after[key]) != after[key])
    for name in dict.fromkeys(changed):
        what = "its settings, code or data, or a budget that it plans by"
        notify(f"{name} has changed ({what}), so its last runs are not reused")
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


def _announce_endings(plan: Plan, progress_of: dict[str, RunProgress]) -> int:
    exhausted, failed = set(), []
    for entry in plan.entries:
        found, pair = progress_of[entry.journal], f"{entry.optimizer} on {entry.objective}"
        if cause := entry.error or found.error:
            failed.append(f"{pair}, seed {entry.seed}: {cause}")
        elif found.exhausted_after is not None and pair not in exhausted:
            exhausted.add(pair)
            trials = f"{found.exhausted_after:,} trials"
            notify(f"{pair} stopped after {trials}: the space is exhausted, no new setting is left")
    if failed:
        notify(f"{len(failed):,} of {len(plan.entries):,} runs failed. First: {failed[0]}")
    return len(failed)
