"""Worker processes on this machine."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from bolab.core.garbage import collect_rarely
from bolab.core.recipe import Recipe, locate
from bolab.engines.base import Engine
from bolab.runtime import system


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    system.ignore_interrupts()
    collect_rarely()

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Pool:
    """One worker, and the calls that it has not finished."""

    def __init__(self) -> None:
        self.executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _serve_parent)
        self.futures: list[Future[Any]] = []
        self.processes: set[BaseProcess] = set()

    def send(self, call: Callable[[], Any]) -> Future[Any]:
        before = set(multiprocessing.active_children())
        with system.interrupts_held():
            future = self.executor.submit(call)
            self.processes |= set(multiprocessing.active_children()) - before
        return future


class LocalEngine(Engine):
    """A pool for each worker, because a worker that dies takes its whole pool with it."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._pools: list[_Pool] = []

    @property
    def slots(self) -> int:
        return self._jobs

    def start(self, count: int, fn: Callable[..., Any], *args: Any) -> None:
        """Start ``count`` workers now, each with this call; they still count as idle."""
        for _ in range(count):
            self._pools.append(_Pool())
            self._pools[-1].send(partial(fn, *args))

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        for pool in self._pools:
            pool.futures = [future for future in pool.futures if not future.done()]
        if len(self._pools) < self._jobs and all(pool.futures for pool in self._pools):
            self._pools.append(_Pool())
        pool = min(self._pools, key=lambda pool: len(pool.futures))
        try:
            pool.futures.append(pool.send(partial(fn, *args, **kwargs)))
            return pool.futures[-1]
        except BrokenExecutor:
            self._pools.remove(pool)
            pool.executor.shutdown()
        return self.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in self._pools:
            for process in () if wait else pool.processes:
                system.kill(process)  # a journal survives this at any moment
            pool.executor.shutdown(cancel_futures=cancel_futures)


def is_local(config: Recipe) -> bool:
    """By what an engine's config builds, whatever its file is called."""
    return locate(config["_target_"]) is LocalEngine
