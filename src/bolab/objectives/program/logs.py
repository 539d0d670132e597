"""A trial's output on disk: one file for standard output, and one for standard error."""

import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from bolab.core.errors import notify
from bolab.core.limits import OUTPUT_BYTES
from bolab.core.records import SCORING, Trial
from bolab.store.ownership import replace_file

#: A search's ``ScoreFolder``. A study has one for all its runs.
SCORES = "logs/scores"

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")
#: A tqdm bar does not end its line, so what is logged next follows it there.
_OPEN_BAR = re.compile(r"%\|[^|\r\n]{0,300}\|[^\[\r\n]{0,40}\[[^\[\]\r\n]{0,500}\](?= *\S)")
#: Python's report of a crash: the frames, innermost first, and then every loaded extension.
_CRASH = re.compile(r"^Current thread 0x.*\n((?:  File .*\n)+)[\s\S]*", re.MULTILINE)
_TAIL_BYTES = 16_384
_SECRET_NAME = re.compile(r"(?i)pass(w|phrase|$)|pwd|secret|credential|(key|token|(\b|_)pin)$")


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


class Secrets:
    """The values of variables, which a folder must not hold: ``${NAME}`` stands in their place.

    Short values and numbers turn up by chance, so they are hidden only under a name like API_KEY.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        longest_first = sorted(env.items(), key=lambda entry: -len(entry[1]))
        self._pairs = [
            (value.encode(errors="replace"), f"${{{name}}}".encode())
            for name, value in longest_first
            if (len(value) >= 8 and not re.fullmatch(r"[-+\d.,e]{1,12}", value))
            or (len(value) >= 4 and _SECRET_NAME.search(name))
        ]

    def hidden(self, text: str) -> str:
        return _replaced(text.encode(errors="replace"), self._pairs).decode(errors="replace")

    def hide_in(self, *paths: Path) -> None:
        _replace_in(paths, self._pairs)

    def reveal_in(self, *paths: Path) -> None:
        _replace_in(paths, [(name, value) for value, name in self._pairs])


def _replaced(data: bytes, pairs: Sequence[tuple[bytes, bytes]]) -> bytes:
    for old, new in pairs:
        data = data.replace(old, new)
    return data


def _replace_in(paths: Sequence[Path], pairs: Sequence[tuple[bytes, bytes]]) -> None:
    for path in filter(Path.is_file, paths) if pairs else ():
        if (changed := _replaced(data := path.read_bytes(), pairs)) != data:
            replace_file(path, changed)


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

    def follow(self, is_running: Callable[[], bool], pause: float) -> Iterator[tuple[int, str]]:
        """Whole lines as they are written, after 0 for standard output or 1 for standard error."""
        rests, running = [b"", b""], True
        with self.stdout.open("rb") as stdout, self.stderr.open("rb") as stderr:
            while running:
                running = is_running()
                for stream, file in enumerate((stdout, stderr)):
                    data = rests[stream] + file.read() + (b"" if running else b"\n")
                    # A last \r may be half of a Windows line ending.
                    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
                    rests[stream] = data[end:]
                    yield stream, readable(data[:end])
                time.sleep(pause if running else 0)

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
    """Where the first score came from, and each trial whose score was unclear, for the rerun.

    Both go by digests of what was run, so that they outlast a change of ``metric``. It also
    records which of the files that a command names are its output.
    """

    def __init__(self, path: Path, secrets: Secrets | None = None) -> None:
        self.path, self._secrets = path, secrets or Secrets({})

    def first(self, reading: str) -> Any:
        """What ``settle`` recorded, or None."""
        with suppress(FileNotFoundError):
            return json.loads((self.path / f"first-{reading}.json").read_bytes())

    def settle(self, reading: str, name: str, notice: str = "") -> None:
        if not (path := self.path / f"first-{reading}.json").exists():
            self.path.mkdir(parents=True, exist_ok=True)
            replace_file(
                path, json.dumps({"name": name, "notice": self._secrets.hidden(notice)}).encode()
            )

    def announce(self) -> None:
        """Show each first score's line, once."""
        for path in self.path.glob("first-*.json"):
            if not (shown := path.with_suffix(".shown")).exists():
                shown.touch()
                if notice := json.loads(path.read_bytes())["notice"]:
                    notify(notice)

    def note_file(self, key: str, written: bool) -> None:
        """Record whether a whole trial wrote a file that its command names."""
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / f"{'written' if written else 'unwritten'}-{key}").touch()

    def pin(self, versions: Mapping[str, str | None]) -> None:
        """Record the versions of such files before trials run."""
        if any(versions.values()) or self._pinned():
            replace_file(self.path / "files.json", json.dumps(self._pinned() | versions).encode())

    def _pinned(self) -> Any:
        path = self.path / "files.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def unless_written(self, versions: Mapping[str, str | None]) -> dict[str, str | None]:
        """A file that every trial wrote is output, and no edit: it keeps its pinned version."""

        def seen(how: str) -> set[str]:
            return {key for key in versions if (self.path / f"{how}-{key}").exists()}

        outputs = seen("written") - seen("unwritten")
        return {**versions, **{key: self._pinned().get(key) for key in outputs}}

    def parts(self, seed: int | None = None) -> list[Path]:
        """What a worker on another machine needs for the trial with this seed, or for any."""
        return [*self.path.glob("first-*.json"), *self._unread(seed)]

    def _unread(self, seed: int | None) -> list[Path]:
        return list(self.path.glob(f"unread-{'*' if seed is None else seed}-*"))

    def keep(
        self, seed: int, identity: str, record: Any, log: Log, checkpoint: Path | None
    ) -> None:
        folder = self.path / f"unread-{seed}-{identity}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(log.stdout, folder / "stdout.log")
        shutil.copyfile(log.stderr, folder / "stderr.log")
        self._secrets.hide_in(folder / "stdout.log", folder / "stderr.log")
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
            self._secrets.reveal_in(log.stdout, log.stderr)  # a value may be a metric's name
            return record
        return None
