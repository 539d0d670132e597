"""The columns and types of the tables, so that an empty table has them too."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bolab.analysis.columns import PARAM

Schema = dict[str, str]

PAIR = ["objective", "optimizer"]
RUN = [*PAIR, "seed"]


def schema(spelt: str) -> Schema:
    """From ``name:dtype`` words; a bare name is a float."""
    words = (word.partition(":") for word in spelt.split())
    return {name: dtype or "float64" for name, _, dtype in words}


TRIALS = schema("""
    step:int64 trial:int64 fidelity status:str origin:str value cost total_cost
    eval_seconds overhead_seconds wall_seconds best_value quality test_quality regret
    observations:int64 predicted predicted_low predicted_high error:str code:str
""")
RUNS = schema("""
    objective:str optimizer:str seed:int64 status:str stop_reason:str budget
    evaluations:int64 failures:int64 fallbacks:int64 total_cost quality test_quality regret
    best_trial:Int64 best_value recommended_trial:Int64 recommended_quality recommended_regret
    eval_seconds overhead_seconds wall_seconds
    model_based:boolean workers:Int64 direction:str metric:str optimum error:str
""")
SOURCES = schema("""
    objective:str optimizer:str seed:int64 journal:str machine:str
    objective_recipe:str optimizer_recipe:str
""")


def table(rows: Iterable[Mapping[str, Any]], columns: Schema) -> pd.DataFrame:
    """A missing key is a blank cell, and a key that is no column is left out."""
    listed = list(rows)
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name) for row in listed], dtype=dtype)
            for name, dtype in columns.items()
        }
    )


def with_settings(frame: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Add the swept settings of each row's objective and optimiser."""
    swept = [n for n in runs.columns if not (n in RUNS or n in frame or n.startswith(PARAM))]
    settings = runs[[*PAIR, "workers", *swept]].sort_values("workers", kind="stable")
    return frame.merge(settings.drop_duplicates(PAIR), on=PAIR, how="left")
