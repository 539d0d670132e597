"""Wall-clock time, derived from the order of events, and durations as users type them."""

import math
import re
from collections.abc import Callable, Iterable

from bolab.core.errors import InputError
from bolab.core.records import Result, Trial


def recorded_seconds(result: Result) -> float:
    return result.outcome.seconds or 0.0


class Clock:
    """The time at which each event of a run happens, for any number of workers.

    The optimiser does one thing at a time, so each suggestion moves the clock on. A trial starts
    when it is suggested, and its result is taken no sooner than its duration later; the idle time
    at a rung barrier follows from that. Another ``duration`` re-prices a finished run.
    """

    def __init__(
        self, duration: Callable[[Result], float] = recorded_seconds, overhead: bool = True
    ) -> None:
        self.now = 0.0
        self.started: dict[int, float] = {}
        self._duration, self._overhead = duration, overhead

    def advance(self, event: Trial | Result) -> float:
        if isinstance(event, Trial):
            self.now += event.overhead if self._overhead else 0.0
            self.started[event.id] = self.now
        else:
            start = self.started.pop(event.trial.id)
            if not event.trial.imported:
                self.now = max(self.now, start + self._duration(event))
                self.now += event.overhead if self._overhead else 0.0
        return self.now

    def replay(self, events: Iterable[Trial | Result]) -> list[float]:
        """Advance through ``events``, and give the time of each result among them."""
        times = [(self.advance(event), event) for event in events]
        return [time for time, event in times if isinstance(event, Result)]


UNITS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3} | {
    spelling: seconds
    for seconds, spellings in {
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for spelling in spellings.split()
}
DURATION_PART = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-zµ]*)\s*")


def parse_duration(text: str | float, where: str) -> float:
    """Seconds from ``90``, ``250ms``, ``40min`` or ``1h30m``."""
    spelt = str(text).lower()
    parts = DURATION_PART.findall(spelt)
    if len(parts) == 1:
        parts = [(parts[0][0], parts[0][1] or "s")]
    seconds = sum(float(number) * UNITS.get(unit, math.nan) for number, unit in parts)
    if not parts or DURATION_PART.sub("", spelt) or not math.isfinite(seconds):
        raise InputError(f"{where}: expected a time such as 90s, 40min or 1h30m, got {text!r}")
    return seconds


def format_duration(seconds: float) -> str:
    """Three figures, in the unit that a person would use."""
    for unit, least in (("d", 172800), ("h", 5400), ("min", 90), ("s", 0.9995), ("ms", 0.9995e-3)):
        if seconds >= least:
            return f"{float(f'{seconds / UNITS[unit]:.3g}'):g} {unit}"
    return f"{seconds * 1e6:.3g} µs" if seconds else "0 s"
