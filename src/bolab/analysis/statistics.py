"""Statistics over seeds. An infinite loss is a run with nothing to show: the worst, not a gap."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats

from bolab.core.parameters import Array

#: A loss for each seed.
Sample = dict[int, float]

ALPHA = 0.05
RESAMPLES = 1000
#: Up to here a test with tied ranks lists every pattern of signs.
_ENUMERATED = 13


def median(values: Any) -> Any:
    """Along the last axis. Sorting short rows is many times quicker than ``np.median``."""
    ordered = np.sort(values, axis=-1)
    size = ordered.shape[-1]
    with np.errstate(invalid="ignore"):
        return ordered[..., (size - 1) // 2] / 2 + ordered[..., size // 2] / 2


def finite(value: Any) -> Any:
    """Blank in place of an infinity."""
    return np.where(np.isfinite(value), value, np.nan)[()]


def envelope(values: Array, tail: float) -> tuple[Any, Any]:
    """The quantiles at ``tail`` and ``1 - tail`` of the last axis, as values that occurred."""
    ordered = np.sort(values, axis=-1)
    step = round(tail * (ordered.shape[-1] - 1))
    return ordered[..., step], ordered[..., -1 - step]


@lru_cache(maxsize=16)
def resamples(size: int) -> Any:
    """The ``(RESAMPLES, size)`` positions of a bootstrap over seeds; the same at every call.

    SciPy's ``bootstrap`` interpolates its quantiles, which an infinite loss turns into NaN.
    """
    return np.random.default_rng(0).integers(size, size=(RESAMPLES, size))


def interval(values: Array) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the median; blank for a single seed."""
    if len(values) < 2:
        return math.nan, math.nan
    low, high = envelope(median(values[resamples(len(values))]), ALPHA / 2)
    return float(low), float(high)


def gains(first: Array, second: Array) -> Array:
    """How much lower each of the first losses is. Two runs with nothing to show are level."""
    return np.subtract(second, first, out=np.zeros(len(first)), where=first != second)


def signed_rank_test(differences: Array) -> tuple[float, int]:
    """Wilcoxon's two-sided p, and the sign of the side that it favours."""
    untied = differences[differences != 0]
    ranks = np.sign(untied) * stats.rankdata(np.abs(untied))
    return _signed_rank_p(tuple(np.sort(ranks).tolist())), int(np.sign(ranks.sum()))


@lru_cache(maxsize=4096)
def _signed_rank_p(ranks: tuple[float, ...]) -> float:
    if len(ranks) < 2:
        return 1.0
    if len(set(map(abs, ranks))) < len(ranks) <= _ENUMERATED:
        # What ``wilcoxon`` does with ties, but without ranking each pattern again.
        return float(stats.permutation_test((ranks,), np.sum, permutation_type="samples").pvalue)
    return float(stats.wilcoxon(ranks).pvalue)


def holm(p: Sequence[float]) -> Array:
    """Holm's step-down correction (Holm 1979)."""
    order = np.argsort(p, kind="stable")
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1.0)


def seeds_needed(optimizers: int) -> int:
    """The fewest seeds with which winning on all of them can pass the corrected test."""
    pairs = max(math.comb(optimizers, 2), 1)
    return math.floor(math.log2(2 * pairs / ALPHA)) + 1


def censored_median(times: Array, reached: Any) -> float:
    """The Kaplan-Meier median; blank if fewer than half are known to get there."""
    curve = stats.ecdf(stats.CensoredData.right_censored(times, ~reached)).cdf
    passed = curve.quantiles[curve.probabilities >= 0.5 - 1e-12]
    return float(passed[0]) if len(passed) else math.nan
