"""GP-EI against every peer.

python experiments/peers.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    groups = {
        "synthetic": "^bbob",
        "real": "^(?!bbob)",
        "smooth": r"task=(?:2|11|13),",
        "multimodal": r"task=(?:4|15|16|18|22|23|24),",
        "tables": "^(?:hpo|nas)",
    }
    found = with_published("peers", regrets(run("peers"), [15, 50]))
    publish("peers", ratios(found, "gp_ei", groups), found)
