"""The ``reports`` table: what each trial measured along the way."""

from collections.abc import Iterator

import pandas as pd

from bolab.analysis.columns import METRIC, RUN, schema, table
from bolab.core.history import History
from bolab.core.records import Report
from bolab.store.manifest import Entry

REPORTS = schema("objective:str optimizer:str seed:int64 trial:int64 step value seconds")


def no_reports() -> pd.DataFrame:
    return table([], REPORTS)


def reports_table(entry: Entry, history: History) -> pd.DataFrame:
    """Of one run, by trial and step. Running trials are included."""
    reports = sorted(_reports(history), key=lambda report: report.trial)
    run = {name: getattr(entry, name) for name in RUN}
    rows = [
        run
        | {"trial": r.trial, "step": r.step, "value": r.value, "seconds": r.seconds}
        | {METRIC + name: number for name, number in r.metrics.items()}
        for r in reports
    ]
    metrics = {METRIC + name: "float64" for report in reports for name in report.metrics}
    return table(rows, REPORTS | metrics)


def _reports(history: History) -> Iterator[Report]:
    for reports in history.curves.values():
        yield from reports
    for result in history.own_results:  # the report that ends a trial is kept as its result
        outcome, curve = result.outcome, history.curves.get(result.trial.id)
        if outcome.value is not None and (outcome.reached or 0) > (curve[-1].step if curve else 0):
            yield Report.of(result.trial.id, outcome.reached or 0, outcome)
