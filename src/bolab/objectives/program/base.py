"""What a user's function and a user's command have in common."""

import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bolab.core.clock import format_duration, parse_duration
from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.metrics import METRICS
from bolab.core.problem import Problem
from bolab.core.protocols import Execution
from bolab.core.records import Outcome, Progress, Result, Trial
from bolab.core.space import Params
from bolab.objectives.manual import Declared
from bolab.objectives.program.checkpoints import with_checkpoint
from bolab.objectives.program.imports import file_versions, with_local_imports
from bolab.objectives.program.inputs import PossibleInputs, is_code, mentioned_files, short_digest
from bolab.objectives.program.logged import (
    Entry,
    LoggedCurve,
    MetricsFile,
    last_values,
    metrics_file,
)
from bolab.objectives.program.logs import SCORES, Log, ScoreFolder
from bolab.objectives.program.scores import UNNAMED, NoScoreError, finite, what_to_do
from bolab.objectives.program.series import Point, Scale, Series
from bolab.store.sharing import Secrets, private_digest

_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^{}]*))?\}")


@dataclass(frozen=True)
class Host:
    """What the process that evaluates offers to a program."""

    scores: ScoreFolder
    #: Takes the arguments of ``Popen``. Leaving its context ends the command.
    launch: Callable[..., AbstractContextManager[subprocess.Popen[bytes]]] = subprocess.Popen
    #: Delivers a report, and says whether the trial is to go on; None once it has its result.
    report: Callable[[Progress], bool | None] = lambda progress: True


