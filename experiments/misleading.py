"""gp_halving against gp_ei where low fidelities are useless or rough.

python experiments/misleading.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    groups = {name: f"^{name}" for name in ("useless", "useless_lcbench", "useless_bbob", "rough")}
    found = with_published("misleading", regrets(run("misleading"), [15, 30]))
    publish("misleading", ratios(found, "gp_halving", groups), found)
