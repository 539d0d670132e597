"""Early stopping where runs have a start-up: python experiments/startup.py [OVERRIDE ...]

Training takes 100 s, and `at` is the start-up in seconds. Regret is taken at a deadline of 12 full
runs. The trials' declared times add up to their cost, which is checked.
"""

import numpy as np
import pandas as pd
from reference import publish, ratios, regret_at, run

if __name__ == "__main__":
    results, tables = run("startup"), {}
    regret = regret_at(results, "total_cost", 12).unstack("optimizer")
    for startup in (0, 50, 300):
        mark = f"startup={startup}s"
        trials = results.trials[results.trials["objective"].str.contains(mark)]
        assert np.allclose(trials["eval_seconds"], trials["cost"] * (startup + 100))
        tables[startup] = regret[regret.index.get_level_values("objective").str.contains(mark)]
    found = pd.concat(tables, names=["at"])
    publish("startup", ratios(found, "gp_halving"), found)
