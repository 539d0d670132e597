"""What ``bolab tune`` shows: each result as it comes, and the closing lines."""

import math
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from bolab.core.clock import format_duration
from bolab.core.confirmation import USUAL_RUNS, is_needed
from bolab.core.errors import notify, one_line
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import FALLBACK, RERUN, Incumbent, Outcome, Result, Trial
from bolab.objectives.program.base import arguments
from bolab.objectives.program.logs import Log
from bolab.objectives.program.template import spell
from bolab.report.words import worth
from bolab.tune.changes import former_leaders
from bolab.tune.search import Search

if TYPE_CHECKING:
    from bolab.report.search.summary import SearchSummary

_LAST_LINES = 10
_FRONT_SHOWN = 10


def setting_line(problem: Problem, of: Trial | Incumbent) -> str:
    given = arguments(problem, of.params, of.fidelity)
    return " ".join(f"{shlex.quote(name)}={shlex.quote(spell(v))}" for name, v in given.items())


def show_last_lines(folder: Path, trial: Trial) -> None:
    log = Log.of(folder, trial)
    if lines := log.last_lines(_LAST_LINES):
        for line in lines:
            notify(f"| {line}")
        notify(f"| (all of it is in {log.stdout} and {log.stderr.name})")


def _seconds(result: Result) -> float:
    return (result.outcome.seconds or 0.0) + result.trial.overhead + result.overhead


class Status:
    """A line for each trial that starts or ends, with the best so far and the time left."""

    def __init__(self, search: Search, folder: Path, slots: int) -> None:
        session, max_time = search.session, search.request.max_time
        self._session, self._budget = session, session.budget
        self._folder, self._slots = folder, slots
        self._in_flight: dict[int, tuple[Trial, float]] = {}
        self._shown_errors: set[str | None] = set()
        #: The seconds that the finished trials took.
        self._seconds = sum(map(_seconds, self._history.own_results))
        self._deadline = max_time and time.monotonic() + max_time - search.elapsed()

    @property
    def _history(self) -> History:
        return self._session.history

    @property
    def _cost(self) -> float:
        """Of the finished trials."""
        history = self._history
        return max(history.spent - sum(trial.charge for trial in list(history.pending.values())), 0)

    @contextmanager
    def shown(self) -> Iterator[None]:
        """On a terminal, keep a few live lines below the results."""
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console  # it would slow every bolab tell
        from rich.live import Live
        from rich.text import Text

        def panel() -> Text:
            return Text("\n".join(map(one_line, self._panel())), style="bold", no_wrap=True)

        with Live(console=Console(stderr=True), get_renderable=panel, transient=True):
            yield

    def update(self, event: Trial | Result) -> None:
        if isinstance(event, Trial):
            self._in_flight[event.id] = event, time.monotonic()
            notify(f"trial {event.id} started: {setting_line(self._history.problem, event)}")
            return
        trial, outcome = event.trial, event.outcome
        del self._in_flight[trial.id]
        self._seconds += _seconds(event)
        took = format_duration(outcome.seconds or 0.0)
        if outcome.value is not None:
            problem = self._history.problem
            verb = "gave"
            if outcome.status == "stopped" and problem.fidelity:
                verb = f"was stopped at {problem.fidelity.name} {trial.fidelity:g} with"
            gave = metrics_line(problem, outcome) if problem.metrics[1:] else f"{outcome.value:.6g}"
            notify(f"trial {trial.id} {verb} {gave} in {took} ({self._summary()})")
            return
        notify(f"trial {trial.id} failed after {took}: {outcome.error} ({self._summary()})")
        if outcome.error not in self._shown_errors:
            self._shown_errors.add(outcome.error)
            show_last_lines(self._folder, trial)

    def _summary(self) -> str:
        best, left = self._history.best, self._seconds_left()
        lead = "no feasible trial yet" if self._history.problem.limits else "no best yet"
        if best and self._history.problem.other_goals:
            lead = f"{len(self._history.leaderboard.front)} on the front"
        elif best:
            lead = f"best {best.value:.6g}"
        parts = [
            lead,
            f"{round(self._cost, 1):g} of {self._budget:g} spent" if self._budget else "",
            f"{len(self._in_flight)} in flight" if self._slots > 1 else "",
            f"about {format_duration(left)} left" if left else "",
        ]
        return ", ".join(filter(None, parts))

    def _seconds_left(self) -> float:
        now, bounds = time.monotonic(), []
        if self._budget and self._cost:
            work = (self._budget - self._cost) * self._seconds / self._cost
            work -= sum(now - began for _, began in list(self._in_flight.values()))
            bounds.append(work / self._slots)
        if self._deadline is not None:
            bounds.append(self._deadline - now)
        return max(round(min(bounds, default=0.0)), 0)

    def _panel(self) -> list[str]:
        problem, now = self._history.problem, time.monotonic()
        lines = [self._summary()]
        if best := self._history.best:
            lines.append(f"best: {setting_line(problem, best)}")
        for trial, began in list(self._in_flight.values()):
            elapsed = format_duration(round(now - began))
            lines.append(f"trial {trial.id}, for {elapsed}: {setting_line(problem, trial)}")
        return lines


