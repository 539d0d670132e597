"""The charts of one search: its trials, their curves, its front, and each parameter."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from bolab.core.parameters import Array, Choice
from bolab.core.problem import Goal
from bolab.core.records import Result
from bolab.core.space import Key
from bolab.report.figures.chart import (
    PALETTE,
    Axis,
    Chart,
    Mark,
    Style,
    count_axis,
    drawable,
    unit_axis,
    value_axis,
)
from bolab.report.search.summary import SearchSummary
from bolab.report.words import metric_label, shorten

if TYPE_CHECKING:
    from bolab.report.search.findings import Findings

#: In the order of drawing.
_DOTS = {
    "at a lower fidelity": Style(PALETTE[5], "v"),
    "breaks a limit": Style("#aaaaaa"),
    "earlier result": Style(PALETTE[1], "s"),
    "trial": Style(PALETTE[0]),
    "failed": Style(PALETTE[7], "x", 5),
    "off the scale": Style("#666666", "D"),
    "recommended": Style(PALETTE[3], "*", 10),
}
#: For each way that a curve ends, its line and the mark at its end.
_CURVES = {
    "stopped": (Style(PALETTE[5], "line", 0.8), Style(PALETTE[5], "s", 4.5)),
    "failed": (Style(PALETTE[7], "line", 0.8), _DOTS["failed"]),
    "complete": (Style(PALETTE[0], "line", 0.8), _DOTS["trial"]),
    "unfinished": (Style(PALETTE[2], "line", 1.6), Style(PALETTE[2], "v", 5)),
    "recommended": (Style(PALETTE[3], "line", 1.8), _DOTS["recommended"]),
}
#: The most dots of a kind in a chart, points on a curve, and parameters with a chart.
_MOST_DOTS, _MOST_POINTS, _MOST_PARAMETERS = 1000, 100, 12
#: A value is off the scale this many times as far from the best as three in four of them.
_FAR = 300


def charts(search: SearchSummary, findings: "Findings | None") -> dict[str, Chart]:
    """By the name that each has in ``plots/``."""
    problem, found = search.history.problem, {}
    if search.front:
        for place, pair in enumerate(combinations(problem.goals, 2), 1):
            found["front" if place == 1 else f"front_{place}"] = _front(search, *pair)
    if curves := _curves(search):
        found["curves"] = curves
    if any(result.outcome.value is not None for result in search.results):
        scatter = _Scatter(search)
        found["trials"] = scatter.in_order()
        ranked = [effect.parameter for effect in findings.effects] if findings else []
        for place, name in enumerate((ranked or list(problem.space.free))[:_MOST_PARAMETERS], 1):
            found[f"parameter_{place}"] = scatter.against(name, findings)
    return found


def _metric_axis(goal: Goal, values: Sequence[float], kept: float = math.nan) -> Axis:
    """It leaves out values that would flatten the rest, as a diverged one would, but ``kept``."""
    losses = goal.sign * drawable(np.array(values))
    gaps = losses - losses.min()
    usual = np.quantile(gaps, 0.75, method="higher")
    shown = (gaps <= _FAR * usual) | (usual == 0) | (losses == goal.sign * kept)
    return value_axis(metric_label(goal.metric, goal.sign), goal.sign * losses[shown], goal.sign)


def _few(count: int, most: int) -> Any:
    """Evenly spread indices, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


