"""Rules that end a running trial from its reports, whichever searcher proposes the settings."""

from bisect import bisect_left, bisect_right, insort
from itertools import accumulate
from statistics import median

from bolab.core.errors import UnsupportedError, whole_setting
from bolab.core.history import History, stopping_pays
from bolab.core.problem import Problem
from bolab.core.protocols import Searcher
from bolab.core.records import Report, Result, Suggestion
from bolab.optimizers.rungs import require_fidelity, rungs

#: A trial's steps, which rise, and its loss at each.
Curve = tuple[list[float], list[float]]


def require_reports(problem: Problem) -> None:
    if not require_fidelity(problem).reports:
        raise UnsupportedError(
            "this optimiser stops a trial from its reports, and this objective makes none; set "
            "reports: true in its fidelity, or choose an optimiser such as asha"
        )


def finished_curve(history: History, result: Result) -> Curve:
    """A finished trial's reports, and the value that it ended with, if any.

    Another task's values are on another scale, so its curves set no threshold.
    """
    trial, sign = result.trial, history.problem.sign
    if trial.other_task:
        return [], []
    points = {report.step: sign * report.value for report in history.curves.get(trial.id, ())}
    if result.outcome.value is not None and trial.fidelity:
        points = {step: loss for step, loss in points.items() if step < trial.fidelity}
        points[trial.fidelity] = sign * result.outcome.value
    return list(points), list(points.values())


class MedianRule:
    """The median stopping rule (Golovin et al., 2017).

    A trial stops when its best value so far is worse than the median of the running means, up to
    the same step, of the finished trials that got so far. It takes ``peers`` such trials.
    """

    def __init__(self, problem: Problem, searcher: Searcher, peers: int = 3) -> None:
        require_reports(problem)
        self._sign, self._searcher = problem.sign, searcher
        self._peers = whole_setting("peers", peers, 1)
        #: Each finished trial's steps, and its running mean at each.
        self._means: list[Curve] = []

    def suggest(self, history: History) -> Suggestion | None:
        return self._searcher.propose(history, history.problem.full_fidelity)

    def should_stop(self, history: History, report: Report) -> bool:
        for result in history.results[len(self._means) :]:
            steps, losses = finished_curve(history, result)
            self._means.append((steps, [s / n for n, s in enumerate(accumulate(losses), 1)]))
        others = [
            means[bisect_right(steps, report.step) - 1]
            for steps, means in self._means
            if steps and steps[0] <= report.step <= steps[-1]
        ]
        if len(others) < self._peers or not stopping_pays(history.startup):
            return False
        bar, own = median(others), reversed(history.curves.get(report.trial, []))
        return self._sign * report.value > bar and all(self._sign * r.value > bar for r in own)


class StoppingASHA:
    """Asynchronous successive halving, in the stopping variant (Klein et al., 2020).

    A trial passes a rung if it ranks in the top ``1 / eta`` of those that reached it, or if they
    are fewer than ``eta``. Its value at a rung is that of its first report there or beyond.
    """

    def __init__(self, problem: Problem, searcher: Searcher, eta: int = 3) -> None:
        require_reports(problem)
        self._sign, self._searcher, self._eta = problem.sign, searcher, eta
        self._rungs = rungs(problem, eta)[:-1]
        #: For each rung, the sorted losses of the finished trials.
        self._losses: list[list[float]] = [[] for _ in self._rungs]
        self._read = 0

    def suggest(self, history: History) -> Suggestion | None:
        return self._searcher.propose(history, history.problem.full_fidelity)

    def should_stop(self, history: History, report: Report) -> bool:
        level, own = bisect_right(self._rungs, report.step) - 1, history.curves.get(report.trial)
        # A trial that runs again after a kill is not judged twice at one rung.
        if level < 0 or (own and own[-1].step >= self._rungs[level]):
            return False
        if not stopping_pays(history.startup):
            return False
        self._catch_up(history)
        loss, finished = self._sign * report.value, self._losses[level]
        running = [
            self._sign * curve[bisect_left(curve, self._rungs[level], key=lambda r: r.step)].value
            for other in history.pending
            if (curve := history.curves.get(other)) and curve[-1].step >= self._rungs[level]
        ]
        count = len(finished) + len(running) + 1
        better = bisect_left(finished, loss) + sum(other < loss for other in running)
        return count >= self._eta and better >= count // self._eta

    def _catch_up(self, history: History) -> None:
        for result in history.results[self._read :]:
            steps, losses = finished_curve(history, result)
            for rung, found in zip(self._rungs, self._losses, strict=True):
                # An earlier result has no curve, so it counts only at the fidelity that it has.
                at = bisect_left(steps, rung)
                if at < len(steps) and (steps[at] == rung or not result.trial.imported):
                    insort(found, losses[at])
        self._read = len(history.results)
