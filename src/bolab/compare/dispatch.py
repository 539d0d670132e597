"""Feeds an engine: seed by seed across the grid, short runs in batches, lost runs again."""

import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from bolab.compare.job import Cell, Done, Job, run_away, run_here
from bolab.engines.base import Engine
from bolab.engines.parcel import Parcel
from bolab.store.atomic import replace_file


class Courier:
    def __init__(self, engine: Engine, folder: Path, parcel: Parcel) -> None:
        self._engine, self._folder, self._ticket = engine, folder, engine.ship(parcel)
        #: For each run that is away, the records that it has so far.
        self._away: dict[str, bytes] = {}

    def send(self, jobs: Sequence[Job]) -> Future[list[Done]]:
        for job in jobs:
            path = self._folder / job.journal
            # A user's checkpoints stayed on the last worker, so such a run starts afresh.
            stored = path.read_bytes() if path.exists() and not job.cell.checkpointed else b""
            self._away[job.journal] = stored[: stored.rfind(b"\n") + 1]
        journals = [self._away[job.journal] for job in jobs]
        return self._engine.submit(run_away, jobs, journals, self._ticket, self._engine.relay)

    def collect(self) -> None:
        """Store the records of runs that are still going, in case either end is killed."""
        grown = set()
        while not self._engine.inbox.empty():
            name, offset, records = self._engine.inbox.get()
            if name in self._away and offset == len(self._away[name]):
                self._away[name] += records.encode()
                grown.add(name)
        for name in grown:
            replace_file(self._folder / name, self._away[name])

    def receive(self, job: Job, done: Done) -> None:
        del self._away[job.journal]
        if done.records:
            replace_file(self._folder / job.journal, done.records)


#: Seconds of work in a batch: enough to hide the cost of sending it.
_BATCH_SECONDS = 0.3
_BATCH_RUNS = 100
#: The last of these is made with nothing else in flight, so that no other run can be at fault.
_ATTEMPTS = 3


class _Queue:
    def __init__(self, jobs: Iterable[Job]) -> None:
        cells: dict[Cell, deque[Job]] = {}
        for job in jobs:
            cells.setdefault(job.cell, deque()).append(job)
        self._turns = deque(cells.values())
        self.seconds: dict[Cell, float] = {}
        self.again: deque[Job] = deque()
        self.suspects: deque[Job] = deque()

    def take(self, idle: bool) -> list[Job]:
        if self.again:
            return [self.again.popleft()]
        if not self._turns:
            return [self.suspects.popleft()] if idle and self.suspects else []
        waiting = self._turns.popleft()
        fitting = int(_BATCH_SECONDS / self.seconds.get(waiting[0].cell, _BATCH_SECONDS))
        batch = [waiting.popleft() for _ in range(min(max(fitting, 1), _BATCH_RUNS, len(waiting)))]
        if waiting:
            self._turns.append(waiting)
        return batch


def dispatch(
    engine: Engine, jobs: Iterable[Job], folder: Path, parcel: Parcel | None
) -> Iterator[tuple[Job, str | None]]:
    """Each job as it ends, with the error that ended it. A remote engine needs the ``parcel``."""
    courier = Courier(engine, folder, parcel) if parcel else None
    queue, deaths = _Queue(jobs), Counter[str]()
    flying: dict[Future[list[Done]], list[Job]] = {}
    traced: set[Cell] = set()
    while True:
        while len(flying) < engine.slots and (batch := queue.take(idle=not flying)):
            future = courier.send(batch) if courier else engine.submit(run_here, batch, folder)
            flying[future] = batch
        if not flying:
            return
        landed = wait(flying, 0.5, FIRST_COMPLETED).done
        if courier:
            courier.collect()
        if any(future.cancelled() for future in flying):
            raise ConnectionError("the cluster is gone; the same command resumes the study")
        for future in landed:
            batch = flying.pop(future)
            if isinstance(future.exception(), engine.deaths):
                for job in batch:
                    deaths[job.journal] += 1
                    if deaths[job.journal] == _ATTEMPTS:
                        yield job, f"its worker died, {_ATTEMPTS} times"
                    else:
                        last = deaths[job.journal] == _ATTEMPTS - 1
                        (queue.suspects if last else queue.again).append(job)
                continue
            for job, done in zip(batch, future.result(), strict=True):
                if courier:
                    courier.receive(job, done)
                queue.seconds[job.cell] = done.seconds
                if done.traceback and job.cell not in traced:  # other seeds would repeat it
                    traced.add(job.cell)
                    print(done.traceback, file=sys.stderr)
                yield job, done.error
