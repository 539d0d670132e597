"""What the runners share: run a study into ``results/``, and write its headline table.

A runner's arguments are further overrides. With ``shared_design=N`` it writes ``NAME_shared``.
With ``optimizer=NAME`` only that one runs, and the others keep their published regrets.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bolab
from bolab.analysis.measures import FLOOR, floor_of, regret_ratios, regrets_at
from bolab.analysis.traces import AXES
from bolab.report.results import Results

RUN = ["objective", "optimizer", "seed"]
_DIGITS = "%.5g"


def _overrides(name: str, *defaults: str) -> dict[str, str]:
    shared = "_shared" * any(arg.startswith("shared_design=") for arg in sys.argv)
    args = [f"study={name}", f"output=results/{name}{shared}", *defaults, *sys.argv[1:]]
    return {arg.partition("=")[0]: arg for arg in args}


def run(name: str, *overrides: str) -> Results:
    return bolab.run(list(_overrides(name, *overrides).values()))


def with_published(name: str, found: pd.DataFrame) -> pd.DataFrame:
    """``found``, and the regrets of the optimisers that the command line left out."""
    found = found.map(lambda regret: float(_DIGITS % regret))  # as stored, so that ties stay ties
    if not any(arg.startswith("optimizer=") for arg in sys.argv):
        return found
    kept = pd.read_csv(_folder(name) / "regrets.csv", index_col=found.index.names)
    return found.join(kept.drop(columns=found.columns, errors="ignore"))


def _folder(name: str) -> Path:
    return Path(_overrides(name)["output"].removeprefix("output="))


def publish(name: str, headline: pd.DataFrame, regrets: pd.DataFrame | None = None) -> None:
    """``regrets`` are kept beside the headline, so that it can be checked without a run."""
    folder = _folder(name)
    headline.to_csv(folder / "headline.csv", index=False, float_format="%.4g")
    if regrets is not None:
        regrets.to_csv(folder / "regrets.csv", float_format=_DIGITS)
    print(headline.to_string(index=False, float_format="{:.3g}".format))


def regret_at(results: Results, column: str, limit: float) -> pd.Series:
    """Each run's regret when ``column`` of its trials was last within ``limit``."""
    axis = {name: axis for axis, name in AXES.items()}[column]
    cohorts = [cohort for cohort in results.cohorts if cohort.has_optimum]
    found = pd.concat([regrets_at(cohort, axis, limit + 1e-6) for cohort in cohorts])
    return found.rename_axis(columns="optimizer").stack().dropna().reorder_levels(RUN)


def regrets(results: Results, costs: list[float]) -> pd.DataFrame:
    """A row for each cost, objective and seed, and a column for each optimiser."""
    tables = {cost: regret_at(results, "total_cost", cost).unstack("optimizer") for cost in costs}
    return pd.concat(tables, names=["at"])


def floored_logs(regret: pd.DataFrame) -> pd.DataFrame:
    return np.log(regret.clip(lower=floor_of(regret), axis=0))


def ratios(
    regret: pd.DataFrame,
    subject: str,
    groups: dict[str, str] | None = None,
    floor: float | str = "median",
    share: float = FLOOR,
) -> pd.DataFrame:
    """The regret ratio of ``subject`` to each other optimiser, as in ``Results.ratios``.

    ``groups`` names patterns of objectives. ``floor`` is a number, or else the average of random
    search's regret of which it is a ``share``.
    """
    rows, pairs = [], [(subject, other) for other in regret.columns.drop(subject)]
    for at in regret.index.unique("at").sort_values():
        for group, pattern in ({"all": ""} | (groups or {})).items():
            own = regret.xs(at, level="at")
            own = own[own.index.get_level_values("objective").str.contains(pattern)]
            lowest = floor_of(own, share, floor) if isinstance(floor, str) else floor
            labels = {"at": at, "objectives": group}
            rows += [row | labels for row in regret_ratios(own, lowest, pairs)]
    table = pd.DataFrame(rows).rename(columns={"other": "over", "ratio": "regret"})
    columns = "at objectives optimizer over runs regret low high median_ratio wins losses"
    return table.reindex(columns=columns.split())
