"""gp_halving against the schedulers and the peers, on lcbench.

python experiments/early_stopping.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run

if __name__ == "__main__":
    # Regret is in points of accuracy, and the surrogate does not resolve a fiftieth of one.
    found = regrets(run("early_stopping"), [5, 15, 30])
    publish("early_stopping", ratios(found, "gp_halving", floor=0.02), found)
