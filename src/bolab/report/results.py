"""A study's tables, rebuilt from its journals."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bolab.analysis import fronts, measures
from bolab.analysis.break_even import break_even
from bolab.analysis.calibration import calibration
from bolab.analysis.columns import read_table, schema, table, with_settings
from bolab.analysis.external import read_external
from bolab.analysis.histories import history_of
from bolab.analysis.merging import merge
from bolab.analysis.ranking import Standing, Verdict, comparisons
from bolab.analysis.summary import curves, overall, ranks_over_time, summary
from bolab.analysis.tabulation import Records, read_records, tabulate
from bolab.analysis.traces import AXES, Cohort, cohorts, reprice, traces
from bolab.core.errors import InputError, nearest
from bolab.report import sentences, tables
from bolab.report.figures.chart import Chart
from bolab.report.html import render
from bolab.report.search.charts import charts
from bolab.report.search.summary import SearchSummary
from bolab.store.manifest import NAME, Entry, Manifest
from bolab.store.migrations import added_columns
from bolab.store.ownership import TABLES
from bolab.store.run import Ending, read_run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bolab.report.search.findings import Findings

IMPORTANCE = schema("objective:str parameter:str importance verdict:str trials:int64")
#: The tables of one search. The others compare optimisers.
_OF_A_SEARCH = ("trials", "runs", "sources", "summary", "calibration", "importance", "front")
#: The most rows of a table in a notebook.
_LISTED = 50


class Results:
    """The tables of a study or a search, each a DataFrame that is computed when first used.

    They are ``trials``, ``reports``, ``runs``, ``sources``, ``curves``, ``summary``,
    ``comparisons``, ``break_even``, ``overall``, ``ranks``, ``ratios``, ``floors``, ``ecdf``,
    ``profile``, ``calibration``, ``importance``, ``front`` and ``methods``.

    Example::

        results = bolab.load("results/default")
        results.summary[["objective", "optimizer", "rank", "quality"]]
        results.plot("branin", axis="cost")
    """

    def __init__(
        self,
        records: Records,
        manifests: Mapping[Path, Manifest],
        eval_time: float | None = None,
        deadline: float | None = None,
        reference: str | None = None,
        files: Sequence[Path] = (),
    ) -> None:
        if eval_time is not None:
            records = reprice(records, eval_time)
        records = fronts.with_hypervolume(records)
        self.trials, self.runs, self.sources = records.trials, records.runs, records.sources
        self.reports = records.reports
        self.folders, self.manifests = list(manifests), list(manifests.values())
        #: The tables of results from elsewhere that have joined those folders.
        self.files = list(files)
        self.eval_time, self.deadline = eval_time, deadline
        if reference is not None and reference not in (
            names := list(self.runs["optimizer"].unique())
        ):
            raise InputError(
                f"reference: unknown optimiser {reference!r}; {nearest(reference, names)}"
            )
        stored = {manifest.reference for manifest in self.manifests} - {None}
        self.reference = reference or (stored.pop() if len(stored) == 1 else None)
        # A copy, so that a user who sorts a table in place does not disturb the statistics.
        self._records = Records(*(frame.copy(deep=False) for frame in vars(records).values()))

    @classmethod
    def from_journals(cls, folder: Path) -> "Results":
        manifest = Manifest.read(folder)
        return cls(read_records(folder, manifest), {folder: manifest})

    def __repr__(self) -> str:
        return f"<Results of {len(self.runs):,} runs: {', '.join(TABLES)}>"

    def _repr_html_(self) -> str:
        """The verdicts and the ranking, without any style that would reach the whole notebook."""
        if search := self.search:
            lines, rows = list(search.answer_lines()), search.front_rows() or search.trial_rows()
        else:
            lines = list(map(sentences.line, self.standings[:_LISTED]))
            rows = tables.cells(self.summary)
        lines += self.warnings
        return render("notebook.html", lines=lines, rows=rows, most=_LISTED, names=self.written)

    def plot(
        self, objective: str | None = None, axis: str = "wall_seconds", ax: "Axes | None" = None
    ) -> "Axes":
        """Draw each optimiser's median curve, and the middle half of its seeds, in your style.

        Args:
            objective: Its name in the tables. It may be left out if there is only one.
            axis: ``"wall_seconds"``, or ``"cost"`` for the number of full evaluations.
            ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

        Returns:
            The axes. Each curve is a line whose label is the optimiser's name.

        Example::

            figure, (left, right) = plt.subplots(1, 2)
            results.plot("branin", ax=left)
            results.plot("branin", axis="cost", ax=right)
        """
        from bolab.report.figures.study import on_users_axes  # matplotlib is slow to import

        known = {cohort.objective: cohort for cohort in self.cohorts}
        name = next(iter(known)) if objective is None and len(known) == 1 else objective
        if not known:
            raise InputError("plot: these results have no trials table to draw from")
        if name is None:
            raise InputError(f"plot: name one of the objectives: {', '.join(known)}")
        for what, given, options in (("objective", name, known), ("axis", axis, AXES)):
            if given not in options:
                raise InputError(f"plot: unknown {what} {given!r}; {nearest(str(given), options)}")
        return on_users_axes(ax, known[name], self.curves, axis, self.runs["optimizer"].unique())

    @property
    def written(self) -> list[str]:
        """The tables of its folder: ``front`` only where some objective has several goals."""
        names = _OF_A_SEARCH if self.is_tuning else [n for n in TABLES if n != "importance"]
        return [name for name in names if name != "front" or "setting" in self.trials]

    @property
    def is_tuning(self) -> bool:
        """Whether these are the results of one search of a user's own, and not of a study."""
        return len(self.runs) == 1 and self.manifests[0].kind == "tune"

    @property
    def is_timed(self) -> bool:
        """Whether optimisers are compared at a deadline, and not at the common budget."""
        return self.eval_time is not None or self.deadline is not None

    @cached_property
    def cohorts(self) -> list[Cohort]:
        return cohorts(traces(self._records), self.reference)

    @cached_property
    def standings(self) -> list[Standing]:
        """The comparison on each objective, on which every table and sentence rests."""
        return [Standing(cohort, self.eval_time, self.deadline) for cohort in self.cohorts]

    @property
    def verdicts(self) -> list[Verdict]:
        return [standing.verdict for standing in self.standings]

    @cached_property
    def curves(self) -> pd.DataFrame:
        return with_settings(curves(self.cohorts, self.standings), self.runs)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return with_settings(summary(self.standings), self.runs)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return comparisons(self.standings)

    @cached_property
    def break_even(self) -> pd.DataFrame:
        at_budget = list(map(Standing, self.cohorts)) if self.is_timed else self.standings
        return with_settings(break_even(at_budget), self.runs)

    @cached_property
    def overall(self) -> pd.DataFrame:
        return overall(self.summary)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return ranks_over_time(self.standings)

    @cached_property
    def ratios(self) -> pd.DataFrame:
        """The regret of ``optimizer`` over that of ``other``; the full budget comes last."""
        return measures.ratios(self.cohorts)

    @cached_property
    def floors(self) -> pd.DataFrame:
        return measures.floors(self.cohorts)

    @cached_property
    def ecdf(self) -> pd.DataFrame:
        return measures.ecdf(self.cohorts)

    @cached_property
    def profile(self) -> pd.DataFrame:
        return measures.profile(self.cohorts)

    @cached_property
    def trials_in_time(self) -> pd.DataFrame:
        """The rows of ``trials`` that came by the deadline; all of them if there is none."""
        trials = self._records.trials
        if not self.is_timed:
            return trials
        deadlines = {standing.cohort.objective: standing.deadline for standing in self.standings}
        return trials[trials["wall_seconds"] <= trials["objective"].map(deadlines).astype(float)]

    @cached_property
    def calibration(self) -> pd.DataFrame:
        return with_settings(calibration(self.trials_in_time), self.runs)

    @cached_property
    def methods(self) -> pd.DataFrame:
        """How each optimiser chose its trials, as a paragraph for a paper.

        The columns are ``optimizer``, ``method``, ``objectives`` and ``runs``. An optimiser has
        several rows where its method differs between objectives, or between releases of bolab.
        """
        groups = self.sources.groupby(["optimizer", "method"], sort=False)["objective"]
        return groups.agg(objectives="unique", runs="size").reset_index()

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        frames = self.runs, self.sources, self.calibration
        load = [] if self.is_tuning else sentences.disturbed_clock(self.runs)
        return [*sentences.warnings(*frames, self.cohorts, self.is_timed), *load]

    @cached_property
    def search(self) -> SearchSummary | None:
        """None unless the results are of one run that has begun."""
        if len(self.runs) != 1 or not self.standings:
            return None
        (standing,), manifest, folder = self.standings, self.manifests[0], self.folders[0]
        if not (problem := standing.cohort.problem):
            return None
        if self.is_tuning and not self.is_timed:
            entry = manifest.runs[0]
            if run := read_run(folder / entry.journal):
                return SearchSummary(run.history, entry, run.ending, folder, manifest.command)
        row = standing.cohort.traces[0].run
        names = {"objective": row.objective, "optimizer": row.optimizer, "seed": row.seed}
        history = history_of(problem, self.trials_in_time, self.reports)
        ending = None
        if len(history.results) == len(self.trials) and pd.notna(row.stop_reason):
            pick = None if pd.isna(row.recommended_trial) else int(row.recommended_trial)
            ending = Ending(row.stop_reason, None, pick)
        terms = sentences.terms(standing.verdict) if self.is_timed else None
        return SearchSummary(history, Entry(journal="", budget=None, **names), ending, terms=terms)

    @property
    def findings(self) -> "Findings | None":
        """Only a search has them, so that a study needs no PyTorch."""
        return self.search.findings if self.search and self.is_tuning else None

    @cached_property
    def charts(self) -> dict[str, Chart]:
        return charts(self.search, self.findings) if self.search else {}

    @cached_property
    def importance(self) -> pd.DataFrame:
        if not (self.search and self.findings and self.findings.belief):
            return table([], IMPORTANCE)
        of = {"objective": self.search.entry.objective, "trials": len(self.findings.belief.targets)}
        return table((vars(effect) | of for effect in self.findings.effects), IMPORTANCE)

    @cached_property
    def front(self) -> pd.DataFrame:
        counts = {trace: s.count(trace) for s in self.standings for trace in s.cohort.traces}
        return fronts.front(self._records.trials, counts)


