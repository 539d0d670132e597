"""The picture of a round: the belief, Expected Improvement, and the bell at the chosen point.

Every round is drawn on the same figure, since making axes costs more than filling them. It is a
grid of tiles, one for each parameter and one for the bell, each of two panels. The page shows the
tiles apart, so that they wrap on a narrow screen.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from PIL import Image
from scipy.stats import norm

from bolab.core.parameters import Array, Choice, Parameter
from bolab.core.problem import Problem
from bolab.report.figures import canvas
from bolab.report.figures.chart import PALETTE, drawable, spans_decades
from bolab.report.walkthrough import captions
from bolab.report.walkthrough.replay import Flags, Improvement, Reasons, Round, Slice
from bolab.report.words import metric_label, number, shorten, shown

#: Of a panel, in inches.
_SIZE = (4.3, 2.6)
_DPI = 120
#: Up to this many values of an integer are drawn apart, like choices.
_FEW = 12


@dataclass(frozen=True)
class Pictures:
    whole: bytes
    #: By parameter.
    slices: dict[str, bytes]
    #: Without the numbers below it, which the page gives as text.
    bell: bytes


class Frame:
    """Make and use it inside ``styled``. It has room for ``slices``, and lists ``key`` below."""

    def __init__(self, problem: Problem, slices: int, key: Sequence[str]) -> None:
        self._problem, count = problem, slices + 1
        rows = math.ceil(count / 4)
        self._across = across = math.ceil(count / rows)
        handles = {name: Line2D([], [], **MARKS[name]) for name in key}
        figure, axes = canvas.panels(2 * rows * across, handles, _SIZE, across)
        figure.set_dpi(_DPI)
        self._figure = figure
        uppers = [index for index in range(len(axes)) if index // across % 2 == 0]
        tiles = [(axes[index], axes[index + across]) for index in uppers]
        *self._slices, (self._bell, self._sums) = tiles[:count]
        for panel in (panel for tile in tiles[count:] for panel in tile):
            panel.remove()
        for upper, lower in self._slices:
            upper.set(ylabel=metric_label(problem.metric, problem.sign))
            canvas.set_scale(upper, "y", "linear")
            canvas.set_scale(lower, "y", "linear")
        self._bell.set(yticks=[], title="The bell at the chosen point")
        self._bell.spines["left"].set_visible(False)
        canvas.set_scale(self._bell, "x", "linear")
        self._sums.set_axis_off()

    def draw(self, round_: Round, reasons: Reasons) -> Pictures:
        for panel in self._figure.axes:
            for artist in (*panel.lines, *panel.collections, *panel.texts, *panel.patches):
                artist.remove()
        units = ", in the model's units" if reasons.rescaled else ""
        self._draw_slices(round_, reasons, units)
        bell(self._bell, reasons.improvement)
        self._bell.set(xlabel=f"outcome{units}")
        self._write(round_, reasons, units)
        # A palette more than halves the file.
        image = canvas.pixels(self._figure).quantize(method=Image.Quantize.FASTOCTREE)
        slices = {name: self._tile(image, index) for index, name in enumerate(reasons.slices)}
        return Pictures(canvas.png(image), slices, self._tile(image, len(self._slices), 1))

    def _tile(self, image: Image.Image, index: int, panels: int = 2) -> bytes:
        width, height = round(_SIZE[0] * _DPI), round(2 * _SIZE[1] * _DPI)
        row, column = divmod(index, self._across)
        left, top = column * width, row * height
        return canvas.png(image.crop((left, top, left + width, top + height * panels // 2)))

    def _draw_slices(self, round_: Round, reasons: Reasons, units: str) -> None:
        for index, tile in enumerate(self._slices):
            for panel in tile:
                panel.set_visible(index < len(reasons.slices))
        if not (slices := list(reasons.slices.values())):
            return
        value = round_.outcome.value if round_.outcome else None
        upper_range = belief_range(slices, reasons.to_beat, value)
        lower_range = improvement_range(slices)
        for (name, piece), tile in zip(reasons.slices.items(), self._slices, strict=False):
            (upper, lower), parameter = tile, self._problem.space.free[name]
            apart = isinstance(parameter, Choice) or parameter.size <= _FEW
            if upper.get_gid() != name:  # which parameters apply can differ between rounds
                upper.set(gid=name, title=f"Belief along {shorten(name, 24)}")
                _parameter_axis(upper, parameter, apart)
            window = None if apart else zoom(piece, upper)
            if window:
                upper.axvspan(*window, color="#000000", alpha=0.12, linewidth=0)
                lower.set(gid=None, title="Expected Improvement, in the grey strip")
                canvas.set_scale(lower, "x", "linear")
                lower.set(xlim=window)
                lower.locator_params("x", nbins=3)
            elif lower.get_gid() != name:
                lower.set(gid=name, title="Expected Improvement")
                _parameter_axis(lower, parameter, apart)
            chosen = shorten(f"{name} = {shown(round_.trial.params[name])}", 36)
            upper.set(ylim=upper_range)
            lower.set(ylim=improvement_range([piece], window) if window else lower_range)
            lower.set(xlabel=f"chosen: {chosen}", ylabel=f"EI{units}")
            belief(upper, piece, reasons.to_beat, apart)
            if value is not None:
                result(upper, piece.chosen, value, self._problem.share(round_.trial.fidelity) < 1)
            improvement(lower, piece, apart)

    def _write(self, round_: Round, reasons: Reasons, units: str) -> None:
        sums = captions.arithmetic(reasons.improvement)
        self._sums.set(title=f"Round {round_.number}{units}")
        self._sums.text(0, 0.97, "\n".join(sums), va="top", linespacing=1.5)
        self._sums.text(1, 0.97, "\n".join(sums.values()), va="top", ha="right", linespacing=1.5)
        result = textwrap.fill(captions.result(round_, self._problem), 48)
        self._sums.text(0, 0, result, va="top", color="#57606a")


_BLUE, _ORANGE, _GREEN, _RED, _PINK, _, _BLACK, _WINE = PALETTE[:8]
_DOT: dict[str, Any] = {"linestyle": "none", "zorder": 4}
_EDGE: dict[str, Any] = {"clip_on": False, **_DOT}
_HOLLOW: dict[str, Any] = {"fillstyle": "none", "markeredgewidth": 0.8, **_EDGE}

#: A peak of EI is enlarged if it takes up less than this share of the axis.
_NARROW = 0.1

#: How each thing is drawn, by its name in the key.
MARKS: dict[str, dict[str, Any]] = {
    "median": {"color": _BLUE},
    "95% band": {"color": "#bfdcec", "linewidth": 7, "solid_capstyle": "butt"},
    "hidden truth": {"color": "#555555", "linestyle": "dashed", "linewidth": 1.1},
    "incumbent": {"color": _PINK, "linewidth": 1.3},
    "observed": {"color": _BLACK, "marker": "o", "markersize": 4, **_DOT},
    "off the slice": {"color": "#b5b5b5", "marker": "o", "markersize": 2.5, "linestyle": "none"},
    "at a lower fidelity": {"color": "#8a8a8a", "marker": "o", "markersize": 3.5, **_HOLLOW},
    "above the scale": {"color": "#666666", "marker": "^", "markersize": 5, **_EDGE},
    "below the scale": {"color": "#666666", "marker": "v", "markersize": 5, **_EDGE},
    "capped": {"color": _ORANGE, "marker": "s", "markersize": 8, **_HOLLOW},
    "suspected outlier": {"color": _WINE, "marker": "D", "markersize": 8, **_HOLLOW},
    "left out of the model": {"color": _WINE, "marker": "+", "markersize": 8, **_EDGE},
    "failed": {"color": _WINE, "marker": "x", "markersize": 5, "clip_on": False, **_DOT},
    "chosen": {"color": _RED, "linewidth": 0.9},
    "its result": {"color": _RED, "marker": "*", "markersize": 10, "clip_on": False, **_DOT},
    "its result, not final": {"color": _RED, "marker": "*", "markersize": 10, **_HOLLOW},
    "EI": {"color": _GREEN, "linewidth": 3},
    "exploit": {"color": _BLACK, "linewidth": 0.9},
    "explore": {"color": _ORANGE, "linewidth": 1.3},
    "peak of EI": {"color": _GREEN, "marker": "v", "markeredgecolor": "white", "markersize": 8}
    | _DOT,
    "own acquisition, rescaled": {"color": _WINE, "linestyle": "dotted"},
}


def mark(panel: Axes, name: str, x: Any, y: Any, apart: bool = False) -> None:
    """``apart`` draws a curve as a dash for each value, since nothing lies between them."""
    if np.size(x):
        panel.plot(*_dashes(apart, x, drawable(y)), **MARKS[name])


def _dashes(apart: bool, x: Any, *ys: Any) -> list[Any]:
    if not apart:
        return [x, *ys]
    return [np.add.outer(x, [-0.3, 0.3, np.nan]).ravel(), *(np.repeat(y, 3) for y in ys)]


def _parameter_axis(panel: Axes, parameter: Parameter, apart: bool) -> None:
    """A number stands at its value, and a choice at its index."""
    canvas.set_scale(panel, "x", "linear")
    panel.tick_params(axis="x", labelsize="medium")
    if apart:
        values = parameter.values()
        first = 0 if isinstance(parameter, Choice) else values[0]
        ticks = range(0, len(values), math.ceil(len(values) / _FEW))
        size, letters = ("medium", 33) if len(ticks) <= 6 else ("small", 50)
        labels = [shorten(shown(values[i]), letters // len(ticks)) for i in ticks]
        panel.set_xticks([first + index for index in ticks], labels)
        panel.tick_params(axis="x", labelsize=size)
        panel.set(xlim=(first - 0.5, first + len(values) - 0.5))
        return
    ends = drawable(np.array([parameter.decode(0.0), parameter.decode(1.0)], float))
    margins = np.array([-0.03, 0.03])
    if getattr(parameter, "log", False) and spans_decades(ends, 5):
        panel.set(xlim=ends * (ends[1] / ends[0]) ** margins)
        canvas.set_scale(panel, "x", "log")
    else:
        panel.set(xlim=ends + (ends[1] - ends[0]) * margins)


def _padded(low: float, high: float) -> tuple[float, float]:
    margin = max(0.08 * (high - low), 1e-12 * abs(high)) or 1.0
    return low - margin, high + margin


def belief_range(slices: list[Slice], to_beat: float, value: float | None) -> tuple[float, float]:
    """The curves in full. A warped band or an outlier may reach so far as to flatten them."""
    curves = [[to_beat], *(s.band[0] for s in slices)]
    whole = drawable(np.concatenate(curves + [s.truth for s in slices if s.truth is not None]))
    rest = [np.append(s.band, s.seen_values[s.on_slice]) for s in slices]
    others = drawable(np.concatenate([*rest, [to_beat if value is None else value]]))
    low, high = np.nanmin(whole), np.nanmax(whole)
    if high > low:
        others = others.clip(low - 0.75 * (high - low), high + 0.75 * (high - low))
    return _padded(min(low, np.nanmin(others)), max(high, np.nanmax(others)))


def belief(panel: Axes, piece: Slice, to_beat: float, apart: bool) -> None:
    """The panel's limits are set already. A result beyond them is an arrowhead at the edge."""
    bottom, top = panel.get_ylim()
    median, low, high = piece.band.clip(2 * bottom - top, 2 * top - bottom)
    panel.fill_between(*_dashes(apart, piece.x, low, high), color=MARKS["95% band"]["color"])
    heights = np.nan_to_num(piece.seen_values.clip(bottom, top), nan=bottom)
    for name, flags in result_marks(piece, bottom, top).items():
        mark(panel, name, piece.seen_x[flags], heights[flags])
    mark(panel, "incumbent", panel.get_xlim(), [to_beat, to_beat])
    mark(panel, "median", piece.x, median, apart)
    if piece.truth is not None:
        mark(panel, "hidden truth", piece.x, piece.truth, apart)
    mark(panel, "chosen", [piece.chosen] * 2, [bottom, top])


