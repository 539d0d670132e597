"""A table of settings and results, read as a problem and the replicates of each setting."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import pandas as pd

from bolab.core.errors import InputError
from bolab.core.limits import PARAMETERS, check_limit
from bolab.core.problem import Fidelity, Problem, declared_problem, parse_fidelity
from bolab.core.records import Outcome
from bolab.core.space import Key, Params, Space
from bolab.data import results
from bolab.data.inference import infer_space
from bolab.data.sheet import MISSING, RejectedRows, Sheet, literal, read_settings

#: Columns that show a table to be a tuning tool's export.
_OF_A_TOOL = ("value", "state", "status", "params", "mean_test_score")
_REPEAT = re.compile(r"(?i)(params?[_.]|config[/.])(seed|rep(licate|eat)?|fold)")


@dataclass(frozen=True)
class TableKeys:
    """The keys of a problem file that say how a table is read."""

    target: str | None
    direction: str | None
    space: Any
    fidelity: dict[str, Any] | None
    cost: str | None
    goals: Any
    constraints: Any


@dataclass(frozen=True)
class Measurements:
    problem: Problem
    #: The names of the metrics.
    metrics: list[str]
    #: For each setting and fidelity (1 where there is none), its replicates: the metrics, and last
    #: the seconds.
    replicates: Mapping[Key, Mapping[float, list[list[float]]]]
    notes: list[str]

    def at(self, params: Params, level: float | None) -> list[list[float]]:
        """At ``level`` or, in a gap, at the last one before it: never more than was paid for."""
        curve, level = self.replicates.get(self.problem.space.key(params), {}), level or 1
        return curve.get(level) or curve.get(max((n for n in curve if n < level), default=0), [])

    def mean(self, replicates: list[list[float]]) -> Outcome:
        means = zip(self.metrics, map(fmean, zip(*replicates, strict=True)), strict=False)
        named = {name: mean for name, mean in means if not math.isnan(mean)}
        if self.problem.metric not in named:
            return Outcome(None, "failed", "the table has no result from here on")
        return Outcome(named[self.problem.metric], metrics=named if len(self.metrics) > 1 else {})


@dataclass(frozen=True)
class _Roles:
    """What the columns that are not parameters hold."""

    #: As under ``goals`` in a problem file.
    goals: Any
    #: The column of each goal.
    metrics: dict[str, str]
    level: str | None
    cost: str | None
    #: Those, and the columns of status and progress.
    columns: list[str]


def measure(sheet: Sheet, keys: TableKeys) -> Measurements:
    """Find what each column holds, leave out the rows that cannot be used, and group the rest."""
    sheet = results.without_bolab_columns(sheet)
    rejected, declared = RejectedRows(sheet), _declared(sheet, keys.space)
    listed = {
        name: results.parameter_column(sheet, name) or sheet.column(name, f"space.{name}")
        for name in declared
    }
    roles = _find_roles(sheet, keys, listed, rejected)
    levels, seconds, diverged = _check_rows(sheet, keys.fidelity, roles, rejected)

    usable = replace(sheet, cells=sheet.cells.drop(list(rejected.rows)))
    parameters = listed or _unlisted_columns(usable, roles.columns)
    usable, spec, respelt = infer_space(usable, parameters, declared)
    if not keys.fidelity:
        results.refuse_curves(usable, parameters.values(), [*roles.columns, *parameters.values()])
    # A first draft of the problem tells which metrics its limits name.
    draft = declared_problem(spec, goals=roles.goals, constraints=keys.constraints, rows=[])
    needed = {
        n: roles.metrics.get(n) or _metric_column(sheet, n, "constraints") for n in draft.metrics
    }
    for name, column in needed.items():
        rejected.add_non_numbers(column, sheet.numbers(column)[~diverged])
        _check_percentages(sheet, column, [c.bound for c in draft.limits if c.metric == name])
    taken = [*roles.columns, *parameters.values(), *needed.values()]
    further = results.other_metrics(sheet, taken)
    metrics = needed | {name: column for name, column in further.items() if name not in needed}
    numbers, signs = results.read_metrics(sheet, draft, metrics, percent=True)
    settings = read_settings(usable, draft.space, parameters, rejected)
    _require_rows(sheet, int((~diverged)[list(settings)].sum()), rejected)

    records = pd.concat([levels, numbers, seconds], axis=1).loc[list(settings)].to_numpy()
    rows, replicates = _curves(draft.space, settings.values(), records.tolist())
    steps = [literal("", n) for n in sorted({n for curve in replicates.values() for n in curve})]
    finished = [params for key, params in rows.items() if _has_ended(replicates[key], steps[-1])]
    span = {"low": steps[0], "high": steps[-1], "levels": steps}
    fidelity = keys.fidelity and keys.fidelity | span
    problem = declared_problem(
        spec, fidelity=fidelity, goals=roles.goals, constraints=keys.constraints, rows=finished
    )

    notes, file = [*rejected.notes(), *signs, *respelt], sheet.path.name
    if short := len(rows) - len(finished):
        reason = f"{short:,} settings never reach {steps[-1]:g}"
        notes.append(f"{file}, column {roles.level}: {reason}; left out")
    if broken := len(finished) - len(problem.space.rows or ()):
        notes.append(f"{file}: {broken:,} settings break a constraint; left out")
    if unused := [column for column in sheet.cells if column not in taken]:
        notes.append(f"{file}: not parameters: {', '.join(map(str, unused))}")
    return Measurements(problem, list(metrics), replicates, notes)


def _find_roles(
    sheet: Sheet, keys: TableKeys, listed: dict[str, str], rejected: RejectedRows
) -> _Roles:
    """Also adds the runs that did not finish to ``rejected``."""
    level = _fidelity_column(sheet, str(keys.fidelity["name"])) if keys.fidelity else None
    cost = sheet.column(keys.cost, "cost") if keys.cost else None
    columns = [column for column in (level, cost) if column]
    columns += results.reject_unfinished(sheet, list(listed.values()), rejected)
    if not level:
        counts = results.progress_columns(sheet, list(listed.values()))
        results.reject_short_runs(sheet, counts, rejected)
        columns += counts + [
            c for c in sheet.cells.columns for n in counts if _repeats(sheet, c, n)
        ]
    goals, metrics = _goal_columns(sheet, keys, [*columns, *listed.values()])
    columns += metrics.values()
    for name, column in listed.items():
        if column in columns:
            raise InputError(f"space.{name}: {column} is the target, the fidelity or the cost")
    return _Roles(goals, metrics, level, cost, columns)


def _check_rows(
    sheet: Sheet, fidelity: dict[str, Any] | None, roles: _Roles, rejected: RejectedRows
) -> tuple["pd.Series[float]", "pd.Series[float]", "pd.Series[bool]"]:
    """Each row's level and seconds, and whether it is a report of a run that may have diverged."""
    ones = pd.Series(1.0, sheet.cells.index)
    levels = sheet.numbers(roles.level) if roles.level else ones
    diverged = ones < 0
    if fidelity and fidelity.get("reports") and roles.metrics:
        result = next(iter(roles.metrics.values()))
        last = levels[sheet.numbers(result).notna()].max()
        diverged = sheet.cells[result].str.fullmatch(f"{MISSING}|none") & (levels <= last)
    for column in [*roles.metrics.values(), *filter(None, [roles.cost])]:
        rejected.add_non_numbers(column, sheet.numbers(column)[~diverged])
    seconds = sheet.numbers(roles.cost).fillna(0) if roles.cost else 0 * ones
    rejected.add(seconds.index[seconds < 0], str(roles.cost), "a time cannot be negative")
    if fidelity and roles.level:
        rejected.add_non_numbers(roles.level, levels)
        bounds = _bounds(fidelity, levels)
        outside = levels.index[~levels.between(bounds.low, bounds.high)]
        rejected.add(outside, roles.level, f"outside {bounds.low:g} to {bounds.high:g}")
    _require_rows(sheet, len(sheet.cells) - len(rejected.rows), rejected)
    return levels, seconds, diverged


