"""``report.html``: one file that needs nothing else, with the verdict first."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bolab.analysis.break_even import timeline_work, timelines
from bolab.analysis.ranking import Standing
from bolab.core.clock import DURATION_PART, UNITS
from bolab.report import sentences, tables
from bolab.report.figures.canvas import looks
from bolab.report.html import render
from bolab.report.results import Results
from bolab.report.words import Cells, duration, number, with_interval

#: The page's fields answer for the first objectives, up to this sum of their ``timeline_work``,
#: which takes a few seconds.
_MOST_WORK = 5_000_000
#: The most rows of a list of failures.
_LISTED = 50


@dataclass(frozen=True)
class Picture:
    #: None for a figure of the whole study.
    objective: str | None
    kind: str
    #: Its name in ``plots/``, without the suffix.
    stem: str
    png: bytes


def _errors(table: pd.DataFrame, noun: str) -> Cells:
    failed = table.loc[table["error"].notna(), ["objective", "optimizer", "error"]]
    counts: Any = failed.value_counts().head(_LISTED).items()
    return [
        {"objective": objective, "optimiser": optimizer, noun: str(times), "cause": error[:1500]}
        for (objective, optimizer, error), times in counts
    ]


def _machines(results: Results) -> Cells:
    """Overhead for each optimiser on each kind of hardware, never pooled across them."""
    timed = results.runs.assign(machine=results.sources["machine"].fillna("unknown"))
    timed = timed[(timed["evaluations"] > 0) & timed["overhead_seconds"].notna()]
    return [
        {
            "optimiser": str(optimizer),
            "time per suggestion": duration(
                (runs["overhead_seconds"] / runs["evaluations"]).median()
            ),
            "runs": str(len(runs)),
            "failed trials": str(runs["failures"].sum()),
            "fallbacks": str(runs["fallbacks"].sum()),
            "timed on": str(machine),
        }
        for (optimizer, machine), runs in timed.groupby(["optimizer", "machine"], sort=False)
    ]


def _pairs(standing: Standing, rows: list[Any]) -> Cells:
    """In the order of rank, and each from the side of the one that is ahead."""
    places, found = {name: place for place, name in enumerate(standing.ranks)}, {}
    for row in rows:
        names, effects = (row.optimizer, row.other), (row.effect, row.effect_low, row.effect_high)
        if places[row.optimizer] > places[row.other]:
            names, effects = names[::-1], (-row.effect, -row.effect_high, -row.effect_low)
        gained = standing.gains(*names)
        found[places[names[0]], places[names[1]]] = {
            "optimiser": names[0],
            "against": names[1],
            "better by": with_interval(*effects, 3),
            "seeds won–lost": f"{sum(gained > 0)}–{sum(gained < 0)}",
            "seeds": str(row.seeds),
            "corrected p": number(row.p_holm, 2),
            "winner": row.verdict,
        }
    return [found[pair] for pair in sorted(found)]


def _to_target(row: Any) -> dict[str, str]:
    return {
        "optimiser": row.optimizer,
        "runs that did": f"{number(row.reached)} of {row.seeds}",
        "median cost": number(row.cost_to_target),
        "median time": duration(row.time_to_target_seconds),
    }


def _sections(results: Results) -> Iterator[dict[str, Any]]:
    """What the page says of each objective."""
    names = ("summary", "comparisons", "break_even", "calibration")
    groups = {name: dict(iter(getattr(results, name).groupby("objective"))) for name in names}
    for standing in results.standings:
        objective = standing.cohort.objective
        own = {n: groups[n].get(objective, getattr(results, n).iloc[:0]) for n in names}
        rows = {name: list(table.itertuples()) for name, table in own.items()}
        ranking = tables.cells(own["summary"])
        # The break-even is a finding at the common budget, so a page for a deadline has none.
        pairs = [] if results.is_timed else rows["break_even"]
        yield rows | {
            "name": objective,
            "standing": standing,
            "ranking": [
                {n: c for n, c in row.items() if n not in ("objective", "metric", "against")}
                for row in ranking
            ],
            "against": own["summary"]["against"].dropna().head(1).tolist(),
            "pairs": _pairs(standing, rows["comparisons"]),
            "to_target": [_to_target(row) for row in rows["summary"] if row.seeds],
            "break_evens": list(sentences.break_evens(pairs)),
        }


def _answers(results: Results) -> dict[str, Any] | None:
    """All that the page's fields can be asked, so that the page only has to look it up."""
    objectives, work = [], 0
    for cohort in (cohort.timed for cohort in results.cohorts if cohort.timed.is_a_race):
        design = Standing(cohort)
        entry: dict[str, Any] = {"name": cohort.objective, "texts": [], "timelines": []}
        entry["metric"] = sentences.metric(design.verdict)
        objectives.append(entry)
        if (work := work + timeline_work(cohort)) > _MOST_WORK:
            continue
        places: dict[Any, int] = {}
        for line in timelines(cohort):
            findings = [places.setdefault(finding, len(places)) for finding in line.findings]
            entry["timelines"].append(vars(line) | {"findings": findings})
        entry["texts"] = [sentences.headline(finding, design) for finding in places]
    reference = f" reference={shlex.quote(results.reference)}" if results.reference else ""
    syntax = {
        "units": UNITS,
        "part": DURATION_PART.pattern,
        "command": f"bolab report .{reference}",
        "priced": results.eval_time,
    }
    return syntax | {"objectives": objectives} if objectives else None


