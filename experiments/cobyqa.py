"""GP-EI against SciPy's COBYQA, a local method that fits quadratics.

python experiments/cobyqa.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    held_out = {"not tuned on": r"task=(?:2|4|7|11|13|15|16|18|22|23|24)\b"}
    publish("cobyqa", ratios(run("cobyqa"), "gp_ei", [15, 50], held_out))
