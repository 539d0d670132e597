"""GP-EI against Optuna's GP over 300 trials.

python experiments/long_runs.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    publish("long_runs", ratios(run("long_runs"), "gp_ei", [100, 300]))