WHY_STOPPED = {
    "budget": "the budget is used up; a larger budget= goes on",
    "exhausted": "every setting that the optimiser can offer has been tried",
    "stop_at": "the best value has reached stop_at; stop_at=null goes on",
    "patience": "patience ran out without a better result; a larger patience= goes on",
    "max_time": "max_time leaves no time for another trial; a longer max_time= goes on",
}


def conclude(search: Search, *more: str, go_on: str = "") -> None:
    """Print the closing lines, and ``more`` after them. Then write the folder's report."""
    summary = _summary_of(search)
    for line in chain(conclusion(search, summary, go_on), more):
        print(one_line(line), flush=True)
    from bolab.report.output import write  # slow to import, so the answer comes first

    assert search.folder is not None
    write(search.folder, summary)
    print(one_line(f"The tables, plots and report.html are in {search.folder}"))


def all_failed(history: History) -> bool:
    """Of the trials of today's task."""
    own = [result for result in history.own_results if not result.trial.other_task]
    return bool(own) and all(result.outcome.failed for result in own)


def _summary_of(search: Search) -> "SearchSummary":
    from bolab.report.search.summary import SearchSummary  # it would slow every bolab tell

    run, command = search.session.run, search.request.command or ""
    return SearchSummary(run.history, search.entry, run.ending, search.folder, command)


def conclusion(
    search: Search, summary: "SearchSummary | None" = None, go_on: str = ""
) -> Iterator[str]:
    """The closing lines of ``bolab tune``. ``go_on`` replaces its advice on how to continue."""
    run, answer = search.session.run, search.recommended()
    if run.ending:
        why, more, how = WHY_STOPPED[run.ending.reason].partition("; ")
        yield f"Stopped ({_tally(run.history)}): {why}{more and more + (go_on or how)}."
    yield from answer_lines(search, answer)
    yield from _version_lines(search, answer)
    yield from _time_note(run.history)
    summary = summary or _summary_of(search)
    if run.history.related:
        yield from summary.findings.related
    yield from summary.advice()


def _version_lines(search: Search, answer: Incumbent | None) -> Iterator[str]:
    history = search.session.history
    others = sum(result.trial.other_task for result in history.results)
    if answer and (code := history.told[answer.trial].code) and (others or search.is_edited):
        left = f" Results of another task ({others:,}) were not candidates." * bool(others)
        yield f"The answer was measured by version {code} of the code and its inputs.{left}"
    if search.is_edited:
        yield "A file of the task was edited after the last trial began, so none has run it."
    if not answer and (leaders := former_leaders(history)):
        yield (
            "There is no answer, since today's task has given no result that could be one. "
            f"On another task, {_described(history.problem, leaders[0])}"
        )
        if any(waiting.origin == RERUN for waiting in search.session.run.queue):
            yield "That setting is the first to be run when the search goes on."


def _mean_note(entry: Incumbent) -> str:
    return f" (the mean of {entry.runs} runs)" * (entry.runs > 1)


