"""The look of every figure. Margins are fixed: automatic layout takes longer than the drawing."""

import io
import logging
import math
import string
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.style
import numpy as np
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator
from PIL import Image

from bolab.core.errors import one_line
from bolab.report.figures.chart import PALETTE, Chart, Style, round_numbers, spans_decades
from bolab.report.words import shorten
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


def set_scale(panel: Axes, which: str, kind: str, seconds: bool = False) -> None:
    """A ``log`` or ``linear`` x or y axis, with round ticks. Call it after drawing."""
    panel.set(**{f"{which}scale": kind})
    axis: Axis = getattr(panel, f"{which}axis")
    axis.set_minor_locator(NullLocator())
    if kind == "linear" and not seconds:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
        return
    low, high = axis.get_view_interval()
    ticks = (_round_times if seconds else round_numbers)(low, high, kind == "log")
    axis.set_ticks(list(ticks), list(ticks.values()))


def scale(panel: Axes, which: str, values: Any, seconds: bool = False) -> None:
    """A log axis where ``values`` call for one, else a linear one."""
    set_scale(panel, which, "log" if spans_decades(values) else "linear", seconds)


def _round_times(low: float, high: float, is_log: bool) -> dict[float, str]:
    """Ticks whose labels never overlap."""
    if is_log:
        room = (high / low) ** _TIME_LABEL
        inside = _ROUND_TIMES[(low <= _ROUND_TIMES) & (high >= _ROUND_TIMES)].tolist()
        ticks: list[float] = []
        # 1 and 10 of a unit are placed first, and the others where room is left.
        for tick in sorted(inside, key=lambda tick: not _time_label(tick, tick).startswith("1")):
            ticks += [tick] if all(max(tick / t, t / tick) >= room for t in ticks) else []
        return {tick: _time_label(tick, tick) for tick in sorted(ticks)}
    # Over a narrow range, the labels are long.
    room = (high - low) * _TIME_LABEL * (1 if low < 50 * (high - low) else 1.6)
    step = next(iter(_ROUND_TIMES[room <= _ROUND_TIMES]), room)
    ticks = [n * step for n in range(max(math.ceil(low / step), 0), int(high / step) + 1)]
    return {tick: _time_label(tick, step if step >= 1 else min(high, 1)) for tick in ticks}


def _time_label(seconds: float, size: float) -> str:
    """In the largest unit that is no larger than ``size``."""
    unit = next((name for name, length in _TIME_UNITS.items() if length <= size * 1.001), "µs")
    return f"{seconds / _TIME_UNITS[unit]:.8g} {unit}" if seconds else "0"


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
