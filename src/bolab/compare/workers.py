"""Where a study's jobs run: in this process, or on its engine."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from rich import progress
from rich.console import Console

from bolab.compare.dispatch import dispatch
from bolab.compare.job import Job, JobResult
from bolab.config.settings import Settings, usable_cores
from bolab.core.recipe import targets
from bolab.engines.base import Engine, open_engine
from bolab.engines.local import LocalEngine, is_local
from bolab.engines.payload import make_payload
from bolab.store.manifest import NAME


@dataclass
class StudyWorkers:
    """A study's engine, which is opened when the first job needs it."""

    settings: Settings
    #: It closes the engine.
    stack: ExitStack
    engine: Engine | None = None

    def start_early(self) -> None:
        """Have local workers import PyTorch while the plan is being made.

        Not where the study may need no worker: it has one job, or is being resumed.
        """
        settings, cores, config = self.settings, usable_cores(), self.settings.engine.resolved
        runs = len(settings.objective) * len(settings.optimizer) * len(settings.seeds)
        jobs = settings.jobs or cores
        early = min(jobs, runs, cores) - 1  # one core is left to the plan
        if early and is_local(config) and not (settings.folder / NAME).exists():
            recipes = [choice.recipe for choice in (*settings.objective, *settings.optimizer)]
            modules = dict.fromkeys(re.findall(r"'(bolab\.[\w.]+)\.\w+'", repr(recipes)))
            self.engine = self.stack.enter_context(open_engine(config, jobs))
            assert isinstance(self.engine, LocalEngine)
            self.engine.start(early, _import, ["bolab.compare.job", *modules])

    def run(self, jobs: list[Job], files: set[Path], what: str) -> Iterator[tuple[Job, JobResult]]:
        if not jobs:
            return
        config = self.settings.engine.resolved
        count = min(self.settings.jobs or usable_cores(), len(jobs))
        specs = dict.fromkeys(job.spec for job in jobs)
        recipes = [recipe for spec in specs for recipe in (spec.objective, spec.optimizer)]
        # A user's code gets a process of its own, since it may crash or have been edited since its
        # import; but what a notebook or a script defines exists in this process alone.
        own_code = any(file.suffix == ".py" for file in files)
        only_here = any(target.startswith("__main__") for target in targets(recipes))
        if is_local(config) and (only_here or (count == 1 and not own_code)):
            engine = Engine()
        else:
            engine = self.engine or self.stack.enter_context(open_engine(config, count))
            self.engine = engine
        payload = make_payload(recipes, files) if engine.remote else None
        with _progress_bar(what) as bar:
            task = bar.add_task(what, total=len(jobs))
            for ended in dispatch(engine, jobs, self.settings.folder.absolute(), payload):
                bar.advance(task)
                yield ended


def _import(modules: Sequence[str]) -> None:
    """Its result is never read: making the plan meets any error too, and reports it."""
    for module in modules:
        import_module(module)


def _progress_bar(what: str) -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        f"{what} in",
        progress.TimeElapsedColumn(),
        "with",
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        refresh_per_second=2,
        speed_estimate_period=math.inf,  # runs differ too much for a recent average
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
