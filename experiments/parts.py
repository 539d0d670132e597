"""Every shipped kernel and acquisition, each swapped into gp_plain: python experiments/parts.py

The figure is the regret with the part over the regret of gp_plain as it ships, after 30 trials.
"""

import pandas as pd
from reference import publish, ratios, regrets

import bolab

#: The first of each is gp_plain's own. The knowledge gradient takes too long for so many runs.
GROUPS = {
    "kernel": "matern52,matern_trend,matern32,matern12,rbf,rq,periodic,linear,sum,product",
    "acquisition": "log_ei,ei,pi,ucb,posterior_mean,noisy_ei,thompson,mes,jes",
}

if __name__ == "__main__":
    tables, runs = [], []
    for group, names in GROUPS.items():
        study = [f"study={group}s", f"optimizer/{group}={names}", "seeds=16", "run_on=false"]
        found = regrets(bolab.run([*study, f"output=results/parts/{group}s"]), [30])
        own, *swapped = (f"gp_plain[{group}={name}]" for name in names.split(","))
        tables += [ratios(found, name).query(f"over == {own!r}") for name in swapped]
        runs.append(found)
    table = pd.concat(runs, axis=1)
    publish("parts", pd.concat(tables), table.loc[:, ~table.columns.duplicated()])
