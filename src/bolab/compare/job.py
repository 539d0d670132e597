"""One run from its recipes to its last record, wherever the worker is, and how it is timed."""

import math
import os
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bolab.compare.run_on import Totals, run_on
from bolab.core.errors import InputError, StorageError, UnclearScoreError
from bolab.core.protocols import execution
from bolab.core.recipe import build
from bolab.core.records import SHARED, Result
from bolab.core.related import RelatedSearch
from bolab.engines.payload import Files, on_this_worker, read_files, write_files
from bolab.objectives.program.checkpoints import prune
from bolab.objectives.program.imports import file_versions
from bolab.objectives.program.logs import ScoreFolder
from bolab.runtime.evaluation import score, seeded_generators
from bolab.runtime.isolated import Isolated
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.journal import Journal
from bolab.store.manifest import RunOn
from bolab.store.run import Header

#: One ``ScoreFolder`` for all runs, since naming a ``metric`` gives each run a new folder.
SCORES = "work/scores"
#: Seconds to wait for a journal, which the worker of a killed study may hold a moment longer.
_LOCK_SECONDS = 10.0
#: Seconds between deliveries of a remote run's new records.
_RELAY_EVERY = 1.0
#: The optimiser that chooses the shared design.
_SOBOL = {
    "_target_": "bolab.optimizers.full_budget.FullBudget",
    "searcher": {"_target_": "bolab.searchers.sobol.SobolSearcher"},
}


@dataclass(frozen=True, eq=False)
class RunSpec:
    """What the seeds of one optimiser on one objective have in common."""

    objective: dict[str, Any]
    optimizer: dict[str, Any]
    budget: float | None
    workers: int
    batch: int
    max_time: float | None
    #: The optimiser before a size such as ``2*dim`` was worked out.
    configured: dict[str, Any]
    #: So many first trials are the same for every optimiser.
    shared_design: int
    #: Its trials leave checkpoints on disk for later ones to continue from.
    checkpointed: bool
    #: Its evaluations really run, and are not simulated.
    live: bool
    #: A baseline may evaluate it past the budget: it is bolab's own code, and has one goal.
    may_run_on: bool
    #: The versions of a program's files, as they were when the study was planned.
    versions: frozenset[str | None]

    @property
    def reach(self) -> float:
        """The budget, which is infinite where only ``max_time`` ends the run."""
        return self.budget or math.inf


@dataclass(frozen=True, slots=True)
class Job:
    #: Relative to the study's folder.
    journal: str
    seed: int
    spec: RunSpec
    #: The arguments of ``Session.add`` for each earlier result.
    history: Sequence[Any] = ()
    related: Sequence[RelatedSearch] = ()
    #: For a baseline that has used its budget, how far it is to run on, and in how many seconds.
    run_on: tuple[Totals, float] | None = None


@dataclass(frozen=True, slots=True)
class JobResult:
    seconds: float
    error: str | None
    #: The whole journal, from a worker that has no access to the study's folder.
    records: bytes | None = None
    #: Of an error that is not the input's fault.
    traceback: str | None = None
    run_on: RunOn | None = None
    #: The error is an unclear score, which stops the whole study.
    unclear: bool = False
    #: The ``ScoreFolder`` of a worker that has no access to the study's folder.
    scores: Files = field(default_factory=dict)


def trial_folder(folder: Path, journal: str) -> Path:
    """Where a run keeps its logs and checkpoints."""
    return folder / "work" / Path(journal).stem


def run_locally(jobs: Sequence[Job], folder: Path) -> list[JobResult]:
    with one_thread():
        return [_attempt(job, folder, None, lambda event: None) for job in jobs]


def run_remotely(
    jobs: Sequence[Job],
    stored: Sequence[bytes],
    scores: Files,
    payload_id: str,
    relay: Callable[[Any], None],
) -> list[JobResult]:
    """Continue the ``stored`` journals in a scratch folder, relaying records as they come."""
    finished = []
    with one_thread():
        for job, records in zip(jobs, stored, strict=True):
            with tempfile.TemporaryDirectory(prefix="bolab-") as scratch:
                path = Path(scratch, job.journal)
                path.parent.mkdir()
                path.write_bytes(records)
                write_files(Path(scratch), scores)
                done = _attempt(job, Path(scratch), payload_id, _Relay(job.journal, path, relay))
                left = read_files(Path(scratch), ScoreFolder(Path(scratch, SCORES)).parts())
                new = {name: contents for name, contents in left.items() if name not in scores}
                finished.append(replace(done, records=path.read_bytes(), scores=new))
    return finished


class _Relay:
    """Sends what a remote run has added to its journal back to the client, now and then."""

    def __init__(self, name: str, path: Path, send: Callable[[Any], None]) -> None:
        self._name, self._path, self._send = name, path, send
        self._sent, self._last = path.stat().st_size, time.monotonic()

    def __call__(self, event: object) -> None:
        # Send only after a result, so that none waits unsent while the next trial runs.
        if isinstance(event, Result) and time.monotonic() - self._last > _RELAY_EVERY:
            with self._path.open("rb") as file:
                file.seek(self._sent)
                fresh = file.read()
            self._send((self._name, self._sent, fresh.decode()))
            self._sent, self._last = self._sent + len(fresh), time.monotonic()


