"""Worker processes on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from functools import partial
from typing import Any

from bolab.core.recipe import Recipe, locate
from bolab.engines.base import Engine


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve_parent)


def _send(pool: ProcessPoolExecutor, call: Callable[[], Any]) -> Future[Any]:
    # A worker inherits the mask, so Ctrl-C cannot reach it while it is still starting.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return pool.submit(call)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class LocalEngine(Engine):
    """A pool for each worker, because a worker that dies takes its whole pool with it."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._pools: list[tuple[ProcessPoolExecutor, list[Future[Any]]]] = []

    @property
    def slots(self) -> int:
        return self._jobs

    def start(self, count: int, fn: Callable[..., Any], *args: Any) -> None:
        """Start ``count`` workers now, each with this call; they still count as idle."""
        for _ in range(count):
            self._pools.append((_new_pool(), []))
            _send(self._pools[-1][0], partial(fn, *args))

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        for _, futures in self._pools:
            futures[:] = [future for future in futures if not future.done()]
        if len(self._pools) < self._jobs and all(futures for _, futures in self._pools):
            self._pools.append((_new_pool(), []))
        pool, futures = least_busy = min(self._pools, key=lambda entry: len(entry[1]))
        try:
            futures.append(_send(pool, partial(fn, *args, **kwargs)))
            return futures[-1]
        except BrokenExecutor:
            self._pools.remove(least_busy)
            pool.shutdown()
        return self.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool, _ in self._pools:
            for process in () if wait else list((pool._processes or {}).values()):
                process.kill()  # a journal survives this at any moment
            pool.shutdown(cancel_futures=cancel_futures)


def is_local(config: Recipe) -> bool:
    """By what an engine's config builds, whatever its file is called."""
    return locate(config["_target_"]) is LocalEngine
