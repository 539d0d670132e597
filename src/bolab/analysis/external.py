"""Runs that were made elsewhere, read from a table with a row for each trial."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bolab.analysis.columns import METRIC, PARAM, RUN, SOURCES
from bolab.analysis.tabulation import Records, tabulate
from bolab.analysis.traces import Cohort, cohorts, traces
from bolab.core.errors import InputError, nearest, notify
from bolab.core.history import History
from bolab.core.records import Result, Trial
from bolab.core.space import Space
from bolab.data.reader import read_sheet
from bolab.data.results import reject_unfinished
from bolab.data.sheet import MISSING, RejectedRows, Sheet, fold
from bolab.store.manifest import Entry
from bolab.store.run import Ending, Header, Run

#: A trial from elsewhere comes without its setting, so its number stands in for that.
_ROW = "row"
_ROWS = Space({_ROW: {"type": "int", "low": 0, "high": 2**31}})
_FAILED = rf"{MISSING}|none|failed"
#: Names of a column that counts the trials of a run.
_COUNTERS = (
    *("step", "evaluation", "evaluations", "eval", "evals", "n_evals", "nfev"),
    *("trial", "trial_index", "trial_number", "number", "iteration", "iter"),
)
#: Added to the name of an optimiser whose values seem negated, so that every output shows it.
_FLIPPED = " (signs flipped?)"
#: Of scikit-learn's scores, only those whose names start so can be negative.
_SIGNED_SCORES = ("adjusted_", "d2_", "explained_variance", "matthews", "r2")
_LAYOUT = "a row for each trial, in the order tried"


def read_external(path: Path, study: Records) -> Records:
    """The runs take the direction and optimum of the study's objective, and have no clock."""
    sheet = read_sheet(path)
    known = {cohort.objective: cohort for cohort in cohorts(traces(study)) if cohort.problem}
    rows = _rows(sheet)
    names = {name: _objective(sheet, name, known) for name in rows["objective"].unique()}
    rows["objective"] = rows["objective"].map(names)
    rows = _in_order(sheet, rows)
    _check_lengths(sheet, rows, known)
    for note in sheet.notes:
        notify(note)
    flipped = {name: name + _FLIPPED for name in _flipped(sheet, rows, known, study.trials)}
    rows["optimizer"] = rows["optimizer"].replace(flipped)
    groups: Any = rows.groupby(RUN, sort=False)
    found = tabulate(_run(sheet, known[key[0]], key, part["value"]) for key, part in groups)
    untimed = dict.fromkeys(("eval_seconds", "overhead_seconds", "wall_seconds"), math.nan)
    trials, runs = (
        frame.drop(columns=PARAM + _ROW).assign(**untimed) for frame in (found.trials, found.runs)
    )
    # Every file has the same recipe, so that the runs of one optimiser may come in several.
    recipes = {"objective_recipe": None, "optimizer_recipe": "external", "problem": None}
    return Records(trials, runs, found.sources.assign(**recipes).astype(SOURCES))


def _rows(sheet: Sheet) -> pd.DataFrame:
    """The four columns, checked. A failed trial's value is NaN."""
    columns = {}
    for key in (*RUN, "value"):
        if not (column := sheet.find(key, key.replace("z", "s"))):
            raise InputError(
                f"{sheet.path} has no column {key}, only {', '.join(sheet.cells.columns[:20])}; "
                "results from elsewhere need the columns objective, optimizer, seed and value, "
                f"and {_LAYOUT}"
            )
        columns[key] = column
    if sheet.cells.empty:
        raise InputError(f"{sheet.path} has no rows below its header")
    if fidelity := sheet.find("fidelity"):
        objectives = sheet.numbers(fidelity).groupby(sheet.cells[columns["objective"]])
        if (objectives.nunique() > 1).any():
            raise InputError(
                f"{sheet.path}, column {fidelity}: it varies, but each row from elsewhere counts "
                "as one full evaluation; give only runs at the full fidelity"
            )
    rows = pd.DataFrame({key: sheet.cells[columns[key]] for key in RUN})
    for key in ("objective", "optimizer"):
        _refuse(sheet, columns[key], rows[key] == "", "a name")
    spellings: dict[str, str] = {}
    for name in rows["optimizer"].unique():
        if (first := spellings.setdefault(fold(name), name)) != name:
            raise InputError(
                f"{sheet.path}: {first!r} and {name!r} may be one optimiser or two; "
                "spell them alike, or rename one"
            )
    seeds = sheet.numbers(columns["seed"])
    wanted = f"a whole number from 0 to {2**32 - 1}"
    _refuse(sheet, columns["seed"], (seeds % 1 != 0) | ~seeds.between(0, 2**32 - 1), wanted)
    unfinished = RejectedRows(sheet)
    reject_unfinished(sheet, (), unfinished)
    values = _numbers(sheet, columns["value"], sheet.cells.index.difference(list(unfinished.rows)))
    return rows.assign(seed=seeds.astype(int), value=values)


