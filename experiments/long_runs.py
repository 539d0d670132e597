"""GP-EI against Optuna's GP over 300 trials.

python experiments/long_runs.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    found = with_published("long_runs", regrets(run("long_runs"), [100, 300]))
    publish("long_runs", ratios(found, "gp_ei"), found)
