"""Filling in the templates. Users' text is escaped."""

import base64
import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bolab.report import words
from bolab.report.figures.chart import Style


def _data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _pieces(cell: str, between: str = r"(?<=,) ") -> list[str]:
    """The parts of a cell between which a line may break: never within a number or its unit."""
    return re.split(between, cell)


#: Each of ``Style``'s shapes as an SVG path around the pen, in which a number counts radii.
_SHAPES = {
    "o": "m-1 0c0 -1.33 2 -1.33 2 0c0 1.33 -2 1.33 -2 0",
    "s": "m-.9 -.9h1.8v1.8h-1.8z",
    "v": "m-1.1 -.9h2.2l-1.1 2z",
    "D": "m0 -1.3l1.3 1.3l-1.3 1.3l-1.3 -1.3z",
    "x": "m-1 -1l2 2m0 -2l-2 2",
    "*": "m0 -1l.59 1.81l-1.54 -1.12h1.9l-1.54 1.12z",
    "line": "m-8 -1h16v2h-16z",
    "band": "m-1.5 -1h3v2h-3z",
}


@cache
def _outline(style: Style) -> str:
    radius = 0.7 * style.size
    return re.sub(r"[\d.]+", lambda found: f"{radius * float(found[0]):.1f}", _SHAPES[style.shape])


def _points(xs: list[float], ys: list[float]) -> str:
    return " ".join(f"{x},{y}" for x, y in zip(xs, ys, strict=True))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bolab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": words.number,
        "duration": words.duration,
        "counted": words.counted,
        "data_uri": _data_uri,
        "share": words.share,
        "pieces": _pieces,
        "outline": _outline,
    }
    environment.globals |= {"listed": words.listed, "points": _points, "zip": zip}
    return environment


def compile_templates(*names: str) -> None:
    """Ahead of their first use, which would otherwise take a tenth of a second."""
    for name in names:
        _environment().get_template(name)


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
