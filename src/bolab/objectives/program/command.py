"""Any program that takes its setting as arguments, and logs or prints a score."""

import math
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.records import Outcome, Progress, Result, Stopping, Trial
from bolab.objectives.program.base import Attempt, Program, arguments, timed_out
from bolab.objectives.program.checkpoints import CHECKPOINT_DIR, is_resumable, working_folder
from bolab.objectives.program.imports import module_files, parse_script
from bolab.objectives.program.inputs import SCRIPTS, WRITTEN, is_code
from bolab.objectives.program.logged import Entry, LoggedCurve
from bolab.objectives.program.logs import Log, describe_exit
from bolab.objectives.program.printed import Reading
from bolab.objectives.program.scores import (
    NoScoreError,
    Output,
    PrintedCurve,
    compile_pattern,
    named_numbers,
)
from bolab.objectives.program.series import Point, Series, stopped_at
from bolab.objectives.program.template import Conventions, Template
from bolab.objectives.program.watch import Look, Watch

#: Seconds that a command which is to be stopped has to end by itself, unless it reports again.
_GRACE = 1.5


@dataclass
class CommandObjective(Program):
    """A problem file with ``command``; docs/problem-file.md explains its keys."""

    command: str | Sequence[Any]
    pattern: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pattern = None if self.pattern is None else compile_pattern(self.pattern)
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
            elif path.suffix.lower() in SCRIPTS and os.path.isfile(path):  # noqa: PTH113
                yield path.resolve()
            elif position == 0 and path.suffix == ".py" and "python" in Path(before).name:
                raise InputError(f"command: {path}: no such file")

    def _named_code(self) -> Iterator[Path]:
        return filter(is_code, filter(os.path.isfile, self._named_paths()))

    def _variable_names(self) -> set[str]:
        return super()._variable_names() | self._template.variables

    def _named_paths(self) -> list[Path]:
        """Each word of the command as a path, unless its option or its name marks an output."""
        words, found = self._prepared({}, self._variables)[0], []
        inner = " ".join(words).split()  # as in sh -c "python train.py"
        for before, word in (*pairwise(words), *pairwise(inner)):
            option, _, name = word.rpartition("=")
            option, path = option or (before if before.startswith("-") else ""), self._base / name
            if not WRITTEN.search(option or path.name):
                found.append(Path(os.path.realpath(path)))
        return list(dict.fromkeys(found))

    def _doubtful_paths(self) -> Iterator[Path]:
        """The folders that it names, and the files that are named like output."""
        named = self._named_paths()
        yield from filter(os.path.isdir, named)
        words = [*self._prepared({}, self._variables)[0][1:], *self._template.words]
        for word in {*words, *" ".join(words).split()}:
            path = Path(os.path.realpath(self._base / word.rpartition("=")[2]))
            if os.path.isfile(path) and path.is_relative_to(self._base):  # noqa: PTH113
                yield from {path} - {*named, *self.problem.sources}

    def confirms(self, result: Result, folder: Path) -> bool:
        if result.outcome.metrics.get(self.problem.metric) == result.outcome.value:
            return True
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

    def evaluate(self, trial: Trial) -> Outcome:
        #: What this trial printed and when, for reports that are read only once it has ended.
        self._looks: list[Look] = []
        return super().evaluate(trial)

    def _gets_fidelity(self) -> bool:
        return bool(self.problem.fidelity and self.problem.fidelity.name in self._template.used)

    def _run(self, attempt: Attempt) -> Outcome | dict[str, Any]:
        log, timeout = attempt.log, self.execution.timeout
        values = self._values(attempt.trial, attempt.checkpoint)
        words, environment = self._prepared(values, self._trial_environment(attempt))
        words[0] = self._program(words[0], environment) or words[0]  # Windows would not look
        options = {"cwd": self._base, "env": environment, "stdin": subprocess.DEVNULL}
        with (
            log.open() as (stdout, stderr),
            self._host.launch(words, stdout=stdout, stderr=stderr, **options) as process,
            Watch(process, log, attempt.metrics, timeout) as watch,
        ):
            for look in watch:
                self._looks += [look] if look.text or look.entries else []
                if scale := self._checked_scale():  # perhaps only now, by another worker's trial
                    attempt.series.is_checked, attempt.series.scale = True, scale
                    self._follow(attempt.series, chain(self._looks, watch), watch)
                    self._looks = []
                    break
        if attempt.series.ending:
            return replace(attempt.series.ending, seconds=watch.seconds)
        if watch.status is None:
            return timed_out(timeout or 0, watch.seconds)
        if cause := log.overflow() or (watch.status and log.explain(describe_exit(watch.status))):
            return Outcome(None, "failed", cause, watch.seconds)
        return {"seconds": watch.seconds}

    def _follow(self, series: Series, looks: Iterable[Look], watch: Watch) -> None:
        """Report each score as it comes, until the command ends or ``series`` has its ending.

        The command runs on while bolab decides, and may be about to end by itself. So it is
        stopped only once it reports again, or is still running after a grace period.
        """
        name, is_logged = self._score_name(), self._first_score()["logged"]
        logged, printed = LoggedCurve(self.problem, name), self._curve()
        # The report at which it is to be stopped, those that followed, and when that was decided.
        held: list[Progress] = []
        decided = math.inf
        for seconds, stream, text, entries in looks:
            points = logged.read(entries) if is_logged else printed.read(stream, text, seconds)
            news = [progress for point in points if (progress := series.add(point))]
            is_ending = watch.status is not None or series.reached_end
            goes_on = any(progress.stopping != "never" for progress in news)
            if not is_ending and seconds > decided + (0 if goes_on else _GRACE):
                series.ending = stopped_at(held[0])
                return
            if is_ending:
                news, held, decided = [*held, *news], [], math.inf
            if held:
                held += news
            for index, progress in enumerate([] if held else news):
                stopping: Stopping = "never" if is_ending or watch.status == 0 else "if_running"
                if not series.send(progress, stopping):
                    held, decided = news[index:], watch.seconds
                    break
            if series.ending:
                return
        for progress in held:
            if not series.send(progress, "never"):
                return

    def _curve(self) -> PrintedCurve:
        return PrintedCurve(self.problem, self._score_name(), self._pattern)

    def _printed_points(self, attempt: Attempt) -> Iterator[Point]:
        curve, log, looks = self._curve(), attempt.log, self._looks
        for seconds, stream, text, _ in looks:
            yield from curve.read(stream, text, seconds)
        for stream, path in enumerate(() if looks else (log.stdout, log.stderr)):
            yield from curve.read(stream, f"{log.text(path.read_bytes())}\n")

    def _read(self, attempt: Attempt, given: dict[str, Any], entries: list[Entry]) -> Outcome:
        if entries or (self._first_score() or {}).get("logged"):
            return self._from_entries(entries)
        output = _output(attempt.log)
        try:
            score = self._score(output)
            others = {name: output.named(name) for name in self.problem.metrics[1:]}
        except NoScoreError as error:
            error.numbers, error.gave_up = output.numbers(), output.gave_up()
            raise
        if math.isfinite(score.number or 0) or (score.name and self.problem.take == "best"):
            source = f"the score {score.text} is from the line: {score.line.strip()[-300:]}"
            notice, name = f"trial {attempt.trial.id}: {source}", "_".join(score.words)
            self._host.scores.record_first(self._reading_key, notice, name=name, logged=False)
        numbers = {name: reading.number for name, reading in others.items()}
        metrics = named_numbers(self.problem, score, numbers, output.numbers())
        score_name = self.problem.metric if self._is_named else "the value"
        for name, reading in ({score_name: score} | others).items():
            if not math.isfinite(reading.number or 0):
                error_text = f"{name} was {reading.text or 'blank'}"
                return Outcome(None, "failed", error_text, metrics=metrics)
        return Outcome(score.number, metrics=metrics)

    def _score(self, output: Output) -> Reading:
        if self._pattern:
            return output.matched(self._pattern)
        if self._is_named:
            return output.named(self.problem.metric)
        # Without a key, every trial is held to the name, or the lack of one, that the first had.
        first = self._first_score()
        if first and first["name"]:
            return output.named(first["name"])
        score = output.plain()
        if first and score.name:
            raise NoScoreError("its last line is not a number")
        return score


def _output(log: Log) -> Output:
    return Output(log.text(log.stdout.read_bytes()), log.text(log.stderr.read_bytes()))


def _has_folder(word: str) -> bool:
    return Path(word).name != word
