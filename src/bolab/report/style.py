"""The look of every figure: colours, type, axes, and saving."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from bolab.store.atomic import replace_file

#: Okabe and Ito's colours without their yellow, then four of Paul Tol's muted ones.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"),
    *("#882255", "#999933", "#332288", "#888888"),
)
#: In the order of the palette, so that these look the same in every study.
_KNOWN = (
    *("gp_ei", "random", "successive_halving", "gp_halving", "botorch_stock", "optuna_gp"),
    *("sobol", "ax", "optuna_tpe", "smac", "grid"),
)
_DASHES = ("solid", "dashed", "dotted", "dashdot")

_SETTINGS = {
    "font.size": 9,
    "text.parse_math": False,  # a $ in a user's name is a dollar
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#666666",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.7,
    "savefig.dpi": 150,
}


@dataclass(frozen=True)
class Look:
    color: str
    linestyle: str


def looks(optimizers: Iterable[str]) -> dict[str, Look]:
    """One look an optimiser. Past the palette, its colours come again with other dashes."""
    names = list(dict.fromkeys(optimizers))
    free = list(range(len(names) + len(PALETTE)))
    places: dict[str, int] = {}
    for name in sorted(names, key=lambda name: name not in _KNOWN):
        family = name.partition("[")[0]
        if family in _KNOWN and _KNOWN.index(family) in free:
            places[name] = free.pop(free.index(_KNOWN.index(family)))
    places |= {name: free.pop(0) for name in names if name not in places}
    turns = {name: divmod(places[name], len(PALETTE)) for name in names}
    return {n: Look(PALETTE[i], _DASHES[turn % len(_DASHES)]) for n, (turn, i) in turns.items()}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save inside this. It leaves the user's own matplotlib settings alone."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def new_figure(width: float, height: float, **options: Any) -> Figure:
    """In inches. Unknown to pyplot, so it needs no display and no closing."""
    return Figure(figsize=(width, height), **options)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def save(figure: Figure, stem: Path) -> bytes:
    """Write the figure as PNG and PDF, and give the PNG."""
    picture, document = png(figure), io.BytesIO()
    figure.savefig(document, format="pdf", metadata={"CreationDate": None})
    replace_file(stem.with_name(f"{stem.name}.png"), picture)
    replace_file(stem.with_name(f"{stem.name}.pdf"), document.getvalue())
    return picture
