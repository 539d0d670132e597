"""A Hydra sweep as a search: its overrides are the space, and its jobs are the trials."""

import math
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from joblib import effective_n_jobs
from omegaconf import OmegaConf

from bolab.config.overrides import unquoted
from bolab.config.sources import digest
from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, notify
from bolab.core.problem import Problem, declared_problem
from bolab.core.records import Outcome, Trial
from bolab.integrations import in_order
from bolab.objectives.program.imports import file_digest, with_local_imports
from bolab.report.search.live import LivePage
from bolab.store.manifest import NAME, Manifest
from bolab.tune.request import Request
from bolab.tune.search import DEFAULT_BUDGET, Search, open_search
from bolab.tune.status import all_failed, conclude, metrics_line
from bolab.tune.tuner import Tuner

#: A budget is spent in about so many batches at least, so that the later ones learn.
_ROUNDS = 4


class _LaunchError(Exception):
    """The launcher failed, and no setting is to blame."""


class _Overrides:
    """A sweep's overrides: those that vary make the space, and the rest go to every job."""

    def __init__(self, texts: Sequence[str], config_loader: Any) -> None:
        parsed: list[Any] = OverridesParser.create(config_loader).parse_overrides(list(texts))
        latest = {override.get_key_element().lstrip("+~"): override for override in parsed}
        self.fixed = [each.input_line for each in latest.values() if not each.is_sweep_override()]
        self._swept = {name: each for name, each in latest.items() if each.is_sweep_override()}
        #: Each listed value as it was typed, by its parameter and its ``repr``.
        self._typed: dict[tuple[str, str], str] = {}
        self.space = {name: self._parameter(name, each) for name, each in self._swept.items()}
        if not self.space:
            raise InputError("nothing to sweep; give a range, as in 'lr=tag(log,interval(1e-5,1))'")

    def _parameter(self, name: str, override: Any) -> dict[str, Any]:
        sweep = override.value()
        if override.is_interval_sweep() or override.is_range_sweep():
            return _range(override) | {"log": "log" in sweep.tags}
        sweep.shuffle = False  # the two readings below must agree
        values = {}
        for value, text in zip(
            override.sweep_iterator(), override.sweep_string_iterator(), strict=True
        ):
            choice = unquoted(value)
            values[repr(choice)], self._typed[name, repr(choice)] = choice, text
        ordered = in_order(list(values.values()))
        kind = "ordinal" if ordered else "categorical"
        return {"type": kind, "choices": ordered or list(values.values())}

    def of(self, params: Mapping[str, Any]) -> list[str]:
        return self.fixed + [
            f"{self._swept[name].get_key_element()}={self._typed.get((name, repr(value)), value)}"
            for name, value in params.items()
        ]


def _range(override: Any) -> dict[str, Any]:
    """An ``interval`` includes its end, and a ``range`` leaves it out."""
    sweep = override.value()
    if override.is_interval_sweep():
        is_whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
        return {"type": "int" if is_whole else "float", "low": sweep.start, "high": sweep.end}
    if (count := math.ceil((sweep.stop - sweep.start) / sweep.step - 1e-9)) < 1:
        raise InputError(f"{override.input_line}: the range is empty")
    low, high = sorted([sweep.start, round(sweep.start + (count - 1) * sweep.step, 12)])
    is_whole, step = isinstance(sweep.range(), range), abs(sweep.step)
    keys = {"low": low, "high": high, "step": None if is_whole and step == 1 else step}
    return {"type": "int" if is_whole else "float", **keys}


def sweep(sweeper: Any, arguments: Sequence[str]) -> None:
    """Run or resume the search in ``hydra.sweep.dir``. Bad input ends it with one line."""
    try:
        _sweep(sweeper, arguments)
    except InputError as error:
        notify(f"bolab: {error}")
        raise SystemExit(2) from None


