"""What a running command writes, and when. Its clock is kept apart from bolab's own work."""

import subprocess
import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import NamedTuple, Self

from bolab.objectives.program.logged import Entry, MetricsFile
from bolab.objectives.program.logs import Log

#: Seconds between looks.
_POLL = 0.02


class Look(NamedTuple):
    #: Since the command began.
    seconds: float
    #: 0 for standard output, or 1 for standard error.
    stream: int
    text: str
    entries: list[Entry]


class Watch:
    """A thread looks at the command until it ends or passes its ``timeout``."""

    def __init__(
        self, process: subprocess.Popen[bytes], log: Log, file: MetricsFile, timeout: float | None
    ) -> None:
        self._process, self._log, self._file, self._timeout = process, log, file, timeout
        self._began, self._is_wanted = time.perf_counter(), True
        self._looks: SimpleQueue[Look | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._look, daemon=True)
        #: How long the command has run, and its exit status once it has ended by itself.
        self.seconds = 0.0
        self.status: int | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_wanted = False
        self._thread.join()

    def __iter__(self) -> Iterator[Look]:
        """Every look that has not been given yet, until the last."""
        while look := self._looks.get():
            yield look
        self._looks.put(None)

    def _is_running(self) -> bool:
        self.status, self.seconds = self._process.poll(), time.perf_counter() - self._began
        in_time = self._timeout is None or self.seconds < self._timeout
        return self.status is None and in_time and self._is_wanted

    def _look(self) -> None:
        try:
            for stream, text in self._log.follow(self._is_running, _POLL):
                self._looks.put(Look(self.seconds, stream, text, self._file.news(self.seconds)))
        finally:
            self._looks.put(None)
