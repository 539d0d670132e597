"""Whether the predictions that an optimiser made before its trials held."""

import pandas as pd
from scipy import special

from bolab.analysis.columns import PAIR, schema

CALIBRATION = schema("""
    objective:str optimizer:str predictions:int64 coverage overconfident:bool
""")

#: A 95% band that holds less than this, beyond what chance explains, is confidently wrong.
_POOR_COVERAGE = 0.8


def predictions(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that have both a prediction and a value to hold against it."""
    columns = [*PAIR, "value", "predicted", "predicted_low", "predicted_high"]
    made = trials.loc[trials["predicted"].notna() & (trials["status"] == "ok"), columns]
    return made.assign(inside=made["value"].between(made["predicted_low"], made["predicted_high"]))


def calibration(trials: pd.DataFrame) -> pd.DataFrame:
    inside = predictions(trials).groupby(PAIR, sort=False)["inside"]
    found = inside.agg(predictions="size", coverage="mean", hits="sum").reset_index()
    by_chance = special.bdtr(found["hits"].to_numpy(int), found["predictions"].to_numpy(int), 0.95)
    found["overconfident"] = (found["coverage"] < _POOR_COVERAGE) & (by_chance < 0.01)
    return found[list(CALIBRATION)].astype(CALIBRATION)
