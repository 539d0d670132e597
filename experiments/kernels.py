"""GP-EI under every shipped kernel.

python experiments/kernels.py [OVERRIDE ...]
"""

from reference import publish, ratios, run

if __name__ == "__main__":
    kernels = "matern52,matern32,matern12,rbf,rq,periodic,linear,sum,product"
    results = run("kernels", f"optimizer/kernel={kernels}")
    publish("kernels", ratios(results, "gp_ei[kernel=matern52]", [30]))
