"""What each hand-set rule of gp_halving is worth.

python experiments/halving_ablation.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run

if __name__ == "__main__":
    groups = {name: f"^{name}" for name in ("good", "useless", "rough")}
    found = regrets(run("halving_ablation"), [15, 30])
    publish("halving_ablation", ratios(found, "gp_halving", groups), found)
