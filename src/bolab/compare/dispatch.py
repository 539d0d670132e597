"""Sends a study's jobs to an engine: short ones in batches, and again if their worker dies."""

import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from bolab.compare.job import SCORES, Job, JobResult, RunSpec, run_locally, run_remotely
from bolab.core.errors import UnclearScoreError, notify
from bolab.engines.base import Engine
from bolab.engines.payload import Payload, read_files, write_files
from bolab.objectives.program.logs import ScoreFolder
from bolab.store.ownership import replace_file


class RemoteRuns:
    """Sends runs to workers that may share no disk with us, and stores what they record."""

    def __init__(self, engine: Engine, folder: Path, payload: Payload) -> None:
        self._engine, self._folder, self._payload_id = engine, folder, engine.upload(payload)
        #: For each run on a worker, the records that it has so far.
        self._journals: dict[str, bytes] = {}

    def send(self, jobs: Sequence[Job]) -> Future[list[JobResult]]:
        for job in jobs:
            path = self._folder / job.journal
            # A user's checkpoints stayed on the last worker, so such a run starts afresh.
            stored = path.read_bytes() if path.exists() and not job.spec.checkpointed else b""
            self._journals[job.journal] = stored[: stored.rfind(b"\n") + 1]
        journals = [self._journals[job.journal] for job in jobs]
        scores = read_files(self._folder, ScoreFolder(self._folder / SCORES).parts())
        return self._engine.submit(
            run_remotely, jobs, journals, scores, self._payload_id, self._engine.relay
        )

    def collect(self) -> None:
        """Store the records of runs that are still going, in case either end is killed."""
        grown = set()
        while not self._engine.inbox.empty():
            name, offset, records = self._engine.inbox.get()
            if name in self._journals and offset == len(self._journals[name]):
                self._journals[name] += records.encode()
                grown.add(name)
        for name in grown:
            replace_file(self._folder / name, self._journals[name])

    def receive(self, job: Job, done: JobResult) -> None:
        del self._journals[job.journal]
        write_files(self._folder, done.scores)
        if done.records:
            replace_file(self._folder / job.journal, done.records)


#: Seconds of work in a batch: enough to hide the cost of sending it.
_BATCH_SECONDS = 0.3
_BATCH_RUNS = 100
#: Tries of a run whose worker died. The last runs alone, so that no other run can be the cause.
_ATTEMPTS = 3


class _Queue:
    """Takes each optimiser and objective in turn, so that a study cut short has some of each."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        specs: dict[RunSpec, deque[Job]] = {}
        for job in jobs:
            specs.setdefault(job.spec, deque()).append(job)
        self._turns = deque(specs.values())
        #: How long the last run of each kind took.
        self.seconds: dict[RunSpec, float] = {}
        #: Jobs whose worker died: to be tried again at once, or alone when all others have ended.
        self.again: deque[Job] = deque()
        self.alone: deque[Job] = deque()

    def take(self, idle: bool) -> list[Job]:
        if self.again:
            return [self.again.popleft()]
        if not self._turns:
            return [self.alone.popleft()] if idle and self.alone else []
        waiting = self._turns.popleft()
        fitting = int(_BATCH_SECONDS / self.seconds.get(waiting[0].spec, _BATCH_SECONDS))
        batch = [waiting.popleft() for _ in range(min(max(fitting, 1), _BATCH_RUNS, len(waiting)))]
        if waiting:
            self._turns.append(waiting)
        return batch


def dispatch(
    engine: Engine, jobs: Iterable[Job], folder: Path, payload: Payload | None
) -> Iterator[tuple[Job, JobResult]]:
    """Each job as it ends, with its result. A remote engine needs the ``payload``."""
    remote = RemoteRuns(engine, folder, payload) if payload else None
    queue, deaths = _Queue(jobs), Counter[str]()
    running: dict[Future[list[JobResult]], list[Job]] = {}
    traced: set[RunSpec] = set()
    scores, unclear = ScoreFolder(folder / SCORES), None
    while True:
        scores.announce()
        # After an unclear score no run starts, and those that have begun are left to end.
        while (
            not unclear and len(running) < engine.slots and (batch := queue.take(idle=not running))
        ):
            future = remote.send(batch) if remote else engine.submit(run_locally, batch, folder)
            running[future] = batch
        if not running:
            if unclear:
                raise UnclearScoreError(unclear)
            return
        ended = wait(running, 0.5, FIRST_COMPLETED).done
        if remote:
            remote.collect()
        if any(future.cancelled() for future in running):
            raise ConnectionError("the cluster is gone; the same command resumes the study")
        for future in ended:
            batch = running.pop(future)
            if isinstance(future.exception(), engine.deaths):
                for job in batch:
                    deaths[job.journal] += 1
                    if deaths[job.journal] == _ATTEMPTS:
                        yield job, JobResult(0.0, f"its worker died, {_ATTEMPTS} times")
                    else:
                        last = deaths[job.journal] == _ATTEMPTS - 1
                        (queue.alone if last else queue.again).append(job)
                continue
            for job, done in zip(batch, future.result(), strict=True):
                if remote:
                    remote.receive(job, done)
                if done.unclear:
                    if running and not unclear:
                        notify(f"{done.error} First, the runs that have begun are left to end.")
                    unclear = unclear or done.error
                    continue
                queue.seconds[job.spec] = done.seconds
                if done.traceback and job.spec not in traced:  # other seeds would repeat it
                    traced.add(job.spec)
                    print(done.traceback, file=sys.stderr)
                yield job, done