def _check_percentages(sheet: Sheet, column: str, bounds: list[float]) -> None:
    """A result's 93% is 93, so a plain 0.9 beside it, or as its limit, may be in other units."""
    plain = sheet.numbers(column, percent=False).dropna().tolist()
    doubtful = [number for number in (*plain, *bounds) if 0 < abs(number) <= 1]
    if doubtful and len(plain) < sheet.numbers(column).count():
        raise InputError(
            f"{sheet.path}, column {column}: it holds percentages, so {doubtful[0]:g} there or in "
            f"a limit may be {doubtful[0]:g}% or {100 * doubtful[0]:g}%; write plain numbers"
        )


def _curves(
    space: Space, settings: Iterable[Params], records: list[list[float]]
) -> tuple[dict[Key, Params], dict[Key, dict[float, list[list[float]]]]]:
    """The distinct settings, and their replicates, from each row's level, metrics and seconds."""
    rows: dict[Key, Params] = {}
    curves: dict[Key, dict[float, list[list[float]]]] = {}
    blanks = []
    for params, (level, *record) in zip(settings, records, strict=True):
        rows[key := space.key(params)] = params
        if math.isnan(record[0]):
            blanks.append((curves.setdefault(key, {}), level, record))
        else:
            curves.setdefault(key, {}).setdefault(level, []).append(record)
    # A blank before a later result is a gap. One after the last result shows that the run diverged.
    for curve, level, record in [each for each in blanks if each[1] > max(each[0], default=0)]:
        spent = max([record[-1], *(rows[0][-1] for rows in curve.values())])  # it may be blank too
        curve[level] = [[*record[:-1], spent]]
    return rows, curves


