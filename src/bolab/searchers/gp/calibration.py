"""Bands that hold what they claim to, whatever the model: adaptive conformal prediction.

A model chooses the settings of which it is most hopeful, under hyperparameters that it takes as
known, so its own 95% band is too narrow there. Each half of the band therefore widens after a
result that fell outside it, and narrows a little after any other (Gibbs and Candès 2021).
Before that has had time to work, the band allows for a scale that rests on a few results.
"""

import math
from collections.abc import Sequence

from scipy import special

from bolab.core.history import History

#: The factors on the better and the worse half of a band, before any prediction was tested.
FIRST_WIDTHS = (1.3, 1.5)
#: A miss multiplies a factor by about this. It holds steady at this share of misses on its side.
_GROWTH, _MISSES = 1.8, 0.03
_NARROWEST, _WIDEST = 0.5, 30.0


def calibrated_widths(history: History) -> tuple[float, float]:
    """The factors on the better and the worse half of a band of the first goal."""
    better, worse = FIRST_WIDTHS
    for result in history.results:
        expected, value = result.trial.prediction, result.outcome.value
        if expected and value is not None:
            misses = (value < expected.low, value > expected.high)[:: history.problem.sign]
            better, worse = _adapted(better, misses[0]), _adapted(worse, misses[1])
    return better, worse


def for_few(widths: Sequence[float], results: int) -> list[float]:
    """Student's t in place of the normal, as the mean and the scale come from so many results."""
    factor = float(special.stdtrit(max(results - 2, 2), 0.975) / special.ndtri(0.975))
    return [factor * width for width in widths]


def _adapted(width: float, missed: bool) -> float:
    return min(max(width * math.pow(_GROWTH, missed - _MISSES), _NARROWEST), _WIDEST)
