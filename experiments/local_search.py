"""GP-EI against SciPy's COBYQA, a local method that fits quadratics.

python experiments/local_search.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    held_out = {"not tuned on": r"task=(?:2|4|7|11|13|15|16|18|22|23|24)\b"}
    publish("local_search", ratios(run("local_search"), "gp_ei", [15, 50], held_out))
