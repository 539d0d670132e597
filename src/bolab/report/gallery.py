"""Which figures a study gets, and the name of each in ``plots/``."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from bolab.analysis.ranking import winner_map
from bolab.analysis.surrogate import predictions
from bolab.analysis.traces import Cohort
from bolab.report.figures import progress, study
from bolab.report.figures.canvas import Look, looks, save, styled
from bolab.report.results import Results

#: Maps, predictions and the overview are for this many objectives, unless all are asked for.
DETAILED = 12

_AXES = {"wall_seconds": "wall_clock", "cost": "cost"}


@dataclass(frozen=True)
class Picture:
    #: None for a figure of the whole study.
    objective: str | None
    kind: str
    png: bytes


def draw(results: Results, folder: Path, detailed: int) -> list[Picture]:
    """Save every figure in ``folder``, and remove those drawn for objectives that are gone."""
    slugs = _slugs([cohort.objective for cohort in results.cohorts])
    pictures, stems = [], []
    with styled():
        for objective, kind, figure in _figures(results, detailed):
            stems.append(kind if objective is None else f"{slugs[objective]}.{kind}")
            pictures.append(Picture(objective, kind, save(figure, folder / stems[-1])))
    _remove_stale(folder, stems)
    return pictures


def _remove_stale(folder: Path, stems: list[str]) -> None:
    """Only what an earlier report listed, since users may keep their own figures here."""
    index = folder / ".drawn"
    earlier = set(index.read_text().split()) if index.exists() else set()
    for path in [*folder.glob("*.png"), *folder.glob("*.pdf")]:
        if path.stem in earlier and path.stem not in stems:
            path.unlink(missing_ok=True)
    index.write_text("\n".join(stems))


def _slugs(objectives: list[str]) -> dict[str, str]:
    """File names that are safe and distinct, also where letter case does not count."""
    slugs: dict[str, str] = {}
    for objective in objectives:
        slug = re.sub(r"[^a-z0-9_]+", "-", objective.lower()).strip("-")[:80] or "objective"
        slugs[objective] = f"{slug}~{len(slugs)}" if slug in slugs.values() else slug
    return slugs


def _figures(results: Results, detailed: int) -> Iterator[tuple[str | None, str, Figure]]:
    style, cohorts = looks(results.runs["optimizer"]), results.cohorts
    made = predictions(results.trials)
    for place, cohort in enumerate(cohorts):
        name = cohort.objective
        if len(results.runs) == 1:
            yield name, "trials", progress.search(cohort, results.trials)
        for axis, kind in _AXES.items():
            yield name, kind, progress.progress([cohort], results.curves, axis, style)
        if place < detailed and _has_a_race(cohort):
            yield name, "map", study.winners(name, winner_map(cohort), style)
        if place < detailed and len(rows := made[made["objective"] == name]):
            yield name, "predictions", study.calibration(name, rows, style)
    for kind, figure in _study_figures(results, style):
        yield None, kind, figure


def _has_a_race(cohort: Cohort) -> bool:
    return len(cohort.included) > 1 and any(trace.end("cost") for trace in cohort.traces)


def _study_figures(results: Results, style: Mapping[str, Look]) -> Iterator[tuple[str, Figure]]:
    yield "overhead", study.overhead(results.trials, style)
    if len(results.cohorts) > 1:
        first = results.cohorts[:DETAILED]
        yield "overview", progress.progress(first, results.curves, "wall_seconds", style)
    if results.ranks["optimizer"].nunique() > 1:
        for axis, kind in _AXES.items():
            yield f"ranks_{kind}", study.ranks(results.ranks, axis, style)
    if results.overall["critical_difference"].notna().any():
        yield "critical_difference", study.critical_difference(results.overall, style)
