"""Quality against wall-clock and against cost, and the fronts of several goals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bolab.analysis.columns import GOAL
from bolab.analysis.ranking import Standing
from bolab.analysis.statistics import finite, median
from bolab.analysis.traces import Cohort
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.report.figures.canvas import (
    Look,
    drawable,
    gap_axis,
    looks,
    mark_moment,
    metric_label,
    panels,
    say_empty,
    scale,
    shorten,
    spans_decades,
)
from bolab.report.tables import latex_text

_LABELS = {"cost": "cost, in full evaluations", "wall_seconds": "wall-clock time"}


def _draw(
    panel: Axes,
    cohort: Cohort,
    curves: pd.DataFrame,
    axis: str,
    styles: Mapping[str, Mapping[str, Any]],
) -> tuple[Array, Array]:
    """The median and the middle half of the seeds, and a marker where the median run ended.

    Gives the values that each axis must scale to; none for an axis that should stay linear.
    """
    regret = "regret" if cohort.metric == "value" else f"regret in {cohort.metric}"
    metric = regret if cohort.has_optimum else cohort.metric
    label = metric_label(metric, 1 if cohort.has_optimum else cohort.sign)
    panel.set(title=shorten(cohort.objective, 36), xlabel=_LABELS[axis], ylabel=label)
    rows = curves[(curves["axis"] == axis) & (curves["objective"] == cohort.objective)]
    names = (
        ["regret", "regret_low", "regret_high"] if cohort.has_optimum else ["median", "low", "high"]
    )
    if rows[names[0]].isna().all():
        say_empty(panel)
        return np.empty(0), np.empty(0)
    lines = {
        str(name): drawable(part[["x", *names]].to_numpy())
        for name, part in rows.groupby("optimizer", sort=False)
    }
    ends = {name: _end(cohort, name, axis) for name in lines}
    xs = np.concatenate([rows["x"], [x for x, _ in ends.values()]])
    ys = np.concatenate([rows[names].to_numpy().ravel(), [y for _, y in ends.values()]])
    ys = drawable(ys[np.isfinite(ys)])
    # A log axis has no place for a regret of zero, so that is drawn below the least other one.
    floor = ys[ys > 0].min() / 3 if cohort.has_optimum and (ys > 0).any() else -math.inf
    floor = floor if ys.max() > 60 * floor else -math.inf
    for name, line in lines.items():
        x, (middle, low, high) = line[:, 0], np.maximum(line[:, 1:], floor).T
        every = slice(len(x) // 8, None, len(x) // 4 + 1)
        steps: dict[str, Any] = {"drawstyle": "steps-post", "markevery": every, "label": name}
        (curve,) = panel.plot(x, middle, **steps, **styles[name])
        color, marker = curve.get_color(), curve.get_marker()
        panel.fill_between(x, low, high, step="post", color=color, alpha=0.14, linewidth=0)
        last = [x[-1], ends[name][0]], [middle[-1], max(ends[name][1], floor)]
        if x[-1] > ends[name][0]:  # a baseline ran on past its marker
            last = [last[0][1]] * 2, [last[1][1]] * 2
        end: dict[str, Any] = {"markersize": 1.4 * curve.get_markersize(), "markevery": [1]}
        panel.plot(*last, linestyle=":", linewidth=0.8, color=color, marker=marker, **end)
    if floor > ys.min():
        panel.axhline(floor, color="#666666", linewidth=0.6, linestyle="dotted")
        place = panel.get_yaxis_transform()
        panel.text(0.01, floor, "zero", va="bottom", size="small", transform=place)
    even = axis == "cost" and len({round(math.log2(x or 1)) for x, _ in ends.values()}) == 1
    return np.empty(0) if even else xs[xs > 0], np.maximum(ys, floor)


def _end(cohort: Cohort, name: str, axis: str) -> tuple[float, float]:
    traces = cohort.included[name].values()
    losses = np.array([trace.losses[-1] for trace in traces])
    shown = cohort.regrets(name, losses) if cohort.has_optimum else cohort.sign * losses
    return median([trace.end(axis) for trace in traces]), drawable(finite(median(shown)))


def progress(
    standings: Sequence[Standing], curves: pd.DataFrame, axis: str, looks: Mapping[str, Look]
) -> Figure:
    """A panel for each objective, with a line at the deadline or budget if curves go past it."""
    count = len(standings)
    across = count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4
    drawn = curves[curves["objective"].isin([s.cohort.objective for s in standings])]
    key = {name: looks[name] for name in drawn.loc[drawn["axis"] == axis, "optimizer"].unique()}
    figure, axes = panels(count, key, (4.8, 3.2) if count == 1 else (4.3, 2.9), across)
    styles = {name: vars(look) for name, look in key.items()}
    for panel, standing in zip(axes, standings, strict=True):
        cohort, verdict = standing.cohort, standing.verdict
        own = drawn[drawn["optimizer"].isin(cohort.included)]
        xs, ys = _draw(panel, cohort, own, axis, styles)
        if len(ys):
            _quality_axis(panel, cohort, ys, standing.samples)
            scale(panel, "x", xs, seconds=axis != "cost")
            moment = verdict.budget if axis == "cost" else verdict.deadline_seconds
            if moment and len(xs) and xs.min() <= moment < xs.max():
                mark_moment(panel, moment, "compared here")
    return figure


def _quality_axis(panel: Axes, cohort: Cohort, ys: Array, finals: Mapping[str, Array]) -> None:
    """Where poor first trials would squash the ends together, stretch it near the best value."""
    losses, ends = cohort.sign * ys, np.concatenate(list(finals.values()))
    near = np.median(drawable(ends)) - losses.min()
    if cohort.has_optimum or not 0 < 10 * near < np.ptp(losses):
        scale(panel, "y", ys)
    else:
        # A first trial that diverged may leave the panel, so that it does not flatten the rest.
        worst = max(float(np.quantile(losses, 0.85)), losses.min() + 10 * near)
        gap_axis(panel, cohort.sign, losses.min() - near, losses.min(), worst)


def on_users_axes(
    panel: Axes | None, cohort: Cohort, curves: pd.DataFrame, axis: str, optimizers: Iterable[str]
) -> Axes:
    """In the user's matplotlib style. Dashes and markers are ours unless that style cycles them."""
    if panel is None:
        from matplotlib import pyplot  # it starts a backend, which a report has no need of

        panel = pyplot.figure(layout="constrained").add_subplot()
    cycle, styles = rcParams["axes.prop_cycle"](), {}
    for name, look in looks(optimizers).items():
        styles[name] = vars(look) | next(cycle)
    before = len(panel.lines)
    xs, ys = _draw(panel, cohort, curves, axis, styles)
    panel.set(xscale="log" if spans_decades(xs) else "linear")
    panel.set(yscale="log" if spans_decades(ys) else "linear")
    panel.set_xlabel(_LABELS[axis] + ("" if axis == "cost" else " (s)"))
    if len(ys):
        ours = [line for line in panel.lines[before:] if line.get_label() in styles]
        named = list(dict.fromkeys([*panel.get_legend_handles_labels()[0], *ours]))
        texts = panel.legend(named, [str(line.get_label()) for line in named]).get_texts()
        for text in (*texts[len(named) - len(ours) :], panel.title, panel.yaxis.label):
            text.set_parse_math(False)  # a $ in a name is a dollar
            if text.get_usetex():
                text.set_text("\n".join(map(latex_text, text.get_text().splitlines())))
    return panel


