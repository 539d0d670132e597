"""What ``bolab tune`` shows while it runs: each result, the best, what is in flight, time left."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from bolab.core.clock import Clock, format_duration
from bolab.core.records import Result, Trial
from bolab.core.text import one_line
from bolab.objectives.logs import Log
from bolab.runtime.session import Session
from bolab.study.best import setting_line
from bolab.study.notices import notify

_LAST_LINES = 10


def show_last_lines(folder: Path, trial: Trial) -> None:
    log = Log.of(folder, trial)
    if lines := log.last_lines(_LAST_LINES):
        for line in lines:
            notify(f"| {line}")
        notify(f"| (all of it is in {log.stdout} and {log.stderr.name})")


class Status:
    def __init__(self, session: Session, folder: Path, slots: int, max_time: float | None) -> None:
        self._history, self._budget = session.history, session.budget
        self._folder, self._slots = folder, slots
        self._flying: dict[int, tuple[Trial, float]] = {}
        self._shown_errors: set[str | None] = set()
        #: Of the finished trials: their cost, and the seconds that they took.
        self._cost = self._seconds = 0.0
        for result in self._history.results:
            self._count(result)
        clock = Clock()
        clock.replay(self._history.events)
        self._deadline = None if max_time is None else time.monotonic() + max_time - clock.now

    @contextmanager
    def shown(self) -> Iterator[None]:
        """On a terminal, keep a few live lines below the results."""
        if not sys.stderr.isatty():
            yield
            return
        with Live(console=Console(stderr=True), get_renderable=self._panel, transient=True):
            yield

    def update(self, event: Trial | Result) -> None:
        if isinstance(event, Trial):
            self._flying[event.id] = event, time.monotonic()
            notify(f"trial {event.id} started: {setting_line(self._history.problem, event)}")
            return
        trial, outcome = event.trial, event.outcome
        del self._flying[trial.id]
        self._count(event)
        took = format_duration(outcome.seconds or 0.0)
        if outcome.value is not None:
            notify(f"trial {trial.id} gave {outcome.value:.6g} in {took} ({self._summary()})")
            return
        notify(f"trial {trial.id} failed after {took}: {outcome.error} ({self._summary()})")
        if outcome.error not in self._shown_errors:
            self._shown_errors.add(outcome.error)
            show_last_lines(self._folder, trial)

    def _count(self, result: Result) -> None:
        if result.trial.cost:
            self._cost += result.trial.cost
            self._seconds += (result.outcome.seconds or 0.0) + result.trial.overhead

    def _summary(self) -> str:
        best, left = self._history.best, self._seconds_left()
        parts = [
            f"best {best.value:.6g}" if best else "no best yet",
            f"{round(self._cost, 1):g} of {self._budget:g} spent" if self._budget else "",
            f"{len(self._flying)} in flight" if self._slots > 1 else "",
            f"about {format_duration(left)} left" if left else "",
        ]
        return ", ".join(filter(None, parts))

    def _seconds_left(self) -> float:
        now, bounds = time.monotonic(), []
        if self._budget and self._cost:
            work = (self._budget - self._cost) * self._seconds / self._cost
            work -= sum(now - began for _, began in list(self._flying.values()))
            bounds.append(work / self._slots)
        if self._deadline is not None:
            bounds.append(self._deadline - now)
        return max(round(min(bounds, default=0.0)), 0)

    def _panel(self) -> Text:
        problem, now = self._history.problem, time.monotonic()
        lines = [self._summary()]
        if best := self._history.best:
            lines.append(f"best: {setting_line(problem, best)}")
        for trial, began in list(self._flying.values()):
            elapsed = format_duration(round(now - began))
            lines.append(f"trial {trial.id}, for {elapsed}: {setting_line(problem, trial)}")
        return Text("\n".join(map(one_line, lines)), style="bold", no_wrap=True)
