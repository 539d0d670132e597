"""The README's table, on problems that chose nothing: python experiments/headline.py [OVERRIDE ...]

``related`` is gp_ei with five earlier searches, on the real tasks. HEBO joins if hebo_runs.py has
written its table. ``floor`` is the least regret, as a share of random search's median.
"""

from pathlib import Path

import pandas as pd
from reference import publish, ratios, regrets, run, with_published

import bolab

MARKS, HEBO = [15, 50], Path("results/headline/hebo.csv")
GROUPS = {"synthetic": "^botorch", "real": "^(?!botorch)"}

if __name__ == "__main__":
    results = run("headline")
    found = regrets(bolab.load(HEBO.parent, HEBO) if HEBO.exists() else results, MARKS)
    related = bolab.run(["study=headline_related", "output=results/headline_related"])
    found = with_published("headline", found.assign(related=regrets(related, MARKS)["gp_ei"]))
    tables = [
        ratios(found, "gp_ei", GROUPS).assign(floor=1e-3),
        ratios(found, "related").assign(floor=1e-3, objectives="real"),
        *(ratios(found, "gp_ei", share=share).assign(floor=share) for share in (0.1, 0.01, 1e-6)),
    ]
    publish("headline", pd.concat(tables), found)
