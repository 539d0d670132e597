"""Everything about processes and signals that differs between Linux, macOS and Windows."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

#: Seconds between SIGTERM, which programs such as srun and docker pass on, and SIGKILL.
GRACE = 1.0
#: On Windows, SIGTERM itself cannot be caught.
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
_HAS_GROUPS = hasattr(os, "killpg")
_PR_SET_CHILD_SUBREAPER = 36


def start(command: Sequence[str], session: bool = False, **options: Any) -> subprocess.Popen[bytes]:
    """A process in a group of its own, which Ctrl-C does not reach.

    In a ``session`` of its own, neither does the closing of the terminal.
    """
    if not _HAS_GROUPS:
        options["creationflags"] = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    elif session:
        options["start_new_session"] = True
    else:
        options["process_group"] = 0
    return subprocess.Popen(command, **options)


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent ends becomes this process's child."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class ProcessTree:
    """A process from ``start``, and the descendants of ``root``, which is by default that process.

    An orphan is found by its group or, on Windows, because ``look`` saw it in time.
    """

    def __init__(self, process: subprocess.Popen[bytes], root: int | None = None) -> None:
        self._process, self._root = process, root or process.pid
        self._known: set[psutil.Process] = set()

    def look(self) -> set[psutil.Process]:
        """The members that are running."""
        with suppress(psutil.Error):
            if self._process.poll() is None:
                self._known.add(psutil.Process(self._process.pid))
        with suppress(psutil.Error):
            if self._root != self._process.pid or self._process.returncode is None:
                self._known.update(psutil.Process(self._root).children(recursive=True))
        self._known = set(filter(self._is_running, self._known))
        return self._known

    def _is_running(self, member: psutil.Process) -> bool:
        with suppress(psutil.Error):
            if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                return True
            if member.pid != self._process.pid and member.is_running():
                member.wait(0)  # an adopted orphan stays in the process table until then
        return False

    def end(self) -> None:
        """Ask every member to end, and kill those that are left after ``GRACE``."""
        began, asked = time.monotonic(), set[psutil.Process]()
        # Even a killed process may linger, as one does that waits for a dead network disk.
        while (running := self.look()) and (waited := time.monotonic() - began) < 5 * GRACE:
            for member in running if waited > GRACE else running - asked:
                with suppress(psutil.Error):
                    member.send_signal(_KILL if waited > GRACE else signal.SIGTERM)
            asked |= running
            time.sleep(0.005)
        if _HAS_GROUPS:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, _KILL)


@contextmanager
def process_tree(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A running command. Leaving ends it, and what it left in the background."""
    process = start(command, **options)
    try:
        yield process
    finally:
        ProcessTree(process).end()


def kill(process: BaseProcess) -> None:
    """Windows has only the one way, which cannot be caught."""
    (process.terminate if _KILL == signal.SIGTERM else process.kill)()


def stop_signals() -> list[int]:
    """Ctrl-C, a batch system's request, and a closed terminal, unless nohup has masked that."""
    others = [getattr(signal, name) for name in ("SIGHUP", "SIGBREAK") if hasattr(signal, name)]
    heeded = [number for number in others if signal.getsignal(number) is not signal.SIG_IGN]
    return [signal.SIGINT, signal.SIGTERM, *heeded]


@contextmanager
def interrupts_held() -> Iterator[None]:
    """A process started within inherits the mask, so Ctrl-C cannot reach it while it starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def ignore_interrupts() -> None:
    """In a process started under ``interrupts_held``. Its own children can still be interrupted."""
    signal.signal(signal.SIGINT, lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
