import errno
import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bolab.core.errors import StorageError
from bolab.store.journal import DamagedError, Journal, seal

RECORDS = [{"n": n, "text": "naïve\r\n\u2028"} for n in range(3)]
WHOLE = b"".join(map(seal, RECORDS))
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("journal") / "run.jsonl"


def extend(path, *records):
    journal = Journal(path, durable=False)
    with journal.locked():
        before = list(journal.read())
        for record in records:
            journal.append(record)
    return before


def read(path):
    return list(Journal(path).read())


@given(st.lists(JSON, max_size=4))
def test_any_data_comes_back_as_it_was(path, values):
    path.unlink(missing_ok=True)
    extend(path, *({"value": value} for value in values))
    assert repr([record["value"] for record in read(path)]) == repr(values)


def test_a_write_torn_at_any_byte_costs_that_record_only(path):
    for size in range(len(WHOLE) + 1):
        path.write_bytes(WHOLE[:size])
        # A record that lacks only its line end is whole.
        kept = RECORDS[: WHOLE[: size + 1].count(b"\n")]
        assert extend(path, {"n": "next"}, {"n": "last"}) == kept
        assert read(path) == [*kept, {"n": "next"}, {"n": "last"}]


def test_a_reader_follows_a_file_that_grows_byte_by_byte(path):
    reader, seen = Journal(path), []
    for size in range(len(WHOLE) + 1):
        path.write_bytes(WHOLE[:size])
        seen += reader.read()
    assert seen == RECORDS
    path.write_bytes(WHOLE + b"?\n")
    with pytest.raises(DamagedError, match="line 4"):
        list(reader.read())


@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 40), st.binary(max_size=8))
def test_damage_anywhere_is_named_and_never_read_as_data(path, start, length, noise):
    path.write_bytes(WHOLE[:start] + noise + WHOLE[start + length :])
    seen = []
    try:
        seen.extend(Journal(path).read())
    except DamagedError as error:
        assert error.line >= WHOLE[:start].count(b"\n") + 1
        assert str(error).startswith(f"{path}, line {error.line}: ")
    assert all(record in RECORDS for record in seen)
    assert len(seen) >= WHOLE[:start].count(b"\n")


def test_an_editors_line_ends_and_blank_lines_do_no_harm(path):
    path.write_bytes(WHOLE.replace(b"\n", b"\r\n\r\n").rstrip())
    assert extend(path, {"n": 3}) == RECORDS
    assert read(path) == [*RECORDS, {"n": 3}]


@contextmanager
def disk_of(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_is_a_clear_error_and_writing_can_go_on(tmp_path):
    journal = Journal(tmp_path / "run.jsonl")
    with journal.locked():
        journal.append(RECORDS[0])
        with (
            pytest.raises(StorageError, match="what was recorded is kept"),
            disk_of(len(seal(RECORDS[0])) + 10),
        ):
            journal.append(RECORDS[1])
        assert read(journal.path) == RECORDS[:1]
        journal.append(RECORDS[2])
    assert read(journal.path) == [RECORDS[0], RECORDS[2]]


def test_a_read_only_folder_is_a_clear_error(tmp_path, monkeypatch):
    def refuse(*args, **keywords):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(StorageError, match=r"cannot write .*Read-only file system"):
        extend(tmp_path / "journal" / "run.jsonl")


def test_a_journal_that_was_removed_is_not_continued_in_mid_air(tmp_path):
    journal = Journal(tmp_path / "run.jsonl")
    with journal.locked():
        journal.append(RECORDS[0])
    journal.path.unlink()
    with journal.locked(), pytest.raises(StorageError, match="removed or cut short"):
        journal.append(RECORDS[1])
    assert not journal.path.exists()


COUNTER = """
import sys, pathlib
from bolab.store.journal import Journal
journal, count = Journal(pathlib.Path(sys.argv[1]), durable=False), 0
print(flush=True)
input()
for _ in range(100):
    with journal.locked(wait=60):
        count += len(list(journal.read()))
        journal.append({"n": count})
        count += 1
input()
with journal.locked(wait=60):
    print(flush=True)
    input()
"""


def test_two_processes_take_turns_and_a_lock_dies_with_its_holder(tmp_path):
    journal, count = Journal(tmp_path / "run.jsonl", durable=False), 0
    command = [sys.executable, "-c", COUNTER, journal.path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        child.stdout.readline()
        child.stdin.write(b"\n")
        for _ in range(100):
            with journal.locked(wait=60):
                count += len(list(journal.read()))
                journal.append({"n": count})
                count += 1
        child.stdin.write(b"\n")
        child.stdout.readline()
        with pytest.raises(StorageError, match="in use by another bolab process"):
            extend(journal.path)
        child.kill()
    assert extend(journal.path) == [{"n": n} for n in range(200)]
