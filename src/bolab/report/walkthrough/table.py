"""``rounds.csv``: a row a round."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from bolab.analysis.columns import PARAM, objects, parameter_kinds, typed
from bolab.core.space import Space
from bolab.report.walkthrough.replay import Round

_MODEL = ("mean", "sigma", "incumbent", "exploit", "explore", "ei")


def _row(round_: Round) -> dict[str, Any]:
    trial, outcome, reasons = round_.trial, round_.outcome, round_.reasons
    row: dict[str, Any] = {"round": round_.number, "trial": trial.id, "origin": trial.origin}
    row |= {"fidelity": trial.fidelity} | dict.fromkeys([*_MODEL, "units"])
    if reasons:
        found = reasons.improvement
        numbers = found.mean[0], found.sigma[0], found.incumbent, found.exploit[0], found.explore[0]
        row |= zip(_MODEL, (*numbers, found.ei[0]), strict=True)
        row["units"] = "model" if reasons.rescaled else "objective"
    row["value"] = outcome.value if outcome else None
    return row | {"status": outcome.status if outcome else "pending"}


def rounds_table(rounds: Sequence[Round], space: Space) -> pd.DataFrame:
    table = pd.DataFrame([_row(round_) for round_ in rounds])
    table = table.astype(dict.fromkeys(["fidelity", *_MODEL, "value"], "float64"))
    for place, name in enumerate(space.names, 3):
        values = objects([round_.trial.params.get(name, pd.NA) for round_ in rounds])
        table.insert(place, PARAM + name, typed(values, parameter_kinds(space.parameters[name])))
    return table
