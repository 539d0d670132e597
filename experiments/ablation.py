"""What each idea in GP-EI is worth.

python experiments/ablation.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    publish("ablation", ratios(run("ablation"), "gp_ei", [15, 50]))