def result_marks(piece: Slice, bottom: float, top: float) -> dict[str, Flags]:
    """Which of the results so far get each mark, on a panel with these limits."""
    values = piece.seen_values
    inside = (bottom <= values) & (values <= top)
    return {
        "off the slice": inside & ~(piece.on_slice | piece.is_short),
        "at a lower fidelity": inside & piece.is_short,
        "observed": inside & piece.on_slice,
        "above the scale": values > top,
        "below the scale": values < bottom,
        "failed": np.isnan(values) & ~np.isnan(piece.seen_x),
    } | piece.doubted


def result(panel: Axes, x: float, value: float, is_short: bool) -> None:
    """The round's own. Beyond the panel's limits it is an arrowhead, with its value beside it."""
    (bottom, top), style = panel.get_ylim(), MARKS["its result" + ", not final" * is_short]
    if bottom <= value <= top:
        panel.plot(x, value, **style)
        return
    edge, marker, up = (top, "^", -11) if value > top else (bottom, "v", 6)
    style = style | {"marker": marker, "markersize": 8}
    panel.plot(x, edge, **style)
    is_left = (panel.transScale + panel.transLimits).transform((x, edge))[0] < 0.5
    offset, side = ((7, up), "left") if is_left else ((-7, up), "right")
    panel.annotate(number(value), (x, edge), offset, textcoords="offset points", c=_RED, ha=side)


