"""A user's Python function. Building this runs none of their code; ``load`` does, in a worker."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.recipe import locate
from bolab.core.records import Outcome, Trial
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable, with_checkpoint
from bolab.objectives.program.common import (
    Program,
    arguments,
    trial_environment,
)
from bolab.objectives.program.imports import module_files
from bolab.objectives.program.logs import Log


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
        self._takes_checkpoint = False

    def _scripts(self) -> list[Path]:
        """There are none where only an import can tell."""
        if self._source.endswith(".py"):
            path = (self._base / Path(self._source).expanduser()).resolve()
            if not path.is_file():
                raise InputError(f"function: {path}: no such file")
            return [path]
        for root in (self._base, *map(Path, sys.path)):
            own = root.joinpath(*self._source.split("."))
            if (own / "__init__.py").is_file() or Path(f"{own}.py").is_file():
                return module_files(self._source, root)
        return []

    def load(self) -> Callable[..., Any]:
        """Import the function, and make the process look as if Python had run its file."""
        os.chdir(self._base)
        sys.path.insert(0, str(self._base))
        sys.argv = [self._address.rpartition(":")[0]]
        # Cached bytecode misses an edit of the same size within the same second.
        sys.dont_write_bytecode = True
        log = Log(self._folder, "import")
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
        self._takes_checkpoint = CHECKPOINT_DIR in inspect.signature(function).parameters
        self._function = function
        return function

    def evaluate(self, trial: Trial) -> Outcome:
        call = partial(self._call, self._function or self.load(), trial)
        return with_checkpoint(self.problem, self._folder, trial, call)

    def _call(self, function: Callable[..., Any], trial: Trial, checkpoint: Path | None) -> Outcome:
        os.chdir(self._base)  # an earlier trial may have moved
        os.environ.update(trial_environment(trial, self.seed, checkpoint))
        given = deepcopy(arguments(self.problem, trial.params, trial.fidelity))
        if checkpoint and self._takes_checkpoint:
            given[CHECKPOINT_DIR] = checkpoint
        with Log.of(self._folder, trial).capture():
            try:
                value = function(**given)
            except SystemExit as error:
                return Outcome(None, "failed", f"the function called exit({error.code!r})")
            except Exception as error:
                # The first frame is this one, which is of no help to the user.
                frames = error.__traceback__ and error.__traceback__.tb_next
                traceback.print_exception(type(error), error, frames)
                raise
        return self.problem.outcome(value)


def _check_signature(signature: inspect.Signature, function: str, problem: Problem) -> None:
    """Whether the function can be called with every setting of the space."""
    space, parameters = problem.space, signature.parameters.values()
    passed = [*space.names, *([problem.fidelity.name] if problem.fidelity else [])]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in passed:
            if name not in named:
                takes = f"it takes ({', '.join(named)}), and each parameter is passed by name"
                raise InputError(f"function: {function} has no argument {name!r}; {takes}")
    for p in parameters:
        if p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            continue
        if p.name in space.names and space.parameters[p.name].when:
            advice = "it is not passed when inactive, so give it a default"
        elif p.name in passed or (p.name == CHECKPOINT_DIR and is_resumable(problem)):
            continue
        elif p.name == CHECKPOINT_DIR:
            advice = "it is passed only when the fidelity has resumable: true"
        else:
            advice = "add it to the space, or give it a default"
        raise InputError(f"function: {function} needs {p.name!r}; {advice}")
