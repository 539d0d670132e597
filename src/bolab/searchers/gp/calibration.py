"""Bands that hold what they claim to, whatever the model: adaptive conformal prediction.

A model chooses the settings of which it is most hopeful, under hyperparameters that it takes as
known, so its own 95% band is too narrow there. Each half of the band therefore widens after a
result that fell outside it, and narrows a little after any other (Gibbs and Candès 2021).
"""

from bolab.core.history import History

FIRST_WIDTHS = (1.5, 1.5)


def calibrated_widths(history: History) -> tuple[float, float]:
    """The factors on the lower and the upper half of a band."""
    below, above = FIRST_WIDTHS
    for result in history.results:
        expected, value = result.trial.prediction, result.outcome.value
        if expected and value is not None:
            below *= 1.5 ** ((value < expected.low) - 0.025)
            above *= 1.5 ** ((value > expected.high) - 0.025)
    return min(max(below, 0.5), 20), min(max(above, 0.5), 20)
