"""The best yield after 20 and 50 arylation experiments.

python experiments/reactions.py [OVERRIDE ...]
"""

from reference import publish, run

if __name__ == "__main__":
    trials = run("reactions").trials
    marks = trials[trials["total_cost"].isin([20, 50])]
    best = marks.groupby(["optimizer", "total_cost"], observed=True)["best_value"]
    publish("reactions", best.agg(["count", "mean", "sem"]).reset_index())
