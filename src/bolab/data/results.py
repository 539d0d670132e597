"""What the columns of a table of results mean. Table objectives and ``history`` share these rules.

A column is a name, with or without the prefix that a tuning tool gives it. Where a file leaves a
number's meaning open, the error holds the line that settles it.
"""

import json
import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from bolab.core.errors import InputError
from bolab.core.problem import Fidelity, Problem
from bolab.data.sheet import RejectedRows, Sheet, fold, stem

PARAMETER_PREFIXES = ("params_", "param_", "config/", "params.", "config.")
#: Of what a tool optimised, and then of what it only recorded.
_GOAL_PREFIXES = ("value_", "values_", "mean_test_", "metrics.", "summary.")
_METRIC_PREFIXES = (*_GOAL_PREFIXES, "metric_", "user_attrs_")
#: The result, from a tool that does not name it.
_UNNAMED = ("value", "mean_test_score")
_STATES = ("state", "trial_status", "status")
_FINISHED = r"(?i)(complete|finish|succe|terminat).*|ok|done"
#: States that speak against a run's setting, and those that say nothing of it.
_POOR = "fail|error|crash|time.?out|timed.out|prun|early.?stop|stop|diverg"
_OPEN = "kill|abandon|abort|cancel|preempt|running|waiting|pending|paused|queued|scheduled|staged"
_UNFINISHED = f"(?i)({_POOR}|{_OPEN}|candidate|stale).*"
#: How far a run went, in a tool's own count: scikit-learn's, Ray's, KerasTuner's and bolab's.
_PROGRESS = ("n_resources", "training_iteration", "tuner/epochs", "fidelity")
_PROGRESS_WORDS = {"epoch", "step", "iteration", "round", "budget", "resource"}
_LISTED = 60
_BOOKKEEPING = re.compile(
    r"(run|trial|seed|rep(licate|eat)?|fold|notes?|comments?|remarks?|date|timestamp|id|number|iter"
    r"|unnamed:\d+|trialindex|armname|generation(node|method)|datetime(start|complete))"
)


def words(name: str) -> set[str]:
    """The words of a name in lower case and in the singular: ``numEpochs`` has num and epoch."""
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return {*parts, *(part.removesuffix("s") for part in parts)}


def quoted(name: str) -> str:
    """A name as it is typed in a problem file."""
    plain = re.fullmatch(r"[^\W\d][\w./]*", name) and name.lower() not in ("true", "false", "null")
    return name if plain else json.dumps(name, ensure_ascii=False)


def is_bookkeeping(column: str) -> bool:
    """A seed, a date or a remark, which is neither a parameter nor a result."""
    return bool(_BOOKKEEPING.fullmatch(fold(_path(column, PARAMETER_PREFIXES)[-1])))


def is_bolab_table(sheet: Sheet) -> bool:
    return {"optimizer", "origin", "value"} <= set(sheet.cells.columns)


def without_bolab_columns(sheet: Sheet) -> Sheet:
    """Our own ``trials`` has a ``cost``, an ``error`` and a ``step`` that are not the user's."""
    if not is_bolab_table(sheet):
        return sheet
    own = ("value", "status", "fidelity")
    kept = [c for c in sheet.cells.columns if c in own or c.startswith(("param_", "metric_"))]
    return replace(sheet, cells=sheet.cells[kept])


def without_prefix(column: str, prefixes: tuple[str, ...] = PARAMETER_PREFIXES) -> str:
    return next((column.removeprefix(p) for p in prefixes if column.startswith(p)), column)


def _path(column: str, prefixes: tuple[str, ...]) -> list[str]:
    """The parts of a nested name, such as ``config/train_loop_config/lr`` or ``param_svc__C``."""
    return re.split(r"/|\.|__", without_prefix(column, prefixes))


def _find(sheet: Sheet, name: str, prefixes: tuple[str, ...]) -> str | None:
    if column := sheet.find(*(prefix + name for prefix in prefixes)):
        return column
    wanted = [fold(part) for part in _path(name, ())]
    nested = [
        column
        for column in sheet.cells.columns
        if column.startswith(prefixes)
        and [fold(part) for part in _path(column, prefixes)][-len(wanted) :] == wanted
    ]
    if len(nested) > 1:
        raise InputError(f"{sheet.path}: {name} may be {' or '.join(nested)}; rename the wrong one")
    return nested[0] if nested else sheet.find(name)