def holds_only_tables(folder: Path) -> bool:
    return not (folder / "journal").is_dir() and any(_stored(folder).values())


def _stored(folder: Path) -> dict[str, Path]:
    return {name: path for name in TABLES if (path := folder / f"{name}.parquet").is_file()}


def _read(path: Path) -> pd.DataFrame:
    table = read_table(path)
    return table.assign(**added_columns(path.stem, table))


def _manifest(folder: Path) -> Manifest:
    bare = holds_only_tables(folder) and not (folder / NAME).exists()
    return Manifest(reference=_reference(folder)) if bare else Manifest.read(folder)


def _reference(folder: Path) -> str | None:
    """Of a merged report, which has no manifest: only a reference is first in all of its pairs."""
    if not (path := _stored(folder).get("comparisons")):
        return None
    for _, firsts in read_table(path).groupby("objective")["optimizer"]:
        if len(firsts) > 1 and firsts.nunique() == 1:
            return str(firsts.iloc[0])
    return None


def _records(folder: Path, manifest: Manifest) -> Records:
    if not holds_only_tables(folder):
        records = read_records(folder, manifest)
        if manifest.kind == "tune":  # every search names its journal alike, yet each is its own
            records.sources["journal"] = f"{folder.name}/" + records.sources["journal"]
        return records
    stored = _stored(folder)
    needed = ("trials", "runs", "sources")
    if missing := [name for name in needed if name not in stored]:
        raise InputError(
            f"{folder} has no journals and no {missing[0]}.parquet; run its study again first"
        )
    return Records(*(_read(stored[name]) for name in needed))


