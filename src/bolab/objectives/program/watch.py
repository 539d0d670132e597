"""What a running command writes, and when. Its clock is kept apart from bolab's own work."""

import math
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from queue import SimpleQueue
from typing import NamedTuple, Self

from bolab.objectives.program.logged import Entry, MetricsFile
from bolab.objectives.program.logs import Log

#: Seconds between looks.
_POLL = 0.02


class Look(NamedTuple):
    """The lines that a command printed, and the entries that it logged, since the last look."""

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
        self._process, self._log, self._file, self._limit = process, log, file, timeout or math.inf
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

    def _look(self) -> None:
        log, rests, is_running = self._log, [b"", b""], True
        with ExitStack() as stack:
            stack.callback(self._looks.put, None)
            files = [stack.enter_context(path.open("rb")) for path in (log.stdout, log.stderr)]
            while is_running:
                self.status, self.seconds = self._process.poll(), time.perf_counter() - self._began
                is_running = self.status is None and self.seconds < self._limit and self._is_wanted
                if not is_running:
                    log.flush()
                for stream, file in enumerate(files):
                    data = rests[stream] + file.read() + (b"" if is_running else b"\n")
                    # Whole lines only. A last \r may be half of a Windows line ending.
                    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
                    text, rests[stream] = log.text(data[:end]), data[end:]
                    self._looks.put(Look(self.seconds, stream, text, self._file.news(self.seconds)))
                time.sleep(_POLL if is_running else 0)
