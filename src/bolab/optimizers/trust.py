"""Whether a low fidelity says anything of the full one, as a log Bayes factor.

Take the settings that ran at both, with warped losses z (low) and f (full), in units of the low
losses' spread. The model is f = a + b (ρ z + √(1 − ρ²) e), with e standard normal. The shift a and
the stretch b are unknown, since training longer moves every loss. ρ of 0.8 or 0.95 is weighed
against ρ = 0.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from bolab.core.history import History
from bolab.core.parameters import Array
from bolab.core.records import Result
from bolab.searchers.gp.warps import LogGap

_CORRELATIONS = (0.8, 0.95)
#: The weight, mean and deviation of each part of the prior of a: a small gain, or any shift.
_SHIFTS = ((2 / 3, -0.3, 0.5), (1 / 3, -1.0, 2.5))
#: The prior of log b is normal with deviation 1/2, and is summed over these points.
_LOG_STRETCH = np.linspace(-1, 1, 9)
#: The earliest low losses stand for the whole space; later ones crowd around the best.
_TYPICAL = 10
#: How often a model's first picks beat the design's median where there is something to learn.
_HIT_RATE, _PICKS = 0.8, 12


@dataclass(frozen=True)
class Trust:
    #: Above 0 the low fidelity is more likely useful than useless.
    evidence: float
    #: How many settings have a result at both fidelities.
    pairs: int


def weigh(history: History, low: float) -> Trust:
    sign, full = history.problem.sign, history.problem.full_fidelity
    results: dict[float | None, list[tuple[Result, float]]] = {low: [], full: []}
    for result in history.results:
        if result.outcome.value is not None and result.trial.fidelity in results:
            results[result.trial.fidelity].append((result, sign * result.outcome.value))
    lows, fulls = ({r.trial.key: loss for r, loss in results[level]} for level in (low, full))
    pairs = np.array([(lows[key], loss) for key, loss in fulls.items() if key in lows])
    evidence = _agreement(np.array(list(lows.values())), pairs) if len(pairs) else 0.0
    if history.problem.fidelity and history.problem.fidelity.reports:
        # Picks fail on real curves where good settings are rare, and there stopping pays most.
        return Trust(evidence, len(pairs))
    design, picks = (
        [loss for result, loss in results[low] if result.trial.origin == origin]
        for origin in ("initial", "model")
    )
    # A low fidelity that can be learned may still mislead, so this counts only against it.
    return Trust(evidence + min(_progress(design, picks[:_PICKS]), 0.0), len(pairs))


def _agreement(lows: Array, pairs: Array) -> float:
    """From all low losses, and ``(n, 2)`` losses at the low and at the full fidelity."""
    if len(lows) < 3:
        return 0.0
    (warp,) = LogGap()(np.append(lows[:_TYPICAL], [lows.min(), pairs.min()]))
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


def _progress(design: list[float], picks: list[float]) -> float:
    """The log Bayes factor that picks beat the design's median more often than a coin would."""
    if not design:
        return 0.0
    hits = np.less(picks, np.median(design))
    return float(np.log(2 * np.where(hits, _HIT_RATE, 1 - _HIT_RATE)).sum())
