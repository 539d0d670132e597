"""A trial's output on disk: one file for standard output, and one for standard error."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from bolab.core.errors import notify
from bolab.core.limits import OUTPUT_BYTES
from bolab.core.records import SCORING, Trial
from bolab.objectives.program import redact
from bolab.store.ownership import replace_file
from bolab.store.sharing import Secrets

#: A search's ``ScoreFolder``. A study has one for all its runs.
SCORES = "logs/scores"

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")
#: A tqdm bar does not end its line, so what is logged next follows it there.
_OPEN_BAR = re.compile(r"%\|[^|\r\n]{0,300}\|[^\[\r\n]{0,40}\[[^\[\]\r\n]{0,500}\](?= *\S)")
#: Python's report of a crash: the frames, innermost first, and then every loaded extension.
_CRASH = re.compile(r"^Current thread 0x.*\n((?:  File .*\n)+)[\s\S]*", re.MULTILINE)
_TAIL_BYTES = 16_384

Use = Literal["written", "unwritten"]


def readable(output: bytes) -> str:
    """Output as text, without the codes that colour a terminal or move its cursor."""
    text = _ESCAPE.sub("", output.decode("utf-8-sig", errors="replace"))
    return _OPEN_BAR.sub("\\g<0>\r", text)


def tail(path: Path) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return readable(file.read())
    return ""


def describe_exit(status: int) -> str:
    """From a process's return code, which is negative for a signal."""
    if -status not in set(signal.Signals):
        return f"exit status {status}"
    name = signal.Signals(-status).name
    return f"killed by {name}{', perhaps for lack of memory' if name == 'SIGKILL' else ''}"


class _Filter:
    """The way into a log where there are secrets, so that not even a kill leaves one on disk."""

    def __init__(self, file: IO[bytes], secrets: Secrets) -> None:
        command, pipe = [sys.executable, "-I", "-S", redact.__file__], subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=file, stderr=pipe)
        assert process.stdin and process.stderr
        self.input, self._answers = process.stdin, process.stderr
        self._marker = b"\0" + uuid.uuid4().hex.encode()
        words = [self._marker, *(word for pair in secrets.stand_ins.items() for word in pair)]
        self.input.write(f"{' '.join(word.hex() for word in words)}\n".encode())

    def flush(self) -> None:
        """Wait until the log has all that was written so far."""
        self.input.write(self._marker)
        self.input.flush()
        self._answers.read(1)

    def close(self) -> None:
        """The process stays for as long as any child of the trial can still write."""
        with self.input, self._answers:
            self.flush()


class Log:
    def __init__(self, folder: Path, name: str, secrets: Secrets | None = None) -> None:
        self.stdout = folder / "logs" / f"{name}.log"
        self.stderr = folder / "logs" / f"{name}.stderr.log"
        self.secrets = secrets or Secrets({})
        self._filters: list[_Filter] = []

    @classmethod
    def of(cls, folder: Path, trial: Trial, secrets: Secrets | None = None) -> "Log":
        kind = "scoring" if trial.origin == SCORING else "trial"
        return cls(folder, f"{kind}-{trial.id}", secrets)

    def clear(self) -> None:
        """Forget what an interrupted attempt wrote."""
        self.stdout.unlink(missing_ok=True)
        self.stderr.unlink(missing_ok=True)

    @contextmanager
    def open(self) -> Iterator[list[IO[bytes]]]:
        """Where to send standard output and standard error."""
        self.stdout.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            files: list[IO[bytes]] = [
                stack.enter_context(path.open("wb")) for path in (self.stdout, self.stderr)
            ]
            stack.callback(self._filters.clear)
            for file in files if self.secrets.stand_ins else ():
                self._filters.append(_Filter(file, self.secrets))
                stack.callback(self._filters[-1].close)
            self.flush()  # they are ready before a trial can crash
            yield [each.input for each in self._filters] or files

    def flush(self) -> None:
        """Call this before the last read of a log that is still open."""
        for each in self._filters:
            each.flush()

    def text(self, output: bytes) -> str:
        """Part of this log, for a score to be read from."""
        return readable(self.secrets.for_reading(output))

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


