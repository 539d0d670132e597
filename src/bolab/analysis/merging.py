"""Several studies as one, and results from elsewhere. Only the same experiment is pooled."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bolab.analysis.columns import METRIC, PARAM, RUN, SOURCES, stack
from bolab.analysis.tabulation import Records, tabulate
from bolab.analysis.traces import Cohort, cohorts, traces
from bolab.core.errors import InputError, nearest
from bolab.core.history import History
from bolab.core.records import Result, Trial
from bolab.core.space import Space
from bolab.data.reader import read_sheet
from bolab.data.sheet import Sheet, fold
from bolab.store.manifest import Entry
from bolab.store.run import Ending, Header, Run

#: A trial from elsewhere comes without its setting, so its number stands in for that.
_ROW = "row"
_ROWS = Space({_ROW: {"type": "int", "low": 0, "high": 2**31}})
_FAILED = ("", "nan", "na", "n/a", "none", "null", "failed", "inf", "-inf")


def merge(studies: Mapping[str, Records]) -> Records:
    """A label that means something else in a later study gains that study's name."""
    merged, *_ = studies.values()
    for name, study in list(studies.items())[1:]:
        for column in ("objective", "optimizer"):
            labels = {label: f"{label} ({name})" for label in _clashes(merged, study, column)}
            frames = (frame.replace({column: labels}) for frame in vars(study).values())
            study = Records(*frames)
        merged = _union(merged, study)
    return merged


def _clashes(first: Records, second: Records, column: str) -> set[str]:
    recipes = [study.sources[[column, f"{column}_recipe"]].dropna() for study in (first, second)]
    both = recipes[0].drop_duplicates().merge(recipes[1].drop_duplicates(), on=column)
    edited = both[both[f"{column}_recipe_x"] != both[f"{column}_recipe_y"]]
    listed = [study.sources.assign(budget=study.runs["budget"]) for study in (first, second)]
    twice = listed[0].merge(listed[1], on=RUN)
    twice = twice[twice["journal_x"] != twice["journal_y"]]
    if column == "objective":
        # With the same optimiser and budget, only its code, data or history can tell runs apart.
        alike = twice["optimizer_recipe_x"] == twice["optimizer_recipe_y"]
        twice = twice[alike & (twice["budget_x"] == twice["budget_y"])]
    return {*edited[column], *twice[column]}


def _union(first: Records, second: Records) -> Records:
    """Of a run that is in both, the longer copy counts, once."""
    parts = [
        [frame.assign(_copy=copy) for frame in vars(study).values()]
        for copy, study in enumerate((first, second))
    ]
    trials, runs, sources = (stack(frames) for frames in zip(*parts, strict=True))
    longest = runs.sort_values("evaluations", ascending=False, kind="stable")
    kept = pd.MultiIndex.from_frame(longest.drop_duplicates(RUN)[[*RUN, "_copy"]])
    return Records(
        *(
            frame[pd.MultiIndex.from_frame(frame[[*RUN, "_copy"]]).isin(kept)]
            .drop(columns="_copy")
            .reset_index(drop=True)
            for frame in (trials, runs, sources)
        )
    )


def read_external(path: Path, study: Records) -> Records:
    """Runs that were made elsewhere, from a table with a row for each trial in the order tried.

    They have the direction and optimum of the study's objective, and no clock.
    """
    sheet = read_sheet(path)
    names = {key: sheet.find(key, key.replace("z", "s")) for key in (*RUN, "value")}
    if missing := [key for key, name in names.items() if not name]:
        raise InputError(
            f"{path} has no column {missing[0]}; results from elsewhere need the columns "
            "objective, optimizer, seed and value, with a row for each trial in the order tried"
        )
    rows = _external_rows(sheet, {key: str(name) for key, name in names.items()})
    if rows.empty:
        raise InputError(f"{path} has no rows below its header")
    known = {c.objective: c for c in cohorts(traces(study)) if c.problem}
    spellings = {fold(name): name for name in known} | {name: name for name in known}
    for name in rows["objective"].unique():
        if name not in known and fold(name) not in spellings:
            raise InputError(f"{path}: the study has no objective {name!r}; {nearest(name, known)}")
    rows["objective"] = rows["objective"].map(
        lambda name: spellings.get(name) or spellings[fold(name)]
    )
    groups: Any = rows.groupby(RUN, sort=False)
    found = tabulate(_external_run(sheet, known[key[0]], key, part) for key, part in groups)
    untimed = dict.fromkeys(("eval_seconds", "overhead_seconds", "wall_seconds"), math.nan)
    trials, runs = (
        frame.drop(columns=PARAM + _ROW).assign(**untimed) for frame in (found.trials, found.runs)
    )
    recipes = {"objective_recipe": None, "optimizer_recipe": str(path.name), "problem": None}
    return Records(trials, runs, found.sources.assign(**recipes).astype(SOURCES))


def _external_rows(sheet: Sheet, names: Mapping[str, str]) -> pd.DataFrame:
    rows = pd.DataFrame({key: sheet.cells[name] for key, name in names.items()})
    seeds, values = (sheet.numbers(names[key]) for key in ("seed", "value"))
    failed = rows["value"].str.lower().isin(_FAILED)
    wrong = {
        "objective": (rows["objective"] == "", "a name"),
        "optimizer": (rows["optimizer"] == "", "a name"),
        "seed": (seeds % 1 != 0, "a whole number"),
        "value": (values.isna() & ~failed, "a number, or a blank for a failed trial"),
    }
    for key, (bad, wanted) in wrong.items():
        if bad.any():
            row = bad.idxmax()
            where = f"{sheet.path}, row {row}, column {names[key]}"
            raise InputError(f"{where}: expected {wanted}, got {rows[key][bad].iloc[0]!r}")
    return rows.assign(seed=seeds.astype(int), value=values)


def _external_run(
    sheet: Sheet, cohort: Cohort, key: tuple[str, str, int], rows: pd.DataFrame
) -> tuple[Entry, Run]:
    objective, optimizer, seed = key[0], key[1], int(key[2])
    # A seed may have an optimum of its own.
    ours = sorted((t for t in cohort.traces if t.problem), key=lambda t: t.run.seed != seed)[0]
    assert ours.problem
    problem = replace(ours.problem, space=_ROWS, fidelity=None)
    metrics = {}
    for metric in problem.metrics[1:]:
        if not (column := sheet.find(metric, METRIC + metric)):
            raise InputError(f"{sheet.path}: {objective} needs a column {metric} beside value")
        metrics[metric] = sheet.numbers(column).to_dict()
    run = Run(Header(problem, {}, seed), History(problem))
    for number, (row, value) in enumerate(rows["value"].items()):
        trial = Trial(number, {_ROW: number}, None, (str(number),), "external")
        numbers = {name: column[row] for name, column in metrics.items()}
        run.apply(Result(trial, problem.outcome(numbers | {problem.metric: value})))
    run.apply(Ending("budget", len(rows)))
    labels: dict[str, Any] = {"objective": objective, "optimizer": optimizer, "seed": seed}
    return Entry(journal=sheet.path.name, budget=len(rows), **labels), run
