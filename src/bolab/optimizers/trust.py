"""Whether a low fidelity says anything of the full one, as a log Bayes factor.

Take the settings that ran at both, with warped losses z (low) and f (full), in units of the low
losses' spread. The model is f = a + b (ρ z + √(1 − ρ²) e), with e standard normal. The shift a and
the stretch b are unknown, since training longer moves every loss. ρ of 0.8 or 0.95 is weighed
against ρ = 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.searchers.gp.observations import Observation
from bolab.searchers.gp.warps import LogGap

_CORRELATIONS = (0.8, 0.95)
#: The weight, mean and deviation of each part of the prior of a: a small gain, or any shift.
_SHIFTS = ((2 / 3, -0.3, 0.5), (1 / 3, -1.0, 2.5))
#: The prior of log b is normal with deviation 1/2, and is summed over these points.
_LOG_STRETCH = np.linspace(-1, 1, 9)
#: The earliest low losses stand for the whole space; later ones crowd around the best.
_TYPICAL = 10
#: At these odds against the low fidelity, it is dropped.
_ODDS = 4.5


@dataclass(frozen=True)
class Trust:
    #: Above 0 the low fidelity is more likely useful than useless.
    evidence: float
    #: How many settings have a result at both fidelities.
    pairs: int

    @property
    def misleads(self) -> bool:
        return self.pairs >= 2 and self.evidence < -math.log(_ODDS)


def weigh(problem: Problem, observations: Sequence[Observation], low: float) -> Trust:
    lows, fulls = (
        {
            seen.trial.key: problem.sign * seen.numbers.value
            for seen in observations
            if seen.fidelity == level and seen.numbers.value is not None
            if not seen.trial.other_task
        }
        for level in (low, problem.full_fidelity)
    )
    pairs = np.array([(lows[key], loss) for key, loss in fulls.items() if key in lows])
    return Trust(_agreement(np.array([*lows.values()]), pairs) if len(pairs) else 0.0, len(pairs))


def _agreement(lows: Array, pairs: Array) -> float:
    """From all low losses, and ``(n, 2)`` losses at the low and at the full fidelity."""
    if len(lows) < 3:
        return 0.0
    (warp,) = LogGap()(np.append(lows[:_TYPICAL], [lows.min(), pairs.min()]), whole_range=False)
    warped = warp.forward(lows)
    if not np.ptp(warped):  # it tells no two settings apart
        return -math.inf
    z, f = (warp.forward(pairs.T) - warped[:_TYPICAL].mean()) / warped.std()
    useful = logsumexp([_log_likelihood(z, f, rho) for rho in _CORRELATIONS])
    return float(useful - math.log(len(_CORRELATIONS)) - _log_likelihood(z, f, 0.0))


def _log_likelihood(z: Array, f: Array, rho: float) -> float:
    """Up to a constant. With a summed out, the residuals have covariance v I + t 11ᵀ."""
    stretch, n, terms = np.exp(_LOG_STRETCH), len(z), []
    v = stretch**2 * (1 - rho**2)
    for weight, mean, deviation in _SHIFTS:
        residuals, t = f - mean - rho * np.outer(stretch, z), deviation**2
        misfit = ((residuals**2).sum(1) - t * residuals.sum(1) ** 2 / (v + n * t)) / v
        log_determinant = (n - 1) * np.log(v) + np.log(v + n * t)
        terms.append(math.log(weight) - 2 * _LOG_STRETCH**2 - (misfit + log_determinant) / 2)
    return float(logsumexp(terms))
