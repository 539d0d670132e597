"""BayBE's ``TaskParameter`` for related.py, which runs this in BayBE's own environment.

It reads cases as JSON, and prints the best yield of each after 10 experiments. Like bolab, BayBE is
given the names of the chemicals and no descriptors.
"""

import json
import sys

import pandas as pd
from baybe import Campaign, active_settings
from baybe.parameters import CategoricalParameter, TaskParameter
from baybe.searchspace import SearchSpace
from baybe.targets import NumericalTarget


def best_yield(rows, earlier):
    today = pd.DataFrame(rows).fillna("none").assign(task="today")
    tables = [pd.DataFrame(table).assign(task=f"task {n}") for n, table in enumerate(earlier)]
    known = pd.concat(tables, ignore_index=True).fillna("none")
    names = list(today.columns.drop(["value", "task"]))
    parameters = [CategoricalParameter(n, sorted({*today[n], *known[n]})) for n in names]
    parameters.append(
        TaskParameter("task", ["today", *known["task"].unique()], active_values=["today"])
    )
    space = SearchSpace.from_dataframe(today.drop(columns="value"), parameters)
    campaign = Campaign(space, NumericalTarget("value").to_objective())
    active_settings.random_seed = 0
    campaign.add_measurements(known)
    yields = []
    for _ in range(10):
        measured = campaign.recommend(1).merge(today)
        campaign.add_measurements(measured)
        yields.append(measured["value"].item())
    return max(yields)


if __name__ == "__main__":
    print(json.dumps([best_yield(**case) for case in json.load(sys.stdin)]))
