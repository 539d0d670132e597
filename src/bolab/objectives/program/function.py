"""A user's Python function. Building this runs none of their code; ``load`` does, in a worker."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.recipe import locate
from bolab.core.records import Outcome, Trial, as_number
from bolab.objectives.program.base import Host, Program, Reports, arguments
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable
from bolab.objectives.program.imports import module_files
from bolab.objectives.program.logs import Log
from bolab.objectives.program.scores import NoScoreError

#: The name of the argument by which a function reports.
REPORT = "report"


class _Stopped(BaseException):
    """Ends a function that reports again after it was told to stop."""


class _Report:
    """The function's ``report(step, value)``, which says whether to go on."""

    def __init__(self, problem: Problem, trial: Trial, host: Host) -> None:
        self._problem = problem
        self._trial, self._reports = trial, Reports(trial, host)
        #: The last dict without the metric, to show the user if no report has it.
        self._unread: Mapping[Any, Any] | None = None

    def __call__(self, step: float, value: Any) -> bool:
        if self._reports.ended:
            raise _Stopped
        if (number := as_number(step)) is None:
            raise InputError(f"report: the step must be a number, got {step!r}")
        if not isinstance(value, Mapping) or self._problem.metric in value:
            return self._reports(number, self._problem.outcome_so_far(value))
        if number > (self._trial.fidelity or 0):
            self._reports.ended = True
        else:
            self._unread = value
        return not self._reports.ended

    def drain(self, values: Generator[Any, None, Any]) -> Any:
        """Report each value, or pair of a step and a value. Gives what the generator returns."""
        step = self._trial.start or 0
        with closing(values):
            while True:
                try:
                    value = next(values)
                except StopIteration as end:
                    return end.value
                step, value = value if isinstance(value, tuple) else (step + 1, value)
                if not self(step, value):
                    return None

    def result(self, returned: Any) -> Any:
        """What a function that ran to its end returned; or else its last report."""
        if returned is None or self._reports.ended:
            return self._reports.last or self._unread
        return returned


@dataclass
class FunctionObjective(Program):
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

    def _scripts(self) -> list[Path]:
        """There are none where only an import can tell."""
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
        log = Log(self._folder, "import", self._host.scores.secrets)
        with log.capture():
            try:
                function: Callable[..., Any] = locate(self._address)
            except InputError as error:
                raise InputError(f"function: {error}") from None
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                cause = f"importing {self.function} raised {error!r}; see {log.stderr}"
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

    def _run(self, trial: Trial, checkpoint: Path | None, log: Log) -> Outcome | dict[str, Any]:
        if self._function is None:
            self.load()
        assert self._function
        os.chdir(self._base)  # an earlier trial may have moved
        os.environ.update(self._trial_environment(trial, checkpoint))
        report = _Report(self.problem, trial, self._host)
        given = deepcopy(arguments(self.problem, trial.params, trial.fidelity))
        fidelity = self.problem.fidelity
        if fidelity and not (self._takes_any or fidelity.name in self._takes):
            del given[fidelity.name]  # one that reports is simply stopped there
        offered = {CHECKPOINT_DIR: checkpoint, REPORT: report if self._reports else None}
        given |= {name: value for name, value in offered.items() if value and name in self._takes}
        with log.capture():
            try:
                value = self._function(**given)
                if isinstance(value, Generator):
                    value = report.drain(value)
            except _Stopped:
                value = None
            except SystemExit as error:
                return Outcome(None, "failed", f"the function called exit({error.code!r})")
            except Exception as error:
                # The first frame is this one, which is of no help to the user.
                frames = error.__traceback__ and error.__traceback__.tb_next
                traceback.print_exception(type(error), error, frames)
                raise
        value = report.result(value)
        if isinstance(value, Mapping):
            numbers = {str(name): as_number(item) for name, item in value.items()}
            return {"names": log.secrets.hidden_keys(numbers)}
        outcome = value if isinstance(value, Outcome) else Outcome(value)
        if outcome.status != "ok" or set(self.problem.metrics[1:]) <= outcome.metrics.keys():
            return outcome
        return {
            "names": {
                **log.secrets.hidden_keys(outcome.metrics),
                self.problem.metric: outcome.value,
            }
        }

    def _read(self, trial: Trial, given: dict[str, Any], log: Log) -> Outcome:
        numbers = {key: n for key, n in given["names"].items() if n is not None}
        for name in (name for name in self.problem.metrics if name not in given["names"]):
            if not numbers:
                error = NoScoreError("none of its dict's values is a number")
            elif name == self.problem.metric and self.metric is None and self.goals is None:
                error = NoScoreError("it is not plain which of the dict's numbers is the score")
            else:
                error = NoScoreError(f"its result has no {name}", name)
            error.numbers, error.gave_up = numbers, not numbers
            raise error
        self._host.scores.settle(self._reading, self.problem.metric)
        return self.problem.outcome(given["names"])


def _check_signature(signature: inspect.Signature, function: str, problem: Problem) -> None:
    """Whether the function can be called with every setting of the space."""
    space, parameters = problem.space, signature.parameters.values()
    passed = list(arguments(problem, dict.fromkeys(space.names), None))
    reports = bool(problem.fidelity and problem.fidelity.reports)
    offered = {CHECKPOINT_DIR: is_resumable(problem), REPORT: reports}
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
