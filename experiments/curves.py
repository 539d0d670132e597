"""gp_halving against the stopping rules and the peers, on trials that report.

python experiments/curves.py [OVERRIDE ...]
"""

import pandas as pd
from reference import publish, ratios, regrets, run, with_published

if __name__ == "__main__":
    found, tables = with_published("curves", regrets(run("curves"), [5, 15, 20, 30])), []
    # The floors are what each benchmark resolves: in points of accuracy, and in validation loss.
    for name, costs, floor in (("lcbench", [5, 15, 30], 0.02), ("taskset", [20], 0.001)):
        table = ratios(found.loc[costs], "gp_halving", {name: name}, floor)
        tables.append(table[table["objectives"] == name])
    publish("curves", pd.concat(tables), found)
