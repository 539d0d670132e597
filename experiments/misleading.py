"""gp_halving against gp_ei where low fidelities are useless or rough.

python experiments/misleading.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    groups = {name: f"^{name}" for name in ("useless", "useless_lcbench", "useless_bbob", "rough")}
    publish("misleading", ratios(run("misleading"), "gp_halving", [15, 30], groups))
