"""Each optimiser over its seeds: rows and curves on each objective, and ranks across them."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import schema, table
from bolab.analysis.ranking import Race, Standing, at_costs, rank
from bolab.analysis.statistics import (
    censored_median,
    critical_difference,
    envelope,
    finite,
    friedman_p,
    interval,
    median,
    mid_ranks,
)
from bolab.analysis.tabulation import total_seconds
from bolab.analysis.traces import AXES, Cohort, Trace
from bolab.core.parameters import Array

SUMMARY = schema("""
    objective:str optimizer:str rank:Int64 significant:bool metric:str direction:str
    budget deadline_seconds seeds:int64 against:str seeds_won:Int64 seeds_lost:Int64
    failed_runs:int64 unfinished_runs:int64 infeasible_runs:Int64 failures:int64 fallbacks:int64
    quality quality_low quality_high regret regret_low regret_high normalised_regret
    test_quality recommended_quality recommended_regret
    overhead_per_suggestion_seconds eval_seconds wall_seconds
    target reached:Int64 cost_to_target time_to_target_seconds
""")


def summary(standings: Sequence[Standing]) -> pd.DataFrame:
    rows = []
    for standing in standings:
        cohort, verdict = standing.cohort, standing.verdict
        finals = standing.losses[~np.isnan(standing.losses)]
        terms = ("metric", "direction", "budget", "deadline_seconds")
        for name in dict.fromkeys([*standing.ranks, *cohort.runs]):
            row = _counts(cohort, name) | {term: getattr(verdict, term) for term in terms}
            row["significant"] = verdict.significant and name == verdict.leader
            if name in cohort.included:
                row |= _place(standing, name) | _quality(standing, name, finals)
                row |= _spending(standing, name) | _to_target(standing, name, finals)
            rows.append(row)
    return table(rows, SUMMARY)


def _place(standing: Standing, name: str) -> dict[str, Any]:
    """The rank, and the record against the reference or else against the first in rank."""
    row: dict[str, Any] = {"rank": standing.ranks[name]}
    other = standing.verdict.reference or next(iter(standing.ranks))
    if len(gained := standing.gains(name, other)) and name != other:
        row |= {"against": other, "seeds_won": sum(gained > 0), "seeds_lost": sum(gained < 0)}
    return row


def _counts(cohort: Cohort, name: str) -> dict[str, Any]:
    runs = [trace.run for trace in cohort.runs[name]]
    return {
        "objective": cohort.objective,
        "optimizer": name,
        "seeds": len(cohort.included.get(name, ())),
        "failed_runs": sum(run.status == "failed" for run in runs),
        "unfinished_runs": sum(run.status in ("running", "pending") for run in runs),
        "failures": sum(run.failures for run in runs),
        "fallbacks": sum(run.fallbacks for run in runs),
    }


def _quality(standing: Standing, name: str, finals: Array) -> dict[str, Any]:
    cohort, losses = standing.cohort, standing.samples[name]
    regrets = cohort.regrets(name, losses)
    low, high = finite(cohort.sign * np.array(interval(losses)))[:: cohort.sign]
    row = {"quality": finite(cohort.sign * median(losses)), "quality_low": low}
    row |= {"quality_high": high, "regret": finite(median(regrets))}
    row["regret_low"], row["regret_high"] = finite(interval(regrets))
    if len(shown := finals[np.isfinite(finals)]):
        gaps = regrets if cohort.has_optimum else losses - shown.min()
        widest = _widest_regret(standing) if cohort.has_optimum else np.ptp(shown)
        row["normalised_regret"] = np.minimum(gaps / (widest or 1.0), 1.0).mean()
    return row


def _widest_regret(standing: Standing) -> float:
    regrets = np.concatenate([standing.cohort.regrets(*pair) for pair in standing.samples.items()])
    return float(regrets[np.isfinite(regrets)].max(initial=0.0))


def _spent(trace: Trace) -> dict[str, float]:
    columns, run = trace.columns, trace.run
    overheads = columns["overhead_seconds"][~columns["imported"]][: run.evaluations]
    recommended = run.recommended_regret if trace.by_regret else run.recommended_quality
    return {
        "test_quality": columns["test_quality"][-1],
        "wall_seconds": columns["wall_seconds"][-1],
        "eval_seconds": total_seconds(columns)["eval_seconds"],
        "overhead_per_suggestion_seconds": overheads.mean(),
        "recommended_quality": recommended,
        "recommended_regret": run.recommended_regret,
    }


def _spending(standing: Standing, name: str) -> dict[str, Any]:
    """Medians over the runs that have a trial of their own, and the figure."""
    traces = map(standing.compared, standing.cohort.included[name].values())
    runs = pd.DataFrame(_spent(trace) for trace in traces if not trace.columns["imported"].all())
    row = {str(key): median(known) for key in runs if len(known := runs[key].dropna())}
    if (problem := standing.cohort.problem) and problem.limits:
        row["infeasible_runs"] = np.isinf(standing.samples[name]).sum()
    return row


def _to_target(standing: Standing, name: str, finals: Array) -> dict[str, Any]:
    """The target is the median final quality of all the objective's runs."""
    if math.isinf(target := median(finals)):
        return {}
    cohort = standing.cohort
    traces = list(cohort.included[name].values())
    if standing.deadline is not None:
        traces = list(map(standing.compared, traces))
    steps = [np.flatnonzero(trace.losses[1:] <= target)[:1] for trace in traces]
    reached = np.array([len(step) > 0 for step in steps])
    row = {"target": cohort.sign * target, "reached": reached.sum()}
    for column, axis in (("cost_to_target", "cost"), ("time_to_target_seconds", "wall_seconds")):
        if axis != "cost" and not traces[0].is_timed:
            continue
        # A run that failed would never get there, so it counts as waiting until the last has ended.
        longest = max(trace.end(axis) for trace in traces)
        ends = [longest if trace.is_final else trace.end(axis) for trace in traces]
        runs = zip(traces, steps, ends, strict=True)
        times = [trace.along(axis)[step[0]] if len(step) else end for trace, step, end in runs]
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
        shared["critical_difference"] = critical_difference(count, rivals)
    if count > 1 and ranks.nunique(axis=1).max() > 1:
        shared["friedman_p"] = friedman_p(ranks.to_numpy())
    normalised = regrets["normalised_regret"].mean().to_dict()
    rows = (
        shared | {"optimizer": name, "mean_rank": rank, "normalised_regret": normalised[name]}
        for name, rank in ranks.mean().sort_values(kind="stable").items()
    )
    return table(rows, OVERALL)


