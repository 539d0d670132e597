"""Quality against wall-clock and against cost."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bolab.analysis.statistics import finite, median
from bolab.analysis.traces import Cohort
from bolab.report.figures.canvas import (
    PALETTE,
    Look,
    drawable,
    linear_axis,
    metric_label,
    panels,
    say_empty,
    scale,
    shorten,
)

_LABELS = {"cost": "cost, in full evaluations", "wall_seconds": "wall-clock time"}


def _draw(
    panel: Axes, cohort: Cohort, curves: pd.DataFrame, axis: str, looks: Mapping[str, Look]
) -> None:
    """The median and the middle half of the seeds; a dot where the median run ended."""
    panel.set(title=shorten(cohort.objective, 36), xlabel=_LABELS[axis])
    rows = curves[curves["axis"] == axis]
    names = (
        ["regret", "regret_low", "regret_high"] if cohort.has_optimum else ["median", "low", "high"]
    )
    if rows[names[0]].isna().all():
        say_empty(panel)
        return
    lines = {
        str(name): drawable(part[["x", *names]].to_numpy())
        for name, part in rows.groupby("optimizer")
    }
    ends = {name: _end(cohort, name, axis) for name in lines}
    xs = np.concatenate([rows["x"], [x for x, _ in ends.values()]])
    ys = np.concatenate([rows[names].to_numpy().ravel(), [y for _, y in ends.values()]])
    ys = drawable(ys[np.isfinite(ys)])
    # A log axis has no place for a regret of zero, so that is drawn below the least other one.
    floor = ys[ys > 0].min() / 3 if cohort.has_optimum and (ys > 0).any() else -math.inf
    floor = floor if ys.max() > 60 * floor else -math.inf
    for name, line in lines.items():
        x, (middle, low, high), look = line[:, 0], np.maximum(line[:, 1:], floor).T, looks[name]
        panel.fill_between(x, low, high, step="post", color=look.color, alpha=0.14, linewidth=0)
        panel.plot(x, middle, drawstyle="steps-post", **vars(look))
        last = [x[-1], ends[name][0]], [middle[-1], max(ends[name][1], floor)]
        panel.plot(*last, "o:", markevery=[1], color=look.color, markersize=4.5, linewidth=0.8)
    scale(panel, "y", np.maximum(ys, floor))
    if floor > ys.min():
        panel.axhline(floor, color="#666666", linewidth=0.6, linestyle="dotted")
        panel.text(0.01, floor, "zero", va="bottom", size=8, transform=panel.get_yaxis_transform())
    if axis == "cost" and len({round(math.log2(x or 1)) for x, _ in ends.values()}) == 1:
        linear_axis(panel, "x")
    else:
        scale(panel, "x", xs[xs > 0], seconds=axis != "cost")
    panel.set_ylabel("regret" if cohort.has_optimum else metric_label(cohort.metric, cohort.sign))


def _end(cohort: Cohort, name: str, axis: str) -> tuple[float, float]:
    traces = cohort.included[name].values()
    losses = np.array([trace.losses[-1] for trace in traces])
    shown = cohort.regrets(name, losses) if cohort.has_optimum else cohort.sign * losses
    return median([trace.end(axis) for trace in traces]), drawable(finite(median(shown)))


def progress(
    cohorts: Sequence[Cohort], curves: pd.DataFrame, axis: str, looks: Mapping[str, Look]
) -> Figure:
    """A panel for each objective."""
    count = len(cohorts)
    across = count if count < 4 else 2 if count == 4 else 3 if count < 10 else 4
    key = {name: looks[name] for cohort in cohorts for name in cohort.included}
    figure, axes = panels(count, key, (4.8, 3.2) if count == 1 else (4.3, 2.9), across)
    for panel, cohort in zip(axes, cohorts, strict=True):
        _draw(panel, cohort, curves[curves["objective"] == cohort.objective], axis, looks)
    return figure


def search(cohort: Cohort, trials: pd.DataFrame) -> Figure:
    """One run: every value, and the best so far."""
    full = trials["fidelity"].isna() | (trials["fidelity"] == trials["fidelity"].max())
    earlier = trials["cost"] == 0
    trials = trials.assign(**{name: drawable(trials[name]) for name in ("value", "best_value")})
    kinds = {
        "trial": (full & ~earlier, PALETTE[0]),
        "at a lower fidelity": (~full & ~earlier, PALETTE[5]),
        "earlier result": (earlier, PALETTE[1]),
    }
    dots: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linestyle": "none"}
    shown = {name: kind for name, kind in kinds.items() if kind[0].any()}
    key = {name: Line2D([], [], color=color, **dots) for name, (_, color) in shown.items()}
    figure, (panel,) = panels(1, key | {"best so far": Look("#000000", "solid")})
    panel.set(
        title=shorten(cohort.objective, 36),
        xlabel="step",
        ylabel=metric_label(cohort.metric, cohort.sign),
    )
    if trials["value"].isna().all():
        say_empty(panel)
        return figure
    for chosen, color in shown.values():
        rows = trials.loc[chosen, ["step", "value"]]
        rows = rows.iloc[:: math.ceil(len(rows) / 5000)]
        panel.plot(rows["step"], rows["value"], color=color, **dots)
    panel.plot(trials["step"], trials["best_value"], drawstyle="steps-post", color="k", lw=1.2)
    scale(panel, "y", trials["value"])
    panel.locator_params(axis="x", integer=True, nbins=6)
    return figure
