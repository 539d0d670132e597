"""A trial's output on disk: one file for standard output, and one for standard error."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bolab.core.limits import OUTPUT_BYTES
from bolab.core.records import SCORING, Trial

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")
#: Python's report of a crash: the frames, innermost first, and then every loaded extension.
_CRASH = re.compile(r"^Current thread 0x.*\n((?:  File .*\n)+)[\s\S]*", re.MULTILINE)
_TAIL_BYTES = 16_384


def readable(output: bytes) -> str:
    """Output as text, without the codes that colour a terminal or move its cursor."""
    return _ESCAPE.sub("", output.decode(errors="replace"))


def tail(path: Path) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return readable(file.read())
    return ""


def describe_exit(status: int) -> str:
    """From a process's return code, which is negative for a signal."""
    if -status not in set(signal.Signals):
        return f"exit status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"killed by {signal.Signals(-status).name}{hint}"


class Log:
    def __init__(self, folder: Path, name: str) -> None:
        self.stdout = folder / "logs" / f"{name}.log"
        self.stderr = folder / "logs" / f"{name}.stderr.log"

    @classmethod
    def of(cls, folder: Path, trial: Trial) -> "Log":
        return cls(folder, f"{'scoring' if trial.origin == SCORING else 'trial'}-{trial.id}")

    def clear(self) -> None:
        """Forget what an interrupted attempt wrote."""
        self.stdout.unlink(missing_ok=True)
        self.stderr.unlink(missing_ok=True)

    @contextmanager
    def open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        self.stdout.parent.mkdir(parents=True, exist_ok=True)
        with self.stdout.open("wb") as stdout, self.stderr.open("wb") as stderr:
            yield stdout, stderr

    @contextmanager
    def capture(self) -> Iterator[None]:
        """Send this process's output here, that of C libraries and child processes included."""
        with self.open() as files, ExitStack() as undo:
            for descriptor, stream, file in zip(
                (1, 2), (sys.stdout, sys.stderr), files, strict=True
            ):
                original = os.dup(descriptor)
                undo.callback(os.close, original)
                undo.callback(os.dup2, original, descriptor)
                undo.callback(stream.flush)
                os.dup2(file.fileno(), descriptor)
            yield

    def overflow(self) -> str | None:
        """The cause of failure, once the output is past its limit."""
        with suppress(FileNotFoundError):
            if self.stdout.stat().st_size + self.stderr.stat().st_size > OUTPUT_BYTES:
                return f"the output is past the limit of {OUTPUT_BYTES:,} bytes; print less"
        return None

    def last_lines(self, count: int) -> list[str]:
        """The end of standard output, then the end of standard error."""
        errors = _CRASH.sub(lambda dump: "\n".join(dump[1].splitlines()[::-1]), tail(self.stderr))
        lines = f"{tail(self.stdout)}\n{errors}".splitlines()
        lines = [line for line in lines if line.strip()]
        return [line[-300:] for line in lines[-count:]]

    def explain(self, cause: str) -> str:
        """A cause of failure, with the program's last words."""
        return ": ".join([cause, *map(str.strip, self.last_lines(1))])
