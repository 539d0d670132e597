"""Everything that a study's folder holds beside its journals: tables, figures and the page."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from matplotlib.figure import Figure

from bolab.analysis.break_even import leader_map
from bolab.analysis.calibration import predictions
from bolab.analysis.columns import write_table
from bolab.report import tables
from bolab.report.figures import study
from bolab.report.figures.canvas import Look, figure_of, looks, save, styled
from bolab.report.page import Picture, report_page
from bolab.report.results import Results
from bolab.report.search.summary import SearchSummary
from bolab.report.words import shorten
from bolab.store.ownership import REPORT, claim, remove, replace_file

_TEXTS = {
    "summary.md": tables.markdown,
    "summary.tex": tables.latex,
    "problems.tex": tables.problems_by_methods,
}


def write(folder: Path, search: SearchSummary | None = None) -> Results:
    """Rebuild a folder's tables, figures and page from its journals.

    A ``search`` that has been summed up already is used as it is, with the model that it fitted.
    """
    results = Results.from_journals(folder)
    if search:
        results.search = search
    publish(results, folder)
    return results


def publish(results: Results, folder: Path, all_figures: bool = False) -> None:
    claim(folder, REPORT)
    detailed = len(results.cohorts) if all_figures else DETAILED
    for name in results.written:
        write_table(getattr(results, name), folder, name)
    texts = {} if results.is_tuning else _TEXTS
    for name, table in texts.items():
        text = table(results.summary, results.standings)
        if name.startswith("summary."):
            text = tables.with_methods(text, Path(name).suffix, results.methods)
        replace_file(folder / name, text.encode())
    kept = {f"{name}.{suffix}" for name in results.written for suffix in ("csv", "parquet")}
    kept |= {"report.html", *texts}
    remove(folder / name for name in REPORT if name not in kept)
    pictures = draw(results, folder / "plots", detailed)
    replace_file(folder / "report.html", report_page(results, pictures, folder, detailed).encode())


#: Maps, predictions and the overview are for this many objectives, unless all are asked for.
DETAILED = 12

_AXES = {"wall_seconds": "wall_clock", "cost": "cost"}


def draw(results: Results, folder: Path, detailed: int) -> list[Picture]:
    """Save every figure in ``folder``, and remove those drawn for objectives that are gone."""
    slugs = _slugs([cohort.objective for cohort in results.cohorts])
    pictures, stems = [], []
    with styled():
        drawn: Iterable[tuple[str | None, str, Figure]] = _search_figures(results)
        # `bolab tune` has no optimisers to compare, but a study of one run keeps its figures.
        if not results.is_tuning:
            drawn = chain(drawn, _figures(results, detailed))
        for objective, kind, figure in drawn:
            stems.append(kind if objective is None else f"{slugs[objective]}.{kind}")
            pictures.append(Picture(objective, kind, stems[-1], save(figure, folder / stems[-1])))
    remove(path for path in folder.glob("*.p[nd][gf]") if path.stem not in stems)
    return pictures


def _slugs(objectives: list[str]) -> dict[str, str]:
    """File names that are safe and distinct, also where letter case does not count."""
    slugs: dict[str, str] = {}
    for objective in objectives:
        slug = re.sub(r"[^a-z0-9_]+", "-", objective.lower()).strip("-")[:80] or "objective"
        slugs[objective] = f"{slug}~{len(slugs)}" if slug in slugs.values() else slug
    return slugs


def _search_figures(results: Results) -> Iterator[tuple[str | None, str, Figure]]:
    if not (search := results.search):
        return
    name, metric = search.entry.objective, search.history.problem.metric
    for kind, chart in results.charts.items():
        yield name, kind, figure_of(chart)
    if len(made := predictions(results.trials_in_time)):
        style = looks([search.entry.optimizer])
        yield name, "predictions", study.calibration(name, metric, made, style)


def _figures(results: Results, detailed: int) -> Iterator[tuple[str | None, str, Figure]]:
    style, made = looks(results.runs["optimizer"]), predictions(results.trials_in_time)
    for place, standing in enumerate(results.standings):
        cohort, name = standing.cohort, standing.cohort.objective
        for axis, kind in _AXES.items():
            yield name, kind, study.progress([standing], results.curves, axis, style)
        if cohort.problem and len(rows := results.front[results.front["objective"] == name]):
            seed = rows["seed"].min()
            groups = rows[rows["seed"] == seed].groupby("optimizer", sort=False)
            points = {str(optimizer): part for optimizer, part in groups}
            title = f"Fronts on {shorten(cohort.title, 20)}, seed {seed}"
            yield name, "front", study.fronts(cohort.problem, title, points, style)
        if place < detailed and cohort.timed.is_a_race:
            yield name, "map", study.leaders(standing, leader_map(cohort.timed), style)
        if place < detailed and cohort.problem and len(rows := made[made["objective"] == name]):
            metric = cohort.problem.metric
            yield name, "predictions", study.calibration(cohort.title, metric, rows, style)
    for kind, figure in _study_figures(results, style):
        yield None, kind, figure


def _study_figures(results: Results, style: Mapping[str, Look]) -> Iterator[tuple[str, Figure]]:
    yield "overhead", study.overhead(results.trials, style)
    if len(results.standings) > 1:
        first = results.standings[:DETAILED]
        yield "overview", study.progress(first, results.curves, "wall_seconds", style)
    for axis, kind in _AXES.items():
        if results.ranks.loc[results.ranks["axis"] == axis, "optimizer"].nunique() > 1:
            yield f"ranks_{kind}", study.ranks(results.ranks, axis, results.is_timed, style)
    if len(results.ecdf):
        yield "ecdf", study.ecdf(results.ecdf, len({c.budget for c in results.cohorts}) == 1, style)
        yield "profile", study.profile(results.profile, style)
    if results.overall["critical_difference"].notna().any():
        yield "critical_difference", study.critical_difference(results.overall, style)