class _Scatter:
    """Every result as a dot at the height of its value."""

    def __init__(self, search: SearchSummary) -> None:
        self._search, self._problem = search, search.history.problem
        self._trials = np.array([result.trial.id for result in search.results])
        values = np.array([result.outcome.value for result in search.results], float)
        kept = search.answer.value if search.answer else math.nan
        self._axis = _metric_axis(self._problem.goals[0], values[~np.isnan(values)].tolist(), kept)
        heights = self._axis.place(values)
        self._kinds = np.array(list(map(self._kind, search.results, heights)))
        # Failures and values off the scale lie along the edge of the worst values.
        self._heights = np.nan_to_num(heights, nan=self._problem.sign > 0).clip(0, 1)

    def _kind(self, result: Result, height: float) -> str:
        trial, answer = result.trial, self._search.answer
        if result.outcome.value is None:  # one that is partly measured has no dot
            return "failed" if result.outcome.failed else ""
        rules = {
            "recommended": answer and trial.id == answer.trial and not self._search.front,
            "off the scale": not 0 <= height <= 1,
            "breaks a limit": self._problem.breaks_limit(result.outcome),
            "at a lower fidelity": self._problem.share(trial.fidelity) < 1,
            "earlier result": trial.imported,
        }
        return next((kind for kind, holds in rules.items() if holds), "trial")

    def _dots(self, x: Array) -> Iterator[Mark]:
        for kind, style in _DOTS.items():
            if len(rows := np.flatnonzero((self._kinds == kind) & ~np.isnan(x))):
                rows = rows[_few(len(rows), _MOST_DOTS)]
                yield Mark(kind, style, x[rows], self._heights[rows], self._trials[rows].tolist())

    def in_order(self) -> Chart:
        history, count = self._search.history, len(self._trials)
        axis = count_axis("trials, in the order that they ended", 0, count - 1)
        x = axis.place(np.arange(count))
        after = zip(history.results, history.incumbents, strict=True)
        best = np.array([b and b.value for result, b in after if not result.trial.advisory], float)
        marks = list(self._dots(x))
        if len(rows := np.flatnonzero(~np.isnan(best))):
            rows = rows[_few(len(rows), _MOST_DOTS)]
            heights = self._axis.place(best[rows]).clip(0, 1)
            steps = np.repeat(x[rows], 2)[1:], np.repeat(heights, 2)[:-1]
            marks.insert(0, Mark("best so far", Style("#000000", "line", 1.1), *steps))
        return Chart("Each trial, and the best so far", axis, self._axis, marks)

    def against(self, name: str, findings: "Findings | None") -> Chart:
        """With the model's slice through the answer."""
        parameter, marks = self._problem.space.free[name], []
        axis = unit_axis(name, parameter)
        if findings and (along := findings.slice(name)):
            # Far from the trials the line rises to their mean, which would look like an effect.
            has_line = findings.is_decided(name)
            x, band = axis.place(along.units)[None], self._axis.place(along.band).clip(0, 1)[None]
            if isinstance(parameter, Choice):  # nothing lies between its values, so each is a dash
                x = x.T + np.array([-0.3, 0.3]) / parameter.size
                band = np.repeat(band.T, 2, axis=2)
            for xs, (middle, low, high) in zip(x, band, strict=True):
                outline = np.append(xs, xs[::-1]), np.append(low, high[::-1])
                marks.append(Mark("the model's 95% band", Style(PALETTE[2], "band", 7), *outline))
                if has_line:
                    marks.append(Mark("its median", Style(PALETTE[2], "line", 1.4), xs, middle))
        tried = (result.trial.params for result in self._search.results)
        units = [parameter.encode(params[name]) if name in params else math.nan for params in tried]
        title = f"{shorten(self._problem.metric, 18)} against {shorten(name, 18)}"
        return Chart(title, axis, self._axis, [*marks, *self._dots(axis.place(units))])


def _curves(search: SearchSummary) -> Chart | None:
    """A line for each trial that reports, or else for each setting over its fidelities."""
    history, problem = search.history, search.history.problem
    if not (fidelity := problem.fidelity):
        return None
    ended = {result.trial.id: result for result in search.results}
    points: dict[int | Key, dict[float, float]] = defaultdict(dict)
    ends: dict[int | Key, tuple[int, str]] = {}
    for trial in [*(result.trial for result in search.results), *history.pending.values()]:
        line, end = trial.id if fidelity.reports else trial.key, "unfinished"
        points[line] |= {report.step: report.value for report in history.curves.get(trial.id, ())}
        if trial.id in ended and (value := ended[trial.id].outcome.value) is not None:
            points[line].setdefault(trial.fidelity or fidelity.high, value)
            end = "complete" if problem.share(trial.fidelity) >= 1 else "stopped"
            if end == "complete" and search.answer and search.answer.trial == trial.id:
                end = "recommended"
        elif trial.id in ended:
            end = "failed"
        ends[line] = trial.id, end
    if not (values := [value for curve in points.values() for value in curve.values()]):
        return None
    first = min(step for curve in points.values() for step in curve)
    across = count_axis(shorten(fidelity.name), min(first, fidelity.low), fidelity.high)
    up, lines, tips = _metric_axis(problem.goals[0], values), [], []
    for end, (line_style, tip_style) in _CURVES.items():
        for line in [line for line in points if points[line] and ends[line][1] == end][:_MOST_DOTS]:
            curve = np.array(sorted(points[line].items()))[_few(len(points[line]), _MOST_POINTS)]
            x, y = across.place(curve[:, 0]).clip(0, 1), up.place(curve[:, 1]).clip(0, 1)
            lines.append(Mark(end, line_style, x, y, ends[line][:1]))
            tips.append(Mark(end, tip_style, x[-1:], y[-1:], ends[line][:1]))
    return Chart("Each trial's curve, and where it ended", across, up, lines + tips)


def _front(search: SearchSummary, across: Goal, up: Goal) -> Chart:
    problem = search.history.problem
    on_front = {entry.trial: entry for entry in search.front}
    others = {
        result.trial.id: result.outcome
        for result in search.results
        if result.trial.id not in on_front
        and result.outcome.status == "ok"
        and result.trial.fidelity == search.front[0].fidelity
        and problem.is_feasible(result.outcome)
    }
    axes, places = [], []
    for goal in (across, up):
        values = [problem.measured(of, goal.metric) for of in (on_front | others).values()]
        axes.append(value_axis(metric_label(goal.metric, goal.sign), values, goal.sign))
        places.append(axes[-1].place(values))
    (x, y), size = places, len(on_front)
    marks = [
        Mark("other trials", Style("#aaaaaa", size=3), x[size:], y[size:], list(others)),
        Mark("the front", Style(PALETTE[0], size=5), x[:size], y[:size], list(on_front), True),
    ]
    return Chart("The front, with the number of each trial", axes[0], axes[1], marks)
