"""Earlier results: a spreadsheet, any tool's export, or another bolab folder.

One rule reads every export: a column is a name, with or without a known prefix.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bolab.core.errors import InputError, nearest
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome
from bolab.core.space import Params
from bolab.data.history_folder import Row, check_level, check_one_objective, read_folder
from bolab.data.reader import read_sheet
from bolab.data.settings import read_settings
from bolab.data.sheet import Complaints, Sheet, fold

_PARAMETERS = ("params_", "param_", "config/", "params.", "config.")
_METRICS = ("metrics.", "summary.", "values_")
_VALUES = ("value", "mean_test_score")
_STATES = ("state", "trial_status", "status")
_LEVELS = ("n_resources", "training_iteration")
_UNFINISHED = (
    r"(?i)(fail|error|crash|kill|time.?out|timed.out|prun|early.?stop|stop|abandon|abort|cancel"
    r"|preempt|running|waiting|pending|paused|queued|scheduled|staged|candidate|stale).*"
)


@dataclass(frozen=True)
class Earlier:
    rows: list[Row]
    #: What could not be used, by row and column.
    notes: list[str]


def read_earlier(path: Path, problem: Problem, target: str | None = None) -> Earlier:
    if path.is_dir():
        return Earlier(*read_folder(path, problem))
    sheet, complaints = read_sheet(path), Complaints(path)
    if sheet.find("optimizer") and sheet.find("origin") and (labels := sheet.find("objective")):
        check_one_objective(path, sheet.cells[labels])
    columns = _parameter_columns(sheet, problem)
    result = _value_column(sheet, problem, target, list(columns.values()))
    for name in _STATES:
        if (column := sheet.find(name)) and column not in columns.values():
            states = sheet.cells[column]
            for state in states[states.str.fullmatch(_UNFINISHED)].unique():
                complaints.add(states.index[states == state], column, f"the run is {state}")
    # 93% could be 93 or 0.93 in the objective's own units.
    values = sheet.numbers(result, units=False)
    complaints.add_non_numbers(sheet, result, values)
    levels = _levels(sheet, problem, [*columns.values(), result], complaints)
    settings = read_settings(sheet, problem.space, columns, complaints)
    _check_listed(settings, problem, columns, complaints)
    found = values.to_dict()
    rows = [
        (params, Outcome(found[row]), levels.get(row))
        for row, params in settings.items()
        if row not in complaints.rows
    ]
    varied = [
        c for c in sheet.cells.columns if c.startswith(_PARAMETERS) and c not in columns.values()
    ]
    if problem.fidelity:
        varied = [column for column in varied if not column.endswith(problem.fidelity.name)]
    ignored = [
        f"{path.name}, column {column}: it varies, but is not in the space; ignored"
        for column in varied
        if sheet.cells[column].nunique() > 1
    ]
    if target is not None and not fold(result).endswith(fold(str(target))):
        ignored.append(f"{path.name} has no column {target}, so the result is taken from {result}")
    return Earlier(rows, complaints.notes(most=100) + ignored)


def _parameter_columns(sheet: Sheet, problem: Problem) -> dict[str, str]:
    columns = {}
    for name, parameter in problem.space.parameters.items():
        if column := sheet.find(*(prefix + name for prefix in (*_PARAMETERS, ""))):
            columns[name] = column
        elif name in problem.space.free and not parameter.when:
            hint = nearest(name, sheet.cells.columns)
            raise InputError(f"history: {sheet.path} has no column for {name}; {hint}")
    return columns


def _value_column(sheet: Sheet, problem: Problem, target: str | None, taken: list[str]) -> str:
    metrics = [column for column in sheet.cells.columns if column.startswith(_METRICS)]
    named = (
        [] if target is None else [f"{prefix}{target}" for prefix in ("", *_METRICS, "mean_test_")]
    )
    own = [prefix + problem.metric for prefix in ("", *_METRICS)]
    only = metrics if len(metrics) == 1 and target is None else []
    for name in (*named, *_VALUES, *own, *only):
        if (column := sheet.find(name)) and column not in taken:
            return column
    hint = nearest(str(target or "value"), [c for c in sheet.cells.columns if c not in taken])
    raise InputError(
        f"history: {sheet.path} has no column {target or 'value'!r}; "
        f"name the result with target in the problem file ({hint})"
    )


def _levels(
    sheet: Sheet, problem: Problem, taken: list[str], complaints: Complaints
) -> dict[int, float]:
    """Each row's fidelity, where the problem has one and the file tells it."""
    fidelity = problem.fidelity
    own = [prefix + fidelity.name for prefix in ("", *_PARAMETERS, *_METRICS)] if fidelity else []
    if fidelity or sheet.find("origin"):  # elsewhere than in our own tables it may be a result
        own.append("fidelity")
    names = [column for name in (*own, *_LEVELS) if (column := sheet.find(name))]
    found = {column: sheet.numbers(column) for column in names if column not in taken}
    found = {
        column: levels
        for column, levels in found.items()
        # Iterations that equal a tuned number of epochs are no sign of early stopping.
        if levels.notna().any() and not any(levels.equals(sheet.numbers(c)) for c in taken)
    }
    if not found:
        return {}
    # Of the planned and the reached fidelity, the one that varies tells what happened.
    column = max(found, key=lambda column: found[column].nunique() > 1)
    levels: pd.Series[float] = found[column]
    complaints.add_non_numbers(sheet, column, levels)
    if not (fidelity and _in_our_units(column, levels, fidelity)):
        reason = f"it stopped short of {levels.max():g}, so is no full result"
        complaints.add(levels.index[levels < levels.max()], column, reason)
        return {}
    usable = {}
    for row, level in zip(levels.dropna().index, levels.dropna(), strict=True):
        try:
            usable[row] = check_level(problem, level)
        except InputError as error:
            complaints.add([row], column, str(error))
    return usable


def _in_our_units(column: str, levels: "pd.Series[float]", fidelity: Fidelity) -> bool:
    if column == "n_resources":  # by default rows of data, of which a few can pass for epochs
        return bool(fidelity.low <= levels.max() <= fidelity.high)
    return column not in _LEVELS or bool(levels.between(fidelity.low, fidelity.high).any())


def _check_listed(
    settings: dict[int, Params], problem: Problem, columns: dict[str, str], complaints: Complaints
) -> None:
    """A table objective can neither score nor repeat a setting that it has no row for."""
    space = problem.space
    if space.rows is not None:
        listed = set(map(space.key, space.rows))
        absent = [row for row, params in settings.items() if space.key(params) not in listed]
        complaints.add(absent, ", ".join(columns.values()), "the objective's table has no such row")
