"""An objective in a process of its own, where a crash or a hang costs one trial and no more."""

import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from bolab.core.clock import format_duration
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build
from bolab.core.records import Outcome, Trial
from bolab.objectives.program.common import slot_environment
from bolab.objectives.program.imports import import_failure
from bolab.objectives.program.logs import Log, describe_exit, tail

#: Seconds between looks at the clock and at the size of the log.
_POLL = 0.05
#: Seconds for a process that is leaving by itself to run its exit handlers.
_PATIENCE = 2.0


class _Worker:
    """A guard and, below it, the process that evaluates."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self._guard = subprocess.Popen(
                [sys.executable, "-P", "-m", "bolab.runtime.guard", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={"PYTHONUNBUFFERED": "1", **os.environ, **environment},
                start_new_session=True,  # so that Ctrl-C reaches bolab alone
            )

    @property
    def alive(self) -> bool:
        return self._guard.poll() is None

    def receive(self, seconds: float | None) -> Any:
        """The next message. Raises TimeoutError if none came, and EOFError if none will."""
        if not self.connection.poll(seconds):
            raise TimeoutError
        return self.connection.recv()

    def cut_lifeline(self) -> None:
        if self._guard.stdin:
            self._guard.stdin.close()

    def end(self, patience: float = 0.0) -> str:
        """End it and all its descendants, and say how it ended."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._guard.wait(patience)
        self.cut_lifeline()
        with self._guard:
            status = self._guard.stdout.read() if self._guard.stdout else b""
        return describe_exit(int(status or self._guard.returncode))


class Isolated:
    """``env`` is added to the process's environment; by default it is that of the first slot."""

    def __init__(
        self, recipe: Recipe, seed: int, folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.problem: Problem = build(recipe, seed=seed, folder=None).problem
        self._recipe, self._seed, self._folder = recipe, seed, folder.resolve()
        self._env = slot_environment(recipe.get("env"), 0) if env is None else env
        self._worker: _Worker | None = None
        self._lock = threading.Lock()
        self._interrupted = False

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
                self._worker.cut_lifeline()

    def _start(self) -> _Worker:
        with self._lock:
            if self._interrupted:
                raise KeyboardInterrupt
            worker = self._worker = _Worker(self._env)
        try:
            worker.connection.send((dict(self._recipe), self._seed, self._folder, sys.path))
            if error := worker.receive(None):
                raise error
        except (EOFError, ConnectionError):
            cause = Log(self._folder, "import").explain(self._end(_PATIENCE))
            raise InputError(f"objective: its process ended while importing it ({cause})") from None
        except BaseException:
            self._end()
            raise
        return worker

    def _end(self, patience: float = 0.0) -> str:
        with self._lock:
            worker, self._worker = self._worker, None
        return worker.end(patience) if worker else ""

    def evaluate(self, trial: Trial) -> Outcome:
        worker = self._worker
        if not (worker and worker.alive):
            self._end()
            worker = self._start()
        log, limit = Log.of(self._folder, trial), self.problem.timeout or math.inf
        log.clear()
        began = time.perf_counter()
        try:
            worker.connection.send(trial)
            while (left := began + limit - time.perf_counter()) > 0 and not log.overflow():
                with suppress(TimeoutError):
                    outcome: Outcome = worker.receive(min(left, _POLL))
                    return self._checked(outcome, log)
        except (EOFError, ConnectionError):
            seconds = time.perf_counter() - began
            return Outcome(None, "failed", log.explain(self._end(_PATIENCE)), seconds)
        seconds = time.perf_counter() - began
        self._end()
        if flood := log.overflow():
            return Outcome(None, "failed", flood, seconds)
        return Outcome(None, "timeout", f"still running after {format_duration(limit)}", seconds)

    def _checked(self, outcome: Outcome, log: Log) -> Outcome:
        """A command's script is first imported within a trial, which must not pay for that."""
        if outcome.status == "failed":
            base = Path(self._recipe.get("base", ""))
            if cause := import_failure(tail(log.stderr), self.problem.sources, base):
                raise InputError(f"{cause}; fix that, and run the same command again")
        return outcome