def _sweep(sweeper: Any, arguments: Sequence[str]) -> None:
    hydra = sweeper.config.hydra
    keys: Any = OmegaConf.to_container(hydra.sweeper, resolve=True)
    listed = [f"{name}={values}" for name, values in (keys["params"] or {}).items()]
    overrides = _Overrides([*listed, *arguments], sweeper.hydra_context.config_loader)
    search = open_search(replace(_request(keys, hydra, overrides), code=_version(sweeper.config)))
    first = {name: p.decode(0.5) for name, p in search.problem.space.parameters.items()}
    sweeper.validate_batch_is_legal([overrides.of(first)])
    tuner, history = Tuner._of(search), search.session.history
    size = _batch_size(keys["n_jobs"], hydra.launcher.get("n_jobs"), search)
    # Hydra reads the folder after the shell has, so one with a comma or a space is quoted twice.
    folder = re.sub(r".*[^\w/.:-].*", r"'\g<0>'", str(search.folder), flags=re.ASCII)
    again = f"run the same command with {shlex.quote(f'hydra.sweep.dir={folder}')}"
    # A launcher numbers a batch's jobs in a row, so interrupted trials go again one by one.
    batches = [[trial] for trial in tuner.pending]
    page = LivePage(search.folder or Path())
    while batch := batches.pop(0) if batches else tuner.ask_batch(size):
        began, refusal = time.perf_counter(), None
        for trial, value in zip(batch, _launch(sweeper, overrides, batch), strict=True):
            if isinstance(value, _LaunchError):
                refusal = value
                continue
            if value is None and not history.own_results:
                raise InputError("the application returned nothing; return the score from main")
            outcome = _outcome(search.problem, value)
            tuner.tell(trial, outcome, seconds=time.perf_counter() - began)
            notify(f"trial {trial.id}: {outcome.error or metrics_line(search.problem, outcome)}")
        if refusal:
            raise SystemExit(
                f"bolab: the launcher failed: {refusal}\n"
                f"Its trials are kept. Once that is fixed and no job is left running, {again}"
            )
        page.refresh()  # between batches, since a job may run in this process
    answer = tuner.recommended
    pasted = [f"As overrides: {shlex.join(overrides.of(answer.params))}"] if answer else []
    # Hydra's default folder is named after the time, so the same command would start afresh.
    go_on = f"to go on, {again} and a larger hydra.sweeper.budget or hydra.sweeper.max_time"
    conclude(search, *pasted, go_on=go_on)
    if all_failed(history):
        raise SystemExit("bolab: every job failed; once that is fixed, give a new hydra.sweep.dir")


def _version(config: Any) -> str:
    """Of the task: the application's script, the local modules that it imports, and its config."""
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    files = with_local_imports([script.resolve()]) if script.is_file() else ()
    keys: Any = OmegaConf.to_container(config, resolve=False)
    return digest(keys | {"hydra": None}, sorted(map(file_digest, files)))


def _batch_size(own: int | None, launchers: int | None, search: Search) -> int:
    """The sweeper's ``n_jobs`` as given. The launcher's, by default every core, is only a limit."""
    size, budget = int(effective_n_jobs(own or launchers or 1)), search.session.budget
    learns = search.entry.optimizer not in ("random", "sobol", "grid")
    if (own or 0) > 0 or not (budget and learns) or size <= (most := math.ceil(budget / _ROUNDS)):
        return size
    notify(f"{most} of {size} jobs run at once, so that later ones learn; see hydra.sweeper.n_jobs")
    return most


