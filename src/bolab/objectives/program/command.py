"""Any program that takes its setting as arguments and prints a score."""

import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.records import Outcome, Result, Trial
from bolab.objectives.program.base import Program, Reports, arguments
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable, working_folder
from bolab.objectives.program.imports import module_files, parse_script
from bolab.objectives.program.logs import Log, describe_exit
from bolab.objectives.program.printed import Reading, fold
from bolab.objectives.program.scores import Curve, NoScoreError, Output, compile_pattern
from bolab.objectives.program.template import Conventions, Template

_SCRIPTS = {".py", ".sh", ".bash", ".r", ".jl", ".js", ".rb", ".pl", ".lua", ".m"}
_CONFIGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin"}
#: In an option or a file's name, these mark what the command writes, which is no edit of it.
_WRITTEN = re.compile(
    r"(?<![a-z])(o|out(put)?s?|logs?|save|results?|metrics|scores?|dest|report|write|dump|export"
    r"|cache|db|preds?|predictions?|plots?|summary|trace|tmp|lock)(file|path)?(?![a-z])",
    re.IGNORECASE,
)
#: Seconds between looks at the output of a command that reports.
_POLL = 0.02


@dataclass
class CommandObjective(Program):
    command: str | Sequence[Any]
    pattern: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pattern = None if self.pattern is None else compile_pattern(self.pattern)
        self._is_named = self.metric is not None or self.goals is not None
        template, space = self._template, self.problem.space
        scripts = (parse_script(path) for path in self.problem.sources if path.suffix == ".py")
        template.conventions = Conventions.of(scripts)
        template.conventions.hydra |= any(
            re.match(r"\+\w|hydra[./]|--config-name", word) for word in template.words
        )
        choices = {name: entry.get("choices", [0]) for name, entry in space.to_dict().items()}
        template.check_flags(
            [name for name, c in choices.items() if all(isinstance(v, bool | None) for v in c)]
        )
        #: Parameters that the command has no placeholder for. One that reports needs no fidelity.
        needed = space.names if self._reports else self._tuned
        self.unused = [name for name in needed if name not in template.used]

    @cached_property
    def _tuned(self) -> list[str]:
        return list(arguments(self.problem, dict.fromkeys(self.problem.space.names), None))

    @cached_property
    def _template(self) -> Template:
        offered = ["seed", CHECKPOINT_DIR] if is_resumable(self.problem) else ["seed"]
        return Template(self.command, [*self._tuned, *offered])

    def _prepared(
        self, values: Mapping[str, Any], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments and the environment, which takes the leading NAME=value words."""
        environment = {**os.environ, "PWD": str(self._base), **variables}
        words = self._template.fill(values, environment)
        while words and re.match(r"\w+=", words[0]):
            name, _, environment[name] = words.pop(0).partition("=")
        # Where PATH has no "python", the one that runs bolab is found.
        path = [*os.get_exec_path(environment), str(Path(sys.executable).parent)]
        return words, environment | {"PATH": os.pathsep.join(path)}

    def _program(self, word: str, environment: Mapping[str, str]) -> str | None:
        return shutil.which(
            self._base / word if _has_folder(word) else word, path=environment["PATH"]
        )

    def _scripts(self) -> Iterator[Path]:
        words, environment = self._prepared({}, self._variables)
        if environment.get("PYTHONPATH") != os.environ.get("PYTHONPATH"):
            self._variables["PYTHONPATH"] = environment["PYTHONPATH"]
        if not words or re.match(r"[^=]*(?<!\$)\{", self._template.words[0]):
            return  # the program itself is a parameter
        if not (program := self._program(words[0], environment)):
            advice = "name its interpreter first, as in python train.py"
            raise InputError(f"command: {words[0]} is not a program that can be run; {advice}")
        if _has_folder(words[0]) and Path(program).parent.is_relative_to(self._base):
            yield Path(os.path.normpath(program))
        for position, (before, word) in enumerate(pairwise(words)):
            path = self._base / word
            if before == "-m":
                for root in (self._base, *self._python_path()):
                    yield from module_files(f"{word}.__main__", root)
            elif path.suffix.lower() in _SCRIPTS and os.path.isfile(path):  # noqa: PTH113
                yield path.resolve()
            elif position == 0 and path.suffix == ".py" and "python" in Path(before).name:
                raise InputError(f"command: {path}: no such file")

    def _named_code(self) -> Iterator[Path]:
        for path in filter(os.path.isfile, self._named_paths()):
            if path.suffix.lower() in _SCRIPTS | _CONFIGS and not _WRITTEN.search(path.name):
                yield path

    def _variable_names(self) -> set[str]:
        return super()._variable_names() | self._template.variables

    def _named_paths(self) -> list[Path]:
        """Each word of the command as a path, unless its option or its name marks an output."""
        words, found = self._prepared({}, self._variables)[0], []
        inner = " ".join(words).split()  # as in sh -c "python train.py"
        for before, word in (*pairwise(words), *pairwise(inner)):
            option, _, name = word.rpartition("=")
            option, path = option or (before if before.startswith("-") else ""), self._base / name
            if not _WRITTEN.search(option or path.name):
                found.append(Path(os.path.realpath(path)))
        return list(dict.fromkeys(found))

    def confirms(self, result: Result, folder: Path) -> bool:
        try:
            return self._score(_output(Log.of(folder, result.trial))).number == result.outcome.value
        except (OSError, UnclearScoreError):
            return False

    def _call(self) -> str:
        return str(self._template.words).replace(f"{self._base}{os.sep}", "")

    def _values(self, trial: Trial, checkpoint: Path | None) -> dict[str, Any]:
        offered = {"seed": trial.seed(self.seed), CHECKPOINT_DIR: checkpoint}
        values = {name: value for name, value in offered.items() if name not in self._tuned}
        return values | arguments(self.problem, trial.params, trial.fidelity)

    def shell_line(self, trial: Trial, folder: Path) -> str:
        """The command of a trial of the search in ``folder``, to paste into a shell."""
        checkpoint = working_folder(folder.resolve(), trial)
        return self._template.shell_line(self._values(trial, checkpoint))

    def _run(self, trial: Trial, checkpoint: Path | None, log: Log) -> Outcome | dict[str, Any]:
        variables = self._trial_environment(trial, checkpoint)
        words, environment = self._prepared(self._values(trial, checkpoint), variables)
        words[0] = self._program(words[0], environment) or words[0]  # Windows would not look
        report = Reports(trial, self._host)
        options = {"cwd": self._base, "env": environment, "stdin": subprocess.DEVNULL}
        with (
            log.open() as (stdout, stderr),
            self._host.launch(words, stdout=stdout, stderr=stderr, **options) as process,
        ):
            if self._reports and (early := self._follow(trial, log, report, process)):
                return early
            status = process.wait()
        if flood := log.overflow():
            return Outcome(None, "failed", flood)
        if status:
            return Outcome(None, "failed", log.explain(describe_exit(status)))
        return {"reported": report.last and self._reading}

    def _follow(
        self, trial: Trial, log: Log, report: Reports, process: subprocess.Popen[bytes] | None
    ) -> Outcome | None:
        """Report each line that has the score. Gives an outcome if that ends the trial."""
        assert self.problem.fidelity
        first = self._host.scores.first(self._reading)
        if not (first or self._is_named or self._pattern):
            return None  # without a key, a whole run must show which number is the score
        name = self.problem.metric if self._is_named or not first else first["name"]
        fidelity, end = self.problem.fidelity.name, trial.fidelity or 0
        curve = Curve(fidelity, name, self._pattern, trial.start or 0)
        for stream, text in log.follow(
            lambda: process is not None and process.poll() is None, _POLL
        ):
            for step, score, output in curve.read(stream, text):
                # After the last step comes a closing line, and then the model may be saved.
                if step > end and (step == end + 1 or fidelity in self._template.used):
                    continue
                self._note(trial, score)
                try:
                    outcome = self._outcome(score, output)
                except UnclearScoreError:  # another goal or a limited metric is yet to come
                    if step >= end:
                        continue
                    outcome = Outcome(score.number, metrics=_finite(output.numbers()))
                if not report(step, outcome):
                    return report.last
        return None

    def _read(self, trial: Trial, given: dict[str, Any], log: Log) -> Outcome:
        output = _output(log)
        try:
            score = self._score(output)
            outcome = self._outcome(score, output)
        except NoScoreError as error:
            error.numbers, error.gave_up = output.numbers(), output.gave_up()
            raise
        self._note(trial, score)
        if self._reports and given["reported"] != self._reading:
            # It ran before its score was known, and so perhaps past its fidelity.
            report = Reports(trial, self._host, given["seconds"])
            return self._follow(trial, log, report, None) or outcome
        return outcome

    def _score(self, output: Output) -> Reading:
        if self._pattern:
            return output.matched(self._pattern)
        if self._is_named:
            return output.named(self.problem.metric)
        # Without a key, every trial is held to the name, or the lack of one, that the first had.
        first = self._host.scores.first(self._reading)
        if first and first["name"]:
            return output.named(first["name"])
        score = output.plain()
        if first and score.name:
            raise NoScoreError("its last line is not a number")
        return score

    def _outcome(self, score: Reading, output: Output) -> Outcome:
        metric, *others = self.problem.metrics
        readings = {metric: score} | {name: output.named(name) for name in others}
        # The wanted metrics go by the problem's spelling. Without a key, the score has no name.
        named = {name: r.number for name, r in readings.items() if self._is_named or name != metric}
        printed = {k: n for k, n in output.numbers().items() if fold(k) not in map(fold, named)}
        metrics = _finite(printed | named)
        for name, reading in readings.items():
            if not math.isfinite(reading.number or 0):
                error = f"{name if name in named else 'the value'} was {reading.text or 'blank'}"
                return Outcome(None, "failed", error, metrics=metrics)
        return self.problem.outcome(Outcome(score.number, metrics=metrics))

    def _note(self, trial: Trial, score: Reading) -> None:
        if math.isfinite(score.number or 0):
            line = score.line.strip()[-300:]
            text = f"trial {trial.id}: the score {score.text} is from the line: {line}"
            self._host.scores.settle(self._reading, "_".join(score.words), text)


def _output(log: Log) -> Output:
    return Output(log.text(log.stdout.read_bytes()), log.text(log.stderr.read_bytes()))


def _has_folder(word: str) -> bool:
    return Path(word).name != word


def _finite(numbers: Mapping[str, float | None]) -> dict[str, float]:
    return {name: n for name, n in numbers.items() if n is not None and math.isfinite(n)}
