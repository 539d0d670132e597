"""Journals into tables. One run is in memory at a time; only its columns are kept."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import METRIC, PARAM, kinds_of, objects, parameter_kinds, typed
from bolab.analysis.rows import run_row, trial_columns
from bolab.analysis.schema import RUN, RUNS, SOURCES, TRIALS, table
from bolab.core.errors import InputError
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Run, read_run


@dataclass(frozen=True)
class Records:
    """All that the statistics need. ``trials`` lists the runs in the order of ``runs``."""

    trials: pd.DataFrame
    runs: pd.DataFrame
    #: Where each run came from. It names machines, so it stays out of ``runs``.
    sources: pd.DataFrame


def read_records(folder: Path, manifest: Manifest) -> Records:
    def runs() -> Iterator[tuple[Entry, Run | None]]:
        for entry in manifest.runs:
            try:
                run = read_run(folder / entry.journal)
            except (InputError, OSError) as error:
                run, entry = None, entry.model_copy(update={"error": entry.error or str(error)})
            if run and entry.budget is not None:
                run.cut(entry.budget)
            yield entry, run

    return tabulate(runs())


def trials_table(
    run: Run, objective: str = "objective", optimizer: str = "optimizer"
) -> pd.DataFrame:
    """The ``trials`` of one run in memory."""
    seed = run.header.seed
    entry = Entry(journal="", objective=objective, optimizer=optimizer, seed=seed, budget=None)
    return tabulate([(entry, run)]).trials


def tabulate(found: Iterable[tuple[Entry, Run | None]]) -> Records:
    rows, sources, lengths = [], [], []
    pieces: dict[str, list[np.ndarray]] = defaultdict(list)
    params: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
    metrics: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
    kinds: dict[str, set[type]] = defaultdict(set)
    swept: dict[str, None] = {}
    total = 0
    for entry, run in found:
        row = {name: getattr(entry, name) for name in (*RUN, "budget", "error")}
        row |= {"status": "failed" if entry.error else "pending"}
        row |= dict.fromkeys(("evaluations", "failures", "fallbacks"), 0)
        for name, value in entry.settings.items():
            if name in ("budget", "workers"):  # these are columns of ``runs`` in any study
                row[name], swept[name] = value, None
            else:
                column = f"setting_{name}" if name in RUNS | TRIALS else name
                row[column] = value
                kinds[column] |= kinds_of([value])
        results = run.history.results if run else []
        if run:
            columns = trial_columns(run)
            row |= run_row(run, entry) | total_seconds(columns)
            for name, values in columns.items():
                pieces[name].append(values)
            for name in dict.fromkeys(n for result in results for n in result.outcome.metrics):
                values = np.array([r.outcome.metrics.get(name, np.nan) for r in results])
                metrics[METRIC + name].append((total, values))
            space = run.header.problem.space
            for name in space.names:
                kinds[PARAM + name] |= parameter_kinds(space.parameters[name])
                values = objects([result.trial.params.get(name, pd.NA) for result in results])
                params[PARAM + name].append((total, values))
        rows.append(row)
        sources.append(row | _source(entry, run))
        lengths.append(len(results))
        total += len(results)

    named = {n: typed(objects([row.get(n, pd.NA) for row in rows]), kinds[n]) for n in kinds}
    runs = pd.concat([table(rows, RUNS), pd.DataFrame(named)], axis=1)
    carried = [*RUN, *swept, *(name for name in kinds if name not in params)]
    labels = runs[carried].take(np.repeat(np.arange(len(rows)), lengths)).reset_index(drop=True)
    trials: dict[str, Any] = {name: labels[name] for name in carried}
    for name, dtype in TRIALS.items():
        trials[name] = pd.Series(np.concatenate(pieces.pop(name, [[]])), dtype=dtype)
    for name in list(params):
        trials[name] = typed(_joined(params.pop(name), np.full(total, pd.NA, object)), kinds[name])
    for name in list(metrics):
        trials[name] = _joined(metrics.pop(name), np.full(total, np.nan))
    return Records(pd.DataFrame(trials, copy=False), runs, table(sources, SOURCES))


def _joined(pieces: list[tuple[int, np.ndarray]], blank: np.ndarray) -> np.ndarray:
    """One column, from the pieces of the runs that have it and the rows where those start."""
    for start, piece in pieces:
        blank[start : start + len(piece)] = piece
    return blank


def total_seconds(columns: dict[str, np.ndarray]) -> dict[str, float]:
    """A run's times, from those of its trials."""
    return {
        "eval_seconds": np.nansum(columns["eval_seconds"][columns["cost"] > 0]),
        "overhead_seconds": columns["overhead_seconds"].sum(),
        "wall_seconds": columns["wall_seconds"].max(initial=0.0),
    }


def _source(entry: Entry, run: Run | None) -> dict[str, Any]:
    if run is None:
        return {"journal": entry.journal}
    header = run.header
    recipe = {key: value for key, value in (header.objective or {}).items() if key != "base"}
    return {
        "journal": entry.journal,
        "machine": " + ".join(dict.fromkeys(run.machines)) or None,
        "objective_recipe": _digest(recipe or header.problem.to_dict()),
        "optimizer_recipe": _digest([header.optimizer, header.workers]),
    }


def _digest(data: object) -> str:
    text = json.dumps(data, sort_keys=True, default=str)
    return hashlib.blake2s(text.encode(), digest_size=6).hexdigest()
