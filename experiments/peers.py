"""GP-EI against Optuna, Ax and SMAC.

python experiments/peers.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    groups = {
        "synthetic": "^bbob",
        "real": "^(?!bbob)",
        "smooth": r"task=(?:2|11|13),",
        "multimodal": r"task=(?:4|15|16|18|22|23|24),",
        "tables": "^(?:hpo|nas)",
    }
    publish("peers", ratios(run("peers"), "gp_ei", [15, 50], groups))
