"""The process between bolab and an objective, which sees that nothing is left behind.

It runs none of the user's code, so it answers even when that code hangs or holds the interpreter
lock. It passes its standard input on to the worker. That input closes when bolab wants the worker
ended, and also when bolab itself is killed. Then, or when the worker dies, the guard ends every
descendant, and sends the worker's exit status as the last message.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from bolab.runtime import system

#: Seconds between looks for new descendants.
_POLL = 0.5


def main() -> None:
    system.adopt_orphans()
    worker = system.start(
        [sys.executable, "-P", "-m", "bolab.runtime.child"], stdin=subprocess.PIPE
    )
    tree, over = system.ProcessTree(worker, root=os.getpid()), threading.Event()

    def relay() -> None:
        with suppress(OSError):
            while worker.stdin and (data := os.read(0, 65_536)):
                worker.stdin.write(data)
                worker.stdin.flush()
        over.set()

    def wait() -> None:
        worker.wait()
        over.set()

    signal.signal(signal.SIGTERM, lambda *_: over.set())
    for task in (relay, wait):
        threading.Thread(target=task, daemon=True).start()
    while not over.wait(_POLL):
        tree.look()
    tree.end()
    with suppress(OSError):
        os.write(1, pickle.dumps(worker.poll()))


if __name__ == "__main__":
    main()