def _has_ended(curve: dict[float, list[list[float]]], top: float) -> bool:
    """Whether a run reached the top level, or diverged before it."""
    return top in curve or math.isnan(curve[max(curve)][0][0])


def _repeats(sheet: Sheet, column: str, count: str) -> bool:
    """scikit-learn lists the resource of a halving search as a parameter too."""
    return bool(column.startswith("param_") and sheet.numbers(column).equals(sheet.numbers(count)))


def _declared(sheet: Sheet, space: Any) -> dict[str, Mapping[str, Any]]:
    """The parameters that the problem file lists, each with what it says of them."""
    if space is not None and not (isinstance(space, Mapping | list) and space):
        raise InputError(f"space: expected the parameter columns of {sheet.path}, got {space!r}")
    entries = space if isinstance(space, Mapping) else dict.fromkeys(map(str, space or ()))
    check_limit(len(entries), PARAMETERS, "parameters", "name fewer in space")
    for name, given in entries.items():
        if given and not isinstance(given, Mapping):
            raise InputError(f"space.{name}: expected keys such as type, or none; got {given!r}")
    return {str(name): given or {} for name, given in entries.items()}


def _unlisted_columns(sheet: Sheet, roles: list[str]) -> dict[str, str]:
    """Those that a tool marked as its parameters, or the only one that is left.

    A result that passed for a parameter would hand a model the answer, so anything else is asked.
    """
    left = [c for c in sheet.cells.columns if c not in roles and (sheet.cells[c] != "").any()]
    prefixed = [column for column in left if column.startswith(results.PARAMETER_PREFIXES)]
    # In a table of the user's own, a lone params_millions is no tool's prefix.
    is_lone = len(prefixed) == 1 and prefixed[0].startswith(("params_", "param_"))
    if prefixed and (sheet.find(*_OF_A_TOOL) or not is_lone):
        left = [column for column in prefixed if not _REPEAT.fullmatch(column)]
    elif len(left) != 1:
        raise InputError(
            f"{sheet.path} does not say which columns were set and which were measured. List "
            "those that were set in the problem file, as in `space: [COLUMN, COLUMN]`; it has "
            + results.listing(list(map(results.quoted, left)))
        )
    check_limit(len(left), PARAMETERS, "parameters", "name fewer in space")
    return {column: column for column in left}


def _fidelity_column(sheet: Sheet, name: str) -> str:
    found = results.fidelity_columns(sheet, name, ())
    return found[0] if found else sheet.column(name, "fidelity")


def _metric_column(sheet: Sheet, name: str, key: str) -> str:
    return results.metric_column(sheet, name) or sheet.column(name, key)


def _goal_columns(sheet: Sheet, keys: TableKeys, taken: list[str]) -> tuple[Any, dict[str, str]]:
    """The goals, as under ``goals`` in a problem file, and the column of each."""
    if keys.goals is not None:
        if keys.target is not None or keys.direction is not None:
            raise InputError("goals: it takes the place of target and direction; leave those out")
        names = map(str, keys.goals if isinstance(keys.goals, Mapping) else ())
        return keys.goals, {name: _metric_column(sheet, name, "goals") for name in names}
    unnamed = results.unnamed_result(sheet, taken)
    if keys.target is not None:
        column = _metric_column(sheet, str(keys.target), "target")
    else:
        column = unnamed or _only_result(sheet, taken)
    is_score = results.is_sklearn_score(sheet, column)
    if not (keys.direction or keys.target or unnamed or is_score):
        raise InputError(
            f"{sheet.path} does not say whether a higher or a lower {column} is better; add "
            "`direction: maximize` or `direction: minimize` to the problem file"
        )
    is_positive = is_score and (sheet.numbers(column) > 0).any()
    return {column: keys.direction or ("maximize" if is_positive else "minimize")}, {column: column}


def _only_result(sheet: Sheet, taken: list[str]) -> str:
    """The one column of numbers that nothing else accounts for."""
    left = [
        column
        for column in sheet.cells.columns
        if column not in taken
        and not (results.is_bookkeeping(column) or column.startswith(results.PARAMETER_PREFIXES))
        and sheet.numbers(column).notna().any()
    ]
    if len(left) != 1:
        raise results.which_result(sheet, "does not say what to optimise", left)
    return left[0]


def _bounds(given: Mapping[str, Any], levels: "pd.Series[float]") -> Fidelity:
    """Level 0, before any training, costs nothing and so cannot be a fidelity."""
    positive = levels[levels > 0].tolist() or [1.0]
    bounds = parse_fidelity({"low": min(positive), "high": max(positive), **given})
    assert bounds is not None
    return bounds


def _require_rows(sheet: Sheet, count: int, rejected: RejectedRows) -> None:
    if not count:
        first = next(iter(rejected.reasons(1)), "it has only a header")
        raise InputError(f"{sheet.path} has no usable row ({first}); check target and space")