def ranks_over_time(standings: Sequence[Standing]) -> pd.DataFrame:
    """Mean ranks on the way to the common budget, and to the deadline. They end in ``overall``.

    Without a deadline, the clock runs to the latest time up to which every run is known.
    """
    rows = []
    for axis in AXES:
        cohorts = [s.cohort if axis == "cost" else s.cohort.timed for s in standings]
        names = list(dict.fromkeys(name for cohort in cohorts for name in cohort.included))
        places = []
        for standing, cohort in zip(standings, cohorts, strict=True):
            if not names or len(cohort.included) < len(names):
                continue
            if axis == "cost":
                losses = at_costs(cohort, _SHARES * cohort.budget)
            else:
                runs = Race(cohort, standing.verdict.eval_seconds)
                end = standing.verdict.deadline_seconds
                losses, _ = runs.at(_SHARES[None] * (runs.known_until if end is None else end))
            ranks = mid_ranks(rank(losses))
            places.append(ranks[:, [list(cohort.included).index(name) for name in names]])
        for name, curve in zip(names, np.mean(places, axis=0).T if places else (), strict=False):
            labels = {"optimizer": name, "axis": axis, "objectives": len(places)}
            points = zip(_SHARES, curve, strict=True)
            rows += [labels | {"share": share, "mean_rank": place} for share, place in points]
    return table(rows, RANKS)


CURVES = schema("""
    objective:str optimizer:str axis:str x median low high seeds:int64
    regret regret_low regret_high
""")

_POINTS = 80


def _span(traces: Collection[Trace], axis: str) -> tuple[float, float] | None:
    """From when three runs in four have a result, to when the first runs out of budget."""
    firsts = [trace.along(axis)[np.isfinite(trace.losses[1:])][:1] for trace in traces]
    if not len(starts := np.concatenate(firsts)):
        return None
    open_ends = [trace.end(axis) for trace in traces if not trace.is_final]
    end = min(open_ends, default=max(trace.end(axis) for trace in traces))
    # Waiting for every run to start would let one very slow first trial hide the whole curve.
    start = envelope(starts, 0.25)[1] if len(starts) == len(traces) else starts.max()
    return start, max(start, end)


def _grid(spans: Collection[tuple[float, float]], axis: str) -> Array:
    ends = np.array(list(spans)).ravel()
    if not (positive := ends[ends > 0]).size:
        return np.zeros(1)
    points = np.geomspace(positive.min(), positive.max(), _POINTS)
    if axis == "cost":  # whole evaluations, where there are several
        points = np.concatenate(
            [points[points < 3], points[points >= 3].round(), np.arange(_POINTS)]
        )
    return np.unique(np.concatenate([points, ends]))


def _curve_rows(cohort: Cohort, axis: str, moment: float | None) -> Iterator[dict[str, Any]]:
    cohort = cohort if axis == "cost" else cohort.timed
    runs = {name: list(seeds.values()) for name, seeds in cohort.included.items()}
    spans = {name: ends for name in runs if (ends := _span(runs[name], axis))}
    if axis != "cost" and spans:  # baselines that ran on are shown to where the slowest one ends
        usual = [float(median([trace.end(axis) for trace in runs[name]])) for name in spans]
        last = max(*usual, *(end for _, end in spans.values()))
        for name, (start, _) in spans.items():
            runs[name] = [trace.longer for trace in runs[name]]
            spans[name] = start, min(max(_span(runs[name], axis) or ()), last)
    # At the moment of the comparison, a curve has the very value of the tables.
    grid = np.union1d(_grid(spans.values(), axis), [moment] if moment else [])
    for name, (start, end) in spans.items():
        x = grid[(start <= grid) & (grid <= end)]
        losses = np.array([trace.at(axis, x) for trace in runs[name]])
        quality, regrets = cohort.sign * losses.T, cohort.regrets(name, losses).T
        columns = {"x": x, "median": median(quality), "regret": median(regrets)}
        columns["low"], columns["high"] = envelope(quality, 0.25)
        columns["regret_low"], columns["regret_high"] = envelope(regrets, 0.25)
        labels = {"objective": cohort.objective, "optimizer": name, "axis": axis}
        for values in finite(np.array(list(columns.values()))).T.tolist():
            yield labels | {"seeds": len(losses)} | dict(zip(columns, values, strict=True))


def curves(cohorts: Sequence[Cohort], standings: Sequence[Standing]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for cohort, standing in zip(cohorts, standings, strict=True):
        for axis, moment in zip(AXES, (cohort.budget, standing.deadline), strict=True):
            rows += _curve_rows(cohort, axis, moment)
    return table(rows, CURVES)
