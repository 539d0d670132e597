"""A chart as plain data, in the unit square. It needs no matplotlib, and takes a millisecond.

A page draws it as SVG (``templates/chart.html``), and ``canvas.figure_of`` draws it for print.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bolab.core.parameters import Array, Choice, Parameter
from bolab.report.words import digits_to_part, number, shorten, shown

#: Okabe and Ito's colours without their yellow, then four of Paul Tol's muted ones.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#888888"),
)


def drawable(values: Any) -> Any:
    """A penalty such as 1e308 would overflow an axis, so it is drawn at a lesser extreme."""
    return np.clip(values, -1e100, 1e100)


def spans_decades(values: Any, factor: float = 20) -> bool:
    """Whether a log axis would help: the values are positive and far apart."""
    known = np.asarray(values, dtype=float)
    known = known[np.isfinite(known)]
    return bool(len(known) and known.min() > 0 and known.max() > factor * known.min())


@dataclass(frozen=True)
class Axis:
    label: str
    #: From values to places between 0 and 1.
    place: Callable[[Any], Array]
    #: The text at each of some places.
    ticks: dict[float, str]


@dataclass(frozen=True)
class Style:
    color: str
    #: ``line``, ``band``, or one of matplotlib's markers: o, s, v, D, x or *.
    shape: str = "o"
    #: A marker's diameter or a line's width, in points.
    size: float = 4.0


@dataclass(frozen=True)
class Mark:
    """Dots, a line or the outline of a band. Marks of one name share an entry in the legend."""

    name: str
    style: Style
    x: Array
    y: Array
    #: The trial of each dot, or of the whole line.
    trials: Sequence[int] = ()
    #: Whether each dot has its trial's number beside it, where there is room.
    is_numbered: bool = False

    @property
    def numbers(self) -> list[tuple[float, float, int]]:
        """Each stands above and to the right of its dot, and covers no other dot or number."""
        placed: list[tuple[float, float, int]] = []
        for x, y, trial in (
            zip(self.x, self.y, self.trials, strict=True) if self.is_numbered else ()
        ):
            covers = (self.x > x) & (self.x < x + 0.05) & (self.y > y) & (self.y < y + 0.08)
            is_clear = all(abs(x - u) > 0.06 or abs(y - v) > 0.06 for u, v, _ in placed)
            if is_clear and not covers.any():
                placed.append((x, y, trial))
        return placed


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: list[Mark]

    @property
    def legend(self) -> dict[str, Style]:
        return {mark.name: mark.style for mark in self.marks}


#: The share of an axis that is left empty at each end.
_MARGIN = 0.05


def _axis(label: str, forward: Callable[[Any], Any], ends: Any, ticks: dict[float, str]) -> Axis:
    """Evenly spaced in ``forward(value)``, between two values."""
    low, high = forward(np.asarray(ends, float))

    def place(values: Any) -> Array:
        gaps = forward(drawable(np.asarray(values, float))) - low
        share = gaps / (high - low) if high > low else gaps + 0.5
        return np.asarray(_MARGIN + (1 - 2 * _MARGIN) * share)

    placed = zip(place(list(ticks)).tolist(), ticks.values(), strict=True)
    return Axis(label, place, {at: text for at, text in placed if 0 <= at <= 1})


def round_numbers(low: float, high: float, is_log: bool, least: float = 0) -> dict[float, str]:
    """Some five ticks, which are no closer than ``least``."""
    ticks = [low]
    if is_log:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        factors = (1,) if high > 300 * low else (1, 3) if high > 30 * low else (1, 2, 5)
        ticks = [t for p in powers for f in factors if low <= (t := float(f"{f}e{p}")) <= high]
        ticks = ticks[:: math.ceil(len(ticks) / 6) or 1]
    elif (rough := max((high - low) / 5, least)) > 1e-300:
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(f * power for f in (1, 2, 5, 10) if f * power >= rough)
        ticks = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
    digits = digits_to_part(ticks)
    return {tick: number(tick, max(digits, 5)) for tick in ticks}


def gap_ticks(sign: int, origin: float, best: float, worst: float) -> dict[float, str]:
    """Five values between two losses, evenly spaced in the logarithm of their gap to ``origin``."""
    gaps = np.geomspace(best - origin, worst - origin, 5).tolist()
    ticks = [round(sign * (origin + gap), -math.floor(math.log10(gap / 4))) for gap in gaps]
    return {tick: number(tick, 12) for tick in ticks}


def count_axis(label: str, low: float, high: float) -> Axis:
    """For trials or steps: its ticks are whole numbers, unless it is shorter than one."""
    ticks = round_numbers(low, high, False, least=float(high - low >= 1))
    return _axis(label, lambda values: values, (low, high), ticks)


def value_axis(label: str, values: Any, sign: int) -> Axis:
    """Stretched near the best value if the worst would squash the typical ones."""
    losses = sign * drawable(np.asarray(values, float))
    best, worst = float(losses.min()), float(losses.max())
    ends = sorted([sign * best, sign * worst])
    if 0 < 10 * (near := float(np.median(losses)) - best) < worst - best:

        def log_gap(values: Any) -> Any:
            return sign * np.log(np.maximum(sign * values - best + near, near / 100))

        return _axis(label, log_gap, ends, gap_ticks(sign, best - near, best, worst))
    if spans_decades(ends):
        decades = round_numbers(ends[0], ends[1], True)
        return _axis(label, lambda values: np.log(values.clip(ends[0] / 100)), ends, decades)
    return _axis(label, lambda values: values, ends, round_numbers(ends[0], ends[1], False))


def unit_axis(name: str, parameter: Parameter) -> Axis:
    """Its values are the parameter's coordinates in the unit interval."""
    if isinstance(parameter, Choice) or parameter.size <= 6:
        values = parameter.values()[:: math.ceil(parameter.size / 8)]
        ticks = {parameter.encode(v): shorten(shown(v), 48 // len(values)) for v in values}
    else:
        low, high = parameter.low, parameter.high
        is_log = parameter.log and spans_decades([low, high], 5)
        rounded = round_numbers(low, high, is_log, least=float(parameter.type == "int"))
        ticks = {parameter.encode(v): text for v, text in rounded.items() if low <= v <= high}
    return _axis(shorten(name), lambda units: units, (0, 1), ticks)
