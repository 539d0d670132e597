"""The process between bolab and an objective, which sees that nothing is left behind.

It runs none of the user's code, so it answers even when that code hangs or holds the interpreter
lock. Its standard input is a lifeline: that closes when bolab wants the worker ended, and also when
bolab itself is killed. Then, or when the worker dies, the guard ends every descendant.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

#: Seconds between SIGTERM, which programs such as srun and docker pass on, and SIGKILL.
GRACE = 1.0
_PR_SET_CHILD_SUBREAPER = 36


def main(connection: int) -> None:
    if sys.platform == "linux":  # orphans stay our descendants, even from another session
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    worker = subprocess.Popen(
        [sys.executable, "-P", "-m", "bolab.runtime.child", str(connection)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        pass_fds=[connection],
        process_group=0,
    )
    os.close(connection)
    over = threading.Event()
    statuses: list[int] = []

    def watch_lifeline() -> None:
        os.read(0, 1)
        over.set()

    def reap() -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == worker.pid:
                    statuses.append(os.waitstatus_to_exitcode(status))
                    over.set()

    signal.signal(signal.SIGTERM, lambda *_: over.set())
    reaper = threading.Thread(target=reap, daemon=True)
    reaper.start()
    threading.Thread(target=watch_lifeline, daemon=True).start()
    over.wait()
    _end_descendants(worker.pid)
    reaper.join()
    with suppress(BrokenPipeError):
        os.write(1, str(statuses[0]).encode())


def _end_descendants(group: int) -> None:
    deadline, warned = time.monotonic() + GRACE, set()
    while living := psutil.Process().children(recursive=True):
        late = time.monotonic() > deadline
        for process in living:
            if late or process not in warned:
                warned.add(process)
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
        time.sleep(0.005)
    if sys.platform != "linux":  # there an orphan is known only by its group
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
