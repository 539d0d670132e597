"""Across objectives. Only those that every optimiser ran take part."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from bolab.analysis.contest import Contest
from bolab.analysis.curves import span
from bolab.analysis.schema import schema, table
from bolab.analysis.statistics import ALPHA
from bolab.analysis.traces import AXES

OVERALL = schema("""
    optimizer:str objectives:int64 mean_rank normalised_regret critical_difference friedman_p
""")
RANKS = schema("optimizer:str axis:str share mean_rank objectives:int64")

_SHARES = np.linspace(0.025, 1, 40)


def overall(summary: pd.DataFrame) -> pd.DataFrame:
    """Mean ranks, with Friedman's test and Nemenyi's critical difference (Demšar 2006)."""
    ranked = summary.dropna(subset="rank")
    ranks = ranked.pivot(index="objective", columns="optimizer", values="rank").dropna()
    count, rivals = ranks.shape
    if not count:
        return table([], OVERALL)
    ranks = ranks.astype(float).rank(axis=1)  # tied optimisers share their places
    regrets = ranked[ranked["objective"].isin(ranks.index)].groupby("optimizer")
    shared = {"objectives": count, "critical_difference": math.nan, "friedman_p": math.nan}
    if rivals > 1 and count > 1:
        reach = stats.studentized_range.ppf(1 - ALPHA, rivals, np.inf)
        shared["critical_difference"] = reach * math.sqrt(rivals * (rivals + 1) / (12 * count))
    if rivals > 2 and count > 1 and ranks.nunique(axis=1).max() > 1:
        shared["friedman_p"] = float(stats.friedmanchisquare(*ranks.to_numpy().T).pvalue)
    normalised = regrets["normalised_regret"].mean().to_dict()
    rows = (
        shared | {"optimizer": name, "mean_rank": rank, "normalised_regret": normalised[name]}
        for name, rank in ranks.mean().sort_values(kind="stable").items()
    )
    return table(rows, OVERALL)


def ranks_over_time(contests: Sequence[Contest]) -> pd.DataFrame:
    """Ranks within a seed, against the share of the cost or time for which all were observed."""
    names = list(dict.fromkeys(name for contest in contests for name in contest.entrants))
    rows = []
    for axis in AXES:
        means = []
        for contest in contests:
            fields = [contest.entrants.get(name, {}) for name in names]
            seeds = sorted(set.intersection(*map(set, fields))) if fields else []
            if seeds and (ends := span(contest.traces, axis)):
                x = _SHARES * ends[1]
                losses = [[field[seed].at(axis, x) for seed in seeds] for field in fields]
                means.append(stats.rankdata(losses, axis=0).mean(axis=1))
        for name, curve in zip(names, np.mean(means, axis=0) if means else (), strict=False):
            labels = {"optimizer": name, "axis": axis, "objectives": len(means)}
            points = zip(_SHARES, curve, strict=True)
            rows += [labels | {"share": share, "mean_rank": rank} for share, rank in points]
    return table(rows, RANKS)
