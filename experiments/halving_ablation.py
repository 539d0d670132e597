"""What each hand-set rule of gp_halving is worth.

python experiments/halving_ablation.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    groups = {name: f"^{name}" for name in ("good", "useless", "rough")}
    publish("halving_ablation", ratios(run("halving_ablation"), "gp_halving", [15, 30], groups))