def _numbers(sheet: Sheet, column: str, rows: "pd.Index[int]") -> "pd.Series[float]":
    """A percentage is refused, since 91% could stand for 0.91 or for 91."""
    numbers = sheet.numbers(column, percent=False)[rows]
    wrong = ~sheet.cells[column][rows[numbers.isna()]].str.fullmatch(_FAILED)
    _refuse(sheet, column, wrong, "a plain number, or a blank for a failed trial")
    return numbers


def _refuse(sheet: Sheet, column: str, wrong: "pd.Series[bool]", wanted: str) -> None:
    if wrong.any():
        row: Any = wrong.idxmax()
        where = f"{sheet.path}, row {row}, column {column}"
        raise InputError(f"{where}: expected {wanted}, got {sheet.cells[column][row]!r}")


def _objective(sheet: Sheet, name: str, known: Collection[str]) -> str:
    """The study's label for a name: ``rastrigin`` will do for ``botorch[task=Rastrigin]``."""
    if name in known:
        return name
    labels = defaultdict(list)
    for label in known:
        for task in re.findall(r"[\[,]task=([^,\]]+)", label):
            labels[fold(task)].append(label)
    found = [label for label in known if fold(label) == fold(name)] or labels[fold(name)]
    if len(found) > 1:
        raise InputError(f"{sheet.path}: {name!r} could be {' or '.join(found)}; write out one")
    if not found:
        raise InputError(
            f"{sheet.path}: the study has no objective {name!r}; {nearest(name, known)}"
        )
    return found[0]


