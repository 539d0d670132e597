"""GP-EI against Optuna's GP on categorical, conditional, noisy and wide objectives.

python experiments/flanks.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    groups = {name: f"^{name}" for name in ("categorical", "conditional", "noisy", "wide")}
    publish("flanks", ratios(run("flanks"), "gp_ei", [50], groups))
