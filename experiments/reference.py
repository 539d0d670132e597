"""What the runners share: run a study into ``results/``, and write its headline table."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bolab
from bolab.report.results import Results

RUN = ["objective", "optimizer", "seed"]


def run(name: str, *overrides: str) -> Results:
    """The study of that name, with the script's arguments as further overrides."""
    defaults = [f"study={name}", f"output=results/{name}", *overrides]
    return bolab.run(_merged(defaults))


def _merged(defaults: list[str]) -> list[str]:
    return list({arg.partition("=")[0]: arg for arg in [*defaults, *sys.argv[1:]]}.values())


def publish(name: str, table: pd.DataFrame) -> None:
    [output] = (arg for arg in _merged([f"output=results/{name}"]) if arg.startswith("output="))
    table.to_csv(
        Path(output.removeprefix("output="), "headline.csv"), index=False, float_format="%.4g"
    )
    print(table.to_string(index=False, float_format="{:.3g}".format))


def regret_at(results: Results, column: str, limit: float) -> pd.Series:
    """Each run's regret when ``column`` of its trials was last within ``limit``."""
    trials = results.trials
    return trials[trials[column] <= limit + 1e-6].groupby(RUN, observed=True)["regret"].last()


def log_regret(results: Results, cost: float, floor: float | None = None) -> pd.DataFrame:
    """A column for each optimiser. A floor keeps one exact hit from deciding a mean of logs.

    By default it is a thousandth of random search's median on the objective at that cost.
    """
    regret = regret_at(results, "total_cost", cost).unstack("optimizer").astype(float)
    floors = floor or (regret["random"].groupby("objective").transform("median") / 1000).clip(1e-12)
    return np.log(regret.clip(lower=floors, axis=0))


def ratios(
    results: Results,
    subject: str,
    costs: list[float],
    groups: dict[str, str] | None = None,
    floor: float | None = None,
) -> pd.DataFrame:
    """The geometric-mean regret of ``subject`` over each other optimiser's, on shared seeds.

    ``groups`` names patterns of objectives. The 95% interval resamples objectives, then seeds.
    """
    rows = []
    for cost in costs:
        logs = log_regret(results, cost, floor)
        for group, pattern in ({"all": ""} | (groups or {})).items():
            chosen = logs[logs.index.get_level_values("objective").str.contains(pattern)]
            for other in logs.columns.drop(subject):
                if len(gaps := (chosen[subject] - chosen[other]).dropna()):
                    estimates = np.exp([gaps.mean(), *_interval(gaps)])
                    rows.append((cost, group, subject, other, len(gaps), *estimates))
    columns = ["cost", "objectives", "optimizer", "over", "runs", "regret", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def _interval(gaps: pd.Series) -> np.ndarray:
    table, rng = gaps.unstack("seed").to_numpy(), np.random.default_rng(0)
    objectives = rng.integers(len(table), size=(2000, len(table), 1))
    seeds = rng.integers(table.shape[1], size=(2000, *table.shape))
    return np.quantile(np.nanmean(table[objectives, seeds], axis=(1, 2)), [0.025, 0.975])
