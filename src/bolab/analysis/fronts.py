"""Several goals: each run's front, and its hypervolume, which takes the place of its quality."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import moocore
import numpy as np
import pandas as pd

from bolab.analysis.columns import GOAL, METRIC, PARAM, RUN
from bolab.analysis.tabulation import Records
from bolab.analysis.traces import Cohort, Trace, cohorts, traces
from bolab.core.incumbent import undominated
from bolab.core.parameters import Array
from bolab.core.problem import Problem

HYPERVOLUME = "hypervolume"

#: A derived reference point lies this share of the fronts' extent beyond their worst values.
_MARGIN = 0.1


def _is_dominated(point: Array, others: Array) -> bool:
    return bool(((others <= point).all(axis=1) & (others < point).any(axis=1)).any())


def _fronts(trials: pd.DataFrame, trace: Trace, problem: Problem) -> Iterator[dict[int, Array]]:
    """After each result, the losses of each setting on the front, by its last row of ``trials``.

    The same object comes again while the front does not change.
    """
    if trace.rows.start == trace.rows.stop:
        return
    rows = trials.iloc[trace.rows]
    goals = rows[[GOAL + goal.metric for goal in problem.goals]].to_numpy(float)
    losses = goals * [goal.sign for goal in problem.goals]
    latest: dict[int, int] = {}
    front: dict[int, Array] = {}
    for row, setting in enumerate(rows["setting"].tolist()):
        if setting is not pd.NA:
            # A repeat moves its setting, which may uncover others that it had dominated.
            moved = latest.pop(setting, None) is not None
            if feasible := not np.isnan(losses[row]).any():
                latest[setting] = row
            if moved or (feasible and not _is_dominated(losses[row], losses[list(front)])):
                rivals = list(latest.values()) if moved else [*front, row]
                front = {
                    rivals[place]: losses[rivals[place]] for place in undominated(losses[rivals])
                }
        yield front


def _with_goals(found: Sequence[Cohort]) -> Iterator[tuple[Problem, list[Trace]]]:
    for cohort in found:
        runs = [trace for traces_ in cohort.runs.values() for trace in traces_]
        if (problem := next((t.problem for t in runs if t.problem), None)) and problem.other_goals:
            yield problem, runs


def _reference(problem: Problem, finals: list[Array]) -> Array:
    """As losses: the objective's own point, or one just beyond every run's final front."""
    if given := problem.reference_point:
        return np.array([goal.sign * x for goal, x in zip(problem.goals, given, strict=True)])
    points = np.array(finals or [np.zeros(len(problem.goals))])
    worst, extent = points.max(axis=0), np.ptp(points, axis=0)
    return np.asarray(worst + _MARGIN * np.where(extent, extent, np.abs(worst) + (worst == 0)))


def with_hypervolume(records: Records) -> Records:
    """Score the runs that have several goals, with one reference point for each objective."""
    if "setting" not in records.trials:
        return records
    every = list(traces(records))
    places = {trace: place for place, trace in enumerate(every)}
    scored = ("quality", "regret", "test_quality")
    trials = {name: records.trials[name].to_numpy(copy=True) for name in scored}
    runs = records.runs.copy()
    for problem, members in _with_goals(cohorts(every)):
        fronts = {trace: list(_fronts(records.trials, trace, problem)) for trace in members}
        finals = [point for steps in fronts.values() for f in steps[-1:] for point in f.values()]
        reference = _reference(problem, finals)
        point = {g.metric: g.sign * x for g, x in zip(problem.goals, reference, strict=True)}
        for trace, steps in fronts.items():
            changes = {id(front): list(front.values()) for front in steps if front}
            found = {key: moocore.hypervolume(f, ref=reference) for key, f in changes.items()}
            volumes = np.array([found.get(id(front), np.nan) for front in steps])
            known = problem.reference_point
            regrets = np.maximum((trace.run.optimum if known else np.nan) - volumes, 0.0)
            columns = {"quality": volumes, "regret": regrets, "test_quality": np.nan * volumes}
            row: dict[str, Any] = {"metric": HYPERVOLUME, "direction": "maximize"}
            row |= {"reference_point": json.dumps(point, ensure_ascii=False)}
            row |= {"recommended_quality": np.nan, "recommended_regret": np.nan}
            row |= {} if known else {"optimum": np.nan}
            for name, values in columns.items():
                trials[name][trace.rows], row[name] = values, np.append(np.nan, values)[-1]
            runs.loc[runs.index[places[trace]], list(row)] = list(row.values())
    return replace(records, trials=records.trials.assign(**trials), runs=runs)


def front(trials: pd.DataFrame, counts: dict[Trace, int]) -> pd.DataFrame:
    """A row for each setting on a run's front, after so many results of that run."""
    rows = []
    for trace, count in counts.items() if "setting" in trials else ():
        if count and (problem := trace.problem) and problem.other_goals:
            final = list(_fronts(trials, trace, problem))[count - 1]
            rows += [trace.rows.start + row for row in sorted(final, key=lambda r: tuple(final[r]))]
    if not rows:
        return trials.loc[[], [*RUN, "trial"]].reset_index(drop=True)
    named = [
        str(name) for kind in (GOAL, PARAM, METRIC) for name in trials if str(name).startswith(kind)
    ]
    chosen = trials.iloc[rows][[*RUN, "setting", *named]].rename(columns={"setting": "trial"})
    repeated = [METRIC + str(n).removeprefix(GOAL) for n in named if str(n).startswith(GOAL)]
    # In a study, the columns of objectives with one goal would all be blank.
    blank = [name for name in named if not name.startswith(PARAM) and chosen[name].isna().all()]
    return chosen.drop(columns=repeated + blank, errors="ignore").reset_index(drop=True)