def _request(keys: dict[str, Any], hydra: Any, overrides: _Overrides) -> Request:
    if keys["storage"] is not None:
        raise InputError(
            "hydra.sweeper.storage: leave it out; a sweep resumes from hydra.sweep.dir"
        )
    if keys["max_failure_rate"] is not None:
        notify("hydra.sweeper.max_failure_rate has no effect: the search learns from a failed job")
    folder, name = Path(hydra.sweep.dir).absolute(), str(hydra.job.name)
    command = shlex.join([name, "-m", "hydra/sweeper=bolab", *sorted(overrides.fixed)])
    earlier = Manifest.read(folder) if (folder / NAME).exists() else None
    if earlier and earlier.command != command:
        raise InputError(
            f"{folder} holds the results of {earlier.command}, and this is {command}; "
            "undo the change, or give another hydra.sweep.dir"
        )
    direction, goals = keys["direction"], keys["goals"]
    if isinstance(direction, list) and goals is None:  # the application returns a tuple
        goals = {f"value_{index}": way.lower() for index, way in enumerate(direction)}
        direction = None
    budget = keys["n_trials"] if keys["budget"] is None else keys["budget"]
    if budget is None and keys["max_time"] is None and not (earlier and earlier.runs[0].budget):
        notify(f"no hydra.sweeper.budget was given, so it is {DEFAULT_BUDGET}")
        budget = DEFAULT_BUDGET
    problem = declared_problem(
        overrides.space,
        direction and str(direction).lower(),
        noisy=keys["noisy"],
        metric=keys["metric"],
        goals=goals,
        constraints=keys["constraints"],
    )
    return Request(
        folder=folder,
        command=command,
        problem=problem,
        objective_name=keys["study_name"] or name,
        optimizer_name=keys["optimizer"],
        overrides=keys["overrides"],
        seed=keys["sampler"].get("seed") if keys["seed"] is None else keys["seed"],
        budget=budget,
        max_time=keys["max_time"] and parse_duration(keys["max_time"], "hydra.sweeper.max_time"),
        history=keys["history"] and Path(keys["history"]).expanduser().absolute(),
        related=keys["related"],
    )


def _launch(sweeper: Any, overrides: _Overrides, batch: Sequence[Trial]) -> Iterator[Any]:
    """What each job returned or raised, or a ``_LaunchError``.

    A launcher raises at a batch's first dead job, without saying which it was, and drops the other
    results. So wherever it can be done, each job is launched by itself.
    """
    kind = type(sweeper.launcher).__module__

    def run(trials: Sequence[Trial]) -> list[Any]:
        jobs = sweeper.launcher.launch([overrides.of(t.params) for t in trials], trials[0].id)
        return [_returned(job) for job in jobs]

    if "submitit" in kind:
        with ThreadPool(len(batch)) as pool:
            yield from pool.imap(partial(_submitted, run), batch)
        return
    if len(batch) > 1 and "basic_launcher" not in kind:
        try:
            yield from run(batch)
            return
        except (Exception, SystemExit) as error:
            if "joblib" not in kind:  # only joblib is known to have ended the batch's other jobs
                yield from [_LaunchError(repr(error))] * len(batch)
                return
    for trial in batch:
        try:
            yield run([trial])[0]
        except (Exception, SystemExit) as error:  # the job exited, or took its process down
            yield error


def _submitted(run: Callable[[Sequence[Trial]], list[Any]], trial: Trial) -> Any:
    from submitit.core.utils import UncompletedJobError

    try:
        return run([trial])[0]
    except Exception as error:
        # A refused sbatch raises the same error as a dead job, but has a cause.
        refused = isinstance(error.__cause__, CalledProcessError)
        if refused or not isinstance(error, UncompletedJobError):
            return _LaunchError(str(error).strip())
        return error


def _returned(job: Any) -> Any:
    try:
        return job.return_value
    except Exception as error:
        return error


def _outcome(problem: Problem, value: Any) -> Outcome:
    if isinstance(value, BaseException):
        return Outcome(None, "failed", f"{type(value).__name__}: {value}")
    if (
        isinstance(value, Sequence)
        and not isinstance(value, str)
        and len(value) == len(problem.goals)
    ):
        value = {goal.metric: item for goal, item in zip(problem.goals, value, strict=True)}
    try:
        return problem.outcome(value)
    except InputError as error:
        advice = (
            "for a mapping, set hydra.sweeper.metric or hydra.sweeper.goals; "
            "for a tuple, list a hydra.sweeper.direction for each number"
        )
        raise InputError(f"{error} ({advice})") from None
