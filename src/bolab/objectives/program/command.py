"""Any program that takes its setting as arguments and prints a score."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.records import Outcome, Trial
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable, with_checkpoint
from bolab.objectives.program.common import (
    Program,
    arguments,
    trial_environment,
)
from bolab.objectives.program.imports import module_files
from bolab.objectives.program.logs import Log, describe_exit, readable
from bolab.objectives.program.scores import (
    compile_pattern,
    last_json_value,
    last_match,
    last_number,
)
from bolab.objectives.program.template import Template

#: Other files in a command may be its output, which would pass for a change of code.
_SCRIPTS = {".py", ".sh", ".bash", ".r", ".jl", ".js", ".rb", ".pl", ".lua", ".m"}


@dataclass
class CommandObjective(Program):
    command: str | Sequence[Any]
    pattern: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pattern = None if self.pattern is None else compile_pattern(self.pattern)
        #: Parameters that the command has no placeholder for.
        self.unused = [name for name in self._tuned if name not in self._template.used]

    @cached_property
    def _tuned(self) -> list[str]:
        return list(arguments(self.problem, dict.fromkeys(self.problem.space.names), None))

    @cached_property
    def _template(self) -> Template:
        offered = ["seed", CHECKPOINT_DIR] if is_resumable(self.problem) else ["seed"]
        return Template(self.command, [*self._tuned, *offered])

    def _environment(self) -> dict[str, str]:
        # Where PATH has no "python", the one that runs bolab is found.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        return {**os.environ, "PATH": path, "PWD": str(self._base)}

    def _scripts(self) -> Iterator[Path]:
        environment = self._environment() | self._variables
        words = self._template.fill({}, environment)
        if not words or "{" in self._template.words[0].replace("${", ""):
            return  # the program itself is a parameter
        program = str(self._base / words[0]) if os.sep in words[0] else words[0]
        if not shutil.which(program, path=environment["PATH"]):
            advice = "name its interpreter first, as in python train.py"
            raise InputError(f"command: {words[0]} is not a program that can be run; {advice}")
        if os.sep in words[0] and Path(program).parent.is_relative_to(self._base):
            yield Path(os.path.normpath(program))
        for position, (before, word) in enumerate(pairwise(words)):
            path = self._base / word
            if before == "-m":
                yield from module_files(f"{word}.__main__", self._base)
            elif path.suffix.lower() in _SCRIPTS and os.path.isfile(path):  # noqa: PTH113
                yield path.resolve()
            elif position == 0 and path.suffix == ".py" and "python" in Path(before).name:
                raise InputError(f"command: {path}: no such file")

    def evaluate(self, trial: Trial) -> Outcome:
        return with_checkpoint(self.problem, self._folder, trial, partial(self._run, trial))

    def _run(self, trial: Trial, checkpoint: Path | None) -> Outcome:
        environment = self._environment() | trial_environment(trial, self.seed, checkpoint)
        offered = {"seed": trial.seed(self.seed), CHECKPOINT_DIR: checkpoint}
        values = arguments(self.problem, trial.params, trial.fidelity)
        values |= {name: value for name, value in offered.items() if name not in self._tuned}
        log = Log.of(self._folder, trial)
        with log.open() as (stdout, stderr):
            process = subprocess.Popen(
                self._template.fill(values, environment),
                cwd=self._base,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        status = process.wait()
        with suppress(ProcessLookupError, PermissionError):  # what it left in the background
            os.killpg(process.pid, signal.SIGKILL)
        if flood := log.overflow():
            return Outcome(None, "failed", flood)
        if status:
            return Outcome(None, "failed", log.explain(describe_exit(status)))
        return self._score(log)

    def _score(self, log: Log) -> Outcome:
        output = readable(log.stdout.read_bytes())
        if self._pattern:
            value, lack = last_match(output, self._pattern), "no number matched the pattern"
            if value is None:  # Python's logging writes there
                value = last_match(readable(log.stderr.read_bytes()), self._pattern)
        elif self.metric:
            value = last_json_value(output, self.metric)
            lack = f"no JSON line on standard output gave a number for {self.metric!r}"
        else:
            value, lack = last_number(output), "no number was printed on standard output"
        return Outcome(None, "failed", log.explain(lack)) if value is None else Outcome(value)
