"""A user's Python function. Building this runs none of their code; ``load`` does, in a worker."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import declared_problem
from bolab.core.recipe import locate
from bolab.core.records import Outcome, Trial
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, with_checkpoint
from bolab.objectives.program.common import (
    arguments,
    as_program,
    slot_environment,
    trial_environment,
)
from bolab.objectives.program.imports import module_files
from bolab.objectives.program.logs import Log
from bolab.objectives.program.signature import check_script, check_signature


class FunctionObjective:
    def __init__(
        self,
        function: str,
        space: Mapping[str, Any] | None = None,
        direction: str = "minimize",
        fidelity: Mapping[str, Any] | None = None,
        timeout: str | float | None = None,
        noisy: bool = False,
        metric: str | None = None,
        target: str | None = None,
        env: Mapping[str, Any] | None = None,
        sources: str | Sequence[str] = (),
        base: str = ".",
        seed: int = 0,
        folder: Path | None = None,
    ) -> None:
        source, _, name = str(function).rpartition(":")
        if not (source and name.isidentifier()):
            raise InputError(f"function: expected file.py:name or module:name, got {function!r}")
        self._base, self._folder = Path(base).resolve(), Path(folder or "").resolve()
        scripts = _scripts(source, self._base)
        problem = declared_problem(space, direction, fidelity, noisy, metric)
        self.problem = as_program(problem, timeout, self._base, scripts, sources)
        self.target = target
        if scripts:
            check_script(scripts[-1], name, self.problem)
        slot_environment(env, 0)
        self._name, self._metric, self._seed = function, metric, seed
        self._address = f"{scripts[0]}:{name}" if source.endswith(".py") else function
        self._function: Callable[..., Any] | None = None
        self._takes_checkpoint = False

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
                cause = f"importing {self._name} raised {error!r}; see {log.stderr}"
                raise InputError(f"function: {cause}") from None
        if not callable(function):
            raise InputError(f"function: {self._name} is not a function")
        signature = inspect.signature(function, follow_wrapped=False)
        check_signature(signature, self._name, self.problem)
        self._takes_checkpoint = CHECKPOINT_DIR in inspect.signature(function).parameters
        self._function = function
        return function

    def evaluate(self, trial: Trial) -> Outcome:
        call = partial(self._call, self._function or self.load(), trial)
        return with_checkpoint(self.problem, self._folder, trial, call)

    def _call(self, function: Callable[..., Any], trial: Trial, checkpoint: Path | None) -> Outcome:
        os.chdir(self._base)  # an earlier trial may have moved
        os.environ.update(trial_environment(trial, self._seed, checkpoint))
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


def _scripts(source: str, base: Path) -> list[Path]:
    """The files that importing ``source`` runs, its own last; none if only an import can tell."""
    if source.endswith(".py"):
        path = (base / Path(source).expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"function: {path}: no such file")
        return [path]
    for root in (base, *map(Path, sys.path)):
        own = root.joinpath(*source.split("."))
        if (own / "__init__.py").is_file() or Path(f"{own}.py").is_file():
            return module_files(source, root)
    return []
