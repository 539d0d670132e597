"""Figures that compare optimisers: progress, fronts, leaders, predictions, overhead and ranks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bolab.analysis.break_even import NOBODY, TIE, LeaderMap
from bolab.analysis.columns import GOAL
from bolab.analysis.ranking import Standing
from bolab.analysis.statistics import finite, median
from bolab.analysis.traces import Cohort
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.report.figures.canvas import Look, looks, panels, say_empty, scale, set_scale
from bolab.report.figures.chart import drawable, gap_ticks, spans_decades
from bolab.report.tables import latex_text
from bolab.report.words import counted, metric_label, shorten

_LABELS = {"cost": "cost, in full evaluations", "wall_seconds": "wall-clock time"}
_MOMENT: dict[str, Any] = {"color": "#444444", "linewidth": 0.8}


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
    panel.set(title=shorten(cohort.title, 36), xlabel=_LABELS[axis], ylabel=label)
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
    shade = min(0.14, 0.55 / len(lines))  # many bands on top of each other would hide the curves
    for name, line in lines.items():
        x, (middle, low, high) = line[:, 0], np.maximum(line[:, 1:], floor).T
        every = slice(len(x) // 8, None, len(x) // 4 + 1)
        steps: dict[str, Any] = {"drawstyle": "steps-post", "markevery": every, "label": name}
        (curve,) = panel.plot(x, middle, **steps, **styles[name])
        color, marker = curve.get_color(), curve.get_marker()
        panel.fill_between(x, low, high, step="post", color=color, alpha=shade, linewidth=0)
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
    visible = drawn.loc[(drawn["axis"] == axis) & drawn["median"].notna(), "optimizer"]
    key = {name: looks[name] for name in visible.unique()}
    styles = {name: vars(look) for name, look in looks.items()}
    moments = [_moment(standing, drawn, axis) for standing in standings]
    marks = key | ({"compared here": Line2D([], [], **_MOMENT)} if any(moments) else {})
    figure, axes = panels(count, marks, (4.8, 3.2) if count == 1 else (4.3, 2.9), across)
    for panel, standing, moment in zip(axes, standings, moments, strict=True):
        cohort = standing.cohort
        own = drawn[drawn["optimizer"].isin(cohort.included)]
        xs, ys = _draw(panel, cohort, own, axis, styles)
        if len(ys):
            finals = cohort.sign * np.concatenate(list(standing.samples.values()))
            _quality_axis(panel, cohort.sign, ys, ys[:0] if cohort.has_optimum else finals)
            scale(panel, "x", xs, seconds=axis != "cost")
            if moment:
                panel.axvline(moment, **_MOMENT)
    return figure


def _moment(standing: Standing, curves: pd.DataFrame, axis: str) -> float | None:
    """The budget or the deadline of the comparison, if it lies within the curves."""
    verdict = standing.verdict
    x = curves.loc[(curves["objective"] == verdict.objective) & (curves["axis"] == axis), "x"]
    moment = verdict.budget if axis == "cost" else verdict.deadline_seconds
    return moment if moment and x.min() <= moment < x.max() else None


def _quality_axis(panel: Axes, sign: int, ys: Array, typical: Array) -> None:
    """A y axis for ``ys``, stretched near the best if the worst would squash the typical ones.

    It is then spaced by the logarithm of the gap to just beyond the best, and the worst 15% may
    leave the panel, as a diverged trial would.
    """
    losses = sign * ys
    best = losses.min()
    near = np.median(sign * drawable(typical)) - best if len(typical) else 0.0
    if not 0 < 10 * near < np.ptp(losses):
        scale(panel, "y", ys)
        return
    origin, worst = best - near, max(float(np.quantile(losses, 0.85)), best + 10 * near)

    def forward(values: Any) -> Any:
        return sign * np.log(np.maximum(sign * values - origin, near / 2))

    panel.set_yscale("function", functions=(forward, lambda y: sign * (origin + np.exp(sign * y))))
    panel.set_ylim(*np.sort(sign * (origin + np.array([0.8 * near, 1.3 * (worst - origin)]))))
    ticks = gap_ticks(sign, origin, best, worst)
    panel.set_yticks(list(ticks), list(ticks.values()))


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
    # Over fewer decades, matplotlib would label the minor ticks too, on top of each other.
    panel.set(xscale="log" if spans_decades(xs, 100) else "linear")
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


_LEVEL, _EMPTY, _PALE = "#bbbbbb", "#ffffff", 0.3
_HERE: dict[str, Any] = {"marker": "*", "ms": 12, "c": "white", "mec": "black", "ls": ""}


def leaders(standing: Standing, found: LeaderMap, looks: Mapping[str, Look]) -> Figure:
    # The two negative codes of the map count from the end of this list.
    names = [*found.optimizers, "a tie", "no result yet"]
    every = [*(looks[name] for name in found.optimizers), Look(_LEVEL), Look(_EMPTY)]
    present = [code for code in np.unique(found.leaders) if code != NOBODY]
    dot: dict[str, Any] = {"linestyle": "none", "markeredgecolor": "black", "markeredgewidth": 0.6}
    marks: dict[int, Any] = {
        i: dot | {"color": every[i].color, "marker": every[i].marker or "o"} for i in present
    }
    key = {names[i]: Line2D([], [], **marks[i]) for i in sorted(present, key=lambda i: i < 0)}
    if asked := standing.eval_time and standing.deadline:
        key["this report"] = Line2D([], [], **_HERE)
    figure, (panel,) = panels(1, key)
    if asked:
        panel.plot(*np.array([standing.eval_time, standing.deadline]), zorder=4, **_HERE)
    rgb = np.array([to_rgb(look.color) for look in every])[found.leaders]
    rgb = np.where(found.significant[..., None], rgb, 1 - _PALE * (1 - rgb))
    edges = [
        v[0] * (v[1] / v[0]) ** (np.arange(len(v) + 1) - 0.5)
        for v in (found.eval_times, found.deadlines)
    ]
    panel.pcolormesh(*edges, rgb.swapaxes(0, 1), rasterized=True)
    for code in set(present) - {TIE}:  # each region carries its leader's marker, for print in grey
        across, up = np.nonzero(found.leaders[2::5, 2::5] == code)
        panel.plot(found.eval_times[2::5][across], found.deadlines[2::5][up], ms=3, **marks[code])
    panel.set(title=f"Leader on {shorten(standing.cohort.title, 26)}", ylabel="deadline")
    panel.set(xlabel="evaluation time (pale: ahead, but no winner)")
    panel.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    set_scale(panel, "x", "log", seconds=True)
    set_scale(panel, "y", "log", seconds=True)
    notes: dict[str, Any] = {"size": 8, "color": "#444444", "transform": panel.transAxes}
    panel.text(0.98, 0.03, "no result yet", ha="right", **notes)
    return figure


def calibration(
    objective: str, metric: str, made: pd.DataFrame, looks: Mapping[str, Look]
) -> Figure:
    made = made.assign(**{name: drawable(made[name]) for name in ("value", "predicted")})
    groups = {str(name): rows for name, rows in made.groupby("optimizer", sort=False)}
    key = {
        f"{name}: {rows['inside'].mean():.0%} in band": replace(looks[name], linestyle="none")
        for name, rows in groups.items()
    }
    figure, (panel,) = panels(1, key)
    ends = np.array([made["value"].min(), made["value"].max()])
    # On a log axis, a prediction far below every result is drawn at the edge.
    edge = ends[0] / 2 if spans_decades(ends) else None
    for name, rows in groups.items():
        few = rows.iloc[:: math.ceil(len(rows) / 600)]
        look = vars(replace(looks[name], linestyle="none"))
        for dots, size, fill in (
            (few[few["inside"]], 2.5, "full"),
            (few[~few["inside"]], 4, "none"),
        ):
            x, y = dots["predicted"].clip(lower=edge), dots["value"]
            panel.plot(x, y, alpha=0.6, markersize=size, fillstyle=fill, **look)
    panel.plot(ends, ends, color="#666666", linewidth=0.8)
    panel.set(
        title=f"Predictions on {shorten(objective, 22)}", ylabel=f"observed {shorten(metric, 24)}"
    )
    panel.set(xlabel="predicted (hollow: outside its 95% band)")
    scale(panel, "x", ends)
    scale(panel, "y", ends)
    return figure


def _lines(
    rows: pd.DataFrame, x: str, y: str, looks: Mapping[str, Look], **style: Any
) -> tuple[Figure, Axes]:
    """One panel, with each optimiser's line through its rows."""
    lines = {str(name): line for name, line in rows.groupby("optimizer", sort=False)}
    key = {name: look for name, look in looks.items() if name in lines}
    figure, (panel,) = panels(1, key)
    for name, look in key.items():
        panel.plot(lines[name][x], lines[name][y], **style, **vars(look))
    return figure, panel


