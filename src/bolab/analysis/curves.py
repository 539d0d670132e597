"""Seeds aligned on one grid for each objective, and averaged only where all were observed."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import schema, table
from bolab.analysis.statistics import envelope, finite, median
from bolab.analysis.traces import AXES, Cohort, Trace
from bolab.core.parameters import Array

CURVES = schema("""
    objective:str optimizer:str axis:str x median low high seeds:int64
    regret regret_low regret_high
""")

_POINTS = 80


def _span(traces: Collection[Trace], axis: str) -> tuple[float, float] | None:
    """From when three runs in four have a result, to when the first that could go on stops."""
    firsts = [trace.along(axis)[np.isfinite(trace.losses[1:])][:1] for trace in traces]
    if not len(starts := np.concatenate(firsts)):
        return None
    open_ends = [trace.end(axis) for trace in traces if not trace.is_final]
    end = min(open_ends, default=max(trace.end(axis) for trace in traces))
    # Not the last to start: one very slow first trial would leave no curve at all.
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


def _rows(cohort: Cohort, axis: str) -> Iterator[dict[str, Any]]:
    cohort = cohort if axis == "cost" else cohort.timed
    runs = {name: list(seeds.values()) for name, seeds in cohort.included.items()}
    spans = {name: ends for name in runs if (ends := _span(runs[name], axis))}
    if axis != "cost" and spans:  # baselines that ran on are shown to where the slowest one ends
        usual = [float(median([trace.end(axis) for trace in runs[name]])) for name in spans]
        last = max(*usual, *(end for _, end in spans.values()))
        for name, (start, _) in spans.items():
            runs[name] = [trace.longer for trace in runs[name]]
            spans[name] = start, min(max(_span(runs[name], axis) or ()), last)
    grid = _grid(spans.values(), axis)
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


def curves(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    return table((row for c in cohorts for axis in AXES for row in _rows(c, axis)), CURVES)