def _attempt(
    job: Job, folder: Path, payload_id: str | None, on_event: Callable[[Any], None]
) -> JobResult:
    began, error, trace, ran_on = time.perf_counter(), None, None, None
    try:
        ran_on = _run(job, folder, payload_id, on_event)
    except UnclearScoreError as failure:
        return JobResult(time.perf_counter() - began, str(failure), unclear=True)
    except StorageError:  # no other run could be recorded either
        raise
    except (Exception, SystemExit) as failure:
        error = "".join(traceback.format_exception_only(failure)).strip()
        trace = None if isinstance(failure, InputError) else traceback.format_exc()
    return JobResult(time.perf_counter() - began, error, traceback=trace, run_on=ran_on)


def _run(
    job: Job, folder: Path, payload_id: str | None, on_event: Callable[[Any], None]
) -> RunOn | None:
    spec, seed, work = job.spec, job.seed, trial_folder(folder, job.journal)
    recipe = on_this_worker(payload_id, spec.objective)
    objective = build(recipe, seed=seed, folder=work)
    problem = objective.problem
    header = Header(
        problem,
        on_this_worker(payload_id, spec.optimizer),
        seed,
        spec.objective,
        spec.workers,
        spec.batch,
    )
    with suppress(Exception):  # the run itself will meet the same fault, and report it
        warm_up(header, spec.budget, spec.max_time)
    if job.run_on:
        return run_on(header, objective, folder / job.journal, spec.reach, *job.run_on)
    session = Session(
        header,
        spec.budget,
        Journal(folder / job.journal, durable=execution(objective).isolated),
        max_time=spec.max_time,
    )
    with ExitStack() as stack:
        stack.enter_context(session.exclusive(_LOCK_SECONDS))
        if execution(objective).isolated:
            objective = stack.enter_context(Isolated(recipe, seed, work, scores=folder / SCORES))
            on_event = _for_program(session, spec, work, on_event)
        added = sum(trial.imported for trial in session.history.trials.values())
        for row in job.history[added:]:
            session.add(*row)
        _enqueue_shared_design(session, job)
        session.relate(job.related)
        workers = SimulatedWorkers(objective, session.history, seed, spec.workers)
        search(session, workers, partial(score, objective, seed), on_event)
    return None


def _enqueue_shared_design(session: Session, job: Job) -> None:
    """The user's defaults and then Sobol points, which depend on the problem and the seed alone."""
    if not job.spec.shared_design:
        return
    # Another seed than the run's, or the ``sobol`` optimiser would go on to the same points.
    design = Session(Header(session.header.problem, _SOBOL, job.seed + 2**32))
    for row in job.history:
        design.add(*row)
    trials = [design.ask() for _ in range(job.spec.shared_design)]
    asked = sum(trial.origin == SHARED for trial in session.history.trials.values())
    for trial in filter(None, trials[asked + len(session.run.queue) :]):
        session.enqueue(trial.params, SHARED)


def _for_program(
    session: Session, spec: RunSpec, work: Path, on_event: Callable[[Any], None]
) -> Callable[[Any], None]:
    """Also delete spent checkpoints, and refuse an edit before any result of it is recorded."""

    def refuse_edits() -> None:
        if frozenset(file_versions(session.header.problem.sources)) != spec.versions:
            raise InputError("its code was edited during the study; run the same command again")

    def after(event: object) -> None:
        on_event(event)
        if isinstance(event, Result):
            prune(work, session.history)
        refuse_edits()

    refuse_edits()
    return after


#: Read by libraries that load later, and by a user's program.
_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
#: Runs share a process's generators and its clock, so only one thread of a worker runs at a time.
_run_lock = threading.RLock()
_warm: set[str] = set()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit every library to one thread. Thread counts and global generators are restored."""
    with _run_lock, ExitStack() as undo:
        for name in _VARIABLES:
            if name in os.environ:
                undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = "1"
        undo.enter_context(seeded_generators(0))
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        undo.enter_context(threadpool_limits(1))
        yield


def warm_up(header: Header, budget: float | None, max_time: float | None = None) -> None:
    """Keep first-call costs out of the overhead: once a process, search a made-up quadratic.

    It ends after two suggestions of a model. Peers do not say which those are, so they make a
    dozen, which passes their initial designs.
    """
    if (key := repr((header.optimizer, header.problem.metrics[1:]))) in _warm:
        return
    _warm.add(key)
    session, modelled = Session(header, budget, max_time=max_time), 0
    for count in range(1, 100):
        if (trial := session.ask()) is None:
            return
        units = np.array(header.problem.space.encode(trial.params))
        value = float(np.nansum((units - 0.3) ** 2))
        session.tell(trial.id, header.problem.outcome(dict.fromkeys(header.problem.metrics, value)))
        modelled += trial.origin == "model"
        if modelled == 2 or (count >= 12 and trial.origin not in ("initial", "promoted")):
            return
