"""Several goals, and limits on metrics, beside Optuna and Ax: python experiments/tradeoffs.py

Regret is the hypervolume missing, or the gap of the best feasible value.
"""

from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    groups = {"several goals": "^goals", "limits": "^limits"}
    found = with_published("tradeoffs", regrets(run("tradeoffs"), [50]))
    publish("tradeoffs", ratios(found, "gp_ei", groups), found)
