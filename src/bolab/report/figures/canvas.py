"""The look of every figure. Margins are fixed: automatic layout takes longer than the drawing."""

import io
import logging
import math
import string
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from bolab.core.errors import one_line
from bolab.core.parameters import Choice, Parameter
from bolab.report.figures.chart import PALETTE, Chart, Style, drawable, spans_decades
from bolab.report.words import number, shorten, shown
from bolab.store.ownership import replace_file

# Under a caller's INFO logging, as in a Hydra sweep, it would print a hundred lines for each PDF.
logging.getLogger("fontTools").setLevel(logging.WARNING)

#: These keep the palette's colours, in this order, so that they look the same in every study.
_KNOWN = (
    *("gp_ei", "random", "successive_halving", "gp_halving", "botorch_stock", "optuna_gp"),
    *("sobol", "ax", "optuna_tpe", "smac", "grid"),
)
#: With 11 colours, 6 dashes and 7 markers taken in turn, the first 462 looks all differ.
_DASHES = ("solid", "dashed", "dashdot", "dotted", (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 2)))
_MARKERS = "os^DvPX"

_SMALL_FONT, _DPI = "bolab sans", 150
_SETTINGS = {
    "font.family": [_SMALL_FONT, "DejaVu Sans"],
    "font.size": 9,
    "text.hinting": "no_hinting",  # it takes a quarter of the drawing, and gains nothing at 150 dpi
    "text.parse_math": False,  # a $ in a user's name is a dollar
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#666666",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.7,
    "lines.markersize": 4.5,
    "figure.dpi": _DPI,
    "pdf.fonttype": 42,  # TrueType; many publishers refuse the default, Type 3
}


@dataclass(frozen=True)
class Look:
    color: str
    linestyle: Any = "solid"
    marker: str = ""


def looks(optimizers: Iterable[str]) -> dict[str, Look]:
    """One look an optimiser: a colour, and for print in grey a dash and a marker too."""
    names = list(dict.fromkeys(optimizers))
    free = list(range(len(names) + len(PALETTE)))
    places: dict[str, int] = {}
    for name in sorted(names, key=lambda name: name not in _KNOWN):
        family = name.partition("[")[0]
        if family in _KNOWN and _KNOWN.index(family) in free:
            places[name] = free.pop(free.index(_KNOWN.index(family)))
    places |= {name: free.pop(0) for name in names if name not in places}
    cycles: tuple[Sequence[Any], ...] = PALETTE, _DASHES, _MARKERS
    return {n: Look(*(cycle[places[n] % len(cycle)] for cycle in cycles)) for n in names}


@cache
def _small_font() -> "TemporaryDirectory[str]":
    """Register DejaVu Sans's commonest letters as a font, which lasts as long as its folder.

    Each PDF embeds a subset of its font, and making that from the whole of DejaVu Sans would take
    longer than all the drawing.
    """
    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    source = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    options = subset.Options(legacy_kern=True, notdef_outline=True, glyph_names=True)
    options.drop_tables += ["GPOS", "GSUB", "GDEF", "MATH", "FFTM"]
    subsetter, path = subset.Subsetter(options), str(Path(folder.name, "small.ttf"))
    subsetter.populate(text=string.printable + "µ−…")
    with subset.load_font(source, options) as font:
        subsetter.subset(font)
        font.save(path)
    fontManager.ttflist.append(FontEntry(fname=path, name=_SMALL_FONT, size="scalable"))
    return folder


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save inside this. It leaves the user's own matplotlib settings alone."""
    _small_font()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=3, dpi=(_DPI, _DPI))  # more is slower, not smaller
    return buffer.getvalue()


def pixels(figure: Figure) -> Image.Image:
    canvas: Any = figure.canvas
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def save(figure: Figure, stem: Path) -> bytes:
    """Write the figure as PNG and PDF, and give the PNG."""
    picture, document = png(pixels(figure)), io.BytesIO()
    figure.savefig(document, format="pdf", metadata={"CreationDate": None})
    replace_file(stem.with_name(f"{stem.name}.png"), picture)
    replace_file(stem.with_name(f"{stem.name}.pdf"), document.getvalue())
    return picture


# In inches.
_LEFT, _RIGHT, _TOP, _BOTTOM, _LEGEND_ROW, _LETTER = 1.0, 0.25, 0.35, 0.55, 0.17, 0.068

#: Up to this many values of an integer are drawn apart, like choices.
_FEW = 12

