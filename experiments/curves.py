"""gp_halving against the stopping rules and the peers, on trials that report.

python experiments/curves.py [OVERRIDE ...]
"""

import pandas as pd
from reference import publish, ratios, run

if __name__ == "__main__":
    results = run("curves")
    # The floors are what each benchmark resolves: in points of accuracy, and in validation loss.
    tables = [
        ratios(results, "gp_halving", costs, {name: name}, floor).query("objectives != 'all'")
        for name, costs, floor in (("lcbench", [5, 15, 30], 0.02), ("taskset", [20], 0.001))
    ]
    publish("curves", pd.concat(tables))
