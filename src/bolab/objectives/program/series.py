"""The scores that one trial gives along the way, and whether bolab can rely on them as reports.

No trial is stopped until one has run to its end and its scores have passed ``Series.check``: one
for each step, on the fidelity's scale. That trial also shows how the program counts its steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

from bolab.core.problem import Problem
from bolab.core.records import Outcome, Progress, Stopping, Trial

#: Scores that all arrive within this many seconds were held back until the end.
_AT_ONCE = 0.03


@dataclass(frozen=True)
class Point:
    """One score on a learning curve."""

    #: The step as the program gave it, if it gave one.
    count: float | None
    outcome: Outcome
    #: A program that counts this many steps past the fidelity is not yet ended. Only a count that
    #: goes by the fidelity's name shows that it trains on.
    slack: float = math.inf


@dataclass(frozen=True)
class Scale:
    """How a program's counts become steps."""

    #: Otherwise it gives no counts, and each score is one step.
    counts: bool = True
    #: 1 for a program that counts from 0.
    offset: int = 0


class Series:
    """``send`` delivers a report. Its answer is None once the trial has its result."""

    def __init__(
        self,
        problem: Problem,
        trial: Trial,
        send: Callable[[Progress], bool | None],
        scale: Scale | None,
    ) -> None:
        self._problem, self._send = problem, send
        self._start, self._end = trial.start or 0, trial.fidelity or 0
        self._is_short = trial.fidelity != problem.full_fidelity
        self.is_checked, self.scale = scale is not None, scale
        self.points: list[Point] = []
        #: The outcome, once bolab has ended the trial.
        self.ending: Outcome | None = None
        self._forget()

    def _forget(self) -> None:
        self._latest: Progress | None = None
        #: The outcome up to the trial's fidelity, and whether the program has trained on from it.
        self._so_far: Outcome | None = None
        self._trained_on = False

    @property
    def reached_end(self) -> bool:
        return bool(self._latest and self._latest.step >= self._end)

    def add(self, point: Point) -> Progress | None:
        """The report that is due for a point, if any. A point past the fidelity ends the trial."""
        self.points.append(point)
        last, outcome = self._latest, point.outcome
        reached = last.step if last else self._start
        if self.scale is None or (self.scale.counts and point.count is None):
            return None
        step = (point.count or 0) + self.scale.offset if self.scale.counts else reached + 1
        is_revised = last and step == reached and _adds_to(outcome, last.outcome)
        if step <= reached and not is_revised:
            return None
        if step <= self._end or not (self._so_far and self.reached_end):
            self._so_far = self._problem.so_far(self._so_far, outcome)
        self._latest = Progress(step, outcome)
        # A further goal or a limited metric may be given only when the program ends.
        is_whole = set(self._problem.metrics[1:]) <= self._so_far.metrics.keys()
        slack = min(point.slack, 1) if self._is_short else point.slack if last else math.inf
        self._trained_on |= step > self._end + slack
        if self._trained_on and is_whole:
            self.ending = replace(self._so_far, seconds=outcome.seconds, reached=self._end)
        if step > self._end or (step == self._end and self._is_short and not is_whole):
            return None
        may_stop = self.is_checked and not is_revised
        return replace(self._latest, stopping="at_once" if may_stop else "never")

    def send(self, progress: Progress, stopping: Stopping = "at_once") -> bool:
        """Whether to go on. A stop ``if_running`` leaves the ending to the caller."""
        may_stop = progress.outcome.value is not None and progress.step < self._end
        if progress.stopping == "at_once":
            progress = replace(progress, stopping=stopping if may_stop else "never")
        if (go_on := self._send(progress)) is None:
            self.ending = stopped_at(progress)
        return bool(go_on)

    def replay(self, scale: Scale) -> None:
        """Report the points of a trial that has ended."""
        points, self.points, self.scale = self.points, [], scale
        self._forget()
        for point in points:
            if not self.ending and (progress := self.add(point)):
                self.send(progress, "never")

    def result(self, final: Outcome) -> Outcome:
        """The trial's outcome, given the last numbers of a program that ended by itself."""
        if self.ending:
            return self.ending
        if self._trained_on and self._so_far:
            return replace(self._so_far, metrics={**final.metrics, **self._so_far.metrics})
        earlier = None
        for point in self.points:
            earlier = self._problem.so_far(earlier, point.outcome)
        return self._problem.so_far(earlier, final)

    def check(self, end: float) -> tuple[Scale | None, str]:
        """After a run that was to reach ``end``: its scale, if usable, and a notice, if any."""
        assert self._problem.fidelity
        name, start = self._problem.fidelity.name, self._start
        advice = f"Call {log_call(self._problem.metric, f'step={name}')} once for each {name}."
        unused = f"No trial is stopped early until that is mended. {advice}"
        counted = [point for point in self.points if point.count is not None]
        points = counted or self.points
        counts = [point.count or 0 for point in counted] or [
            start + n + 1 for n in range(len(points))
        ]
        if len(set(counts)) < 2:
            if counts and end < self._problem.fidelity.high:
                return None, ""  # a short run may well have only one
            return None, f"no report came while it ran, only its final score. {unused}"
        scores = list(groupby(zip(counts, (point.outcome.value for point in points), strict=True)))
        if len(scores) > len(set(counts)) + 1:  # one more may be a closing line
            gave = f"{len(scores):,} scores for {len(set(counts)):,} steps"
            return None, f"it reported more than once a step ({gave}). {unused}"
        scale = Scale(bool(counted), int(counts[0] == start and max(counts) < end))
        first, last, slack = counts[0] + scale.offset, max(counts) + scale.offset, points[0].slack
        steps = "its steps" if counted else "it gave no steps, so its reports were counted. They"
        span = f"{steps} run from {first:g} to {last:g}, so they do not span the fidelity"
        span += f", whose {name} ends at {end:g}."
        is_short = last - start <= (end - start) / 2
        if last > end + slack and first <= end:
            return scale, f"it trains on past {name} {end:g}, so trials are scored and ended there."
        if last > end + 1 or (is_short and not counted):
            return None, f"{span} {unused}"
        if is_short:
            return scale, f"{span} Unless it stopped early by itself, correct the fidelity's high."
        began, ended = points[0].outcome.seconds, points[-1].outcome.seconds
        if began is not None and ended is not None and ended - began < _AT_ONCE:
            late = "no report came while it ran: they all came at once, too late to stop a trial."
            return scale, f"{late} Flush each line, or call bolab.log after each {name}."
        return scale, ""


def log_call(metric: str, *keywords: str) -> str:
    """How a script would log this metric, for a message."""
    given = (
        [*keywords, f"{metric}=..."]
        if metric.isidentifier()
        else [f"{{{metric!r}: ...}}", *keywords]
    )
    return f"bolab.log({', '.join(given)})"


def _adds_to(later: Outcome, earlier: Outcome) -> bool:
    """The same score again, with further metrics."""
    return later.value == earlier.value and later.metrics != earlier.metrics


def stopped_at(progress: Progress) -> Outcome:
    if progress.outcome.value is None:
        return progress.outcome
    return replace(progress.outcome, status="stopped", reached=progress.step)
