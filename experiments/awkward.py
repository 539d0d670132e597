"""The true regret of GP-EI's answer on awkward objectives, over that of the better Optuna sampler.

python experiments/awkward.py [OVERRIDE ...]

Our answer is the recommendation, and each other's its incumbent. The better sampler is chosen for
each objective, after the fact.
"""

import pandas as pd
from reference import RUN, floored_logs, publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    results = run("awkward")
    found = with_published("awkward", regrets(results, [50]))
    answers = results.runs.set_index(RUN)["recommended_regret"].astype(float).unstack("optimizer")
    found.update(pd.concat({50: answers}, names=["at"]))
    found = found.drop(columns="best_optuna", errors="ignore")
    optuna = floored_logs(found)[["optuna_gp", "optuna_tpe"]].groupby("objective").transform("mean")
    gp_is_better = optuna["optuna_gp"] <= optuna["optuna_tpe"]
    found["best_optuna"] = found["optuna_gp"].where(gp_is_better, found["optuna_tpe"])
    tasks = found.index.unique("objective").str.extract(r"task=(\w+)", expand=False).unique()
    publish("awkward", ratios(found, "gp_ei", {task: f"task={task}" for task in tasks}), found)