def overview(search: Search) -> Iterator[str]:
    """What a ``Tuner`` shows of itself."""
    history, entry = search.session.history, search.entry
    goals = ", ".join(f"{goal.direction} {goal.metric}" for goal in search.problem.goals)
    spent = f"; {round(history.spent, 1):g} of {entry.budget:g} spent" if entry.budget else ""
    yield f"Tuner({entry.optimizer}, {goals}): {_tally(history)}{spent}"
    answer = search.recommended()
    yield from map(one_line, answer_lines(search, answer))
    if answer and is_needed(history, answer):
        yield f"To measure it free of luck: tuner.confirm({USUAL_RUNS})"


def _tally(history: History) -> str:
    own = history.own_results
    earlier = len(history.results) - len(own)
    counts = {
        "trial" if len(own) == 1 else "trials": len(own),
        "stopped early": sum(result.outcome.status == "stopped" for result in own),
        "failed": sum(result.outcome.failed for result in own),
        "partly measured": sum(result.outcome.status == "partial" for result in own),
        "drawn at random after a failed model step": sum(r.trial.origin == FALLBACK for r in own),
        "earlier result" if earlier == 1 else "earlier results": earlier,
        "pending": len(history.pending),
    }
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "no trial"


def answer_lines(search: Search, answer: Incumbent | None) -> Iterator[str]:
    history = search.session.history
    problem, best = history.problem, history.best
    if miss := history.leaderboard.nearest_miss:
        broken = (c for c in problem.limits if not c.holds(problem.measured(miss, c.metric)))
        yield f"No trial is feasible. The nearest miss breaks {' and '.join(map(str, broken))}:"
        yield _described(problem, miss)
    if not (answer and best):
        return
    if problem.other_goals:
        front = history.leaderboard.front
        yield f"The front, where no trial beats another on every goal, holds {len(front):,}:"
        # Evenly along the front, so that both of its ends are shown.
        places = {round(n * (len(front) - 1) / (_FRONT_SHOWN - 1)) for n in range(_FRONT_SHOWN)}
        yield from (_described(problem, front[place]) for place in sorted(places))
        if len(places) < len(front):
            yield f"and {len(front) - len(places):,} more between those."
    else:
        is_best = answer.trial == best.trial
        limited = f" ({metrics_line(problem, answer, 1)})" if problem.metrics[1:] else ""
        line = setting = setting_line(problem, answer)
        if command := getattr(search.objective, "shell_line", None):
            line = command(history.trials[answer.trial], folder=search.folder)
        aside = "" if all(f"{name}=" in line for name in answer.params) else f" ({setting})"
        kind = "Best" if is_best and not answer.estimate else "Recommended"
        yield (
            f"{'Confirmed' if answer.confirmed else kind} {problem.metric}: {worth(answer)}"
            f"{limited}, in trial {answer.trial}{aside}, with"
        )
        yield line
        if answer.confirmed:
            return
        if answer.estimate:
            gave = f"{answer.value:.6g}{_mean_note(answer)}"
            yield f"It gave {gave}, but a noisy result is partly luck."
        if not is_best:
            yield f"Trial {best.trial} gave {best.value:.6g}, which the model puts down to luck."
    if problem.fidelity and answer.fidelity != problem.full_fidelity:
        yield f"No setting has a value at {problem.fidelity.name}={problem.full_fidelity}."


def _described(problem: Problem, entry: Incumbent) -> str:
    gave = metrics_line(problem, entry) + _mean_note(entry)
    return f"trial {entry.trial} gave {gave}, with {setting_line(problem, entry)}"


def metrics_line(problem: Problem, of: Outcome | Incumbent, first: int = 0) -> str:
    """A stopped trial may not have given a limited metric yet, which is then left out."""
    numbers = {name: problem.measured(of, name) for name in problem.metrics[first:]}
    return ", ".join(f"{name} {n:.6g}" for name, n in numbers.items() if not math.isnan(n))


def _time_note(history: History) -> Iterator[str]:
    evaluating = sum(r.outcome.seconds or 0.0 for r in history.own_results)
    if overhead := sum(r.trial.overhead + r.overhead for r in history.own_results):
        ratio = evaluating / overhead
        yield (
            f"Evaluation took {format_duration(evaluating)} and the optimiser's overhead "
            f"{format_duration(overhead)}: a ratio of {float(f'{ratio:.3g}'):,.12g} to 1."
        )
