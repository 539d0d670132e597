"""Bands that hold what they claim to, whatever the model: adaptive conformal prediction.

A model chooses the settings of which it is most hopeful, under hyperparameters that it takes as
known, so its own 95% band is too narrow there. Each half of the band therefore widens after a
result that fell outside it, and narrows a little after any other (Gibbs and Candès 2021).
Before that has had time to work, the band allows for a scale that rests on a few results.
"""

from scipy import special

from bolab.core.history import History

#: The factor on each half of a band, before any prediction was tested.
_FIRST = 1.5
#: A miss multiplies a factor by about this. It holds steady at this share of misses on its side.
_GROWTH, _MISSES = 1.8, 0.025
_WIDEST = 30.0


def band_widths(history: History | None, results: int) -> list[float]:
    """The factors on the better and the worse half of a band that rests on so many ``results``.

    ``history`` holds the earlier predictions of the same metric, where there are any.
    """
    widths = [_FIRST, _FIRST]
    for result in history.results if history else ():
        expected, value = result.trial.prediction, result.outcome.value
        if history and expected and value is not None:
            misses = (value < expected.low, value > expected.high)[:: history.problem.sign]
            widths = [
                min(max(width * _GROWTH ** (missed - _MISSES), 1.0), _WIDEST)
                for width, missed in zip(widths, misses, strict=True)
            ]
    student_t = float(special.stdtrit(max(results - 2, 2), 0.975) / special.ndtri(0.975))
    return [student_t * width for width in widths]
