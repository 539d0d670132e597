"""Whether the advice holds: python experiments/advice.py [OVERRIDE ...]

Each search is cut at several lengths, and its next 15 trials show the real gain. `gain` is a fair
median if `above` and `below` are both at most a half. The long random search of the same seed
shows how many evaluations a result really takes; one that it never matched counts as a miss.
"""

import json
import math

import pandas as pd
from reference import publish, run

from bolab.analysis.advice import Adviser
from bolab.core.problem import Problem

LENGTHS, MORE = (10, 15, 20, 30, 40, 50), 15


def checks(problem: Problem, trials: pd.DataFrame, random: pd.DataFrame, length: int) -> dict:
    adviser, losses = Adviser(problem, trials[:length]), problem.sign * trials["value"]
    best, advice = losses[:length].min(), adviser.advice(MORE)
    real = best - losses[: length + MORE].min()
    found = {"above": real > advice.gain, "below": real < advice.gain}
    found["under_high"] = real <= advice.gain_high
    if trials["optimizer"].iloc[0] != "random" and (other := adviser.random_search):
        share = (problem.sign * random["value"] <= best).mean()
        needed = math.log(2) / share if share else math.inf
        found["has_figure"] = bool(other.evaluations)
        found["in_bounds"] = other.low <= needed <= (other.high or math.inf)
        if other.evaluations:
            found["within_3x"] = 1 / 3 <= needed / other.evaluations <= 3
    return found


if __name__ == "__main__":
    results, rows = run("advice"), []
    runs = dict(list(results.trials.groupby(["objective", "optimizer", "seed"], observed=True)))
    for source in results.sources.itertuples():
        problem = Problem.from_dict(json.loads(source.problem))
        trials, random = (
            runs[source.objective, name, source.seed] for name in (source.optimizer, "random")
        )
        names = {"optimizer": source.optimizer, "kind": source.objective.partition("[")[0]}
        for length in LENGTHS:
            if length + MORE <= len(trials):
                rows.append(names | {"length": length} | checks(problem, trials, random, length))
    table = pd.DataFrame(rows).set_index(["optimizer", "kind", "length"]).astype(float)
    parts = []
    for by in (["optimizer"], ["optimizer", "kind"], ["optimizer", "length"]):
        groups = table.groupby(by)
        parts.append(groups.mean().assign(cases=groups.size()).reset_index())
    publish(
        "advice",
        pd.concat(parts).astype({"length": object}).fillna({"kind": "all", "length": "all"}),
    )