def _from(folder: Path, path: Path) -> str:
    """A path as it is typed in the page's folder."""
    path, folder = path.resolve(), folder.resolve()
    return os.path.relpath(path, folder) if path.anchor == folder.anchor else str(path)


def _origins(results: Results, folder: Path) -> Iterator[dict[str, Any]]:
    """For each folder behind the page, the command that makes its trials again."""
    sources = zip(results.folders, results.manifests, strict=True)
    for place, (source, manifest) in enumerate(sources, 1):
        here = source.resolve() == folder.resolve()
        config = _from(folder, source / "config.yaml")
        output = f"again-{place}" if len(results.folders) > 1 else "again"
        again = f"bolab {manifest.kind} study={shlex.quote(config)} output={output}"
        # Trials that were run by hand, or by another program, cannot be run again from a config.
        ran = (manifest.command or "").startswith(f"bolab {manifest.kind}")
        known = ran and (source / "config.yaml").is_file()
        yield {
            "manifest": manifest,
            "here": here,
            "config": config,
            "again": known and again,
            "folder": output if known else _from(folder, source),
        }


def _report_command(results: Results, folders: list[str], folder: Path) -> str | None:
    """The ``bolab report`` that gives this page from the ``folders``, if it is not their own."""
    times = {"--eval-time": results.eval_time, "--deadline": results.deadline}
    words = [*folders, *(_from(folder, file) for file in results.files)]
    words += [f"{flag}={seconds:.15g}s" for flag, seconds in times.items() if seconds is not None]
    if results.reference not in (None, *(manifest.reference for manifest in results.manifests)):
        words.append(f"reference={results.reference}")
    return f"bolab report {shlex.join(words)} output=page" if len(words) > 1 else None


def report_page(results: Results, pictures: Sequence[Picture], folder: Path, detailed: int) -> str:
    figures: dict[str | None, dict[str, Picture]] = defaultdict(dict)
    for picture in pictures:
        figures[picture.objective][picture.kind] = picture
    origins = list(_origins(results, folder))
    shared = {
        "results": results,
        "sentences": sentences,
        "colors": {name: look.color for name, look in looks(results.runs["optimizer"]).items()},
        "figures": figures,
        "origins": origins,
        "report_command": _report_command(
            results, [origin["folder"] for origin in origins], folder
        ),
    }
    if search := results.search:
        found = {"findings": results.findings, "charts": results.charts}
        return render("search.html", search=search, **found, **shared)
    # The ratios are shown for the reference, or else for the optimiser with the least regret.
    usual = results.floors.groupby("optimizer")["ratio"].max()
    subject = results.reference or next(iter(usual.sort_values().index), "")
    return render(
        "report.html",
        subject=subject,
        ratios=tables.ratio_cells(results.floors, subject),
        sections=list(_sections(results)),
        terms={sentences.terms(verdict) for verdict in results.verdicts},
        answers=_answers(results),
        legend=tables.legend(results.summary),
        detailed=detailed,
        overall=tables.overall_cells(results.overall),
        machines=_machines(results),
        failed_runs=_errors(results.runs, "runs"),
        failed_trials=_errors(results.trials, "trials"),
        **shared,
    )
