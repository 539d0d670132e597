"""A user's Python function. Building this runs none of their code; ``load`` does, in a worker."""

import inspect
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.metrics import METRICS, listeners, log
from bolab.core.problem import Problem
from bolab.core.recipe import locate
from bolab.core.records import CONFIRMATION, Outcome, as_number
from bolab.objectives.program.base import Attempt, Host, Program, arguments
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable
from bolab.objectives.program.imports import module_files
from bolab.objectives.program.logged import (
    REPORTED,
    STEP,
    Entry,
    LoggedCurve,
    last_values,
    to_numbers,
)
from bolab.objectives.program.logs import Log
from bolab.objectives.program.series import Scale

#: The names of the arguments by which a function reports, and gets the trial's seed.
REPORT, SEED = "report", "seed"
_NO_DEFAULT = inspect.Parameter.empty


class _Stopped(BaseException):
    """Ends a function that logs, or reports again, after it was told to stop."""


class _Listener:
    """Hears each ``bolab.log`` of a running function, and is its ``report(step, value)`` too."""

    def __init__(self, problem: Problem, score: str, attempt: Attempt) -> None:
        self._problem, self._attempt, self._curve = problem, attempt, LoggedCurve(problem, score)
        self._process, self._lock = os.getpid(), threading.Lock()
        self._began, self._ended = time.perf_counter(), False

    @property
    def seconds(self) -> float:
        """Since the function began, without the time that it waited for bolab."""
        return time.perf_counter() - self._began

    def hear(self) -> None:
        if os.getpid() != self._process:  # a forked child must not talk to bolab
            return
        series = self._attempt.series
        with self._lock:
            seconds = self.seconds
            entries = self._attempt.metrics.news(seconds)
            if is_report := any(REPORTED in entry.numbers for entry in entries):
                series.scale = series.scale or Scale()
            for point in self._curve.read(entries):
                if not series.ending and (progress := series.add(point)):
                    series.send(progress)
            self._began = time.perf_counter() - seconds
        if series.ending and not is_report:
            raise _Stopped

    def __call__(self, step: float, value: Any) -> bool:
        """Whether to go on."""
        series = self._attempt.series
        if self._ended:
            raise _Stopped
        if (number := as_number(step)) is None:
            raise InputError(f"report: the step must be a number, got {step!r}")
        named = (
            value if isinstance(value, Mapping) else {self._problem.metric: Outcome(value).value}
        )
        log({**to_numbers(named), STEP: number, REPORTED: 1})
        # Even while the score's name is unclear, the function is not left to go on for ever.
        is_past = not series.points and number > (self._attempt.trial.fidelity or 0)
        self._ended = bool(series.ending) or is_past
        return not self._ended

    def drain(self, values: Generator[Any, None, Any]) -> Any:
        """Report each value, or pair of a step and a value. Gives what the generator returns."""
        step = self._attempt.trial.start or 0
        with closing(values):
            while True:
                try:
                    value = next(values)
                except StopIteration as end:
                    return end.value
                step, value = value if isinstance(value, tuple) else (step + 1, value)
                if not self(step, value):
                    return None


