"""What each idea in GP-EI is worth.

python experiments/ablation.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run

if __name__ == "__main__":
    found = regrets(run("ablation"), [15, 50])
    publish("ablation", ratios(found, "gp_ei"), found)