def _in_order(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """Where a column counts the trials, it gives their order, and shows those that are missing."""
    counters = filter(None, map(sheet.find, _COUNTERS))
    if not (column := next((c for c in counters if sheet.numbers(c).notna().all()), None)):
        return rows
    counts, run = sheet.numbers(column), rows.groupby(RUN, sort=False).ngroup()
    # The trials of a batch may share a number, but then they stand together.
    has_repeats = pd.concat([run, counts], axis=1).duplicated().groupby(run).transform("any")
    once = "each run's trials once; give another run a seed or an optimiser name of its own"
    _refuse(sheet, column, has_repeats & (counts.groupby(run).diff() < 0), once)
    counts = counts.sort_values(kind="stable")
    if run.max() == 0 or not counts.is_unique:  # otherwise it counts the rows of the whole table
        whole = f"{_LAYOUT} (a failed one with a blank value), with no number skipped"
        _refuse(sheet, column, counts.groupby(run).diff() > 1, whole)
    return rows.loc[run[counts.index].sort_values(kind="stable").index]


def _check_lengths(sheet: Sheet, rows: pd.DataFrame, known: dict[str, Cohort]) -> None:
    """A table of final results would be compared with the first trial of the study's runs."""
    longest: Any = rows.groupby(RUN).size().groupby(["objective", "optimizer"]).max()
    for (objective, optimizer), length in longest.items():
        if length == 1 and known[objective].budget > 1:
            raise InputError(
                f"{sheet.path}: {optimizer} has one row a seed on {objective}, where the study "
                f"has {known[objective].budget:g} evaluations; give {_LAYOUT}, not only the best"
            )


def _flipped(
    sheet: Sheet, rows: pd.DataFrame, known: dict[str, Cohort], trials: pd.DataFrame
) -> Iterator[str]:
    """The optimisers whose first trials, on some objective, fit the study's values better negated.

    A first trial knows nothing yet, so even a far better method has ordinary values there.
    """
    ranges = trials.groupby("objective")["value"].agg(["min", "max"]).reindex(list(known))
    groups: Any = rows.dropna(subset="value").groupby(["objective", "optimizer"], sort=False)
    for (objective, optimizer), part in groups:
        low, high = ranges.loc[objective]
        if low >= 0 > part["value"].min() and _is_never_negative(known[objective].metric):
            wanted = f"{known[objective].metric}, which is never negative; check the signs"
            _refuse(sheet, str(sheet.find("value")), part["value"] < 0, wanted)
        first = part.groupby("seed")["value"].first().median()
        as_given, negated = (max(low - x, x - high, 0) for x in (first, -first))
        if negated < as_given:
            notify(
                f"{sheet.path}: on {objective}, {optimizer} starts at {first:.4g}, while the "
                f"study's values run from {low:.4g} to {high:.4g}; check their signs"
            )
            yield optimizer


def _is_never_negative(metric: str) -> bool:
    from sklearn.metrics import get_scorer_names  # slow to import

    is_a_score = not {metric, f"neg_{metric}"}.isdisjoint(get_scorer_names())
    return is_a_score and not metric.startswith((*_SIGNED_SCORES, "neg_"))


def _check_optimum(sheet: Sheet, objective: str, history: History, rows: "pd.Index[int]") -> None:
    problem, best = history.problem, history.best
    if best is None or problem.optimum is None or problem.other_goals:
        return
    # The margin is for a value that was rounded.
    if problem.sign * (problem.optimum - best.value) > 1e-3 * abs(problem.optimum) + 1e-9:
        raise InputError(
            f"{sheet.path}, row {rows[best.trial]}: {best.value:g} is better than the best "
            f"possible on {objective}, {problem.optimum:g}; give values of the same function "
            f"and instance, without noise, and with the sign that is to be {problem.direction}d"
        )


def _run(
    sheet: Sheet, cohort: Cohort, key: tuple[str, str, int], values: "pd.Series[float]"
) -> tuple[Entry, Run]:
    objective, optimizer, seed = key[0], key[1], int(key[2])
    # A seed may have an optimum of its own.
    ours = sorted((t for t in cohort.traces if t.problem), key=lambda t: t.run.seed != seed)[0]
    assert ours.problem
    if cohort.by_regret and ours.run.seed != seed:
        raise InputError(
            f"{sheet.path}: each seed of {objective} has its own optimum, and the study has no "
            f"seed {seed}; run that seed too, or leave out its rows"
        )
    problem = replace(ours.problem, space=_ROWS, fidelity=None)
    metrics = {problem.metric: values.tolist()}
    for metric in problem.metrics[1:]:
        if not (column := sheet.find(metric, METRIC + metric)):
            raise InputError(f"{sheet.path}: {objective} needs a column {metric} beside value")
        metrics[metric] = _numbers(sheet, column, values.index).tolist()
    run = Run(Header(problem, {}, seed), History(problem))
    for number, numbers in enumerate(zip(*metrics.values(), strict=True)):
        trial = Trial(number, {_ROW: number}, None, (str(number),), "external")
        run.apply(Result(trial, problem.outcome(dict(zip(metrics, numbers, strict=True)))))
    _check_optimum(sheet, objective, run.history, values.index)
    run.apply(Ending("budget", len(values)))
    labels: dict[str, Any] = {"objective": objective, "optimizer": optimizer, "seed": seed}
    # A merge takes runs with one journal for copies, so a corrected table must not keep the name.
    contents = hashlib.blake2s(repr(metrics).encode(), digest_size=6).hexdigest()
    return Entry(journal=f"{sheet.path.name}#{contents}", budget=len(values), **labels), run