class ScoreFolder:
    """What the trials of a program have shown, kept for later trials and for a rerun.

    It holds how the first score was read, the output of each trial whose score was unclear, and
    which files the trials write. All go by digests of what was run, so that they outlast a change
    of ``metric``.
    """

    def __init__(self, path: Path, secrets: Secrets | None = None) -> None:
        self.path, self.secrets = path, secrets or Secrets({})

    def first(self, reading: str) -> Any:
        """What ``record_first`` recorded, or None."""
        with suppress(FileNotFoundError):
            return json.loads((self.path / f"first-{reading}.json").read_bytes())

    def record_first(self, reading: str, notice: str = "", **facts: object) -> None:
        """Keep facts and a notice under a key, unless an earlier trial has."""
        if not (path := self.path / f"first-{reading}.json").exists():
            first = facts | {"notice": self.secrets.hidden_text(notice)}
            replace_file(path, json.dumps(first).encode())

    def announce(self) -> None:
        """Show each notice once: where the first score came from, and then how reports fared."""
        for path in sorted(self.path.glob("first-*.json"), key=lambda path: len(path.name)):
            if not (shown := path.with_suffix(".shown")).exists():
                shown.touch()
                if notice := json.loads(path.read_bytes())["notice"]:
                    notify(notice)

    def note(self, key: str, how: Use) -> None:
        """Record that a trial wrote a possible input, or that one did not."""
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / f"{how}-{key}").touch()

    def was(self, key: str, how: Use) -> bool:
        return (self.path / f"{how}-{key}").exists()

    def pin(self, versions: Mapping[str, str | None]) -> None:
        """Record the versions of the files that a command names, before trials run."""
        if any(versions.values()) or self._pinned():
            replace_file(self.path / "files.json", json.dumps(self._pinned() | versions).encode())

    def _pinned(self) -> Any:
        path = self.path / "files.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def is_output(self, key: str) -> bool:
        """Whether every trial wrote it."""
        return self.was(key, "written") and not self.was(key, "unwritten")

    def unless_written(self, versions: Mapping[str, str | None]) -> dict[str, str | None]:
        """Output is no edit: it keeps its pinned version."""
        outputs = filter(self.is_output, versions)
        return {**versions, **{key: self._pinned().get(key) for key in outputs}}

    def parts(self, seed: int | None = None) -> list[Path]:
        """What a worker on another machine needs for the trial with this seed, or for any."""
        notes = *self.path.glob("first-*.json"), *self.path.glob("*written-*")
        return [*notes, *self._unread(seed)]

    def _unread(self, seed: int | None) -> list[Path]:
        return list(self.path.glob(f"unread-{'*' if seed is None else seed}-*"))

    def keep(
        self, seed: int, identity: str, record: Any, log: Log, checkpoint: Path | None
    ) -> None:
        folder = self.path / f"unread-{seed}-{identity}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(log.stdout, folder / "stdout.log")
        shutil.copyfile(log.stderr, folder / "stderr.log")
        if checkpoint:
            with suppress(OSError):  # another run of a study has kept the same
                checkpoint.rename(folder / "checkpoint")
        replace_file(folder / "result.json", json.dumps(record).encode())

    def restore(
        self, seed: int, identity: Callable[[], str], log: Log, checkpoint: Path | None
    ) -> Any:
        """Put back what ``keep`` took, and give its record; or None."""
        if not self._unread(seed):
            return None
        folder = self.path / f"unread-{seed}-{identity()}"
        with suppress(FileNotFoundError):
            record = json.loads((folder / "result.json").read_bytes())
            if checkpoint:
                shutil.copytree(
                    folder / "checkpoint", checkpoint, symlinks=True, dirs_exist_ok=True
                )
                shutil.rmtree(folder / "checkpoint", ignore_errors=True)
            log.stdout.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / "stdout.log", log.stdout)
            shutil.copyfile(folder / "stderr.log", log.stderr)
            return record
        return None