@dataclass(frozen=True)
class Attempt:
    """One run of a trial, and where it leaves what it has to say."""

    trial: Trial
    checkpoint: Path | None
    log: Log
    metrics: MetricsFile
    series: Series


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
        self._is_named = self.metric is not None or self.goals is not None
        self._host = Host(ScoreFolder(self._folder / SCORES))

    @abstractmethod
    def _scripts(self) -> Iterable[Path]:
        """The files that a trial runs."""

    @abstractmethod
    def _call(self) -> str:
        """What is run, in words that are the same on every machine."""

    @abstractmethod
    def _run(self, attempt: Attempt) -> Outcome | dict[str, Any]:
        """A failed or stopped run's outcome; else JSON for ``_read``, with ``seconds``."""

    @abstractmethod
    def _read(self, attempt: Attempt, given: dict[str, Any], entries: list[Entry]) -> Outcome:
        """The final score. Raises ``UnclearScoreError`` where it would have to guess."""

    @abstractmethod
    def _gets_fidelity(self) -> bool:
        """Whether the program is told how far to train."""

    def _printed_points(self, attempt: Attempt) -> Iterable[Point]:
        """The scores that a finished run printed along the way, if it logged none."""
        return ()

    def _python_path(self) -> list[Path]:
        entries = self._variables.get("PYTHONPATH", "").split(os.pathsep)
        return [(self._base / entry).resolve() for entry in entries if entry]

    def variables(self) -> dict[str, str]:
        """The shell's variables that the problem file names. They may hold secrets."""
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
        return {short_digest((self._call(), place)): path for place, path in enumerate(paths)}

    def named_files(self, scores: ScoreFolder | None = None) -> dict[str, str | None]:
        """The versions of the files that it names. ``scores`` knows which the trials write."""
        paths = self._keyed_paths()
        versions = dict(zip(paths, file_versions(paths.values()), strict=True))
        return scores.unless_written(versions) if scores else versions

    def _doubtful_paths(self) -> Iterable[Path]:
        """What it is handed that may as well be output, such as a folder."""
        return ()

    def _variable_files(self) -> set[Path]:
        paths = (self._base / value for value in self._variables.values() if "\0" not in value)
        return {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113

    @cached_property
    def _mentioned(self) -> list[Path]:
        return mentioned_files(self.problem.sources, self._base)

    def possible_inputs(self, scores: ScoreFolder) -> PossibleInputs:
        doubtful = set(self._doubtful_paths())
        names = {
            path: str(path).removeprefix(str(self._base))
            for path in (*doubtful, *self._variable_files(), *self._mentioned)
            if path.exists() and not self._base.is_relative_to(path)
        }
        doubtful |= {path for path in names if not is_code(path)}
        others = {short_digest(name): path for path, name in names.items()}
        return PossibleInputs(scores, self._keyed_paths(), others, doubtful)

    def input_paths(self, scores: ScoreFolder) -> set[Path]:
        """What it reads besides its sources. A file that ``env`` names may be a key, so is not."""
        return self.possible_inputs(scores).paths() - self._variable_files()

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
        keys = self.problem.metrics, self.problem.fidelity, getattr(self, "pattern", None)
        self._reading_key = short_digest((self._code, keys))
        return with_checkpoint(self.problem, self._folder, trial, partial(self._attempt, trial))

    def _attempt(self, trial: Trial, checkpoint: Path | None) -> Outcome:
        """Run a trial, unless it has run before and only its score was unclear."""
        scores = self._host.scores
        log = Log.of(self._folder, trial, scores.secrets)
        kept = scores.restore(
            trial.seed(self.seed), partial(self._identity, trial), log, checkpoint
        )
        series = Series(self.problem, trial, self._host.report, self._checked_scale())
        with metrics_file() as metrics:
            attempt = Attempt(trial, checkpoint, log, metrics, series)
            if kept:
                return self._scored(attempt, kept)
            with self.possible_inputs(scores).watched() as unwritten:
                given = self._run(attempt)
            if isinstance(given, Outcome):
                return given
            outcome = self._scored(attempt, given)
        # A short or a failed run may end before it writes its output.
        if outcome.status == "ok" and trial.fidelity == self.problem.full_fidelity:
            for key in unwritten:
                scores.note(key, "unwritten")
        return outcome

    def _scored(self, attempt: Attempt, given: dict[str, Any]) -> Outcome:
        """An unclear score stops the search, and the run is kept so that it need not run again."""
        trial, log = attempt.trial, attempt.log
        try:
            return replace(self._outcome(attempt, given), seconds=given["seconds"])
        except UnclearScoreError as error:
            if isinstance(error, NoScoreError) and (error.gave_up or self._first_score()):
                return Outcome(None, "failed", log.explain(str(error)), given["seconds"])
            if "logged" not in given:  # the file cannot be read, so the script has to change
                raise UnclearScoreError(f"trial {trial.id}: {error}") from None
            seed, identity = trial.seed(self.seed), self._identity(trial)
            self._host.scores.keep(seed, identity, given, log, attempt.checkpoint)
            advice = what_to_do(error, self.problem)
            raise UnclearScoreError(f"trial {trial.id}: {advice}") from None

    def _first_score(self) -> Any:
        """The ``name`` of the first score that was read, and whether it was ``logged``; or None."""
        return self._host.scores.first(self._reading_key)

    def _checked_scale(self) -> Scale | None:
        """None until the reports of some trial have passed their check."""
        checked = self._reports and self._host.scores.first(f"{self._reading_key}-scale")
        return Scale(**checked["scale"]) if checked else None

    def _score_name(self) -> str:
        """Without a key, every trial is held to the name that the first score had."""
        return first["name"] if (first := self._first_score()) else self.problem.metric

    def _outcome(self, attempt: Attempt, given: dict[str, Any]) -> Outcome:
        """Of a program that has ended by itself. It is complete, at whatever step that was."""
        series, hidden = attempt.series, attempt.log.secrets.hidden_keys
        if "logged" not in given:
            given["logged"] = [(hidden(numbers), at) for numbers, at in attempt.metrics.entries()]
        entries = [Entry(*entry) for entry in given["logged"]]
        final, was_followed = self._read(attempt, given, entries), bool(series.points)
        if not self._first_score():  # it diverged, so its score's name is still open
            return final
        if not was_followed and (self._reports or self.problem.take == "best"):
            logged = LoggedCurve(self.problem, self._score_name()).read(entries)
            series.points += logged if entries else self._printed_points(attempt)
        if not self._reports:
            return series.result(final)
        scale = series.scale if series.is_checked else self._check(attempt, final)
        if scale and not (was_followed and scale == series.scale):
            series.replay(scale)
        outcome = series.result(final)
        if outcome.status == "ok" and not (series.scale or self._gets_fidelity()):
            full = self.problem.full_fidelity  # nothing could end it where it was asked to
            return outcome if attempt.trial.fidelity == full else replace(outcome, reached=full)
        return outcome

    def _check(self, attempt: Attempt, final: Outcome) -> Scale | None:
        """Whether later trials can be stopped on reports like these. The user hears of it once."""
        trial, series, scores = attempt.trial, attempt.series, self._host.scores
        if final.value is None:
            return None
        was_limited = self._gets_fidelity() or series.ending
        end = trial.fidelity if was_limited else self.problem.full_fidelity
        scale, notice = series.check(end or 0)
        if notice:
            scores.record_first(f"{self._reading_key}-reports", f"trial {trial.id}: {notice}")
        if scale:
            scores.record_first(f"{self._reading_key}-scale", scale=asdict(scale))
        return scale

    def _from_numbers(self, numbers: Mapping[str, float], name: str, verb: str) -> Outcome:
        """From the last value of each name that a program logged or returned."""
        for wanted in (name, *self.problem.metrics[1:]):
            if wanted not in numbers:
                is_open = wanted == self.problem.metric and not self._is_named
                unclear = f"it is not plain which of the numbers that it {verb} is the score"
                error = NoScoreError(unclear if is_open else f"it {verb} no {wanted}", wanted)
                error.numbers, error.gave_up = finite(numbers), not finite(numbers)
                raise error
        outcome = self.problem.outcome({**numbers, self.problem.metric: numbers[name]})
        self._host.scores.record_first(self._reading_key, name=name, logged=True)
        return replace(outcome, metrics=finite({**numbers, UNNAMED: None}))

    def _from_entries(self, entries: list[Entry]) -> Outcome:
        """Without a key, the score is the only name that was logged, apart from limited metrics."""
        numbers, name = last_values(entries), self._score_name()
        fidelity = self.problem.fidelity and self.problem.fidelity.name
        others = [n for n in numbers if n not in (fidelity, *self.problem.metrics[1:])]
        if not (self._is_named or self._first_score()) and len(others) == 1:
            (name,) = others
        return self._from_numbers(numbers, name, "logged")

    def _identity(self, trial: Trial) -> str:
        run = trial.key, trial.fidelity, trial.start, trial.seed(self.seed)
        secrets, files = [self.env, self.variables()], self.named_files(self._host.scores)
        return short_digest((self._code, files, any(secrets) and private_digest(secrets), run))

    def _trial_environment(self, attempt: Attempt) -> dict[str, str]:
        trial, checkpoint = attempt.trial, attempt.checkpoint
        variables = {"BOLAB_TRIAL": str(trial.id), "BOLAB_SEED": str(trial.seed(self.seed))}
        variables[METRICS] = str(attempt.metrics.path)
        return variables | ({"BOLAB_CHECKPOINT_DIR": str(checkpoint)} if checkpoint else {})


def timed_out(limit: float, seconds: float) -> Outcome:
    return Outcome(None, "timeout", f"still running after {format_duration(limit)}", seconds)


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
