"""Engines run jobs. Each is a ``concurrent.futures.Executor``, named by a config."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from queue import SimpleQueue
from typing import Any

from bolab.core.errors import InputError
from bolab.core.recipe import Recipe, build
from bolab.engines.payload import Payload


class Engine(Executor):
    """The base class runs each call at once, in this process."""

    #: Whether workers may lack this machine's disk.
    remote = False
    #: What a future raises when its worker died.
    deaths: tuple[type[BaseException], ...] = (BrokenExecutor,)
    #: Called on a remote worker, it puts a message into the client's ``inbox``.
    relay: Callable[[Any], None]
    inbox: SimpleQueue[Any]

    @property
    def slots(self) -> int:
        """How many calls can run at once, just now."""
        return 1

    def upload(self, payload: Payload) -> str | None:
        """Install a payload on every worker, and return its id. Local workers need none."""
        return None

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


@contextmanager
def open_engine(config: Recipe, jobs: int) -> Iterator[Engine]:
    """Leaving ends whatever is still running."""
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    # A spawned process runs its parent's script again, unless the script goes by this name.
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        engine = build(config, jobs=jobs)
        if not isinstance(engine, Engine):
            raise InputError(f"engine: {config['_target_']} must extend bolab.engines.base.Engine")
        try:
            yield engine
        finally:
            engine.shutdown(wait=False, cancel_futures=True)
    finally:
        main.__spec__ = spec
