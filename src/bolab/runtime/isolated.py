"""An objective in a process of its own, where a crash or a hang costs one trial and no more."""

import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Self

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.problem import Problem
from bolab.core.protocols import execution
from bolab.core.recipe import Recipe, build
from bolab.core.records import Outcome, Progress, Trial
from bolab.objectives.program.base import Program, slot_environment, timed_out
from bolab.objectives.program.command import CommandObjective
from bolab.objectives.program.imports import file_versions, import_failure
from bolab.objectives.program.logs import SCORES, Log, describe_exit, tail
from bolab.runtime import system
from bolab.runtime.child import GREETING
from bolab.store.sharing import Secrets

#: Seconds between looks at the clock and at the size of the log.
_POLL = 0.05
#: Seconds for a process that is leaving by itself to run its exit handlers.
_PATIENCE = 2.0


class _Worker:
    """A guard and, below it, the process that evaluates."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        # Without COLUMNS, rich wraps at 80 characters and may part a value from its name.
        defaults = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", "COLUMNS": "240"}
        # Libraries read their variables as they load; but PYTHONPATH could hide bolab itself.
        early = {name: value for name, value in environment.items() if name != "PYTHONPATH"}
        self._guard = system.start(
            [sys.executable, "-P", "-m", "bolab.runtime.guard"],
            session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**defaults, **os.environ, **early},
        )
        self._messages: SimpleQueue[Any] = SimpleQueue()
        self._status: int | None = None
        self._reader = threading.Thread(target=self._read, args=[self._guard.stdout], daemon=True)
        self._reader.start()

    def _read(self, stream: IO[bytes]) -> None:
        with stream, suppress(EOFError, pickle.UnpicklingError):
            any(line.endswith(GREETING) for line in stream)
            while not isinstance(message := pickle.load(stream), int | None):
                self._messages.put(message)
            self._status = message
        self._messages.put(EOFError())

    @property
    def alive(self) -> bool:
        return self._guard.poll() is None

    def send(self, message: object) -> None:
        with suppress(OSError, ValueError):  # it has ended, which ``receive`` will tell
            assert self._guard.stdin
            self._guard.stdin.write(pickle.dumps(message))
            self._guard.stdin.flush()

    def receive(self, seconds: float | None) -> Any:
        """The next message, or None if none came in time. Raises EOFError if none will."""
        with suppress(Empty):
            message = self._messages.get(timeout=seconds)
            if isinstance(message, Exception):
                raise message
            return message
        return None

    def close_input(self) -> None:
        """The guard takes that as the order to end everything."""
        with suppress(OSError):
            assert self._guard.stdin
            self._guard.stdin.close()

    def end(self, patience: float = 0.0) -> str:
        """End it and all its descendants, and say how it ended."""
        if patience:
            self.send(None)
            self._reader.join(patience)
        self.close_input()
        status = self._guard.wait()
        self._reader.join(_PATIENCE)
        return describe_exit(status if self._status is None else self._status)


class Isolated:
    """``env`` is added to the process's environment; by default it is that of the first slot.

    ``scores`` is where a program's ``ScoreFolder`` lies; by default among the logs.
    """

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        folder: Path,
        env: Mapping[str, str] | None = None,
        scores: Path | None = None,
    ) -> None:
        self._recipe, self._seed, self._folder = recipe, seed, folder.resolve()
        self._scores = (scores or folder / SCORES).resolve()
        self._env = slot_environment(recipe.get("env"), 0) if env is None else env
        self._worker: _Worker | None = None
        self._lock = threading.Lock()
        self._interrupted = self._was_stopped = self._has_reported = False
        self._examine()

    def _examine(self) -> None:
        objective = build(self._recipe, seed=self._seed, folder=None)
        self.problem: Problem = objective.problem
        is_program = isinstance(objective, Program)
        self._secrets = objective.secrets(self._env) if is_program else Secrets(self._env)
        self._timeout = execution(objective).timeout
        self._is_command = isinstance(objective, CommandObjective)
        self._version = file_versions(self.problem.sources)

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._end(0.0 if kind else _PATIENCE)

    def interrupt(self) -> None:
        """From any thread: end the trial in flight, and start no other."""
        with self._lock:
            self._interrupted = True
            if self._worker:
                self._worker.close_input()

    def _start(self) -> _Worker:
        with self._lock:
            if self._interrupted:
                raise KeyboardInterrupt
            worker = self._worker = _Worker(self._env)
        log = Log(self._folder, "import")
        try:
            worker.send(
                (dict(self._recipe), self._seed, self._folder, self._scores, self._env, sys.path)
            )
            worker.receive(None)
        except EOFError:
            cause = log.explain(self._end(_PATIENCE))
            raise InputError(f"objective: its process ended while importing it ({cause})") from None
        except InputError as error:
            self._end()
            raise InputError(self._secrets.hidden_text(str(error))) from None
        except BaseException:
            self._end()
            raise
        return worker

    def _end(self, patience: float = 0.0) -> str:
        with self._lock:
            worker, self._worker, self._was_stopped = self._worker, None, False
        return worker.end(patience) if worker else ""

    def evaluate(self, trial: Trial) -> Outcome:
        *_, outcome = self.stream_reports(trial)
        assert isinstance(outcome, Outcome)
        return outcome

    def stream_reports(self, trial: Trial) -> Generator[Progress | Outcome, bool | None, None]:
        """Each report as it comes, and last the outcome. Closing it ends the trial."""
        suspect, self._has_reported = self._was_stopped, False
        outcome = yield from self._run(trial)
        if suspect and outcome.status == "failed" and not self._has_reported:
            # A function that was stopped skipped its clean-up, which is no fault of this setting.
            outcome = yield from self._run(trial)
        yield outcome

    def _run(self, trial: Trial) -> Generator[Progress, bool | None, Outcome]:
        if file_versions(self.problem.sources) != self._version:  # the worker has the old code
            self._end(_PATIENCE)
            self._examine()
        worker = self._worker
        if not (worker and worker.alive):
            self._end()
            worker = self._start()
        log = Log.of(self._folder, trial)
        log.clear()
        try:
            outcome = yield from self._watch(worker, trial, log)
        except UnclearScoreError as error:
            raise UnclearScoreError(self._secrets.hidden_text(str(error))) from None
        return self._without_secrets(outcome)

    def _without_secrets(self, outcome: Outcome) -> Outcome:
        error = outcome.error and self._secrets.hidden_text(outcome.error)
        return replace(outcome, error=error, metrics=self._secrets.hidden_keys(outcome.metrics))

    def _watch(
        self, worker: _Worker, trial: Trial, log: Log
    ) -> Generator[Progress, bool | None, Outcome]:
        # A command is timed where it runs, since reading its output is not part of its time.
        began, limit = time.perf_counter(), (not self._is_command and self._timeout) or math.inf
        worker.send(trial)
        try:
            while (left := began + limit - time.perf_counter()) > 0 and not log.overflow():
                news = worker.receive(min(left, _POLL))
                if isinstance(news, Outcome):
                    return self._checked(news, log)
                if news:
                    asked, self._has_reported = time.perf_counter(), True
                    try:
                        go_on = yield replace(news, outcome=self._without_secrets(news.outcome))
                    except GeneratorExit:
                        self._stop(worker)
                        raise
                    worker.send(go_on is not False)
                    began += 0 if self._is_command else time.perf_counter() - asked
        except EOFError:
            seconds = time.perf_counter() - began
            return Outcome(None, "failed", log.explain(self._end(_PATIENCE)), seconds)
        seconds = time.perf_counter() - began
        self._end()
        if flood := log.overflow():
            return Outcome(None, "failed", flood, seconds)
        return timed_out(limit, seconds)

    def _stop(self, worker: _Worker) -> None:
        """The trial has its result. The process stays only if the trial ends soon, and well."""
        worker.send(None)
        with suppress(EOFError, UnclearScoreError):
            outcome = worker.receive(_PATIENCE)
            if outcome and (self._is_command or outcome.status != "failed"):
                self._was_stopped = not self._is_command
                return
        self._end()

    def _checked(self, outcome: Outcome, log: Log) -> Outcome:
        if outcome.status != "failed":
            return outcome
        if not self._is_command:  # which has a new process anyway
            self._end(_PATIENCE)  # it may have left a tracker's run open, or the GPU full
        # A command's script is first imported within a trial, which must not pay for that.
        base = Path(self._recipe.get("base", ""))
        if cause := import_failure(tail(log.stderr), self.problem.sources, base):
            raise InputError(f"{cause}; fix that, and run the same command again")
        return outcome
