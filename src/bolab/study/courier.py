"""Journals on their way to and from workers that cannot see the study's folder."""

from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from bolab.analysis.drafts import replace_file
from bolab.study.engines import Engine
from bolab.study.job import Done, Job, run_away
from bolab.study.parcel import Parcel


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
