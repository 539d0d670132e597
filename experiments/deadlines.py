"""Regret by a deadline, where times vary: python experiments/deadlines.py [OVERRIDE ...]

A random setting takes an hour on average, and `at` is the deadline in hours. Only trials that ended
in time count. `blind` is gp_ei without its cost model. Random search's median regret is zero on one
task, so the ratios are also given with a floor from its mean.
"""

import pandas as pd
from reference import publish, ratios, regret_at, run, with_published

if __name__ == "__main__":
    results, tables = run("deadlines"), {}
    for seconds, labels in results.runs.groupby(results.sources["max_time"])["optimizer"]:
        names = {label: label.partition("[")[0] for label in labels}
        regret = regret_at(results, "wall_seconds", seconds).unstack("optimizer")
        tables[seconds / 3600] = regret[list(names)].rename(columns=names)
    found = with_published("deadlines", pd.concat(tables, names=["at"]))
    parts = [
        ratios(found, "gp_ei", floor=floor).assign(floor=floor) for floor in ("median", "mean")
    ]
    publish("deadlines", pd.concat(parts), found)