def _names(folders: Sequence[Path]) -> Mapping[str, Path]:
    distinct = list({folder.resolve(): folder for folder in folders}.values())
    short = {folder.resolve().name: folder for folder in distinct}
    return short if len(short) == len(distinct) else {str(folder): folder for folder in distinct}


def rebuild(
    paths: Sequence[Path],
    eval_time: float | None = None,
    deadline: float | None = None,
    reference: str | None = None,
) -> Results:
    """From every trial of these folders, and of these files of results from elsewhere."""
    named = _names(paths)
    files = {name: path for name, path in named.items() if path.is_file()}
    manifests = {path: _manifest(path) for name, path in named.items() if name not in files}
    if not manifests:
        raise InputError(f"{paths[0]} is a file; name the folder of a study too, for it to join")
    records = merge({n: _records(p, manifests[p]) for n, p in named.items() if n not in files})
    records = merge({"": records} | {n: read_external(p, records) for n, p in files.items()})
    return Results(records, manifests, eval_time, deadline, reference, list(files.values()))


def load(
    directory: str | PathLike[str],
    *others: str | PathLike[str],
    eval_time: float | None = None,
    deadline: float | None = None,
) -> Results:
    """Open a study, or several as one. ``eval_time`` and ``deadline`` are in seconds."""
    folder, *rest = (Path(name).expanduser() for name in (directory, *others))
    if others or (eval_time, deadline) != (None, None) or not holds_only_tables(folder):
        return rebuild([folder, *rest], eval_time, deadline)
    tables = {name: _read(path) for name, path in _stored(folder).items()}
    parts = {name: tables.get(name, empty) for name, empty in vars(tabulate([])).items()}
    results = Results(Records(**parts), {folder: _manifest(folder)})
    # What was stored is not computed again, and without trials nothing else can be.
    vars(results).update(tables if "trials" in tables else {**tables, "cohorts": []})
    return results
