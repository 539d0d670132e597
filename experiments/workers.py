"""How much sooner several workers reach the regret that one worker has after 25 and 50 minutes.

python experiments/workers.py [OVERRIDE ...]

Regret is the geometric mean over all objectives and seeds; an evaluation takes a minute.
"""

import numpy as np
import pandas as pd
from reference import publish, regret_at, run

if __name__ == "__main__":
    results = run("workers")
    alone = regret_at(results, "total_cost", 50).xs("random[workers=1]", level="optimizer")
    floors = alone.groupby("objective").median() / 1000
    curves = {}
    for minutes in np.arange(1.02, 51, 0.25):  # just past each minute, for the overhead's sake
        regret = regret_at(results, "wall_seconds", 60 * minutes)
        floored = regret.clip(floors.reindex(regret.index, level="objective"))
        curves[minutes] = np.log(floored).groupby("optimizer").mean()
    table, rows = pd.DataFrame(curves), []
    for label, curve in table.iterrows():
        one = table.loc[str(label).partition("[")[0] + "[workers=1]"]
        for mark in (25, 50):
            target = one[one.index <= mark + 0.1].iloc[-1]
            first, now = (c.index[c <= target].min() for c in (one, curve))
            rows.append((label, mark, np.exp(target), now, first / now))
    columns = ["optimizer", "mark_minutes", "regret", "reached_minutes", "times_sooner"]
    publish("workers", pd.DataFrame(rows, columns=columns))
