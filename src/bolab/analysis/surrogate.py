"""Whether a model's predictions held, and which parameters moved the result."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bolab.analysis.columns import PAIR, PARAM, schema, spell, table

CALIBRATION = schema("""
    objective:str optimizer:str predictions:int64 coverage overconfident:bool
""")
IMPORTANCE = schema("objective:str parameter:str importance trials:int64")

#: A 95% band that holds less than this, beyond what chance explains, is confidently wrong.
_POOR_COVERAGE = 0.8
_FEWEST_TRIALS, _MOST_TRIALS = 10, 2000


def predictions(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that have both a prediction and a value."""
    columns = [*PAIR, "value", "predicted", "predicted_low", "predicted_high"]
    made = trials.loc[trials["predicted"].notna() & trials["value"].notna(), columns]
    return made.assign(inside=made["value"].between(made["predicted_low"], made["predicted_high"]))


def calibration(trials: pd.DataFrame) -> pd.DataFrame:
    inside = predictions(trials).groupby(PAIR, sort=False)["inside"]
    found = inside.agg(predictions="size", coverage="mean", hits="sum").reset_index()
    by_chance = stats.binom.cdf(found["hits"].to_numpy(int), found["predictions"], 0.95)
    found["overconfident"] = (found["coverage"] < _POOR_COVERAGE) & (by_chance < 0.01)
    return found[list(CALIBRATION)].astype(CALIBRATION)


def importance(trials: pd.DataFrame) -> pd.DataFrame:
    """Each parameter's share of the variance that a forest explains in the ranks of the values."""
    names = [name for name in trials.columns if name.startswith(PARAM)]
    rows = []
    succeeded = trials.loc[trials["value"].notna(), ["objective"]]
    for objective, labels in succeeded.groupby("objective", sort=False).groups.items():
        kept = np.random.default_rng(0).permutation(np.asarray(labels))[:_MOST_TRIALS]
        sample = trials.loc[kept, ["seed", "fidelity", "value", *names]]
        codes = {name: _codes(sample[name]) for name in names}
        varied = {name: column for name, column in codes.items() if np.ptp(column)}
        if len(varied) > 1 and len(sample) >= _FEWEST_TRIALS:
            shares = zip(varied, _shares(sample, list(varied.values())), strict=False)
            labelled = {"objective": objective, "trials": len(sample)}
            rows += [
                labelled | {"parameter": name.removeprefix(PARAM), "importance": share}
                for name, share in sorted(shares, key=lambda pair: -pair[1])
            ]
    return table(rows, IMPORTANCE)


def _codes(column: "pd.Series[Any]") -> np.ndarray:
    """Places in order, so that a log scale needs no telling; -1 where inactive."""
    return pd.factorize(column.map(spell) if column.dtype == object else column, sort=True)[0]


def _shares(sample: pd.DataFrame, features: list[np.ndarray]) -> list[float]:
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import, and most loads never ask

    # Values compare only within one seed's problem and one fidelity.
    ranks = sample.groupby(["seed", "fidelity"], dropna=False)["value"].rank(pct=True)
    forest = ExtraTreesRegressor(16, min_samples_leaf=max(2, len(sample) // 200), random_state=0)
    forest.fit(np.column_stack([*features, sample["seed"]]), ranks)
    shares = forest.feature_importances_[:-1]
    return list(shares / shares.sum()) if shares.sum() and sample["value"].nunique() > 1 else []
