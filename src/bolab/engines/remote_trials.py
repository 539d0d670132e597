"""One search's trials on a cluster. A checkpoint goes out with each, and its files come back."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from bolab.core.errors import UnclearScoreError, notify
from bolab.core.recipe import Recipe, build
from bolab.core.records import Outcome, Progress, Trial
from bolab.engines.base import open_engine
from bolab.engines.payload import Files, make_payload, on_this_worker, read_files, write_files
from bolab.objectives.program.base import Program
from bolab.objectives.program.checkpoints import rung_folder, setting_folder
from bolab.objectives.program.imports import file_versions
from bolab.objectives.program.logs import SCORES, ScoreFolder
from bolab.runtime.isolated import Isolated
from bolab.runtime.parallel import relay
from bolab.store.run import Header

#: Seconds between looks at whether a trial is still wanted, and still running.
_POLL = 0.2
_ATTEMPTS = 3
_DIED = "its worker died"


@dataclass(frozen=True)
class _ReportChannel:
    """Two of Dask's queues, between the client and one trial that reports."""

    reports: Any
    answers: Any

    def ask(self, progress: Progress, given_up: Callable[[], bool]) -> bool:
        self.reports.put(asdict(progress))
        return bool(_receive(self.answers, given_up))


def _receive(queue: Any, given_up: Callable[[], bool]) -> Any:
    """A ``get`` with a timeout would have the scheduler print a traceback each time it passes."""
    pause = 0.001
    while not given_up():
        if queue.qsize():
            return queue.get()
        time.sleep(pause := min(2 * pause, _POLL))
    return None


def run_trial(
    payload_id: str,
    recipe: Recipe,
    trial: Trial,
    seed: int,
    env: Mapping[str, str],
    files: Files,
    channel: _ReportChannel | None,
) -> tuple[Progress | Outcome | UnclearScoreError, Files]:
    """On a worker: the trial's outcome or last report, and the files that it left."""
    with tempfile.TemporaryDirectory(prefix="bolab-") as name:
        folder = Path(name)
        write_files(folder, files)
        objective = Isolated(on_this_worker(payload_id, recipe), seed, folder, env)
        message: Progress | Outcome | UnclearScoreError
        with _interrupted_if_cancelled(objective) as cancelled, objective:
            try:
                message = relay(
                    objective.stream_reports(trial),
                    lambda progress: not channel or channel.ask(progress, cancelled),
                )
            except UnclearScoreError as error:
                message = error
        if channel:
            channel.reports.put(False)
        shutil.rmtree(rung_folder(folder, trial, trial.start), ignore_errors=True)
        states = filter(Path.is_dir, setting_folder(folder, trial).glob("*"))
        logs = [*folder.glob("logs/*.log"), *ScoreFolder(folder / SCORES).parts()]
        return message, read_files(folder, [*logs, *states])


@contextmanager
def _interrupted_if_cancelled(objective: Isolated) -> Iterator[Callable[[], bool]]:
    """Dask cannot stop a running task, so a trial would outlive its client by hours."""
    worker, over = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def cancelled() -> bool:
        return bool(task.state == "cancelled")

    def watch() -> None:
        while not over.wait(_POLL):
            if cancelled():
                objective.interrupt()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield cancelled
    except KeyboardInterrupt:  # which would end the worker
        raise InterruptedError("the trial was cancelled") from None
    finally:
        over.set()


@dataclass
class RemoteSlot(AbstractContextManager["RemoteSlot"]):
    """One trial at a time on the cluster. ``payload_id()`` uploads the code if it was edited."""

    engine: Any
    payload_id: Callable[[], str]
    header: Header
    folder: Path
    env: Mapping[str, str]
    _interrupted = False

    def __exit__(self, *error: object) -> None:
        """The engine holds all that needs closing."""

    def interrupt(self) -> None:
        self._interrupted = True

    def stream_reports(self, trial: Trial) -> Generator[Progress | Outcome, bool | None, None]:
        """A trial whose worker is lost, as when a job reaches its walltime, runs again."""
        for attempt in range(_ATTEMPTS):
            if attempt:
                notify(f"trial {trial.id} lost its worker, and runs again once another is free")
            outcome = yield from self._attempt(trial)
            if not (outcome.error == _DIED or "SIGTERM" in (outcome.error or "")):
                yield outcome
                return
        advice = "a trial must fit in a job's walltime and memory"
        yield replace(outcome, error=f"{outcome.error}, {_ATTEMPTS} times; {advice}")

    def _attempt(self, trial: Trial) -> Generator[Progress, bool | None, Outcome]:
        header, folder, began = self.header, self.folder, time.perf_counter()
        scores = ScoreFolder(folder / SCORES).parts(trial.seed(header.seed))
        files = read_files(folder, [rung_folder(folder, trial, trial.start), *scores])
        reports = header.problem.fidelity and header.problem.fidelity.reports
        channel = _ReportChannel(self.engine.queue(), self.engine.queue()) if reports else None
        task = self.payload_id(), header.objective, trial, header.seed, self.env, files, channel
        future = self.engine.submit(run_trial, *task)
        while channel and (
            sent := _receive(channel.reports, lambda: future.done() or self._interrupted)
        ):
            try:
                go_on = yield Progress(**sent | {"outcome": Outcome(**sent["outcome"])})
            except GeneratorExit:
                channel.answers.put(False)
                self._await(future, began)
                raise
            channel.answers.put(go_on is not False)
        message = self._await(future, began)
        if isinstance(message, UnclearScoreError):
            raise message
        assert isinstance(message, Outcome)
        return message

    def _await(self, future: Future[Any], began: float) -> Any:
        while not wait([future], _POLL).done:
            if self._interrupted:
                future.cancel()
                raise KeyboardInterrupt
            if future.cancelled():
                raise ConnectionError("the cluster is gone; the same command resumes the search")
        try:
            message, files = future.result()
        except self.engine.deaths:
            return Outcome(None, "failed", _DIED, time.perf_counter() - began)
        write_files(self.folder, files)
        return message


@contextmanager
def remote_slots(
    config: Recipe, header: Header, folder: Path, envs: Sequence[Mapping[str, str]]
) -> Iterator[list[RemoteSlot]]:
    recipe, lock = header.objective or {}, threading.Lock()

    @lru_cache(maxsize=1)
    def uploaded(*versions: str | None) -> Any:
        objective = build(recipe, seed=header.seed, folder=None)
        if isinstance(objective, Program):  # here, since a worker may have only some of the files
            objective.possible_inputs(ScoreFolder(folder / SCORES)).note_first_versions()
        return engine.upload(make_payload([recipe], objective.problem.sources))

    def payload_id() -> str:
        with lock:
            return str(uploaded(*file_versions(header.problem.sources)))

    with open_engine(config, len(envs)) as engine:
        payload_id()
        yield [RemoteSlot(engine, payload_id, header, folder, env) for env in envs]
