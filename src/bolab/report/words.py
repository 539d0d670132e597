"""Numbers, names and lists as text. It needs no pandas, so a running search can use it."""

import json
import math
import re
from numbers import Real
from typing import Any

from bolab.core.clock import format_duration
from bolab.core.errors import one_line
from bolab.core.records import Incumbent

BLANK = "–"
#: A table as text: for each row, its cells by heading.
Cells = list[dict[str, str]]


def is_blank(value: Any) -> bool:
    """None, NaN or pandas' NA."""
    return not isinstance(value, Real) or math.isnan(value)


def number(value: Any, digits: int = 4) -> str:
    return BLANK if is_blank(value) else f"{value + 0.0:.{digits}g}"


def duration(seconds: Any) -> str:
    if is_blank(seconds):
        return BLANK
    return "never" if math.isinf(seconds) else format_duration(seconds)


def digits_to_part(values: Any) -> int:
    """Enough figures to tell values such as 1e9 + 1 and 1e9 + 2 apart."""
    known = [value for value in values if not is_blank(value)]
    if not known or not (spread := max(known) / 2 - min(known) / 2):
        return 4
    return min(max(math.ceil(math.log10(max(map(abs, known)) / spread)) + 2, 4), 15)


def with_interval(value: Any, low: Any, high: Any, digits: int = 4) -> str:
    if is_blank(value) or (is_blank(low) and is_blank(high)):
        return number(value, digits)
    return f"{number(value, digits)} [{number(low, digits)}, {number(high, digits)}]"


def worth(answer: Incumbent) -> str:
    """The number to quote for a search's answer, and what kind of number it is."""
    estimate = answer.estimate
    runs = f"the mean of {counted(answer.runs, 'fresh run')}"
    if not estimate:
        kind = runs if answer.confirmed else f"the mean of {answer.runs} runs"
        return f"{answer.value:.6g}" + f" ({kind})" * (answer.confirmed or answer.runs > 1)
    digits = digits_to_part([estimate.low, estimate.high])
    interval = f"95% interval {number(estimate.low, digits)} to {number(estimate.high, digits)}"
    if answer.confirmed:
        error = number(float(number(answer.standard_error, 2)))  # 130, and not 1.3e+02
        return f"{number(answer.value, digits)} ({runs}; standard error {error}; {interval})"
    return f"about {number(estimate.median, digits)} (the model's estimate; {interval})"


def share(fraction: Any) -> str:
    return BLANK if is_blank(fraction) else "under 1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def better(direction: str) -> str:
    return f"{'lower' if direction == 'minimize' else 'higher'} is better"


def shown(value: object) -> str:
    """A parameter's value."""
    if isinstance(value, float):
        return number(value)
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def listed(names: Any, most: int = 6, word: str = "and") -> str:
    *rest, last = names = list(map(str, names))
    if len(names) > most + 1:
        return f"{', '.join(names[:most])} {word} {len(names) - most} more"
    return f"{', '.join(rest)} {word} {last}" if rest else last


def shorten(text: str, most: int = 44) -> str:
    """The end is kept too, since it is where variants differ."""
    if len(text := one_line(text)) > most:  # gp_ei[kernel=rbf,warp=log] becomes gp_ei[rbf,log]
        text = re.sub(r"(?<=[\[,])[\w./]+=(?=.*\]$)", "", text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def metric_label(metric: str, sign: int) -> str:
    return f"{shorten(metric, 30)}\n({better('minimize' if sign > 0 else 'maximize')})"


def without_blank_columns(rows: Cells) -> Cells:
    used = {name for row in rows for name, cell in row.items() if cell != BLANK}
    return [{name: cell for name, cell in row.items() if name in used} for row in rows]
