"""Numbers and lists, as people read them."""

import math
from typing import Any

import pandas as pd

from bolab.analysis.columns import spell
from bolab.core.clock import format_duration

BLANK = "–"


def number(value: Any, digits: int = 4) -> str:
    return BLANK if pd.isna(value) else f"{value + 0.0:.{digits}g}"


def duration(seconds: Any) -> str:
    if pd.isna(seconds):
        return BLANK
    return "never" if math.isinf(seconds) else format_duration(seconds)


def digits_to_part(values: Any) -> int:
    """Enough figures to tell values such as 1e9 + 1 and 1e9 + 2 apart."""
    known = [value for value in values if not pd.isna(value)]
    if not known or not (spread := max(known) / 2 - min(known) / 2):
        return 4
    return min(max(math.ceil(math.log10(max(map(abs, known)) / spread)) + 2, 4), 15)


def with_interval(value: Any, low: Any, high: Any, digits: int = 4) -> str:
    if pd.isna(value) or (pd.isna(low) and pd.isna(high)):
        return number(value, digits)
    return f"{number(value, digits)} [{number(low, digits)}, {number(high, digits)}]"


def share(fraction: Any) -> str:
    return BLANK if pd.isna(fraction) else "under 1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def better(direction: str) -> str:
    return f"{'lower' if direction == 'minimize' else 'higher'} is better"


def shown(value: object) -> str:
    """A parameter's value."""
    return number(value) if isinstance(value, float) else str(spell(value))


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def listed(names: Any, most: int = 6) -> str:
    *rest, last = names = list(map(str, names))
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return f"{', '.join(rest)} and {last}" if rest else last
