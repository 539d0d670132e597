"""A row for each optimiser on each objective, at the budget that all of them were given."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.comparisons import Standing
from bolab.analysis.contest import Contest
from bolab.analysis.schema import schema, table
from bolab.analysis.statistics import censored_median, finite, interval, median
from bolab.core.parameters import Array

SUMMARY = schema("""
    objective:str optimizer:str rank:Int64 significant:bool budget seeds:int64
    failed_runs:int64 unfinished_runs:int64 failures:int64 fallbacks:int64
    quality quality_low quality_high regret regret_low regret_high normalised_regret
    test_quality recommended_quality recommended_regret
    overhead_per_suggestion_seconds eval_seconds wall_seconds
    target reached:Int64 cost_to_target time_to_target_seconds
""")


def summary(standings: Sequence[tuple[Contest, Standing]]) -> pd.DataFrame:
    rows = []
    for contest, found in standings:
        finals = np.array([loss for sample in contest.finals.values() for loss in sample.values()])
        for name in sorted(contest.runs, key=lambda name: found.ranks.get(name, math.inf)):
            row = _counts(contest, name) | {
                "rank": found.ranks.get(name),
                "significant": found.significant and name == found.leader,
            }
            if name in contest.entrants:
                row |= _quality(contest, name, finals) | _spending(contest, name)
                row |= _to_target(contest, name, finals)
            rows.append(row)
    return table(rows, SUMMARY)


def _counts(contest: Contest, name: str) -> dict[str, Any]:
    runs = [trace.run for trace in contest.runs[name]]
    return {
        "objective": contest.objective,
        "optimizer": name,
        "budget": contest.budget,
        "seeds": len(contest.entrants.get(name, ())),
        "failed_runs": sum(run.status == "failed" for run in runs),
        "unfinished_runs": sum(run.status in ("running", "pending") for run in runs),
        "failures": sum(run.failures for run in runs),
        "fallbacks": sum(run.fallbacks for run in runs),
    }


def _known_median(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return median(known) if known else math.nan


def _quality(contest: Contest, name: str, finals: Array) -> dict[str, Any]:
    losses = np.array(list(contest.finals[name].values()))
    regrets = contest.regrets(name, losses)
    low, high = finite(contest.sign * np.array(interval(losses)))[:: contest.sign]
    row = {"quality": finite(contest.sign * median(losses)), "quality_low": low}
    row |= {"quality_high": high, "regret": finite(median(regrets))}
    row["regret_low"], row["regret_high"] = finite(interval(regrets))
    if len(shown := finals[np.isfinite(finals)]):
        gaps = regrets if contest.has_optimum else losses - shown.min()
        widest = _widest_regret(contest) if contest.has_optimum else np.ptp(shown)
        row["normalised_regret"] = np.minimum(gaps / (widest or 1.0), 1.0).mean()
    return row


def _widest_regret(contest: Contest) -> float:
    regrets = np.concatenate(
        [contest.regrets(name, np.array(list(s.values()))) for name, s in contest.finals.items()]
    )
    return float(regrets[np.isfinite(regrets)].max(initial=0.0))


def _spending(contest: Contest, name: str) -> dict[str, Any]:
    traces = list(contest.entrants[name].values())
    seen: dict[str, list[float]] = {}
    for trace in traces:
        count = trace.count("cost", contest.budget)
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


def _to_target(contest: Contest, name: str, finals: Array) -> dict[str, Any]:
    """The target is the median final quality of all the objective's runs."""
    if math.isinf(target := median(finals)):
        return {}
    traces = list(contest.entrants[name].values())
    steps = [np.flatnonzero(trace.losses[1:] <= target)[:1] for trace in traces]
    reached = np.array([len(step) > 0 for step in steps])
    row = {"target": contest.sign * target, "reached": reached.sum()}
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
