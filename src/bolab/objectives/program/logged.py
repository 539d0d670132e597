"""What a trial says of itself: a JSON object a line, in the file that ``$BOLAB_METRICS`` names."""

import json
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from bolab.core.limits import OUTPUT_BYTES
from bolab.core.metrics import METRICS
from bolab.core.problem import Problem
from bolab.core.records import Outcome, as_number
from bolab.objectives.program.scores import UNNAMED, NoScoreError, finite
from bolab.objectives.program.series import Point

STEP = "step"
#: Marks an entry from a function's ``report``, whose step is the fidelity by definition.
REPORTED = "bolab.reported"
#: How C, the shell and Python print what JSON has no word for.
_NOT_FINITE = re.compile(rb"(?<=:) *[-+]?(?:nan|inf)(?= *[,}])", re.IGNORECASE)


class Entry(NamedTuple):
    """One line of the file."""

    #: NaN stands for whatever is not a number.
    numbers: dict[str, float]
    #: Since the trial began, where that is known.
    seconds: float | None = None


def to_numbers(given: Mapping[Any, Any]) -> dict[str, float]:
    numbers = dict.fromkeys(map(str, given), math.nan)
    for name, value in given.items():
        (value,) = value if isinstance(value, list) and len(value) == 1 else [value]  # R's JSON
        with suppress(TypeError, ValueError, OverflowError):
            numbers[str(name)] = float(value if isinstance(value, str) else as_number(value))  # type: ignore[arg-type]
    return numbers


class MetricsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._position, self._entries = 0, list[Entry]()

    def news(self, seconds: float) -> list[Entry]:
        """The whole lines since the last call. A faulty one is left for ``entries`` to name."""
        with suppress(FileNotFoundError, NoScoreError), self.path.open("rb") as file:
            file.seek(self._position)
            data = file.read(OUTPUT_BYTES - self._position)
            data = data[: data.rfind(b"\n") + 1]
            self._position += len(data)
            news = [Entry(numbers, seconds) for numbers in _parse(data)]
            self._entries += news
            return news
        return []

    def entries(self) -> list[Entry]:
        """Once the trial has ended. The file is read afresh, as a program may have rewritten it."""
        if not self.path.exists():
            return []
        if self.path.stat().st_size > OUTPUT_BYTES:
            raise NoScoreError(f"${METRICS} is past the limit of {OUTPUT_BYTES:,} bytes; log less")
        timed = iter(self._entries)
        return [
            Entry(numbers, next(timed, Entry({})).seconds)
            for numbers in _parse(self.path.read_bytes())
        ]


@contextmanager
def metrics_file() -> Iterator[MetricsFile]:
    """It lies outside the search's folder, because a program may write a secret to it."""
    with tempfile.TemporaryDirectory(prefix="bolab-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "metrics.jsonl")
        path.touch()
        yield MetricsFile(path)


def _parse(data: bytes) -> Iterator[dict[str, float]]:
    for line in filter(bytes.strip, data.splitlines()):
        try:
            yield to_numbers(dict(json.loads(_NOT_FINITE.sub(b"NaN", line)).items()))
        except (ValueError, AttributeError, RecursionError):
            shown = line.decode(errors="replace")
            example = '{"step": 1, "val_loss": 0.31}'
            cause = f"${METRICS} takes a JSON object a line, as in {example}; got {shown:.200}"
            raise NoScoreError(cause) from None


def last_values(entries: Iterable[Entry]) -> dict[str, float]:
    numbers = {name: number for entry in entries for name, number in entry.numbers.items()}
    return {name: number for name, number in numbers.items() if name not in (STEP, REPORTED)}


class LoggedCurve:
    """Turns entries into points: one for each value of ``score``, with what was logged before it.

    A later entry for the same step gives that point again, with the further numbers.
    """

    def __init__(self, problem: Problem, score: str) -> None:
        self._problem, self._score = problem, score
        self._step: float | None = None
        self._numbers: dict[str, float] = {}
        self._unreported: dict[str, float] = {}

    def read(self, entries: Iterable[Entry]) -> Iterator[Point]:
        fidelity = self._problem.fidelity
        for entry in entries:
            numbers, seconds = entry
            step = numbers.get(STEP, numbers.get(fidelity.name if fidelity else STEP, math.nan))
            self._unreported |= last_values([entry])
            if self._score in numbers or step == self._step:
                self._numbers = (self._numbers if step == self._step else {}) | self._unreported
                self._step, self._unreported = step, {}
                metrics = finite(self._numbers | {UNNAMED: None})
                outcome = Outcome(self._numbers[self._score], seconds=seconds, metrics=metrics)
                slack = 0 if REPORTED in numbers else math.inf if STEP in numbers else 1
                yield Point(step, outcome, slack) if math.isfinite(step) else Point(None, outcome)
