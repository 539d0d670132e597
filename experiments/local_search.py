"""gp_local against SciPy's COBYQA, a local method that fits quadratics.

python experiments/local_search.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    groups = {"not tuned on": r"task=(?:2|4|7|11|13|15|16|18|22|23|24)\b"}
    found = with_published("local_search", regrets(run("local_search"), [15, 50]))
    publish("local_search", ratios(found, "gp_local", groups), found)
