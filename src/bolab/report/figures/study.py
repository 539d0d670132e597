"""Figures that compare optimisers: leaders, predictions, overhead and ranks."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bolab.analysis.break_even import NOBODY, TIE, LeaderMap
from bolab.report.figures.canvas import (
    Look,
    drawable,
    linear_axis,
    log_axis,
    new_figure,
    panels,
    say_empty,
    scale,
    shorten,
    spans_decades,
)
from bolab.report.wording import counted, duration

_LEVEL, _EMPTY, _PALE = "#bbbbbb", "#ffffff", 0.3


def leaders(objective: str, found: LeaderMap, looks: Mapping[str, Look]) -> Figure:
    # The two negative codes of the map count from the end of this list.
    names = [*found.optimizers, "level", "no result yet"]
    every = [*(looks[name] for name in found.optimizers), Look(_LEVEL), Look(_EMPTY)]
    present = [code for code in np.unique(found.leaders) if code != NOBODY]
    dot: dict[str, Any] = {"linestyle": "none", "markeredgecolor": "black", "markeredgewidth": 0.6}
    marks: dict[int, Any] = {
        i: dot | {"color": every[i].color, "marker": every[i].marker or "o"} for i in present
    }
    figure, (panel,) = panels(1, {names[i]: Line2D([], [], **marks[i]) for i in present})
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
    panel.set(title=f"Leader on {shorten(objective, 26)}", ylabel="deadline")
    panel.set(xlabel="time an evaluation (pale: ahead, but cannot tell)")
    panel.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    log_axis(panel, "x", duration)
    log_axis(panel, "y", duration)
    notes: dict[str, Any] = {"size": 8, "color": "#444444", "transform": panel.transAxes}
    panel.text(0.98, 0.03, "no result yet", ha="right", **notes)
    return figure


def calibration(objective: str, made: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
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
        for inside, fill in ((True, "full"), (False, "none")):
            dots, look = few[few["inside"] == inside], replace(looks[name], linestyle="none")
            style: Any = vars(look) | {
                "alpha": 0.6,
                "markersize": 2.5 if inside else 4,
                "fillstyle": fill,
            }
            panel.plot(dots["predicted"].clip(lower=edge), dots["value"], **style)
    panel.plot(ends, ends, color="#666666", linewidth=0.8)
    panel.set(title=f"Predictions on {shorten(objective, 22)}", ylabel="observed")
    panel.set(xlabel="predicted (hollow: outside its 95% band)")
    scale(panel, "x", ends)
    scale(panel, "y", ends)
    return figure


def overhead(trials: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """The mean time of a suggestion, in bins of observations that widen as they grow."""
    own = trials.loc[
        (trials["cost"] > 0) & trials["overhead_seconds"].notna(),
        ["optimizer", "observations", "overhead_seconds"],
    ]
    # Even widths, so that a model that is refitted at every second step does not zigzag.
    edges = np.unique(np.geomspace(1, 1e7, 90).round()) * 2
    bins = own.groupby(["optimizer", np.searchsorted(edges, own["observations"], side="right")])
    # A median would hide an optimiser that does all its work at every eighth step, as SMAC does.
    points = bins.mean().reset_index(level=0)
    key = {name: look for name, look in looks.items() if name in set(points["optimizer"])}
    figure, (panel,) = panels(1, key)
    panel.set(title="Overhead", xlabel="observations so far", ylabel="mean time a suggestion")
    if points.empty:
        say_empty(panel)
        return figure
    for name, look in key.items():
        line = points[points["optimizer"] == name]
        panel.plot(line["observations"], line["overhead_seconds"], ms=3.5, **vars(look))
    counts = points["observations"]
    scale(panel, "x", counts[counts > 0] if counts.max() > 200 else [])
    scale(panel, "y", points["overhead_seconds"], seconds=True)
    return figure


def ranks(table: pd.DataFrame, axis: str, timed: bool, looks: Mapping[str, Look]) -> Figure:
    rows = table[table["axis"] == axis]
    key = {name: looks[name] for name in rows["optimizer"].unique()}
    figure, (panel,) = panels(1, key)
    for name, look in key.items():
        line = rows[rows["optimizer"] == name]
        panel.plot(line["share"], line["mean_rank"], markevery=slice(7, None, 8), **vars(look))
    spent = "budget" if axis == "cost" else "deadline" if timed else "time for which all ran"
    panel.set(title=f"Rank on {counted(rows['objectives'].max(), 'objective')}")
    panel.set(
        xlabel=f"share of the {spent}",
        ylabel="mean rank\n(lower is better)",
        ylim=(len(key) + 0.1, 0.9),
    )
    linear_axis(panel, "x", "{:.0%}".format)
    linear_axis(panel, "y")
    return figure


def critical_difference(overall: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """Demšar's diagram on its side: a bar joins optimisers that the test cannot tell apart."""
    means, reach = overall["mean_rank"].to_numpy(), overall["critical_difference"].iloc[0]
    count = len(means)
    figure = new_figure(4.8, 1.3 + 0.3 * count, layout="constrained")
    panel = figure.add_subplot()
    names = overall["optimizer"].tolist()
    panel.scatter(means, range(count), color=[looks[name].color for name in names], zorder=3)
    lasts = np.searchsorted(means, means + reach, side="right") - 1
    groups = [(i, last) for i, last in enumerate(lasts) if last > max(i, *lasts[:i], 0)]
    for place, (first, last) in enumerate(groups):
        x = count + 0.15 + 0.04 * count * place
        panel.plot([x, x], [first, last], color="black", linewidth=3)
    panel.set_yticks(range(count), [shorten(name, 30) for name in names])
    panel.set_xticks(range(1, count + 1, 1 + count // 12))
    panel.set(ylim=(count - 0.5, -0.5), xlim=(0.8, count + 0.3 + 0.04 * count * len(groups)))
    panel.set_xlabel(f"mean rank; bars join those within {reach:.2f}")
    over = counted(overall["objectives"].iloc[0], "objective")
    figure.suptitle(f"Critical difference on {over}", size=10.5)
    return figure
