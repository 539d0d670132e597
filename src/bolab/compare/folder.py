"""A study's folder: one writer at a time, its saved config, and how far each run has got."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, product
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from bolab.compare.job import Job, trial_folder
from bolab.compare.plan import Plan, objectives_unchanged, run_digest
from bolab.config.arguments import BUILT_IN, ELSEWHERE, options, output_folder
from bolab.config.compose import keeps_its_settings
from bolab.config.settings import Settings
from bolab.config.sources import (
    CONFIG,
    FOLDER_KEYS,
    PACKAGE,
    anchored,
    digest,
    dump_config,
    import_roots,
    objective_digest,
    optimizer_digest,
    read_config,
    recipe_contents,
)
from bolab.core.errors import InputError, StorageError, notify
from bolab.core.names import with_paths
from bolab.core.recipe import build
from bolab.store import ownership
from bolab.store.journal import DamagedError
from bolab.store.manifest import NAME, Manifest, versions
from bolab.store.migrations import (
    FormerRuns,
    change_of_algorithm,
    former_runs,
    with_former_space,
    withhold_former_secrets,
)
from bolab.store.ownership import replace_file
from bolab.store.run import read_run
from bolab.store.sharing import private_digest

#: The keys that have no effect on a study's results.
_WHERE_TO_RUN = {"study", "engine", "jobs", "output"}


def earlier_study(folder: Path) -> Manifest | None:
    """What the folder holds, refusing one that is not a study's."""
    output_folder(folder)
    ownership.check(folder, ownership.STUDY)
    if not (folder / NAME).exists():
        return None
    try:
        manifest = Manifest.read(folder)
    except InputError as error:
        if isinstance(error.__context__, ValidationError):
            return None  # damaged, and about to be written again
        raise
    if manifest.kind != "run" or "bolab" not in manifest.versions:
        raise InputError(f"output: {folder} holds something other than a study; {ELSEWHERE}")
    return manifest


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Wait for any other study in the folder to end. The lock dies with its holder."""
    ownership.claim(folder, ownership.STUDY)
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
        withhold_former_secrets(folder, replace_file)
        yield


def describe(settings: Settings, files: set[Path]) -> str:
    """A study file that needs no other config, and runs from any working folder."""
    keys = settings.model_dump(exclude=_WHERE_TO_RUN)
    for kind in ("objective", "optimizer"):
        keys[kind] = [
            choice.model_dump(exclude_defaults=True) | {"recipe": anchored(choice.resolved, files)}
            for choice in getattr(settings, kind)
        ]
    imports = list(map(str, import_roots(files)))
    return dump_config({"study": None} | keys | {"imports": imports}, settings.folder)


def save_config(folder: Path, settings: Settings, files: set[Path]) -> None:
    heading = f"# Run it again with: bolab run study=PATH/TO/{CONFIG}\n"
    replace_file(folder / CONFIG, (heading + describe(settings, files)).encode())


def keep_former_settings(settings: Settings) -> None:
    """A study that an earlier release began goes on with that release's defaults."""
    for choice in settings.objective:
        choice.recipe = with_former_space(choice.resolved, settings.folder)
    if not ((settings.folder / CONFIG).exists() and any(former_runs(settings.folder, latest=2))):
        return
    saved = read_config(settings.folder / CONFIG)
    for kind in ("objective", "optimizer"):
        for choice, old in product(getattr(settings, kind), saved.get(kind, [])):
            same = (choice.name, choice.settings) == (old["name"], old.get("settings", {}))
            # A user's own config of a GP builds on bolab's defaults too.
            is_gp = "searcher" in old["recipe"] and "warp" in old["recipe"]
            if same and (is_gp or choice.name in options((BUILT_IN,), kind)):
                new = choice.resolved
                stored = old["recipe"] | {key: new[key] for key in FOLDER_KEYS if key in new}
                if keeps_its_settings(kind, choice.name, choice.settings, stored, new):
                    choice.recipe = stored


def reuse_former_runs(folder: Path, plan: Plan) -> None:
    """Give each run that an earlier release began the journal that it had there."""
    if not (former := list(former_runs(folder, latest=2))):
        return
    # Variants that differed only in a removed setting are one job now. The manifest parts them.
    earlier = earlier_study(folder) or Manifest()
    listed = {(e.objective, e.optimizer): Path(e.journal).name for e in earlier.runs}
    planned, plan.jobs, matches = plan.jobs, {}, {}
    for entry in plan.entries:
        job, code = planned[entry.journal], Path(entry.journal).name.partition("-")[0]
        if (key := (job.spec, job.seed if job.history or job.related else None)) not in matches:
            matches[key] = list(_former_runs_of(former, job))
        own = listed.get((entry.objective, entry.optimizer), "")
        runs = max(matches[key], key=lambda each: own.startswith(each.stem), default=None)
        is_wanted = runs and (own.startswith(runs.stem) or not (folder / entry.journal).exists())
        if runs and is_wanted and runs.may_go_on_as(code, folder):
            entry.journal = runs.journal(job.seed)
            if job.spec.versions and runs.have_former_names:
                plan.adopted[runs.identity_file(folder)] = code
            if change := change_of_algorithm(job.spec.optimizer, runs.header["format"]):
                plan.upgrades[entry.journal] = f"{entry.optimizer} {change}"
        plan.jobs[entry.journal] = replace(job, journal=entry.journal)


