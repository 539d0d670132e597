"""GP-EI under every shipped kernel.

python experiments/kernels.py [OVERRIDE ...]
"""

from reference import publish, ratios, regrets, run

if __name__ == "__main__":
    kernels = "matern52,matern32,matern12,rbf,rq,periodic,linear,sum,product"
    found = regrets(run("kernels", f"optimizer/kernel={kernels}"), [30])
    publish("kernels", ratios(found, "gp_plain[kernel=matern52]"), found)
