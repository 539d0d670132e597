"""Several goals, and limits on metrics, beside Optuna and Ax: python experiments/tradeoffs.py

Regret is the hypervolume missing, or the gap of the best feasible value. A run with nothing
feasible counts as the worst regret that any run had on that objective, and is not left out.
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    results = run("tradeoffs")
    trials = results.trials
    worst = trials.groupby("objective")["regret"].transform("max")
    trials["regret"] = trials["regret"].fillna(worst)
    groups = {"several goals": "^goals", "limits": "^limits"}
    publish("tradeoffs", ratios(results, "gp_ei", [results.runs["budget"].min()], groups))
