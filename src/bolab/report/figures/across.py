"""Figures of a whole study: overhead, ranks over time, and the critical difference."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bolab.report.figures.canvas import linear_axis, panels, say_empty, scale, shorten
from bolab.report.style import Look, new_figure
from bolab.report.wording import counted


def overhead(trials: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    """The mean time of a suggestion, in bins of observations that widen as they grow."""
    own = trials.loc[trials["cost"] > 0, ["optimizer", "observations", "overhead_seconds"]]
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
        panel.plot(line["observations"], line["overhead_seconds"], marker=".", **vars(look))
    counts = points["observations"]
    scale(panel, "x", counts[counts > 0] if counts.max() > 200 else [])
    scale(panel, "y", points["overhead_seconds"], seconds=True)
    return figure


def ranks(table: pd.DataFrame, axis: str, looks: Mapping[str, Look]) -> Figure:
    rows = table[table["axis"] == axis]
    key = {name: looks[name] for name in rows["optimizer"].unique()}
    figure, (panel,) = panels(1, key)
    for name, look in key.items():
        line = rows[rows["optimizer"] == name]
        panel.plot(line["share"], line["mean_rank"], **vars(look))
    spent = "budget" if axis == "cost" else "time for which all optimisers ran"
    panel.set(title=f"Rank on {counted(rows['objectives'].max(), 'objective')}")
    panel.set(xlabel=f"share of the {spent}", ylabel="mean rank", ylim=(len(key) + 0.1, 0.9))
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
    figure.suptitle(f"Critical difference on {over}", size=10, weight="bold")
    return figure
