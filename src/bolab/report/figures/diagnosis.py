"""For one objective: the map of the winner, and predictions against what was observed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bolab.analysis.verdict import NOBODY, WinnerMap
from bolab.report.figures.canvas import drawable, log_axis, panels, scale, shorten, spans_decades
from bolab.report.style import Look
from bolab.report.wording import duration

_LEVEL, _EMPTY, _PALE = "#bbbbbb", "#ffffff", 0.3


def winners(objective: str, found: WinnerMap, looks: Mapping[str, Look]) -> Figure:
    # The two negative codes of the map count from the end of this list.
    names = [*found.optimizers, "level", "no result yet"]
    colors = [*(looks[name].color for name in found.optimizers), _LEVEL, _EMPTY]
    key = {names[i]: Patch(color=colors[i]) for i in np.unique(found.winners) if i != NOBODY}
    figure, (panel,) = panels(1, key)
    rgb = np.array([to_rgb(color) for color in colors])[found.winners]
    rgb = np.where(found.observed[..., None], rgb, 1 - _PALE * (1 - rgb))
    edges = [
        v[0] * (v[1] / v[0]) ** (np.arange(len(v) + 1) - 0.5)
        for v in (found.eval_times, found.deadlines)
    ]
    panel.pcolormesh(*edges, rgb.swapaxes(0, 1), rasterized=True)
    # Paleness alone could be taken for another optimiser's colour.
    unseen = (~found.observed & (found.winners != NOBODY)).T
    axes = found.eval_times, found.deadlines
    panel.contourf(*axes, unseen, [0.5, 1.5], hatches=["//"], colors="none").set_edgecolor("white")
    panel.set(title=f"Leader on {shorten(objective, 26)}", xlabel="time an evaluation")
    panel.set(ylabel="deadline", xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    log_axis(panel, "x", duration)
    log_axis(panel, "y", duration)
    notes: dict[str, Any] = {"size": 8, "color": "#444444", "transform": panel.transAxes}
    panel.text(0.02, 0.97, "hatched: a rival's budget ran out", va="top", **notes)
    panel.text(0.98, 0.03, "no result yet", ha="right", **notes)
    return figure


def calibration(objective: str, made: pd.DataFrame, looks: Mapping[str, Look]) -> Figure:
    made = made.assign(**{name: drawable(made[name]) for name in ("value", "predicted")})
    groups = {str(name): rows for name, rows in made.groupby("optimizer", sort=False)}
    key = {f"{n}: {rows['inside'].mean():.0%} in band": looks[n] for n, rows in groups.items()}
    figure, (panel,) = panels(1, key)
    ends = np.array([made["value"].min(), made["value"].max()])
    # On a log axis, a prediction far below every result is drawn at the edge.
    edge = ends[0] / 2 if spans_decades(ends) else None
    for name, rows in groups.items():
        few = rows.iloc[:: math.ceil(len(rows) / 600)]
        for inside, marker in ((True, "."), (False, "x")):
            dots = few[few["inside"] == inside]
            style: dict[str, Any] = {"color": looks[name].color, "alpha": 0.6, "markersize": 4}
            panel.plot(dots["predicted"].clip(lower=edge), dots["value"], marker, **style)
    panel.plot(ends, ends, color="#666666", linewidth=0.8)
    panel.set(title=f"Predictions on {shorten(objective, 22)}", ylabel="observed")
    panel.set(xlabel="predicted; a cross fell outside its 95% band")
    scale(panel, "x", ends)
    scale(panel, "y", ends)
    return figure
