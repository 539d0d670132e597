"""A row for each optimiser: on each objective, and across those that all of them ran."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bolab.analysis.columns import schema, table
from bolab.analysis.curves import span
from bolab.analysis.ranking import Standing
from bolab.analysis.statistics import ALPHA, censored_median, finite, interval, median
from bolab.analysis.traces import AXES, Cohort
from bolab.core.parameters import Array

SUMMARY = schema("""
    objective:str optimizer:str rank:Int64 significant:bool budget seeds:int64
    failed_runs:int64 unfinished_runs:int64 failures:int64 fallbacks:int64
    quality quality_low quality_high regret regret_low regret_high normalised_regret
    test_quality recommended_quality recommended_regret
    overhead_per_suggestion_seconds eval_seconds wall_seconds
    target reached:Int64 cost_to_target time_to_target_seconds
""")


def summary(standings: Sequence[tuple[Cohort, Standing]]) -> pd.DataFrame:
    rows = []
    for cohort, found in standings:
        finals = np.array([loss for sample in cohort.finals.values() for loss in sample.values()])
        for name in sorted(cohort.runs, key=lambda name: found.ranks.get(name, math.inf)):
            row = _counts(cohort, name) | {
                "rank": found.ranks.get(name),
                "significant": found.significant and name == found.leader,
            }
            if name in cohort.included:
                row |= _quality(cohort, name, finals) | _spending(cohort, name)
                row |= _to_target(cohort, name, finals)
            rows.append(row)
    return table(rows, SUMMARY)


def _counts(cohort: Cohort, name: str) -> dict[str, Any]:
    runs = [trace.run for trace in cohort.runs[name]]
    return {
        "objective": cohort.objective,
        "optimizer": name,
        "budget": cohort.budget,
        "seeds": len(cohort.included.get(name, ())),
        "failed_runs": sum(run.status == "failed" for run in runs),
        "unfinished_runs": sum(run.status in ("running", "pending") for run in runs),
        "failures": sum(run.failures for run in runs),
        "fallbacks": sum(run.fallbacks for run in runs),
    }


def _known_median(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return median(known) if known else math.nan


def _quality(cohort: Cohort, name: str, finals: Array) -> dict[str, Any]:
    losses = np.array(list(cohort.finals[name].values()))
    regrets = cohort.regrets(name, losses)
    low, high = finite(cohort.sign * np.array(interval(losses)))[:: cohort.sign]
    row = {"quality": finite(cohort.sign * median(losses)), "quality_low": low}
    row |= {"quality_high": high, "regret": finite(median(regrets))}
    row["regret_low"], row["regret_high"] = finite(interval(regrets))
    if len(shown := finals[np.isfinite(finals)]):
        gaps = regrets if cohort.has_optimum else losses - shown.min()
        widest = _widest_regret(cohort) if cohort.has_optimum else np.ptp(shown)
        row["normalised_regret"] = np.minimum(gaps / (widest or 1.0), 1.0).mean()
    return row


def _widest_regret(cohort: Cohort) -> float:
    regrets = np.concatenate(
        [cohort.regrets(name, np.array(list(s.values()))) for name, s in cohort.finals.items()]
    )
    return float(regrets[np.isfinite(regrets)].max(initial=0.0))


def _spending(cohort: Cohort, name: str) -> dict[str, Any]:
    traces = list(cohort.included[name].values())
    seen: dict[str, list[float]] = {}
    for trace in traces:
        count = trace.count("cost", cohort.budget)
        columns = {key: values[:count] for key, values in trace.columns.items()}
        if not (own := columns["cost"] > 0).any():
            continue
        found = {
            "test_quality": columns["test_quality"][-1],
            "wall_seconds": columns["wall_seconds"][-1],
            "eval_seconds": np.nansum(columns["eval_seconds"][own]),
            "overhead_per_suggestion_seconds": columns["overhead_seconds"][own].mean(),
        }
        if count == len(trace.losses) - 1:  # the model recommends only at the end of its run
            found["recommended_quality"] = trace.run.recommended_quality
            found["recommended_regret"] = trace.run.recommended_regret
        for key, value in found.items():
            seen.setdefault(key, []).append(value)
    return {key: _known_median(values) for key, values in seen.items()}


def _to_target(cohort: Cohort, name: str, finals: Array) -> dict[str, Any]:
    """The target is the median final quality of all the objective's runs."""
    if math.isinf(target := median(finals)):
        return {}
    traces = list(cohort.included[name].values())
    steps = [np.flatnonzero(trace.losses[1:] <= target)[:1] for trace in traces]
    reached = np.array([len(step) > 0 for step in steps])
    row = {"target": cohort.sign * target, "reached": reached.sum()}
    for column, axis in (("cost_to_target", "cost"), ("time_to_target_seconds", "wall_seconds")):
        # A run that cannot go on is known not to get there for as long as any other was watched.
        longest = max(trace.end(axis) for trace in traces)
        times = [
            trace.along(axis)[step[0]]
            if len(step)
            else longest
            if trace.is_final
            else trace.end(axis)
            for trace, step in zip(traces, steps, strict=True)
        ]
        row[column] = censored_median(np.array(times), reached)
    return row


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


def ranks_over_time(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """Ranks within a seed, against the share of the cost or time for which all were observed."""
    names = list(dict.fromkeys(name for cohort in cohorts for name in cohort.included))
    rows = []
    for axis in AXES:
        means = []
        for cohort in cohorts:
            fields = [cohort.included.get(name, {}) for name in names]
            seeds = sorted(set.intersection(*map(set, fields))) if fields else []
            if seeds and (ends := span(cohort.traces, axis)):
                x = _SHARES * ends[1]
                losses = [[field[seed].at(axis, x) for seed in seeds] for field in fields]
                means.append(stats.rankdata(losses, axis=0).mean(axis=1))
        for name, curve in zip(names, np.mean(means, axis=0) if means else (), strict=False):
            labels = {"optimizer": name, "axis": axis, "objectives": len(means)}
            points = zip(_SHARES, curve, strict=True)
            rows += [labels | {"share": share, "mean_rank": rank} for share, rank in points]
    return table(rows, RANKS)
