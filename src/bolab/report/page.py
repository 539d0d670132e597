"""``report.html``: one file that needs nothing else, with the verdict first."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bolab.analysis.columns import PARAM, spell
from bolab.report import sentences, tables, wording
from bolab.report.figures.canvas import looks
from bolab.report.gallery import Picture
from bolab.report.results import Results

#: Of failures, so that a study in which everything failed still gives a page that opens.
_LISTED = 50


def _data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bolab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "duration": wording.duration,
        "counted": wording.counted,
        "data_uri": _data_uri,
        "break_even": sentences.break_even,
    }
    environment.globals["with_interval"] = wording.with_interval
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


def _by_objective(table: pd.DataFrame) -> dict[Any, list[Any]]:
    grouped = defaultdict(list)
    for row in table.itertuples(index=False):
        grouped[row.objective].append(row)
    return grouped


def _best_setting(results: Results) -> dict[str, str | None]:
    """Of a single search."""
    names = [name for name in results.runs.columns if name.startswith(PARAM)]
    values = {name: results.runs[name].tolist()[0] for name in names}
    active = {name: v for name, v in values.items() if v is None or pd.isna(v) is not True}
    return {name.removeprefix(PARAM): spell(value) for name, value in active.items()}


def _errors(table: pd.DataFrame) -> list[Any]:
    failed = table.loc[table["error"].notna(), ["objective", "optimizer", "error"]]
    counts = failed.value_counts().head(_LISTED).rename("times").reset_index()
    return list(counts.itertuples(index=False))


def _machines(results: Results) -> list[Any]:
    """Overhead for each optimiser on each kind of hardware, never pooled across them."""
    timed = results.runs.assign(machine=results.sources["machine"].fillna("unknown"))
    timed = timed[timed["evaluations"] > 0]
    timed["suggestion"] = timed["overhead_seconds"] / timed["evaluations"]
    groups = timed.groupby(["optimizer", "machine"], sort=False)
    totals = groups.agg(
        runs=("seed", "size"),
        suggestion=("suggestion", "median"),
        failures=("failures", "sum"),
        fallbacks=("fallbacks", "sum"),
    )
    return list(totals.reset_index().itertuples(index=False))


def report_page(
    results: Results, pictures: Sequence[Picture], deadline: float | None, detailed: int
) -> str:
    figures: dict[str | None, dict[str, bytes]] = defaultdict(dict)
    for picture in pictures:
        figures[picture.objective][picture.kind] = picture.png
    single = len(results.runs) == 1
    names = ("summary", "comparisons", "break_even", "calibration", "importance")
    return render(
        "report.html",
        results=results,
        search=next(results.runs.itertuples()) if single else None,
        best=_best_setting(results) if single else {},
        verdicts=results.verdicts(deadline),
        answer=sentences.answer,
        warnings=list(sentences.warnings(results)),
        colors={name: look.color for name, look in looks(results.runs["optimizer"]).items()},
        rankings={name: tables.cells(rows) for name, rows in results.summary.groupby("objective")},
        legend=tables.LEGEND,
        detailed=detailed,
        figures=figures,
        overall=list(results.overall.itertuples()),
        machines=_machines(results),
        failed_runs=_errors(results.runs),
        failed_trials=_errors(results.trials),
        **{name: _by_objective(getattr(results, name)) for name in names},
    )
