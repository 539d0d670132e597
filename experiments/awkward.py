"""The true regret of GP-EI's answer on awkward objectives, over that of the better Optuna sampler.

python experiments/awkward.py [OVERRIDE ...]

Our answer is the recommendation, and each other's its incumbent. The better sampler is chosen for
each objective, after the fact.
"""

import numpy as np
import pandas as pd
from reference import RUN, publish, run

if __name__ == "__main__":
    runs = run("awkward").runs.set_index(RUN)
    regret = runs["recommended_regret"].fillna(runs["regret"]).unstack("optimizer").astype(float)
    # A run in which every trial failed counts as the worst on its objective.
    worst = regret.max(axis=1).groupby("objective").transform("max")
    regret = regret.apply(lambda column: column.fillna(worst))
    floors = (regret["random"].groupby("objective").transform("median") / 1000).clip(1e-12)
    logs = np.log(regret.clip(lower=floors, axis=0)).groupby("objective").mean()
    rivals = {
        "best_optuna": logs[["optuna_gp", "optuna_tpe"]].min(axis=1),
        "random": logs["random"],
    }
    gaps = pd.DataFrame({f"over_{name}": logs["gp_ei"] - log for name, log in rivals.items()})
    by_task = gaps.groupby(gaps.index.str.extract(r"task=(\w+)", expand=False).to_numpy()).mean()
    by_task.loc["all"] = by_task.mean()
    publish("awkward", np.exp(by_task).rename_axis("task").reset_index())