def overhead(trials: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """The mean time of a suggestion, in bins of observations that widen as they grow."""
    own = trials.loc[
        ~trials["imported"] & trials["overhead_seconds"].notna(),
        ["optimizer", "observations", "overhead_seconds"],
    ]
    # Even widths, so that a model that is refitted at every second step does not zigzag.
    edges = np.unique(np.geomspace(1, 1e7, 90).round()) * 2
    bins = own.groupby(["optimizer", np.searchsorted(edges, own["observations"], side="right")])
    # A median would hide an optimiser that does all its work at every eighth step, as SMAC does.
    points = bins.mean().reset_index(level=0)
    figure, panel = _lines(points, "observations", "overhead_seconds", looks, ms=3.5)
    panel.set(title="Overhead", xlabel="observations so far", ylabel="mean time per suggestion")
    if points.empty:
        say_empty(panel)
        return figure
    counts = points["observations"]
    scale(panel, "x", counts[counts > 0] if counts.max() > 200 else [])
    scale(panel, "y", points["overhead_seconds"], seconds=True)
    return figure


def ranks(table: pd.DataFrame, axis: str, timed: bool, looks: Mapping[str, Look]) -> Figure:
    rows = table[table["axis"] == axis]
    figure, panel = _lines(rows, "share", "mean_rank", looks, markevery=slice(7, None, 8))
    clock = "deadline" if timed else "time until the first run ended"
    count = rows["optimizer"].nunique()
    panel.set(title=f"Mean rank on {counted(rows['objectives'].max(), 'objective')}")
    panel.set(xlabel=f"share of the {'budget' if axis == 'cost' else clock}")
    panel.set(ylabel="mean rank\n(lower is better)", ylim=(1.04 * count, 1 - 0.04 * count))
    set_scale(panel, "x", "linear")
    set_scale(panel, "y", "linear")
    panel.xaxis.set_major_formatter("{x:.0%}")
    return figure


def _shares(
    rows: pd.DataFrame, x: str, y: str, looks: Mapping[str, Look], title: str, **labels: str
) -> Figure:
    """For each optimiser, a share that grows in steps."""
    figure, panel = _lines(rows, x, y, looks, drawstyle="steps-post", markevery=0.2)
    panel.set(title=f"{title} on {counted(rows['objectives'].max(), 'objective')}", **labels)
    panel.set_ylim(np.array([-0.02, 1.05]) * max(rows[y].max(), 0.1))
    set_scale(panel, "y", "linear")
    panel.locator_params("y", nbins=6)
    panel.yaxis.set_major_formatter("{x:.0%}")
    if spans_decades(rows[x], 3):
        set_scale(panel, "x", "log")
    return figure


def ecdf(table: pd.DataFrame, one_budget: bool, looks: Mapping[str, Look]) -> Figure:
    x, across = ("cost", _LABELS["cost"]) if one_budget else ("share", "share of the budget")
    labels = {"xlabel": across, "ylabel": "share of targets reached"}
    return _shares(table, x, "reached", looks, "Targets reached", **labels)


def profile(table: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    # Each line goes on past the last step, so that its final level can be seen.
    ends = table.groupby("optimizer", sort=False).tail(1)
    rows = pd.concat([table, ends.assign(factor=ends["factor"] * 1.2)])
    labels = {"xlabel": "cost over the least of any optimiser", "ylabel": "share of runs solved"}
    return _shares(rows, "factor", "solved", looks, "Performance profile", **labels)


def critical_difference(overall: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """Each mean rank, on a bar as long as Nemenyi's critical difference (Koning et al. 2005)."""
    reach, count = overall["critical_difference"].iloc[0], len(overall)
    labels = [shorten(name, 30) for name in overall["optimizer"]]
    friedman = "" if math.isnan(p := overall["friedman_p"].iloc[0]) else f"; Friedman's p = {p:.2g}"
    key = {f"critical difference: {reach:.2f}{friedman}": Line2D([], [], color="#444444")}
    figure, (panel,) = panels(1, key, (4.8, max(1.2 + 0.24 * count, 2.2)), row_labels=labels)
    for row, (name, mean) in enumerate(
        zip(overall["optimizer"], overall["mean_rank"], strict=True)
    ):
        look = vars(replace(looks[name], linestyle="solid"))
        panel.plot(mean + reach * np.array([-0.5, 0, 0.5]), [row] * 3, markevery=[1], **look)
    panel.set_xticks(range(1, count + 1, 1 + count // 12))
    panel.set(title=f"Mean rank on {counted(overall['objectives'].iloc[0], 'objective')}")
    panel.set(xlabel="mean rank (lower is better)")
    return figure
