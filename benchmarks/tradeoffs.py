"""What a suggestion costs with several goals, and under limits, beside Optuna's GP.

    python benchmarks/tradeoffs.py [OVERRIDE ...]

It times the problems of `study=tradeoffs`, and so needs its extras and its data.
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np

import bolab

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        study = ["study=tradeoffs", "optimizer=gp_ei,optuna_gp", "seeds=1", f"output={folder}"]
        runs = bolab.run([*study, *sys.argv[1:]]).runs
    runs["log_ms"] = np.log(1e3 * runs["overhead_seconds"] / runs["evaluations"])
    runs["kind"] = runs["objective"].str.extract("^(goals|limits)")
    table = np.exp(runs.pivot_table("log_ms", "kind", "optimizer"))
    table["times faster"] = table["optuna_gp"] / table["gp_ei"]
    print("Milliseconds a suggestion, as a geometric mean:")
    print(table.to_string(float_format="{:.3g}".format))
