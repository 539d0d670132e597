"""Regret by a deadline, where times vary: python experiments/deadlines.py [OVERRIDE ...]

A random setting takes an hour on average. Only trials that ended in time count, and a run without
one counts as the worst regret seen on that objective. `blind` is gp_ei without its cost model.
Regret has the usual floor, a thousandth of random search's median. That is zero on one task, so the
ratios are also given with a floor from its mean.
"""

import re

import pandas as pd
from reference import RUN, publish, ratios, run

if __name__ == "__main__":
    results = run("deadlines")
    everything, runs, tables = results.trials, results.runs, []
    worst = everything.groupby("objective")["regret"].transform("max")
    first = ~everything.duplicated(RUN)
    for max_time in sorted(set(results.sources["max_time"])):
        chosen = runs[results.sources["max_time"] == max_time]
        names = {label: re.sub(r"\[.*", "", label) for label in chosen["optimizer"]}
        results.runs = chosen.assign(optimizer=chosen["optimizer"].map(names))
        for hours in sorted({5, max_time / 3600}):
            in_time = everything["wall_seconds"] <= hours * 3600
            trials = everything.assign(regret=everything["regret"].where(in_time, worst))
            trials = trials[(in_time | first) & trials["optimizer"].isin(names)]
            trials = trials.assign(optimizer=trials["optimizer"].map(names))
            random = trials[trials["optimizer"] == "random"].groupby(RUN).last()
            floors = trials["objective"].map(random.groupby("objective")["regret"].mean() / 1000)
            for floor, regret in (
                ("median", trials["regret"]),
                ("mean", trials["regret"].clip(floors)),
            ):
                results.trials = trials.assign(regret=regret)
                table = ratios(results, "gp_ei", [float("inf")]).drop(
                    columns=["cost", "objectives"]
                )
                tables.append(table.assign(max_hours=max_time / 3600, read_at=hours, floor=floor))
    publish("deadlines", pd.concat(tables))