@dataclass
class FunctionObjective(Program):
    """A problem file with ``function``; docs/problem-file.md explains its keys."""

    function: str

    def __post_init__(self) -> None:
        self._source, _, name = str(self.function).rpartition(":")
        if not (self._source and name.isidentifier()):
            expected = "expected file.py:name or module:name"
            raise InputError(f"function: {expected}, got {self.function!r}")
        super().__post_init__()
        is_file = self._source.endswith(".py")
        self._address = f"{self.problem.sources[0]}:{name}" if is_file else self.function
        self._function: Callable[..., Any] | None = None
        self._takes: set[str] = set()
        self._takes_any = False

    def _scripts(self) -> list[Path]:
        """The files of its module; none if only importing it would find them."""
        if self._source.endswith(".py"):
            path = (self._base / Path(self._source).expanduser()).resolve()
            if not path.is_file():
                raise InputError(f"function: {path}: no such file")
            return [path]
        for root in (self._base, *self._python_path(), *map(Path, sys.path)):
            own = root.joinpath(*self._source.split("."))
            if (own / "__init__.py").is_file() or Path(f"{own}.py").is_file():
                return module_files(self._source, root)
        return []

    def _call(self) -> str:
        return Path(self.function).name

    def load(self, host: Host | None = None) -> None:
        """Import the function, and make the process look as if Python had run its file."""
        super().load(host)
        os.chdir(self._base)
        sys.path[:0] = map(str, [self._base, *self._python_path()])
        sys.argv = [self._address.rpartition(":")[0]]
        # Cached bytecode misses an edit of the same size within the same second.
        sys.dont_write_bytecode = True
        output = Log(self._folder, "import", self._host.scores.secrets)
        with output.capture():
            try:
                function: Callable[..., Any] = locate(self._address)
            except InputError as error:
                raise InputError(f"function: {error}") from None
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                cause = f"importing {self.function} raised {error!r}; see {output.stderr}"
                raise InputError(f"function: {cause}") from None
        if not callable(function):
            raise InputError(f"function: {self.function} is not a function")
        signature = inspect.signature(function, follow_wrapped=False)
        _check_signature(signature, self.function, self.problem)
        self._function, self._takes = function, set(inspect.signature(function).parameters)
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        if inspect.isgeneratorfunction(function) and not self._reports:
            example = "fidelity: {name: epoch, low: 1, high: 50, reports: true}"
            raise InputError(f"function: {self.function} yields, so it needs a line like {example}")

    def _gets_fidelity(self) -> bool:
        fidelity = self.problem.fidelity
        return bool(fidelity and (self._takes_any or fidelity.name in self._takes))

    def _run(self, attempt: Attempt) -> Outcome | dict[str, Any]:
        if self._function is None:
            self.load()
        assert self._function
        trial, series = attempt.trial, attempt.series
        os.chdir(self._base)  # an earlier trial may have moved
        os.environ.update(self._trial_environment(attempt))
        listener = _Listener(self.problem, self._score_name(), attempt)
        given = deepcopy(arguments(self.problem, trial.params, trial.fidelity))
        if self.problem.fidelity and not self._gets_fidelity():
            del given[self.problem.fidelity.name]  # one that reports is simply stopped there
        offered = {CHECKPOINT_DIR: attempt.checkpoint, REPORT: listener if self._reports else None}
        given |= {name: value for name, value in offered.items() if value and name in self._takes}
        # A default seed holds while searching, but a confirmation needs fresh ones.
        if SEED in self._takes and SEED not in self.problem.space.names:
            is_required = inspect.signature(self._function).parameters[SEED].default is _NO_DEFAULT
            if is_required or trial.origin in CONFIRMATION:
                given[SEED] = trial.seed(self.seed)
        with attempt.log.capture():
            value = self._value(given, listener)
            seconds = listener.seconds
        # A first trial that trained on past its fidelity still has its reports to be checked.
        if series.ending and (series.is_checked or series.ending.status != "ok"):
            return series.ending
        if isinstance(value, Mapping):
            names = attempt.log.secrets.hidden_keys(to_numbers(value))
            return {"seconds": seconds, "names": names}
        if value is None:
            return {"seconds": seconds}
        outcome = value if isinstance(value, Outcome) else Outcome(value)
        if outcome.status != "ok" and not (series.points and self.problem.take == "best"):
            return replace(outcome, seconds=seconds)
        names = {
            **attempt.log.secrets.hidden_keys(outcome.metrics),
            self.problem.metric: outcome.value,
        }
        return {"seconds": outcome.seconds or seconds, "names": to_numbers(names)}

    def _value(self, given: dict[str, Any], listener: _Listener) -> Any:
        assert self._function
        listeners[:] = [listener.hear] if self._reports else []
        try:
            value = self._function(**given)
            return listener.drain(value) if isinstance(value, Generator) else value
        except _Stopped:
            return None
        except SystemExit as error:
            return Outcome(None, "failed", f"the function called exit({error.code!r})")
        except Exception as error:
            # The first frame is this one, which is of no help to the user.
            frames = error.__traceback__ and error.__traceback__.tb_next
            traceback.print_exception(type(error), error, frames)
            raise
        finally:
            listeners.clear()
            os.environ.pop(METRICS, None)

    def _read(self, attempt: Attempt, given: dict[str, Any], entries: list[Entry]) -> Outcome:
        """What it returned counts before what it logged."""
        if "names" not in given:
            return self._from_entries(entries) if entries else Outcome(None)
        numbers = last_values(entries) | given["names"]
        return self._from_numbers(numbers, self.problem.metric, "returned")


def _check_signature(signature: inspect.Signature, function: str, problem: Problem) -> None:
    """Whether the function can be called with every setting of the space."""
    space, parameters = problem.space, signature.parameters.values()
    passed = list(arguments(problem, dict.fromkeys(space.names), None))
    reports = bool(problem.fidelity and problem.fidelity.reports)
    offered = {CHECKPOINT_DIR: is_resumable(problem), REPORT: reports, SEED: True}
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in space.names if reports else passed:
            if name not in named:
                takes = f"it takes ({', '.join(named)}), and each parameter is passed by name"
                raise InputError(f"function: {function} has no argument {name!r}; {takes}")
    for p in parameters:
        if p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            continue
        if p.name in space.names and space.parameters[p.name].when:
            advice = "it is not passed when inactive, so give it a default"
        elif p.name in passed or offered.get(p.name):
            continue
        elif p.name in offered:
            key = "reports" if p.name == REPORT else "resumable"
            advice = f"it is passed only when the fidelity has {key}: true"
        else:
            advice = "add it to the space, or give it a default"
        raise InputError(f"function: {function} needs {p.name!r}; {advice}")