def _former_runs_of(former: list[FormerRuns], job: Job) -> Iterator[FormerRuns]:
    """Those whose name today's run would have had, with its recipes as they were written then."""
    spec, code = job.spec, Path(job.journal).name.partition("-")[0]
    problem = build(spec.objective, seed=job.seed, folder=None).problem
    contents = cache(lambda: recipe_contents(spec.objective, problem))
    for runs in () if job.related else former:
        if not (optimizer := runs.optimizer_then(spec.configured)):
            continue
        if runs.have_former_names:
            run = vars(spec) | {"history": job.history}
            is_same = runs.are_of(problem, contents(), recipe_contents(optimizer), run)
        else:
            is_same = code == runs.stem[:16] or (
                "table" in spec.objective
                and objective_digest(runs.as_written(spec.objective), problem) == runs.stem[:16]
            )
            is_same = is_same and runs.stem[17:] == run_digest(
                optimizer_digest(with_paths(optimizer)), spec, job.history
            )
        if is_same:
            yield runs


@dataclass(frozen=True, slots=True)
class RunProgress:
    """How far a run of a study has got."""

    finished: bool = False
    #: The number of trials, where the optimiser ran out of settings before its budget.
    exhausted_after: int | None = None
    #: Why the run has no result, where it has none.
    error: str | None = None
    #: Every trial raised an error. The cause, such as a missing package, may since be gone.
    starts_again: bool = False


def run_progress(folder: Path, job: Job) -> RunProgress:
    try:
        run = read_run(folder / job.journal)
    except DamagedError:
        return RunProgress()
    if run is None or (ending := run.ending) is None:
        return RunProgress()
    own = [result.outcome for result in run.history.own_results]
    far_enough = ending.reason != "budget" or (ending.budget or 0) >= job.spec.reach
    error = (
        None if own or run.history.best else "no trial was run; is the budget too small for one?"
    )
    if own and all(outcome.value is None for outcome in own):
        error = f"every trial failed, the first with: {own[0].error or 'timeout'}"
    # A run with a timeout among its failures is not tried again, since that would be slow.
    again = far_enough and bool(own) and all(outcome.status == "failed" for outcome in own)
    exhausted_after = len(own) if ending.reason == "exhausted" else None
    return RunProgress(far_enough and not again, exhausted_after, error, again)


def repair(folder: Path, job: Job, found: RunProgress) -> None:
    """Make a run ready to go on. A damaged journal is copied, and cut at its first bad line."""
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


_FINISHED = ".finished.json"
#: These change without any effect on a study.
_IGNORED = (".lock", "work", "__pycache__")


class FinishedStudy(BaseModel):
    """Stored with a finished study, so that the same command again only prints its ranking.

    Planning a study imports its models, and drawing it takes longer still. Both are skipped while
    the config, bolab, the libraries, the user's files and the folder's own files are unchanged.
    """

    #: The user's code and data.
    files: list[Path]
    #: Those of the study's ``Plan``.
    own_objectives: dict[int, str]
    #: What ``compose.study`` learnt by importing the study's classes.
    inspections: dict[str, Any]
    #: What the terminal was shown.
    notices: list[str]
    ranking: str
    warnings: str
    config_digest: str = ""
    files_digest: str = ""

    def write(self, settings: Settings) -> None:
        self.config_digest = _config_digest(settings)
        self.files_digest = self._files_digest(settings.folder)
        replace_file(settings.folder / _FINISHED, self.model_dump_json().encode())

    @classmethod
    def read(cls, folder: Path) -> "FinishedStudy | None":
        """What the folder stores, or None if any code or file has changed since."""
        try:
            stored = cls.model_validate_json((folder / _FINISHED).read_bytes())
            return stored if stored.files_digest == stored._files_digest(folder) else None
        except (OSError, ValidationError):
            return None

    def is_of(self, settings: Settings) -> bool:
        same = self.config_digest == _config_digest(settings)
        return same and objectives_unchanged(settings, self.own_objectives)

    def _files_digest(self, folder: Path) -> str:
        own = [folder.resolve() / name for name in (*ownership.STUDY, "plots")]
        stats = _stats([PACKAGE, *filter(Path.exists, own), *self.files])
        return digest(Path.cwd(), versions(), sorted(stats))


def _config_digest(settings: Settings) -> str:
    config = settings.model_dump(exclude=_WHERE_TO_RUN)
    for recipe in (choice["recipe"] for choice in config["objective"]):
        recipe["env"] = recipe.get("env") and private_digest(recipe["env"])
    return digest(config, settings.folder.resolve())


def _stats(paths: Iterable[Path]) -> Iterator[tuple[str, int, int]]:
    for path in paths:
        if path.name in _IGNORED:
            continue
        if path.is_dir():
            yield from _stats(path.iterdir())
        else:
            status = path.stat()
            yield os.fspath(path), status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