_TIME_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}
#: In seconds, rising: 1, 2, 5 and 10 of each unit, and so on.
_ROUND_TIMES = np.concatenate(
    [
        np.outer(10.0 ** np.arange(-7, 1), [1, 2, 5]).ravel(),
        np.outer([1, 60], [10, 20, 60, 120, 300]).ravel(),
        [36000, *86400 * np.outer(10.0 ** np.arange(5), [1, 2, 5]).ravel()],
    ]
)
#: The share of an axis that the label of a time needs.
_TIME_LABEL = 0.17


def _legend_columns(labels: list[str], width: float) -> int:
    """As many as fit."""
    lengths = 0.58 + _LETTER * np.array([len(label) for label in labels])
    for columns in range(len(labels), 1, -1):
        if sum(column.max() for column in np.array_split(lengths, columns)) <= width:
            return columns
    return 1


def panels(
    count: int,
    key: Mapping[str, Any],
    size: tuple[float, float] = (4.8, 3.2),
    across: int = 1,
    row_labels: Sequence[str] = (),
) -> tuple[Figure, list[Axes]]:
    """``count`` panels of ``size``, above a legend of ``key``: a look or a handle by name.

    ``row_labels`` name the rows of a chart from the top, in place of a y axis.
    """
    left = max([_LEFT, *(0.3 + _LETTER * len(label) for label in row_labels)])
    rows, (width, height) = math.ceil(count / across), size
    labels = [shorten(name, 60) for name in key]
    columns = _legend_columns(labels, across * width)
    foot = _LEGEND_ROW * math.ceil(len(labels) / columns) + 0.13 if labels else 0.0
    whole = np.array([across * width, rows * height + foot])
    figure, axes = Figure(tuple(whole)), []
    FigureCanvasAgg(figure)  # unknown to pyplot, so it needs no display and no closing
    for index in range(count):
        row, column = divmod(index, across)
        corner = (column * width + left, foot + (rows - 1 - row) * height + _BOTTOM)
        inner = (width - left - _RIGHT, height - _TOP - _BOTTOM)
        panel = figure.add_axes(tuple(np.concatenate([corner / whole, inner / whole])))
        panel.xaxis.set_label_coords(0.5, -0.3 / inner[1])
        panel.yaxis.set_label_coords(-0.66 / inner[0], 0.5)
        panel.yaxis.offsetText.set(ha="right")  # a factor such as 1e7 would lie under the title
        if row_labels:
            panel.set_yticks(range(len(row_labels)), row_labels)
            panel.set_ylim(len(row_labels) - 0.5, -0.5)
        axes.append(panel)
    if labels:
        handles = [Line2D([], [], **vars(h)) if isinstance(h, Look) else h for h in key.values()]
        spacing = {"columnspacing": 1.2, "handlelength": 3.0, "labelspacing": 0.4}
        figure.legend(handles, labels, loc="lower center", ncols=columns, **spacing)
    return figure, axes


def log_axis(panel: Axes, which: str) -> None:
    """Call it after drawing."""
    panel.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(panel, f"{which}axis")
    low, high = axis.get_view_interval()
    decades = math.log10(high) - math.log10(low)
    subs = (1.0,) if decades > 2.5 else (1.0, 3.0) if decades > 1.5 else (1.0, 2.0, 5.0)
    ticks: Sequence[float] = list(LogLocator(subs=subs, numticks=8).tick_values(low, high))
    inside = [tick for tick in ticks if low <= tick <= high]
    inside = inside[:: math.ceil(len(inside) / 6) or 1]
    axis.set_ticks(inside, [number(tick) for tick in inside])
    axis.set_minor_locator(NullLocator())


def time_axis(panel: Axes, which: str, is_log: bool) -> None:
    """Call it after drawing. Its ticks are at round times, and their labels never overlap."""
    panel.set(**{f"{which}scale": "log" if is_log else "linear"})
    axis: Axis = getattr(panel, f"{which}axis")
    low, high = axis.get_view_interval()
    if is_log:
        room = (high / low) ** _TIME_LABEL
        inside = _ROUND_TIMES[(low <= _ROUND_TIMES) & (high >= _ROUND_TIMES)].tolist()
        ticks: list[float] = []
        # 1 and 10 of a unit are placed first, and the others where room is left.
        for tick in sorted(inside, key=lambda tick: not _time_label(tick, tick).startswith("1")):
            ticks += [tick] if all(max(tick / t, t / tick) >= room for t in ticks) else []
        labels = [_time_label(tick, tick) for tick in sorted(ticks)]
    else:
        # Over a narrow range, the labels are long.
        room = (high - low) * _TIME_LABEL * (1 if low < 50 * (high - low) else 1.6)
        step = next(iter(_ROUND_TIMES[room <= _ROUND_TIMES]), room)
        ticks = [n * step for n in range(max(math.ceil(low / step), 0), int(high / step) + 1)]
        labels = [_time_label(tick, step if step >= 1 else min(high, 1)) for tick in ticks]
    axis.set_ticks(sorted(ticks), labels)
    axis.set_minor_locator(NullLocator())


