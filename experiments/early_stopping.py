"""gp_halving against the schedulers and the peers, on lcbench.

python experiments/early_stopping.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    # Regret is in points of accuracy, and the surrogate does not resolve a fiftieth of one.
    table = ratios(run("early_stopping"), "gp_halving", [5, 15, 30], floor=0.02)
    publish("early_stopping", table)
