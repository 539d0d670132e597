"""The GP under every shipped acquisition function.

python experiments/acquisitions.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    names = "log_ei,ei,pi,ucb,posterior_mean,noisy_ei,thompson,mes,kg"
    results = run("acquisitions", f"optimizer/acquisition={names}", "seeds=4")
    publish("acquisitions", ratios(results, "gp_ei[acquisition=log_ei]", [30]))
