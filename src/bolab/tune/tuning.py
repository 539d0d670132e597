"""``bolab tune``: the one loop over real workers, in a folder that holds one search."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bolab.config.task import todays_task
from bolab.core.errors import notify
from bolab.core.protocols import Scorer, execution
from bolab.core.recipe import build
from bolab.core.records import ELSEWHERE, Outcome, Progress, Result, Trial
from bolab.objectives.program.base import Program, slot_environment
from bolab.objectives.program.checkpoints import prune
from bolab.objectives.program.imports import file_versions
from bolab.objectives.program.logs import SCORES, ScoreFolder
from bolab.report.search.live import kept_current
from bolab.runtime import loop
from bolab.runtime.evaluation import score
from bolab.runtime.isolated import Isolated
from bolab.runtime.parallel import ParallelWorkers
from bolab.store.journal import Journal
from bolab.store.run import COST_TOLERANCE
from bolab.tune.changes import rerun_leaders
from bolab.tune.folder import JOURNAL, set_aside
from bolab.tune.request import parse_request
from bolab.tune.search import CHANGED, Search, open_search
from bolab.tune.status import Status


def tune(args: list[str]) -> Search:
    """Run or resume the search of a command line."""
    search = open_search(parse_request(args))
    folder = search.folder
    assert folder is not None
    if names := ", ".join(f"{{{name}}}" for name in getattr(search.objective, "unused", [])):
        notify(f"command: has no {names}, so the program never sees those values")
    search.claim_folder()
    with Journal(folder / JOURNAL).locked():  # a busy folder is refused before any worker starts
        pass
    with _workers(search, folder) as workers:
        _restart_if_broken(search, folder)
        with search.writing(wait=0):
            _enqueue_and_retry(search)
            _run(search, workers, folder)
    return search


def _restart_if_broken(search: Search, folder: Path) -> None:
    """Start a search again if every trial failed: the cause was a bug, and not the settings."""
    if (stored := search.stored) is None:
        return
    results, ending, changed = stored.run.history.results, stored.run.ending, search.code_changed
    own = stored.run.history.own_results
    if not (own and all(result.outcome.failed and result.code for result in own)):
        return
    # Unchanged code is tried again too, as a missing package may be there now; not after timeouts.
    may_be_fixed = changed or (ending and all(r.outcome.status == "failed" for r in own))
    has_more_budget = (search.entry.budget or 0) > (stored.entry.budget or 0)
    goes_on = has_more_budget and not (ending and ending.reason == "exhausted")
    if search.request.retry or goes_on or not may_be_fixed:
        return
    aside = set_aside(folder)
    notify(f"every trial so far failed, so the search starts again; they are in {aside}")
    with search.session.exclusive():
        if search.related is None:
            search.related = stored.run.history.handed or None
        for old in (result for result in results if result.trial.imported):
            trial = old.trial
            # A table's rows were not measured by the version that failed; a folder's were.
            from_folder = Path(old.outcome.source or "-").is_dir()
            code = old.code if from_folder or (old.code or "").startswith(ELSEWHERE) else None
            search.session.add(trial.params, old.outcome, trial.fidelity, trial.outside, code)


def _enqueue_and_retry(search: Search) -> None:
    """The same command again resumes, so what is done already is passed over."""
    session, retry = search.session, search.request.retry
    for params in search.request.enqueue:
        if session.is_planned(params):
            notify(f"enqueue: {params} is in the search already")
        else:
            session.enqueue(params)
    failed = session.failed()
    for number in failed if "all" in retry else dict.fromkeys(map(int, retry)):
        if number in failed:
            session.retry(number)
        else:
            notify(f"retry: this search has no failed trial {number}")


@contextmanager
def _workers(search: Search, folder: Path) -> Iterator[ParallelWorkers]:
    header, engine = search.session.header, search.request.engine
    recipe = header.objective or {}
    envs = [slot_environment(recipe.get("env"), slot) for slot in range(header.workers)]
    with ExitStack() as stack:
        slots: list[Any]
        if engine is None:
            slots = [Isolated(recipe, header.seed, folder, env) for env in envs]
        else:
            from bolab.engines.remote_trials import remote_slots

            slots = stack.enter_context(remote_slots(engine, header, folder, envs))
        workers = ParallelWorkers(slots)
        with workers.running():
            yield workers


class _VersionedWorkers:
    """Workers whose results are recorded with the version of the task that each trial began on."""

    def __init__(self, workers: ParallelWorkers, search: Search, scores: ScoreFolder) -> None:
        self.slots, self.answer, self._scores = workers.slots, workers.answer, scores
        self._workers, self._search, self._objective = workers, search, search.objective
        self._files, self._announced = self._file_versions(), False
        self._codes: dict[int, str] = {}
        scores.pin(self._files[1])

    def _file_versions(self) -> tuple[object, dict[str, str | None]]:
        objective = self._objective
        sources = file_versions(objective.problem.sources)
        if not isinstance(objective, Program):
            return sources, {}
        inputs = objective.possible_inputs(self._scores).changes()
        return (sources, inputs), objective.named_files(self._scores)

    @property
    def is_edited(self) -> bool:
        return self._file_versions() != self._files

    def follow_edits(self) -> None:
        """Make the files as they are now the search's task."""
        if not self.is_edited:
            return
        search, session = self._search, self._search.session
        assert search.folder
        header = session.header
        self._objective = build(header.objective or {}, seed=header.seed, folder=None)
        self._files = self._file_versions()
        today = replace(header, problem=self._objective.problem)
        search.record_task(todays_task(today, search.folder, session.run))
        rerun_leaders(session)
        if not self._announced:
            notify(f"the code changed during the search, or an input did; {CHANGED}")
        self._announced = True

    def submit(self, trial: Trial) -> None:
        self.follow_edits()
        run = self._search.session.run
        code = run.tasks[-1].codes[0]
        if trial.start and not run.history.checkpoint(trial.key, trial.fidelity):
            code = f"{ELSEWHERE}{code}"  # it goes on from a state that another version trained
        self._codes[trial.id] = code
        self._workers.submit(trial)

    def collect(self) -> tuple[Trial, Progress | Outcome]:
        trial, news = self._workers.collect()
        self._search.session.code = self._codes[trial.id]
        return trial, news


def _affords_a_rerun(search: Search) -> bool:
    """Without budget or time to run the leader again, following an edit would lose the answer."""
    session = search.session
    in_budget = session.history.spent + 1 <= (session.budget or math.inf) + COST_TOLERANCE
    return in_budget and search.elapsed() < (session.max_time or math.inf)


def _run(search: Search, workers: ParallelWorkers, folder: Path) -> None:
    session, objective = search.session, search.objective
    search.update_best()
    status, scores = Status(search, folder, workers.slots), ScoreFolder(folder / SCORES)

    versioned = _VersionedWorkers(workers, search, scores)

    def on_event(event: Trial | Result) -> None:
        status.update(event)
        if isinstance(event, Result):
            scores.announce()
            prune(folder, session.history)
            if _affords_a_rerun(search):
                versioned.follow_edits()
        search.update_best()

    # A user's own evaluations are too costly to repeat for a score.
    free = not execution(objective).isolated and isinstance(objective, Scorer)
    scoring = partial(score, objective, session.header.seed) if free else lambda trial: None
    with status.shown(), kept_current(folder):
        loop.search(session, versioned, scoring, on_event)
        if search.request.confirm and session.history.best:
            session.confirm_in_all(search.request.confirm)
            loop.search(session, versioned, scoring, on_event)
    search.is_edited = versioned.is_edited
