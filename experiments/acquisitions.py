"""The GP under every shipped acquisition function.

python experiments/acquisitions.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run

if __name__ == "__main__":
    names = "log_ei,ei,pi,ucb,posterior_mean,noisy_ei,thompson,mes,jes,kg"
    found = regrets(run("acquisitions", f"optimizer/acquisition={names}", "seeds=4"), [30])
    publish("acquisitions", ratios(found, "gp_plain[acquisition=log_ei]"), found)
