"""Early stopping where runs have a start-up: python experiments/startup.py [OVERRIDE ...]

Training takes 100 s, and `at` is the start-up in seconds. Regret is taken at a deadline of 12 full
runs, by the declared times of the trials.
"""

import pandas as pd
from reference import RUN, publish, ratios, regret_at, run

if __name__ == "__main__":
    results, tables = run("startup"), {}
    trials = results.trials
    trials["in_trials"] = trials.groupby(RUN)["eval_seconds"].cumsum()
    for startup in (0, 50, 300):
        regret = regret_at(results, "in_trials", 12 * (startup + 100)).unstack("optimizer")
        own = regret.index.get_level_values("objective").str.contains(f"startup={startup}s")
        tables[startup] = regret[own]
    found = pd.concat(tables, names=["at"])
    publish("startup", ratios(found, "gp_halving"), found)
