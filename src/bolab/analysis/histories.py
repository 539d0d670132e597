"""Tables back into a history, for a search without its journal or on other times than its own."""

from typing import Any

import pandas as pd

from bolab.analysis.columns import METRIC, PARAM, spell
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Report, Result, Trial
from bolab.core.space import Params, Space


def history_of(problem: Problem, trials: pd.DataFrame, reports: pd.DataFrame) -> History:
    """From one run's rows of ``trials`` and ``reports``."""
    history = History(problem)
    made: Any = reports[reports["trial"].isin(trials["trial"])]
    for report in made.itertuples():
        history.add(Report(report.trial, report.step, report.value))
    rows: Any = trials.sort_values("step").to_dict("records")
    for row in rows:
        known = {name: cell for name, cell in row.items() if pd.isna(cell) is not True}
        params = _setting(problem.space, row)
        key, fidelity = problem.space.key(params), None
        if problem.fidelity:
            fidelity = problem.fidelity.snap(row["fidelity"])
        trial = Trial(
            *(row["trial"], params, fidelity, key, row["origin"], row["cost"]),
            repeat=history.repeats(key, fidelity),
            overhead=known.get("overhead_seconds", 0.0),
            imported=row["imported"],
            outside=known.get("advisory", False),  # the table does not say why it is advisory
        )
        outcome = Outcome(
            *(known.get("value"), row["status"], known.get("error"), known.get("eval_seconds")),
            metrics={n.removeprefix(METRIC): v for n, v in known.items() if n.startswith(METRIC)},
        )
        history.add(trial)
        history.add(Result(trial, outcome))
    return history


def _setting(space: Space, row: dict[str, Any]) -> Params:
    params: Params = {}
    for name, parameter in space.parameters.items():
        if space.is_active(name, params):
            value = row[PARAM + name]
            if isinstance(value, list | dict):  # a stored table has lost tuples and keys' types
                value = next((c for c in parameter.values() if spell(c) == spell(value)), value)
            params[name] = value
    return params
