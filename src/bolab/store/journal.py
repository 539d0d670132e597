"""An append-only file of JSON lines, each ending in a checksum of itself."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bolab.core.errors import InputError, StorageError

Record = dict[str, Any]

_SEAL = b',"crc":"%08x"}\n'
_SEAL_LENGTH = len(_SEAL % 0)
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class DamagedError(InputError):
    """A whole line is not what was written; the ``offset`` bytes before it are sound."""

    def __init__(self, path: Path, line: int, offset: int, cause: str) -> None:
        super().__init__(path, line, offset, cause)
        self.path, self.line, self.offset, self.cause = path, line, offset, cause

    def __str__(self) -> str:
        advice = "delete that line and run again; every other record is kept"
        if self.line == 1:
            advice = "it describes the run, so restore it from a copy"
        return f"{self.path}, line {self.line}: {self.cause}; {advice}"


def seal(record: Record) -> bytes:
    body = _encode(record)[:-1].encode()
    return body + _SEAL % zlib.crc32(body)


class Journal:
    """Anyone may read at any time; writing needs ``locked``. ``durable`` syncs each append."""

    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path, self.durable = path, durable
        self._offset = self._lines = 0
        self._file: FileIO | None = None
        #: The last record is whole but for its line end, as an editor may leave it.
        self._unended = False

    def read(self) -> Iterator[Record]:
        """The records since the last read. A half-written last line is not one."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for raw in file:
                # An editor or git may have changed the line ends, or left a blank line.
                line, ended = raw.rstrip(), raw.endswith(b"\n")
                body = line[: 1 - _SEAL_LENGTH]
                if line + b"\n" == body + _SEAL % zlib.crc32(body):
                    yield json.loads(body + b"}")
                elif not ended:
                    return
                elif line:
                    raise self.damaged("the record is damaged")
                self._offset += len(raw)
                self._lines += ended
                self._unended = not ended

    def damaged(self, cause: str) -> DamagedError:
        """The error for the record that is being read."""
        return DamagedError(self.path, self._lines + 1, self._offset, cause)

    @contextmanager
    def locked(self, wait: float = 0.0) -> Iterator[None]:
        """Be the only writer, waiting up to ``wait`` seconds. The lock dies with its holder."""
        lock = FileLock(self.path.with_suffix(".lock"), timeout=wait)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise StorageError(f"{self.path} is in use by another bolab process") from None
        except OSError as error:
            raise self._unwritable(error) from None
        try:
            yield
        finally:
            self._close()
            lock.release()

    def append(self, record: Record, sync: bool = True) -> None:
        """Write one record, having read all the earlier ones under the same lock.

        Without ``sync`` it does not wait for the disk, so a power cut may lose it.
        """
        line = b"\n" * self._unended + seal(record)
        try:
            if self._file is None:
                if self._offset and (
                    not self.path.exists() or self.path.stat().st_size < self._offset
                ):
                    raise OSError("it was removed or cut short while in use, so open it again")
                self._file = FileIO(self.path, "a")
                # A half-written last line would swallow this record.
                self._file.truncate(self._offset)
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            if self.durable and sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._close()
            raise self._unwritable(error) from None
        self._offset += len(line)
        self._lines += 1 + self._unended
        self._unended = False

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _unwritable(self, error: OSError) -> StorageError:
        cause = error.strerror or error
        return StorageError(f"cannot write {self.path}: {cause}; what was recorded is kept")
