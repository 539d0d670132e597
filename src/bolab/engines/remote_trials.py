"""One search's trials on a cluster. A checkpoint goes out with each, and its files come back."""

import io
import shutil
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from distributed import get_worker

from bolab.core.recipe import Recipe
from bolab.core.records import Outcome, Trial
from bolab.engines.base import open_engine
from bolab.engines.parcel import pack, unpack
from bolab.objectives.program.checkpoints import rung_folder, setting_folder
from bolab.runtime.isolated import Isolated
from bolab.store.run import Header

#: Seconds between a worker's looks at whether its trial is still wanted.
_POLL = 0.2


def _archive(folder: Path, parts: Iterable[Path]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for part in filter(Path.exists, parts):
            archive.add(part, part.relative_to(folder))
    return buffer.getvalue()


def _extract(data: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            if member.isdir() and len(Path(member.name).parts) == 3:  # a whole checkpoint
                shutil.rmtree(folder / tarfile.data_filter(member, str(folder)).name, True)
        archive.extractall(folder, filter="data")


def run_trial(
    ticket: Any, recipe: Recipe, trial: Trial, seed: int, env: Mapping[str, str], files: bytes
) -> tuple[Outcome, bytes]:
    """On a worker: the outcome, and the files that the trial left."""
    with tempfile.TemporaryDirectory(prefix="bolab-") as name:
        folder = Path(name)
        _extract(files, folder)
        objective = Isolated(unpack(ticket, recipe), seed, folder, env)
        with _interrupted_if_cancelled(objective), objective:
            outcome = objective.evaluate(trial)
        shutil.rmtree(rung_folder(folder, trial, trial.start), ignore_errors=True)
        states = filter(Path.is_dir, setting_folder(folder, trial).glob("*"))
        return outcome, _archive(folder, [folder / "logs", *states])


@contextmanager
def _interrupted_if_cancelled(objective: Isolated) -> Iterator[None]:
    """Dask cannot stop a running task, so a trial would outlive its client by hours."""
    worker, over = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not over.wait(_POLL):
            if task.state == "cancelled":
                objective.interrupt()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:  # which would end the worker
        raise InterruptedError("the trial was cancelled") from None
    finally:
        over.set()


class RemoteSlot:
    def __init__(
        self,
        engine: Any,
        ticket: Any,
        header: Header,
        folder: Path,
        env: Mapping[str, str],
    ) -> None:
        self._engine, self._ticket, self._folder, self._env = engine, ticket, folder, env
        self._recipe, self._seed = header.objective, header.seed
        self._woken, self._interrupted = threading.Event(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, /, *details: object) -> None:
        """The engine holds all that needs closing."""

    def interrupt(self) -> None:
        self._interrupted = True
        self._woken.set()

    def evaluate(self, trial: Trial) -> Outcome:
        files = _archive(self._folder, [rung_folder(self._folder, trial, trial.start)])
        began = time.perf_counter()
        self._woken.clear()
        future = self._engine.submit(
            run_trial, self._ticket, self._recipe, trial, self._seed, self._env, files
        )
        future.add_done_callback(lambda _: self._woken.set())
        if self._interrupted or (self._woken.wait() and self._interrupted):
            future.cancel()
            raise KeyboardInterrupt
        try:
            answer: tuple[Outcome, bytes] = future.result()
        except self._engine.deaths:
            return Outcome(None, "failed", "its worker died", time.perf_counter() - began)
        _extract(answer[1], self._folder)
        return answer[0]


@contextmanager
def remote_slots(
    config: Recipe, header: Header, folder: Path, envs: Sequence[Mapping[str, str]]
) -> Iterator[list[RemoteSlot]]:
    with open_engine(config, len(envs)) as engine:
        ticket = engine.ship(pack([header.objective or {}], header.problem.sources))
        yield [RemoteSlot(engine, ticket, header, folder, env) for env in envs]
