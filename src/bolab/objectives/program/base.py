"""What a user's function and a user's command have in common."""

import hashlib
import os
import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.problem import Problem
from bolab.core.protocols import Execution
from bolab.core.records import Outcome, Progress, Result, Trial
from bolab.core.space import Params
from bolab.objectives.manual import Declared
from bolab.objectives.program.checkpoints import with_checkpoint
from bolab.objectives.program.imports import file_versions, with_local_imports
from bolab.objectives.program.logs import SCORES, Log, ScoreFolder
from bolab.objectives.program.scores import NoScoreError, what_to_do
from bolab.store.sharing import Secrets, private_digest

_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^{}]*))?\}")


@dataclass(frozen=True)
class Host:
    """What the process that evaluates offers to a program."""

    scores: ScoreFolder
    #: Takes the arguments of ``Popen``. Leaving its context ends the command.
    launch: Callable[..., AbstractContextManager[subprocess.Popen[bytes]]] = subprocess.Popen
    #: Delivers a report, and says whether the trial is to go on.
    report: Callable[[Progress], bool] = lambda progress: True


class Reports:
    """The reports of one trial. Calling it makes one, and says whether to go on."""

    def __init__(self, trial: Trial, host: Host, elapsed: float = 0.0) -> None:
        self._trial, self._host, self._began = trial, host, time.perf_counter() - elapsed
        #: The trial's outcome, were it to end now.
        self.last: Outcome | None = None
        self.ended = False

    def __call__(self, step: float, outcome: Outcome) -> bool:
        outcome = replace(outcome, seconds=time.perf_counter() - self._began)
        go_on = self._host.report(Progress(step, outcome))
        too_far = step > (self._trial.fidelity or 0)
        if not (too_far and self.last):
            stopped = not go_on and outcome.value is not None
            self.last = replace(outcome, status="stopped", reached=step) if stopped else outcome
        self.ended = too_far or not go_on or outcome.value is None
        return not self.ended


