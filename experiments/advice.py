"""Whether the advice holds: python experiments/advice.py [OVERRIDE ...]

Each search is cut at several lengths, and its next 15 trials show the real gain. `gain` is a fair
median if `above` and `below` are both at most a half, and `under_high` should be 0.9.
"""

import json

import pandas as pd
from reference import publish, run

from bolab.analysis.histories import history_of
from bolab.analysis.reports import no_reports
from bolab.core.problem import Problem
from bolab.report.search.findings import Findings

LENGTHS, MORE = (10, 15, 20, 30, 40, 50), 15


def checks(problem: Problem, trials: pd.DataFrame, length: int) -> dict:
    history = history_of(problem, trials[:length], no_reports())
    findings, losses = Findings(history, history.best), problem.sign * trials["value"]
    advice, real = findings.advice(MORE), losses[:length].min() - losses[: length + MORE].min()
    return {
        "above": real > advice.gain,
        "below": real < advice.gain,
        "under_high": real <= advice.gain_high,
        "called_noise": findings.is_noise,
    }


if __name__ == "__main__":
    results, rows = run("advice"), []
    runs = dict(list(results.trials.groupby(["objective", "optimizer", "seed"], observed=True)))
    for source in results.sources.itertuples():
        problem = Problem.from_dict(json.loads(source.problem))
        trials = runs[source.objective, source.optimizer, source.seed]
        names = {"optimizer": source.optimizer, "kind": source.objective.partition("[")[0]}
        for length in LENGTHS:
            if length + MORE <= len(trials):
                rows.append(names | {"length": length} | checks(problem, trials, length))
    table = pd.DataFrame(rows).set_index(["optimizer", "kind", "length"]).astype(float)
    parts = []
    for by in (["optimizer"], ["optimizer", "kind"], ["optimizer", "length"]):
        groups = table.groupby(by)
        parts.append(groups.mean().assign(cases=groups.size()).reset_index())
    publish(
        "advice",
        pd.concat(parts).astype({"length": object}).fillna({"kind": "all", "length": "all"}),
    )
