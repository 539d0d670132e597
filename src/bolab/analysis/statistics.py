"""Statistics over seeds. An infinite loss is a run with nothing to show: the worst, not a gap.

Wilcoxon's test and the Kaplan-Meier median are written out, and checked against ``scipy.stats``:
its test is too slow for the thousands of rows of a map, and importing it would slow every report.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bolab.core.parameters import Array

ALPHA = 0.05
#: With fewer seeds, even the range from the best to the worst holds the median too seldom.
SEEDS_FOR_AN_INTERVAL = 6
#: As in SciPy, the signed-rank test is exact up to this many seeds, without and with tied ranks.
_EXACT, _EXACT_WITH_TIES = 50, 13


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


def interval(values: Array) -> tuple[Any, Any]:
    """An interval that holds the true median at least 95 times in 100, along the last axis.

    Its ends are the k-th least and the k-th greatest value. Each seed falls below the median like a
    fair coin, so k follows from the binomial law, whatever the values' distribution (Thompson
    1936). Both ends are blank below ``SEEDS_FOR_AN_INTERVAL``.
    """
    ordered = np.sort(values, axis=-1)
    size = ordered.shape[-1]
    if size < SEEDS_FOR_AN_INTERVAL:
        return (np.full(ordered.shape[:-1], np.nan)[()],) * 2
    k = int((special.bdtr(np.arange(size), size, 0.5) <= ALPHA / 2).sum())
    return ordered[..., k - 1], ordered[..., -k]


def gains(first: Array, second: Array) -> Array:
    """How much lower each of the first losses is. Two runs with nothing to show are level."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(first == second, 0.0, second - first)


def lead(gained: Array) -> Any:
    """The one rule for who is ahead in a pair: 1 for the first, -1 for the other, 0 if level.

    The last axis holds the first's gain on each seed. The sign of the median gain decides, and
    where that is zero, who wins more seeds.
    """
    by_median = np.sign(np.nan_to_num(median(gained)))
    return np.where(by_median, by_median, np.sign(np.sign(gained).sum(axis=-1))).astype(int)


def mid_ranks(values: Array) -> Array:
    """The ranks within each row, from 1. Equal values share the mean of their places."""
    return pd.DataFrame(values.T, dtype=float).rank().to_numpy().T


def signed_rank_test(gained: Array) -> tuple[Array, Array]:
    """Wilcoxon's two-sided p for each row of ``(m, seeds)`` gains, and the side that it favours.

    Seeds on which the two are level are left out.
    """
    zeros = (gained == 0).sum(axis=1, keepdims=True)
    ranks = (mid_ranks(np.abs(gained)) - zeros).clip(0)
    signed = (np.sign(gained) * ranks).sum(axis=1)
    spread = np.sqrt((ranks**2).sum(axis=1)).clip(1)
    p = 2 * special.ndtr(-np.abs(signed) / spread)
    lesser = (ranks.sum(axis=1) - np.abs(signed)).astype(int)  # twice the lesser sum of ranks
    # Rows with the same ranks share one distribution, and most rows have no ties.
    doubled = np.ascontiguousarray(2 * np.sort(ranks, axis=1), dtype=int)
    patterns = pd.Series(
        doubled.view(f"V{doubled.itemsize * doubled.shape[1]}").ravel().tolist(), dtype=object
    )
    for pattern, rows in patterns.groupby(patterns, sort=False).indices.items():
        if (cdf := _null_cdf(pattern)) is not None:
            p[rows] = 2 * cdf[lesser[rows]]
    return np.minimum(p, 1.0), np.sign(signed)


@lru_cache(maxsize=4096)
def _null_cdf(doubled_ranks: bytes) -> Array | None:
    """The exact distribution of Wilcoxon's statistic; None where the normal one is used instead."""
    ranks = np.trim_zeros(np.frombuffer(doubled_ranks, int)).tolist()
    if len(ranks) > (_EXACT if len(set(ranks)) == len(ranks) else _EXACT_WITH_TIES):
        return None
    chances = np.zeros(sum(ranks) + 1)
    chances[0] = 1.0
    for rank in ranks:
        chances[rank:] += chances[:-rank]
    return np.asarray(chances.cumsum() / chances.sum())


def holm(p: Array) -> Array:
    """Holm's step-down correction (Holm 1979), along the last axis."""
    order = np.argsort(p, kind="stable")
    scaled = np.take_along_axis(p, order, -1) * np.arange(p.shape[-1], 0, -1)
    corrected = np.empty_like(p)
    np.put_along_axis(corrected, order, np.maximum.accumulate(scaled, axis=-1), -1)
    return np.minimum(corrected, 1.0)


def seeds_needed(tests: int) -> int:
    """The fewest seeds with which winning on all of them can pass one of so many tests."""
    return math.floor(math.log2(2 * max(tests, 1) / ALPHA)) + 1


def friedman_p(ranks: Array) -> float:
    """Friedman's test on ``(objectives, optimisers)`` ranks. For two it is the exact sign test."""
    from scipy import stats

    if ranks.shape[1] > 2:
        return float(stats.friedmanchisquare(*ranks.T).pvalue)
    won, lost = (int((ranks[:, side] == 1).sum()) for side in (0, 1))
    return float(stats.binomtest(won, won + lost).pvalue)


def critical_difference(objectives: int, rivals: int) -> float:
    """The gap between two mean ranks that Nemenyi's test takes as real (Demšar 2006)."""
    from scipy import stats

    width: float = stats.studentized_range.ppf(1 - ALPHA, rivals, np.inf)
    return width * math.sqrt(rivals * (rivals + 1) / (12 * objectives))


def censored_median(times: Array, reached: Any) -> float:
    """The Kaplan-Meier median; blank if fewer than half are known to get there."""
    order = np.lexsort((~reached, times))
    waiting = np.cumprod(1 - reached[order] / np.arange(len(times), 0, -1))
    passed = times[order][waiting <= 0.5 + 1e-12]
    return float(passed[0]) if len(passed) else math.nan