@dataclass(kw_only=True)
class Program(Declared, ABC):
    """The keys of a function and of a command. Building one runs none of the user's code."""

    timeout: str | float | None = None
    env: Mapping[str, Any] | None = None
    sources: str | Sequence[str] = ()
    seed: int = 0
    folder: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._base, self._folder = Path(self.base).resolve(), Path(self.folder or "").resolve()
        seconds = None if self.timeout is None else parse_duration(self.timeout, "timeout")
        if seconds == 0:
            raise InputError("timeout: must be above 0; leave it out for no limit")
        listed = self.sources if isinstance(self.sources, list | tuple) else [self.sources]
        further = [(self._base / str(name)).resolve() for name in listed]
        for path in further:
            if not path.is_file():
                raise InputError(f"sources: {path}: no such file")
        self._variables = slot_environment(self.env, 0, strict=False)
        #: The files that a trial runs, and ``sources``.
        self.scripts = [*self._scripts(), *further]
        files = [*self.scripts, *self._named_code()]
        sources = with_local_imports(files, self._base, *self._python_path())
        self.problem = replace(self.problem, sources=sources)
        self.execution = Execution(isolated=True, timeout=seconds)
        self._reports = bool(self.problem.fidelity and self.problem.fidelity.reports)
        self._host = Host(ScoreFolder(self._folder / SCORES))

    @abstractmethod
    def _scripts(self) -> Iterable[Path]:
        """The files that a trial runs."""

    @abstractmethod
    def _call(self) -> str:
        """What is run, in words that are the same on every machine."""

    @abstractmethod
    def _run(self, trial: Trial, checkpoint: Path | None, log: Log) -> Outcome | dict[str, Any]:
        """An outcome, or what ``_read`` needs besides the log to make one, as JSON data."""

    @abstractmethod
    def _read(self, trial: Trial, given: dict[str, Any], log: Log) -> Outcome:
        """Raises ``UnclearScoreError`` where it would have to guess."""

    def _python_path(self) -> list[Path]:
        entries = self._variables.get("PYTHONPATH", "").split(os.pathsep)
        return [(self._base / entry).resolve() for entry in entries if entry]

    def variables(self) -> dict[str, str]:
        """Those of the shell that it names. They may hold secrets."""
        # Without those that differ between one search's workers or working folders.
        names = self._variable_names() - {"PWD", *self._variables}
        return {n: os.environ[n] for n in names & os.environ.keys() if not n.startswith("BOLAB_")}

    def secrets(self, env: Mapping[str, str]) -> Secrets:
        """What its folder must not hold, for a worker with these variables."""
        fidelity = self.problem.fidelity and self.problem.fidelity.name
        wanted = [*self.problem.metrics, fidelity, getattr(self, "pattern", None)]
        return Secrets({**self.variables(), **env}, map(str, filter(None, wanted)))

    def _variable_names(self) -> set[str]:
        return {match["name"] for match in _VARIABLE.finditer(str(self.env))}

    def _named_code(self) -> Iterable[Path]:
        """Further scripts, and config files, that are its arguments."""
        return ()

    def _named_paths(self) -> Iterable[Path]:
        """What it may read besides its sources. These need not exist."""
        return ()

    def _keyed_paths(self) -> dict[str, Path]:
        paths = (path for path in self._named_paths() if path not in self.problem.sources)
        return {_digest(self._call(), place): path for place, path in enumerate(paths)}

    def named_files(self, scores: ScoreFolder | None = None) -> dict[str, str | None]:
        """The versions of those files. ``scores`` knows which of them the trials write."""
        paths = self._keyed_paths()
        versions = dict(zip(paths, file_versions(paths.values()), strict=True))
        return scores.unless_written(versions) if scores else versions

    def confirms(self, result: Result, folder: Path) -> bool:
        """Whether a result from before the score had a name has the value of today's ``metric``."""
        return not result.outcome.metrics or (
            result.outcome.metrics.get(self.problem.metric) == result.outcome.value
        )

    def load(self, host: Host | None = None) -> None:
        """Get ready for trials, in the process that is to run them."""
        self._host = host or self._host

    def evaluate(self, trial: Trial) -> Outcome:
        # Taken now, since the user may edit the script while it runs.
        self._code = self._call(), sorted(map(str, file_versions(self.problem.sources)))
        # Names this way of reading the score. Once it has worked, a trial without one has failed.
        self._reading = _digest(self._code, self.problem.metrics, getattr(self, "pattern", None))
        return with_checkpoint(self.problem, self._folder, trial, partial(self._attempt, trial))

    def _attempt(self, trial: Trial, checkpoint: Path | None) -> Outcome:
        """Run a trial, unless it has run before and only its score was unclear."""
        scores = self._host.scores
        log = Log.of(self._folder, trial, scores.secrets)
        began = time.perf_counter()
        kept = scores.restore(
            trial.seed(self.seed), partial(self._identity, trial), log, checkpoint
        )
        before = self._dates()
        given = kept or self._run(trial, checkpoint, log)
        if isinstance(given, Outcome):
            return given
        for key, date in {} if kept else self._dates().items():
            scores.note_file(key, written=date != before.get(key))
        seconds = given.setdefault("seconds", time.perf_counter() - began)
        try:
            return replace(self._read(trial, given, log), seconds=seconds)
        except UnclearScoreError as error:
            if isinstance(error, NoScoreError) and (error.gave_up or scores.first(self._reading)):
                return Outcome(None, "failed", log.explain(str(error)), seconds)
            scores.keep(trial.seed(self.seed), self._identity(trial), given, log, checkpoint)
            advice = what_to_do(error, self.problem)
            raise UnclearScoreError(f"trial {trial.id}: {advice}") from None

    def _dates(self) -> dict[str, tuple[int, int]]:
        """With the sizes, since a file system's clock may be coarse."""
        found = {k: p.stat() for k, p in self._keyed_paths().items() if os.path.isfile(p)}  # noqa: PTH113
        return {key: (status.st_mtime_ns, status.st_size) for key, status in found.items()}

    def _identity(self, trial: Trial) -> str:
        run = trial.key, trial.fidelity, trial.start, trial.seed(self.seed)
        secrets, files = [self.env, self.variables()], self.named_files(self._host.scores)
        return _digest(self._code, files, any(secrets) and private_digest(secrets), run)

    def _trial_environment(self, trial: Trial, checkpoint: Path | None) -> dict[str, str]:
        variables = {"BOLAB_TRIAL": str(trial.id), "BOLAB_SEED": str(trial.seed(self.seed))}
        return variables | ({"BOLAB_CHECKPOINT_DIR": str(checkpoint)} if checkpoint else {})


def _digest(*parts: object) -> str:
    return hashlib.blake2s(repr(parts).encode(), digest_size=8).hexdigest()


def arguments(problem: Problem, params: Params, fidelity: float | None) -> Params:
    """The active parameters and the fidelity, by name."""
    return params | ({problem.fidelity.name: fidelity} if problem.fidelity else {})


def slot_environment(
    env: Mapping[str, Any] | None, slot: int, strict: bool = True
) -> dict[str, str]:
    """A worker's variables: a list has one entry a worker, and ``{slot}`` is its number.

    ``${NAME}`` is taken from this process's environment; if ``strict``, it must be set there.
    """
    if not isinstance(env, Mapping | None):
        raise InputError(f"env: expected names and values, as in {{NAME: value}}, got {env!r}")

    def expand(match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if strict and default is None and name not in os.environ:
            advice = f"export it, or give a default, as in ${{{name}:-value}}"
            raise InputError(f"env: the variable {name} is not set; {advice}")
        return os.environ.get(name) or default or ""

    variables = {"BOLAB_SLOT": str(slot)}
    for name, value in (env or {}).items():
        if isinstance(value, list):
            if slot >= len(value):
                advice = "list one for each worker, or use fewer workers"
                raise InputError(f"env.{name}: has no entry for worker {slot + 1}; {advice}")
            value = value[slot]
        if not isinstance(value, str | int | float) or "=" in str(name):
            advice = 'give text or a number, and put "{slot}" in quotes'
            raise InputError(f"env.{name}: cannot be set to {value!r}; {advice}")
        variables[str(name)] = _VARIABLE.sub(expand, str(value).replace("{slot}", str(slot)))
    return variables
