"""What the runners share: run a study into ``results/``, and write its headline table.

A runner's arguments are further overrides. With ``shared_design=N`` it writes ``NAME_shared``.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bolab
from bolab.report.results import Results

RUN = ["objective", "optimizer", "seed"]


def _overrides(name: str, *defaults: str) -> dict[str, str]:
    shared = "_shared" * any(arg.startswith("shared_design=") for arg in sys.argv)
    args = [f"study={name}", f"output=results/{name}{shared}", *defaults, *sys.argv[1:]]
    return {arg.partition("=")[0]: arg for arg in args}


def run(name: str, *overrides: str) -> Results:
    return bolab.run(list(_overrides(name, *overrides).values()))


def publish(name: str, headline: pd.DataFrame, regrets: pd.DataFrame | None = None) -> None:
    """``regrets`` are kept beside the headline, so that it can be checked without a run."""
    folder = Path(_overrides(name)["output"].removeprefix("output="))
    headline.to_csv(folder / "headline.csv", index=False, float_format="%.4g")
    if regrets is not None:
        regrets.to_csv(folder / "regrets.csv", float_format="%.5g")
    print(headline.to_string(index=False, float_format="{:.3g}".format))


def regret_at(results: Results, column: str, limit: float) -> pd.Series:
    """Each run's regret when ``column`` of its trials was last within ``limit``.

    A run with nothing to show by then is not left out: it gets the objective's worst regret.
    """
    trials, runs = results.trials, pd.MultiIndex.from_frame(results.runs[RUN])
    reached = trials[trials[column] <= limit + 1e-6].groupby(RUN)["regret"].last().reindex(runs)
    worst = trials.groupby("objective")["regret"].max().reindex(runs, level="objective")
    return reached.fillna(worst).astype(float)


def regrets(results: Results, costs: list[float]) -> pd.DataFrame:
    """A row for each cost, objective and seed, and a column for each optimiser."""
    tables = {cost: regret_at(results, "total_cost", cost).unstack("optimizer") for cost in costs}
    return pd.concat(tables, names=["at"])


def floored_logs(regret: pd.DataFrame, floor: float | str = "median") -> pd.DataFrame:
    """A floor keeps one exact hit from deciding a mean of logarithms.

    It is a number, or else a thousandth of random search's median or mean on the objective.
    """
    if isinstance(floor, str):
        floor = (regret["random"].groupby(["at", "objective"]).transform(floor) / 1000).clip(1e-12)
    return np.log(regret.clip(lower=floor, axis=0))


def ratios(
    regret: pd.DataFrame,
    subject: str,
    groups: dict[str, str] | None = None,
    floor: float | str = "median",
) -> pd.DataFrame:
    """The geometric-mean regret of ``subject`` over each other optimiser's, on shared seeds.

    ``groups`` names patterns of objectives. The 95% interval resamples objectives, then seeds.
    """
    rows = []
    for at, logs in floored_logs(regret, floor).groupby("at"):
        for group, pattern in ({"all": ""} | (groups or {})).items():
            chosen = logs[logs.index.get_level_values("objective").str.contains(pattern)]
            for other in logs.columns.drop(subject):
                if len(gaps := (chosen[subject] - chosen[other]).dropna()):
                    estimates = np.exp([gaps.mean(), *interval(gaps)])
                    rows.append((at, group, subject, other, len(gaps), *estimates))
    columns = ["at", "objectives", "optimizer", "over", "runs", "regret", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def interval(gaps: pd.Series) -> np.ndarray:
    table, rng = gaps.unstack("seed").to_numpy(), np.random.default_rng(0)
    objectives = rng.integers(len(table), size=(2000, len(table), 1))
    seeds = rng.integers(table.shape[1], size=(2000, *table.shape))
    return np.quantile(np.nanmean(table[objectives, seeds], axis=(1, 2)), [0.025, 0.975])