def zoom(piece: Slice, panel: Axes) -> tuple[float, float] | None:
    """A window around the chosen peak of EI, if it is too narrow to see on this panel."""
    ei, scale = piece.improvement.ei, panel.xaxis.get_transform()
    here = np.abs(piece.x - piece.chosen).argmin()
    low = np.flatnonzero(ei < 0.05 * ei[here])
    around = piece.x[[low[low < here].max(initial=0), low[low > here].min(initial=len(ei) - 1)]]
    (left, right), whole = scale.transform(around), scale.transform(np.array(panel.get_xlim()))
    if not 0 < right - left < _NARROW * np.ptp(whole):
        return None
    ends = np.clip([1.3 * left - 0.3 * right, 1.3 * right - 0.3 * left], *whole)
    first, last = scale.inverted().transform(ends)
    return first, last


def improvement_range(
    slices: list[Slice], window: tuple[float, float] = (-np.inf, np.inf)
) -> tuple[float, float]:
    terms = [
        np.array([s.improvement.exploit, s.improvement.explore, s.improvement.ei])[
            :, (window[0] <= s.x) & (s.x <= window[1])
        ]
        for s in slices
    ]
    values = np.concatenate([np.ravel(three) for three in terms])
    return _padded(min(values.min(), 0.0), values.max())


