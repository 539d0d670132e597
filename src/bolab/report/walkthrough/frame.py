"""One figure that each round is drawn on in turn: making axes costs more than filling them.

It is a grid of tiles, one for each parameter and one for the bell, each of two panels. The page
shows the tiles apart, so that they wrap on a narrow screen.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from PIL import Image

from bolab.core.problem import Problem
from bolab.report.figures import canvas
from bolab.report.walkthrough import captions, panels
from bolab.report.walkthrough.replay import Reasons, Round
from bolab.report.wording import shown

#: Of a panel, in inches.
_SIZE = (4.3, 2.6)
_DPI = 120


@dataclass(frozen=True)
class Pictures:
    whole: bytes
    #: By parameter.
    slices: dict[str, bytes]
    bell: bytes


class Frame:
    """Make and use it inside ``styled``. It has room for ``slices``, and lists ``key`` below."""

    def __init__(self, problem: Problem, slices: int, key: Sequence[str]) -> None:
        self._problem, count = problem, slices + 1
        rows = math.ceil(count / 4)
        self._across = across = math.ceil(count / rows)
        handles = {name: Line2D([], [], **panels.MARKS[name]) for name in key}
        figure, axes = canvas.panels(2 * rows * across, handles, _SIZE, across)
        figure.set_dpi(_DPI)
        self._canvas = FigureCanvasAgg(figure)
        uppers = [index for index in range(len(axes)) if index // across % 2 == 0]
        tiles = [(axes[index], axes[index + across]) for index in uppers]
        *self._slices, (self._bell, self._sums) = tiles[:count]
        for panel in (panel for tile in tiles[count:] for panel in tile):
            panel.remove()
        for upper, lower in self._slices:
            upper.set(ylabel=canvas.metric_label(problem.metric, problem.sign))
            canvas.linear_axis(upper, "y")
            canvas.linear_axis(lower, "y")
        self._bell.set(yticks=[], title="The bell at the chosen point")
        self._bell.spines["left"].set_visible(False)
        canvas.linear_axis(self._bell, "x")
        self._sums.set_axis_off()

    def draw(self, round_: Round, reasons: Reasons) -> Pictures:
        for panel in self._canvas.figure.axes:
            for artist in (*panel.lines, *panel.collections, *panel.texts, *panel.patches):
                artist.remove()
        units = ", in the model's units" if reasons.rescaled else ""
        self._draw_slices(round_, reasons, units)
        panels.bell(self._bell, reasons.improvement)
        self._bell.set(xlabel=f"outcome{units}")
        self._write(round_, reasons, units)
        self._canvas.draw()  # type: ignore[no-untyped-call]
        pixels = np.asarray(self._canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        # A palette more than halves the file.
        image = Image.fromarray(pixels).convert("RGB").quantize()
        slices = {name: self._tile(image, index) for index, name in enumerate(reasons.slices)}
        return Pictures(_png(image), slices, self._tile(image, len(self._slices)))

    def _tile(self, image: Image.Image, index: int) -> bytes:
        width, height = round(_SIZE[0] * _DPI), round(2 * _SIZE[1] * _DPI)
        row, column = divmod(index, self._across)
        left, top = column * width, row * height
        return _png(image.crop((left, top, left + width, top + height)))

    def _draw_slices(self, round_: Round, reasons: Reasons, units: str) -> None:
        for index, tile in enumerate(self._slices):
            for panel in tile:
                panel.set_visible(index < len(reasons.slices))
        if not (slices := list(reasons.slices.values())):
            return
        value = round_.outcome.value if round_.outcome else None
        upper_range = panels.belief_range(slices, reasons.to_beat, value)
        lower_range = panels.improvement_range(slices)
        for (name, piece), tile in zip(reasons.slices.items(), self._slices, strict=False):
            (upper, lower), parameter = tile, self._problem.space.free[name]
            if upper.get_gid() != name:  # which parameters apply can differ between rounds
                upper.set(gid=name, title=f"Belief along {canvas.shorten(name, 24)}")
                canvas.parameter_axis(upper, parameter)
            window = None if canvas.is_discrete(parameter) else panels.zoom(piece, upper)
            if window:
                upper.axvspan(*window, color="#000000", alpha=0.12, linewidth=0)
                lower.set(gid=None, title="Expected Improvement, in the grey strip")
                lower.set(xscale="linear", xlim=window)
                canvas.linear_axis(lower, "x", bins=3)
            elif lower.get_gid() != name:
                lower.set(gid=name, title="Expected Improvement")
                canvas.parameter_axis(lower, parameter)
            chosen = canvas.shorten(f"{name} = {shown(round_.trial.params[name])}", 36)
            upper.set(ylim=upper_range)
            lower.set(ylim=panels.improvement_range([piece], window) if window else lower_range)
            lower.set(xlabel=f"chosen: {chosen}", ylabel=f"EI{units}")
            panels.belief(upper, piece, reasons.to_beat, value, canvas.is_discrete(parameter))
            panels.improvement(lower, piece, canvas.is_discrete(parameter))

    def _write(self, round_: Round, reasons: Reasons, units: str) -> None:
        sums = captions.arithmetic(reasons.improvement)
        sums["shaded: chance to improve"] = f"{reasons.improvement.chance[0]:.1%}"
        self._sums.set(title=f"Round {round_.number}{units}")
        self._sums.text(0, 0.97, "\n".join(sums), va="top", linespacing=1.5)
        self._sums.text(1, 0.97, "\n".join(sums.values()), va="top", ha="right", linespacing=1.5)
        result = textwrap.fill(captions.result(round_, self._problem), 48)
        self._sums.text(0, 0, result, va="top", color="#57606a")


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png")
    return buffer.getvalue()