def _time_label(seconds: float, size: float) -> str:
    """In the largest unit that is no larger than ``size``."""
    unit = next((name for name, length in _TIME_UNITS.items() if length <= size * 1.001), "µs")
    return f"{seconds / _TIME_UNITS[unit]:.8g} {unit}" if seconds else "0"


def gap_axis(panel: Axes, sign: int, origin: float, best: float, worst: float) -> None:
    """A y axis in the metric's units, spaced by the logarithm of each loss's gap to ``origin``."""
    least = (best - origin) / 2

    def forward(values: Any) -> Any:
        return sign * np.log(np.maximum(sign * values - origin, least))

    panel.set_yscale("function", functions=(forward, lambda y: sign * (origin + np.exp(sign * y))))
    panel.set_ylim(*np.sort(sign * (origin + np.array([1.6 * least, 1.3 * (worst - origin)]))))
    gaps = np.geomspace(best - origin, worst - origin, 5)
    ticks = [round(sign * (origin + gap), -math.floor(math.log10(gap / 2))) for gap in gaps]
    panel.yaxis.set_ticks(ticks, [number(tick, 12) for tick in ticks])


def linear_axis(
    panel: Axes, which: str, label: Callable[[float], str] | None = None, bins: int = 5
) -> None:
    axis: Axis = getattr(panel, f"{which}axis")
    axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], min_n_ticks=3))
    if label:
        axis.set_major_formatter(FuncFormatter(lambda value, _: label(max(value, 0.0))))


def scale(panel: Axes, which: str, values: Any, seconds: bool = False) -> None:
    """A log axis where ``values`` call for one, else a linear one."""
    if seconds:
        time_axis(panel, which, spans_decades(values))
    elif spans_decades(values):
        log_axis(panel, which)
    else:
        linear_axis(panel, which)


def places(parameter: Parameter, values: Iterable[Any]) -> Any:
    """On its axis, a number stands at its value, a choice at its index, and ``pd.NA`` nowhere."""
    if isinstance(parameter, Choice):
        values = (v if v is pd.NA else int(parameter.encode(v) * parameter.size) for v in values)
    return drawable(np.array([math.nan if value is pd.NA else value for value in values], float))


def dashes(x: Any, *ys: Any) -> list[Any]:
    """Curves as a dash at each ``x``, for a parameter with nothing between its values."""
    return [np.add.outer(x, [-0.3, 0.3, np.nan]).ravel(), *(np.repeat(y, 3) for y in ys)]


def is_discrete(parameter: Parameter) -> bool:
    return isinstance(parameter, Choice) or parameter.size <= _FEW


def parameter_axis(panel: Axes, parameter: Parameter) -> None:
    panel.set(xscale="linear")
    panel.tick_params(axis="x", labelsize="medium")
    if is_discrete(parameter):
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
        log_axis(panel, "x")
    else:
        panel.set(xlim=ends + (ends[1] - ends[0]) * margins)
        linear_axis(panel, "x")


def say_empty(panel: Axes, message: str = "no result yet") -> None:
    panel.text(0.5, 0.5, message, ha="center", color="#666666", transform=panel.transAxes)
    panel.set(xticks=[], yticks=[])


def figure_of(chart: Chart) -> Figure:
    key = {name: Line2D([], [], **_keywords(style)) for name, style in chart.legend.items()}
    figure, (panel,) = panels(1, key)
    panel.set(title=chart.title, xlabel=one_line(chart.x.label), ylabel=chart.y.label)
    for axis, drawn in ((chart.x, panel.xaxis), (chart.y, panel.yaxis)):
        drawn.set_ticks(list(axis.ticks), list(axis.ticks.values()))
    panel.set(xlim=(0, 1), ylim=(0, 1))
    for mark in chart.marks:
        if mark.style.shape == "band":
            panel.fill(mark.x, mark.y, color=mark.style.color, alpha=0.18, linewidth=0)
        else:
            panel.plot(mark.x, mark.y, clip_on=False, **_keywords(mark.style))
        for x, y, trial in mark.numbers:
            panel.annotate(str(trial), (x, y), (3, 3), textcoords="offset points", size="small")
    return figure


def _keywords(style: Style) -> dict[str, Any]:
    if style.shape in ("line", "band"):
        alpha = 0.18 if style.shape == "band" else 1.0
        return {"color": style.color, "linewidth": style.size, "alpha": alpha}
    return {"color": style.color, "linestyle": "none", "marker": style.shape, "ms": style.size}
