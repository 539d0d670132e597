"""Figures of a single search: its trials, the score against each parameter, and its front."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bolab.analysis.columns import GOAL
from bolab.analysis.ranking import CANNOT_TELL
from bolab.analysis.surrogate import MATTERS, ResponseSurface, settings
from bolab.core.parameters import Array
from bolab.core.space import Params
from bolab.report.figures import canvas, study
from bolab.report.figures.canvas import PALETTE, Look, drawable, metric_label, panels, shorten
from bolab.report.search import Search
from bolab.report.sentences import share

_DOT: dict[str, Any] = {"linestyle": "none", "markersize": 3.5}
_MARKS: dict[str, dict[str, Any]] = {
    "trial": _DOT | {"color": PALETTE[0], "marker": "o"},
    "at a lower fidelity": _DOT | {"color": PALETTE[5], "marker": "v"},
    "earlier result": _DOT | {"color": PALETTE[1], "marker": "s"},
    "breaks a limit": _DOT | {"color": "#888888", "marker": "o", "fillstyle": "none"},
    "failed": _DOT | {"color": PALETTE[7], "marker": "x", "markersize": 5, "clip_on": False},
    "off the scale": _DOT
    | {"color": PALETTE[0], "marker": "D", "fillstyle": "none", "clip_on": False},
    "recommended": _DOT | {"color": PALETTE[3], "marker": "*", "markersize": 10, "zorder": 4},
    "best so far": {"color": "black", "linewidth": 1.2, "drawstyle": "steps-post"},
    "model": {"color": PALETTE[2], "linewidth": 1.4},
}
_MOST_DOTS = 2000
#: A value is off the scale this many times as far from the best as three in four of them.
_FAR = 300


def _is_far(search: Search) -> Any:
    """Which values are so much worse than the rest that they would flatten them, as if diverged."""
    losses = search.problem.sign * drawable(search.values["value"].to_numpy())
    if not len(losses):
        return np.zeros(0, bool)
    gaps = losses - losses.min()
    usual = np.quantile(gaps, 0.75, method="higher")
    answer = search.values["trial"].isin([search.recommended]).to_numpy()
    return (gaps > _FAR * usual) & (usual > 0) & ~answer


def _kinds(search: Search) -> dict[str, Any]:
    """For each mark, which of the search's trials have it."""
    rows = search.trials
    valued = rows.index.isin(search.values.index)
    rules = {
        "failed": rows["value"].isna() & ~rows["imported"],
        "off the scale": rows.index.isin(search.values.index[_is_far(search)]),
        "breaks a limit": valued & ~rows.get("feasible", rows["value"].notna()),
        "at a lower fidelity": valued & (rows["fidelity"] < (search.problem.full_fidelity or 0)),
        "earlier result": valued & rows["imported"],
        "trial": valued,
    }
    first = np.select([np.asarray(rule, bool) for rule in rules.values()], list(rules), "")
    kinds = {name: first == name for name in _MARKS}
    kinds["recommended"] = rows["trial"].isin([search.recommended]).to_numpy()
    return kinds


def _scatter(search: Search, x: Array, lines: list[str], height: float) -> tuple[Figure, Axes]:
    problem, shown = search.problem, ~np.isnan(x)  # an inactive parameter has no place
    kinds = {name: rows & shown for name, rows in _kinds(search).items() if (rows & shown).any()}
    key = {name: Line2D([], [], **_MARKS[name]) for name in (*kinds, *lines)}
    figure, (panel,) = panels(1, key, (4.8, height))
    panel.set_ylabel(metric_label(problem.metric, problem.sign))
    values = drawable(search.trials["value"].to_numpy())
    for name, chosen in kinds.items():
        few = np.flatnonzero(chosen)[:: math.ceil(chosen.sum() / _MOST_DOTS)]
        if name in ("failed", "off the scale"):  # along the edge of the worst values
            edge = np.full(len(few), problem.sign > 0)
            panel.plot(x[few], edge, transform=panel.get_xaxis_transform(), **_MARKS[name])
        else:
            panel.plot(x[few], values[few], **_MARKS[name])
    return figure, panel


def _value_axis(panel: Axes, search: Search) -> None:
    values = drawable(search.values["value"].to_numpy())[~_is_far(search)]
    study.quality_axis(panel, search.problem.sign, values, values)
    panel.set_ylim(panel.get_ylim())  # what is drawn later must not flatten the trials


def trials(search: Search) -> Figure:
    """Every value in the order that they came, and the best so far."""
    rows = search.trials
    figure, panel = _scatter(search, rows["step"].to_numpy(), ["best so far"], 3.2)
    panel.set(
        title=f"Trials of {shorten(search.run.objective, 26)}",
        xlabel="trials, in the order that they ended",
    )
    if search.values.empty:
        canvas.say_empty(panel)
        return figure
    _value_axis(panel, search)
    panel.plot(rows["step"], drawable(rows["best_value"]), **_MARKS["best so far"])
    panel.locator_params(axis="x", integer=True, nbins=6)
    return figure


def parameter(search: Search, name: str) -> Figure:
    """Every trial against one parameter, and the model with the others held at the answer."""
    declared, surface = search.problem.space.free[name], search.surface
    tried = settings(search.problem, search.trials)
    x = canvas.places(declared, [params.get(name, pd.NA) for params in tried])
    figure, panel = _scatter(search, x, ["model"] if surface else [], 2.7)
    effect = next(e for e in surface.effects if e.parameter == name) if surface else None
    verdict = effect.verdict if effect else CANNOT_TELL
    if effect and verdict == MATTERS:
        verdict = f"{share(effect.importance)} of the variation"
    panel.set(title=f"{shorten(name, 20)}: {verdict}", xlabel=shorten(name, 44))
    _value_axis(panel, search)
    if surface:
        # A parameter that the answer does not use is shown around the best trial that does.
        ranked = np.argsort(search.problem.sign * search.trials["value"].to_numpy(), kind="stable")
        around = [search.setting or {}, *(tried[place] for place in ranked)]
        if centre := next((params for params in around if name in params), None):
            _band(panel, surface, centre, name)
    canvas.parameter_axis(panel, declared)
    return figure


def _band(panel: Axes, surface: ResponseSurface, centre: Params, name: str) -> None:
    space, style = surface.problem.space, _MARKS["model"]
    declared = space.free[name]
    line = np.unique(declared.snap(np.linspace(0, 1, 121)))
    units = np.tile(np.nan_to_num(space.encode(centre), nan=0.5), (len(line), 1))
    units[:, list(space.free).index(name)] = line
    x = canvas.places(declared, [declared.decode(unit) for unit in line])
    bottom, top = panel.get_ylim()
    middle, *ends = surface.band_along(name, space.snap(units)).clip(
        2 * bottom - top, 2 * top - bottom
    )
    if canvas.is_discrete(declared):
        x, middle, *ends = canvas.dashes(x, middle, *ends)
    panel.fill_between(x, *ends, color=style["color"], alpha=0.18, linewidth=0)
    panel.plot(x, middle, **style)


def front(search: Search) -> Figure:
    goals = [GOAL + goal.metric for goal in search.problem.goals]
    others = search.trials[~search.trials["setting"].isin(search.front["trial"])].dropna(
        subset=goals
    )
    points = {"other trials": others, "the front": search.front}
    looks = {
        "other trials": Look("#aaaaaa", "none", "."),
        "the front": Look(PALETTE[0], marker="o"),
    }
    return study.fronts(search.problem, "The front", points, looks)