def parameter_column(sheet: Sheet, name: str) -> str | None:
    return _find(sheet, name, PARAMETER_PREFIXES)


def metric_column(sheet: Sheet, name: str) -> str | None:
    if name in sheet.cells.columns:
        return name
    return _find(sheet, name, (*_METRIC_PREFIXES, "mean_test_neg_"))


def unnamed_result(sheet: Sheet, taken: Collection[str]) -> str | None:
    """The column that a tool optimised and gave no name of the user's."""
    return column if (column := sheet.find(*_UNNAMED)) not in taken else None


def goal_column(sheet: Sheet, problem: Problem, target: str | None, taken: Collection[str]) -> str:
    """The first goal's column: the one of its name, or else the tool's unnamed result."""
    names = [name for name in (target, problem.metric) if name and name != "value"]
    for name in names if target != "value" else [target]:
        if (column := metric_column(sheet, name)) and column not in taken:
            return column
    others = [c for c in sheet.cells.columns if c not in taken and not is_bookkeeping(c)]
    others = [column for column in others if sheet.numbers(column).notna().any()]
    similar = [column for column in others for name in names if _is_similar(name, column)]
    if (column := unnamed_result(sheet, taken)) and names:
        # A column that repeats the unnamed result gives away that it is another metric.
        twins = (c for c in others if c.startswith("metric_"))
        similar += [c for c in twins if sheet.numbers(c).equals(sheet.numbers(column))]
    if column and not similar and not problem.other_goals:
        return column
    raise which_result(sheet, f"has no column {names[0] if names else 'value'}", similar or others)


def which_result(sheet: Sheet, cause: str, columns: list[str]) -> InputError:
    """The error that asks for ``target``. It lists ``columns``, or those that a tool optimised."""
    optimised = [column for column in columns if column.startswith((*_UNNAMED, *_GOAL_PREFIXES))]
    listed = list(map(quoted, optimised or columns))
    return InputError(
        f"{sheet.path} {cause}; name the result's column in the problem file, as in `target: "
        + (f"{listed[0]}`" if len(listed) == 1 else f"COLUMN`; it has {listing(listed)}")
    )