def improvement(panel: Axes, piece: Slice, apart: bool) -> None:
    found, (bottom, top) = piece.improvement, panel.get_ylim()
    for name, values in (("EI", found.ei), ("explore", found.explore), ("exploit", found.exploit)):
        mark(panel, name, piece.x, values, apart)
    if piece.scores is not None:
        mark(panel, "own acquisition, rescaled", piece.x, 0.9 * top * _unit(piece.scores), apart)
    mark(panel, "chosen", [piece.chosen] * 2, [bottom, top])
    mark(panel, "peak of EI", piece.x[found.ei.argmax()], found.ei.max())


def _unit(scores: Array) -> Array:
    """From 0 to 1. The lowest tenth is cut off, since a logarithm has no floor."""
    scores = drawable(np.nan_to_num(scores, nan=-np.inf))
    above = (scores - np.quantile(scores, 0.1)).clip(0)
    return np.asarray(above / (above.max() or 1.0))


def bell(panel: Axes, found: Improvement) -> None:
    mean, sigma, best = float(found.mean[0]), float(found.sigma[0]), found.incumbent
    z = np.linspace(-4, 4, 161)
    values, heights = mean + sigma * z, norm.pdf(z) / norm.pdf(0)
    panel.set(xlim=_padded(min(values[0], best), max(values[-1], best)), ylim=(0, 1.1))
    above = np.append(max(best, values[0]), values[values > best])
    shade: dict[str, Any] = {"color": _GREEN, "alpha": 0.35, "linewidth": 0}
    panel.fill_between(above, np.interp(above, values, heights, right=0), **shade)
    mark(panel, "median", values, heights)
    mark(panel, "incumbent", [best, best], [0, 1.1])
