"""Local workers that import PyTorch while the plan is being made, and not after it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from bolab.config.settings import Settings, usable_cores
from bolab.core.recipe import locate
from bolab.engines.base import Engine, open_engine
from bolab.engines.local import LocalEngine
from bolab.store.manifest import NAME


def is_local(settings: Settings) -> bool:
    return locate(settings.engine.resolved["_target_"]) is LocalEngine


@contextmanager
def head_start(settings: Settings) -> Iterator[Engine | None]:
    """None where the study may need no worker: it has one job, or is being resumed."""
    cores, choices = usable_cores(), [*settings.objective, *settings.optimizer]
    runs = len(settings.objective) * len(settings.optimizer) * len(settings.seeds)
    jobs = settings.jobs or cores
    early = min(jobs, runs, cores) - 1  # one core is left to the plan
    if not (early and is_local(settings)) or (settings.folder / NAME).exists():
        yield None
        return
    names = re.findall(r"'(bolab\.[\w.]+)\.\w+'", repr([choice.recipe for choice in choices]))
    with open_engine(settings.engine.resolved, jobs) as engine:
        assert isinstance(engine, LocalEngine)
        engine.start(early, _import, ["bolab.compare.job", *dict.fromkeys(names)])
        yield engine


def _import(modules: Sequence[str]) -> None:
    """Nobody waits for this: the plan meets any error too, and reports it."""
    for module in modules:
        import_module(module)
