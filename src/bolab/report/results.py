"""A study's tables, rebuilt from its journals."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from bolab.analysis import surrogate
from bolab.analysis.break_even import break_even
from bolab.analysis.columns import with_settings
from bolab.analysis.curves import curves
from bolab.analysis.files import read_table
from bolab.analysis.merging import merge
from bolab.analysis.ranking import Standing, Verdict, at_budget, at_deadline, comparisons, standing
from bolab.analysis.summary import overall, ranks_over_time, summary
from bolab.analysis.tabulation import Records, read_records, tabulate
from bolab.analysis.traces import Cohort, cohorts, reprice, traces
from bolab.core.errors import InputError
from bolab.store.manifest import NAME, Manifest

TABLES = (
    *("trials", "runs", "sources", "curves", "summary", "comparisons", "break_even"),
    *("overall", "ranks", "calibration", "importance"),
)


class Results:
    """Each name in ``TABLES`` is a DataFrame, computed when it is first used."""

    def __init__(
        self, records: Records, manifests: Sequence[Manifest], eval_time: float | None = None
    ) -> None:
        if eval_time is not None:
            records = reprice(records, eval_time)
        self.trials, self.runs, self.sources = records.trials, records.runs, records.sources
        self.manifests, self.eval_time = list(manifests), eval_time
        # A copy, so that a user who sorts a table in place does not disturb the statistics.
        self._records = Records(*(frame.copy(deep=False) for frame in vars(records).values()))

    @classmethod
    def from_journals(cls, folder: Path) -> "Results":
        manifest = Manifest.read(folder)
        return cls(read_records(folder, manifest), [manifest])

    def __repr__(self) -> str:
        return f"<Results of {len(self.runs):,} runs: {', '.join(TABLES)}>"

    @cached_property
    def cohorts(self) -> list[Cohort]:
        return cohorts(traces(self._records))

    @cached_property
    def _standings(self) -> list[tuple[Cohort, Standing]]:
        return [(cohort, standing(cohort.finals)) for cohort in self.cohorts]

    @cached_property
    def curves(self) -> pd.DataFrame:
        return with_settings(curves(self.cohorts), self.runs)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return with_settings(summary(self._standings), self.runs)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return comparisons(self._standings)

    @cached_property
    def break_even(self) -> pd.DataFrame:
        return with_settings(break_even(self.cohorts), self.runs)

    @cached_property
    def overall(self) -> pd.DataFrame:
        return overall(self.summary)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return ranks_over_time(self.cohorts)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        return with_settings(surrogate.calibration(self.trials), self.runs)

    @cached_property
    def importance(self) -> pd.DataFrame:
        return surrogate.importance(self._records.trials)

    def verdicts(self, deadline: float | None = None) -> list[Verdict]:
        """One for each objective: by the clock if a time was given, else at the common budget."""
        if self.eval_time is None and deadline is None:
            return [at_budget(*pair) for pair in self._standings]
        return [at_deadline(cohort, self.eval_time, deadline) for cohort in self.cohorts]


def holds_only_tables(folder: Path) -> bool:
    return not (folder / "journal").is_dir() and any(_stored(folder).values())


def _stored(folder: Path) -> dict[str, Path]:
    return {name: path for name in TABLES if (path := folder / f"{name}.parquet").is_file()}


def _manifest(folder: Path) -> Manifest:
    bare = holds_only_tables(folder) and not (folder / NAME).exists()
    return Manifest() if bare else Manifest.read(folder)


def _records(folder: Path, manifest: Manifest) -> Records:
    if not holds_only_tables(folder):
        records = read_records(folder, manifest)
        if manifest.kind == "tune":  # every search names its journal alike, yet each is its own
            records.sources["journal"] = f"{folder.name}/" + records.sources["journal"]
        return records
    stored = _stored(folder)
    if missing := [part.name for part in fields(Records) if part.name not in stored]:
        raise InputError(
            f"{folder} has no journals and no {missing[0]}.parquet; run its study again first"
        )
    return Records(*(read_table(stored[part.name]) for part in fields(Records)))


def _names(folders: Sequence[Path]) -> Mapping[str, Path]:
    distinct = list({folder.resolve(): folder for folder in folders}.values())
    short = {folder.resolve().name: folder for folder in distinct}
    return short if len(short) == len(distinct) else {str(folder): folder for folder in distinct}


def rebuild(folders: Sequence[Path], eval_time: float | None = None) -> Results:
    """From every trial, whether in journals or in tables."""
    named = _names(folders)
    manifests = {name: _manifest(folder) for name, folder in named.items()}
    studies = {name: _records(folder, manifests[name]) for name, folder in named.items()}
    return Results(merge(studies), list(manifests.values()), eval_time)


def load(
    directory: str | PathLike[str], *others: str | PathLike[str], eval_time: float | None = None
) -> Results:
    """Open a study, or several as one. ``eval_time`` re-prices a full evaluation, in seconds."""
    folder, *rest = (Path(name).expanduser() for name in (directory, *others))
    if others or eval_time is not None or not holds_only_tables(folder):
        return rebuild([folder, *rest], eval_time)
    tables = {name: read_table(path) for name, path in _stored(folder).items()}
    parts = {name: tables.get(name, empty) for name, empty in vars(tabulate([])).items()}
    results = Results(Records(**parts), [_manifest(folder)])
    # What was stored is not computed again, and without trials nothing else can be.
    vars(results).update(tables if "trials" in tables else {**tables, "cohorts": []})
    return results