def fronts(
    problem: Problem,
    title: str,
    points: Mapping[str, pd.DataFrame],
    looks: Mapping[str, Look],
) -> Figure:
    """A panel for each pair of goals. Of two goals, a look with a line is drawn as a staircase."""
    pairs = list(combinations(problem.goals, 2))
    if len(pairs) > 1:
        looks = {name: replace(look, linestyle="none") for name, look in looks.items()}
    key = {name: looks[name] for name in points}
    figure, axes = panels(len(pairs), key, across=1 if len(pairs) == 1 else 2)
    for panel, (across, up) in zip(axes, pairs, strict=True):
        columns = [GOAL + across.metric, GOAL + up.metric]
        values = {name: drawable(rows[columns].to_numpy(float)) for name, rows in points.items()}
        for name, xy in values.items():
            xy = xy[np.argsort(across.sign * xy[:, 0])]
            panel.plot(*xy.T, drawstyle="steps-post", linewidth=1.1, **vars(looks[name]))
        panel.set_xlabel(metric_label(across.metric, across.sign).replace("\n", " "))
        panel.set_ylabel(metric_label(up.metric, up.sign))
        for which, shown in zip("xy", np.vstack(list(values.values())).T, strict=True):
            scale(panel, which, shown)
    axes[0].set_title(title)
    return figure