def listing(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
    return (", ".join(names[:_LISTED]) or "no such column") + more


def _is_similar(name: str, column: str) -> bool:
    """As ``acc`` is to ``val_accuracy``."""
    own = [word for word in words(name) if len(word) > 2]
    return any(other.startswith(word) for word in own for other in words(column))


def is_sklearn_score(sheet: Sheet, column: str) -> bool:
    """scikit-learn's scores are greater-is-better whatever their names: it negates a loss."""
    score = re.fullmatch(r"(?:mean|split\d+)_(?:test|train)_(.+)", column)
    return bool(score and (score[1] == "score" or sheet.find(f"rank_test_{score[1]}")))


def read_metrics(
    sheet: Sheet, problem: Problem, columns: dict[str, str], percent: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The numbers of each metric in ``columns``, in the problem's sign, and notes on them."""
    numbers, notes = {}, []
    for name, column in columns.items():
        numbers[name] = values = sheet.numbers(column, percent)
        if name in problem.metrics and _is_negated(sheet, problem, name, column):
            numbers[name] = 0.0 - values
            notes.append(f"{sheet.path.name}: {column} holds negated losses; the sign is undone")
    return pd.DataFrame(numbers), notes


def _is_negated(sheet: Sheet, problem: Problem, name: str, column: str) -> bool:
    """Whether scikit-learn negated this metric. Refuses a column where that cannot be told."""
    values = sheet.numbers(column).dropna()
    negative = bool((values <= 0).all() and (values < 0).any())
    if not (is_sklearn_score(sheet, column) or (negative and column.startswith("mean_test_"))):
        return False
    direction = {goal.metric: goal.direction for goal in problem.goals}.get(name)
    if direction is None:
        return negative and all(c.bound > 0 for c in problem.limits if c.metric == name)
    if direction == "minimize" and (values > 0).any():
        raise InputError(
            f"{sheet.path}: scikit-learn's {column} is better when greater, but this problem "
            f"minimises {name}; add `direction: maximize` to the problem file, or give the file a "
            f"column {name if name != column else 'value'} with the numbers to minimise"
        )
    is_its_own = name == "value" or fold(column).endswith(fold(name)) or name.startswith("neg_")
    if direction == "maximize" and negative and not is_its_own:
        raise InputError(
            f"{sheet.path}: {column} may hold negated losses, but this problem maximises {name}; "
            f"if those numbers are {name}, rename the column to mean_test_{name}"
        )
    return direction == "minimize"


def other_metrics(sheet: Sheet, taken: Collection[str]) -> dict[str, str]:
    """The remaining columns of numbers, by their names without a tool's prefix."""
    found: dict[str, str] = {}
    for column in sheet.cells.columns:
        if column in taken or column in _PROGRESS or column.startswith(PARAMETER_PREFIXES):
            continue
        if not is_bookkeeping(column) and sheet.numbers(column).notna().any():
            # A score keeps its full name, since its sign is scikit-learn's.
            is_score = column.startswith("mean_test_")
            name = column if is_score else without_prefix(column, _METRIC_PREFIXES)
            found.setdefault(name, column)
    found.pop("value", None)
    return found


def reject_unfinished(sheet: Sheet, taken: Collection[str], rejected: RejectedRows) -> list[str]:
    """Reject runs that failed, were pruned or still go on. Returns the columns that told."""
    columns = []
    for column in filter(None, map(sheet.find, _STATES)):
        states = sheet.cells[column]
        finished = states.str.fullmatch(_FINISHED)
        if column in taken or not (finished.any() or states.str.fullmatch(_UNFINISHED).any()):
            continue
        if "fidelity" in sheet.cells.columns:  # bolab's own gives the result at the level reached
            finished |= states == "stopped"
        finished |= (states == "partial") & any(c.startswith("metric_") for c in taken)
        for state, rows in states[~finished & (states != "")].groupby(states).groups.items():
            rejected.add(rows, column, f"the run is {state}")
        columns.append(column)
    return columns


def endings(sheet: Sheet, taken: Collection[str]) -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    """For each run, whether it ended, and whether it failed or was pruned. A killed one did not."""
    rejected = RejectedRows(sheet)
    unfinished = sheet.cells[reject_unfinished(sheet, taken, rejected)]
    ended = pd.Series(~sheet.cells.index.isin(list(rejected.rows)), sheet.cells.index)
    poor = pd.Series(False, sheet.cells.index)
    for column in unfinished:
        poor |= ~ended & unfinished[column].str.match(_POOR, case=False)
    return ended | poor, poor


def progress_columns(sheet: Sheet, taken: Collection[str]) -> list[str]:
    """A tool's own counts of progress, except one that only repeats a parameter."""
    ours = sheet.find("status") and any(c.startswith("param_") for c in sheet.cells.columns)
    return [
        column
        for column in filter(None, map(sheet.find, _PROGRESS))
        if (ours or fold(column) != "fidelity")  # elsewhere, a fidelity may be a result
        and column not in taken
        and (levels := sheet.numbers(column)).notna().any()
        and not any(levels.equals(sheet.numbers(other)) for other in taken)
    ]


def reject_short_runs(sheet: Sheet, columns: list[str], rejected: RejectedRows) -> None:
    """Where progress is not in the problem's units, only the longest runs are full results."""
    for column in columns:
        levels = sheet.numbers(column)
        reason = f"it stopped short of {levels.max():g}, so is no full result"
        rejected.add(levels.index[levels < levels.max()], column, reason)


def refuse_curves(sheet: Sheet, parameters: Collection[str], taken: Collection[str]) -> None:
    """Rows for each epoch of one setting must not be averaged as if they were its repeats."""
    for column in sheet.cells.columns:
        if column not in taken and stem(column) in ("epoch", "step", "iteration"):
            settings = len(sheet.cells[list(parameters)].drop_duplicates())
            points = len(sheet.cells[[*parameters, column]].drop_duplicates())
            if parameters and points > settings and not sheet.cells[column].is_unique:
                low, high = sheet.numbers(column).agg(["min", "max"]).clip(1)
                raise InputError(
                    f"{sheet.path} has rows for several values of {column} at one setting; add "
                    f"`fidelity: {{name: {quoted(column)}, low: {low:g}, high: {high:g}}}` to the "
                    "problem file or, if each row is a finished run, delete that column"
                )


def fidelity_columns(sheet: Sheet, name: str, taken: Collection[str]) -> list[str]:
    """The columns of the fidelity's name, in the singular or the plural and under any prefix."""
    prefixes = (*PARAMETER_PREFIXES, *_METRIC_PREFIXES)
    found = [
        column
        for column in sheet.cells.columns
        if column not in taken
        and stem(name) in (stem(column), stem(_path(column, prefixes)[-1]))
        and sheet.numbers(column).notna().any()
    ]
    return sorted(found, key=lambda column: column != name)


def fidelity_reached(sheet: Sheet, fidelity: Fidelity, taken: Collection[str]) -> str | None:
    """The column of the fidelity that each run reached, or None if the file has none."""
    named, counts = fidelity_columns(sheet, fidelity.name, taken), progress_columns(sheet, taken)
    if (own := sheet.find("fidelity")) and own not in taken and sheet.numbers(own).notna().any():
        named.append(own)
    if ray := next((column for column in counts if column == "training_iteration"), None):
        # Ray counts reports. They are the fidelity only if the longest run made one for each unit.
        planned = sheet.numbers(named[0]).max() if named else fidelity.high
        reports = sheet.numbers(ray)
        if reports.max() in (planned, fidelity.high) and reports.max() > 1:
            named.append(ray)
        elif reports.nunique() > 1 and all(sheet.numbers(c).nunique() == 1 for c in named):
            raise _unknown_progress(sheet, fidelity, ray)
    if named:  # of the planned and the reached fidelity, the one that varies tells what happened
        column = max(
            named,
            key=lambda c: (sheet.numbers(c).nunique(), fidelity.high in sheet.numbers(c).array),
        )
        if column != own:
            _refuse_count_from_zero(sheet, fidelity, column)
        return column
    if "n_resources" in counts:  # rows of data: another resource would have a param_ column too
        return None
    # A column such as num_epochs may show that some runs were short, so it is asked about.
    for column in sheet.cells.columns:
        levels, own_words = sheet.numbers(column).dropna(), words(fidelity.name) - {"n", "num"}
        varies, whole = levels.nunique() > 1, isinstance(fidelity.high, int)
        alike = words(column) & (
            own_words | (_PROGRESS_WORDS if varies or column == ray else set())
        )
        one_report = column == ray and levels.max() == 1
        if column in taken or not alike or one_report or (levels == fidelity.high).all():
            continue
        if not whole or (levels % 1 == 0).all():
            raise _unknown_progress(sheet, fidelity, column)
    return None


def _refuse_count_from_zero(sheet: Sheet, fidelity: Fidelity, column: str) -> None:
    """Most trainers log the first epoch as 0, so their whole runs end one short of the top."""
    first, last = sheet.numbers(column).min(), sheet.numbers(column).max()
    one_short = last == fidelity.high - 1 and last > fidelity.low
    if isinstance(fidelity.high, int) and (one_short or (first == 0 and last < fidelity.high)):
        raise InputError(
            f"{sheet.path}: {column} runs from {first:g} to {last:g}, and a whole run has "
            f"{fidelity.high}; if it counts from 0, add 1 to it, or else rename it to fidelity"
        )


def _unknown_progress(sheet: Sheet, fidelity: Fidelity, column: str) -> InputError:
    return InputError(
        f"{sheet.path}: {column} may tell how long each run was; if it is the {fidelity.name} "
        f"reached, make it the one column named {fidelity.name}, or else delete it"
    )
