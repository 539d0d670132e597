"""Journals into tables. One run is in memory at a time; only its columns are kept."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import (
    GOAL,
    METRIC,
    PARAM,
    RUN,
    RUNS,
    SOURCES,
    TRIALS,
    kinds_of,
    objects,
    parameter_kinds,
    table,
    typed,
)
from bolab.analysis.method import method
from bolab.analysis.reports import no_reports, reports_table
from bolab.core.clock import Clock
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.incumbent import Leaderboard
from bolab.core.records import FALLBACK, Incumbent, Prediction, Result, Score
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Run, read_run

#: Columns of ``trials`` that only some studies have, beside those of metrics and goals.
_OPTIONAL: dict[str, Any] = {"feasible": "boolean", "advisory": "boolean", "setting": "Int64"}


@dataclass(frozen=True)
class Records:
    """All that the statistics need. ``trials`` lists the runs in the order of ``runs``."""

    trials: pd.DataFrame
    runs: pd.DataFrame
    #: Where each run came from. It names machines, so it stays out of ``runs``.
    sources: pd.DataFrame
    #: Only journals hold these, so a folder of tables has none.
    reports: pd.DataFrame = field(default_factory=no_reports)


def read_records(folder: Path, manifest: Manifest) -> Records:
    def runs() -> Iterator[tuple[Entry, Run | None]]:
        for entry in manifest.runs:
            try:
                run = read_run(folder / entry.journal)
            except (InputError, OSError) as error:
                run, entry = None, entry.model_copy(update={"error": entry.error or str(error)})
            if run and entry.budget is not None and manifest.kind == "run":
                run.cut(entry.budget)
            yield entry, run

    return tabulate(runs(), manifest)


def trials_table(
    run: Run, objective: str = "objective", optimizer: str = "optimizer"
) -> pd.DataFrame:
    """The ``trials`` of one run in memory."""
    seed = run.header.seed
    entry = Entry(journal="", objective=objective, optimizer=optimizer, seed=seed, budget=None)
    return tabulate([(entry, run)]).trials


def tabulate(
    found: Iterable[tuple[Entry, Run | None]], manifest: Manifest | None = None
) -> Records:
    rows, sources, parts, reports = [], [], [], [no_reports()]
    #: The types that each swept setting and each parameter takes.
    kinds: dict[str, set[type]] = defaultdict(set)
    swept: dict[str, None] = {}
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
        parts.append(_trial_columns(run) | _problem_columns(run) if run else {})
        if run:
            row |= _run_row(run, entry, parts[-1])
            problem = run.header.problem
            for name in problem.space.names:
                kinds[PARAM + name] |= parameter_kinds(problem.space.parameters[name])
            if problem.fidelity and problem.fidelity.reports:
                reports.append(reports_table(entry, run.history))
        rows.append(row)
        sources.append(row | _source(entry, run, manifest))
    named = {n: typed(objects([row.get(n, pd.NA) for row in rows]), kinds[n]) for n in kinds}
    runs = pd.concat([table(rows, RUNS), pd.DataFrame(named)], axis=1)
    params = {name for part in parts for name in part}
    labels = runs[[*RUN, *swept, *(name for name in kinds if name not in params)]]
    reported = pd.concat(reports, ignore_index=True)
    return Records(_trials(labels, parts, kinds), runs, table(sources, SOURCES), reported)


def _trials(
    labels: pd.DataFrame, parts: list[dict[str, np.ndarray]], kinds: dict[str, set[type]]
) -> pd.DataFrame:
    """From each run's row of ``labels`` and its columns, which are used up to save memory."""
    lengths = [len(part.get("step", ())) for part in parts]
    others = dict.fromkeys(name for part in parts for name in part if name not in TRIALS)

    def joined(name: str, blank: Any) -> np.ndarray:
        runs = zip(parts, lengths, strict=True)
        pieces = [part.pop(name) if name in part else np.full(n, blank) for part, n in runs if n]
        return np.concatenate(pieces) if pieces else np.empty(0)

    trials: Any = dict(labels.loc[labels.index.repeat(lengths)].reset_index(drop=True))
    trials |= {name: pd.Series(joined(name, np.nan), dtype=dtype) for name, dtype in TRIALS.items()}
    trials |= {name: typed(joined(name, pd.NA), kinds[name]) for name in others if name in kinds}
    for name in (name for name in others if name not in kinds):
        trials[name] = pd.Series(joined(name, np.nan)).astype(_OPTIONAL.get(name, "float64"))
    return pd.DataFrame(trials, copy=False)


def total_seconds(columns: dict[str, np.ndarray]) -> dict[str, float]:
    """A run's times, from those of its trials."""
    if np.isnan(columns["wall_seconds"]).any():  # it was run elsewhere
        return dict.fromkeys(("eval_seconds", "overhead_seconds", "wall_seconds"), math.nan)
    return {
        "eval_seconds": np.nansum(columns["eval_seconds"][~columns["imported"]]),
        "overhead_seconds": columns["overhead_seconds"].sum(),
        "wall_seconds": columns["wall_seconds"].max(initial=0.0),
    }


def _source(entry: Entry, run: Run | None, manifest: Manifest | None) -> dict[str, Any]:
    if run is None:
        return {"journal": entry.journal}
    header = run.header
    recipe = {key: value for key, value in (header.objective or {}).items() if key != "base"}
    return {
        "journal": entry.journal,
        "machine": " + ".join(dict.fromkeys(run.machines)) or None,
        "objective_recipe": _digest(recipe or header.problem.to_dict()),
        "optimizer_recipe": _digest(
            [header.optimizer, header.workers, *["rounds"] * (header.batch > 1)]
        ),
        "problem": json.dumps(header.problem.to_dict(), ensure_ascii=False),
        "run_on": entry.run_on and entry.run_on.model_dump_json(),
        "max_time": entry.max_time,
        "task": _task(recipe, header.problem.space.dim),
        "release": manifest and " + ".join(run.releases),
        "method": manifest
        and method(run, entry.max_time or manifest.rules.get("max_time"), manifest.versions),
    }


def _task(recipe: dict[str, Any], dim: int) -> str | None:
    """Which one of a built-in family of objectives it is, as in ``f8, 4-D``."""
    if "benchmark" not in recipe:
        return None
    prefix = "f" if str(recipe["benchmark"]).endswith("Bbob") else ""
    parts = [f"{prefix}{recipe['task']}"] if recipe.get("task") is not None else []
    return ", ".join(parts + [f"{dim}-D"] * ("dim" in recipe)) or None


def _digest(data: object) -> str:
    text = json.dumps(data, sort_keys=True, default=str)
    return hashlib.blake2s(text.encode(), digest_size=6).hexdigest()


_UNSCORED = Score(None)
_UNPREDICTED = Prediction(math.nan, math.nan, math.nan)


def _floats(values: list[Any]) -> np.ndarray:
    return np.array(values, dtype=float)  # None becomes NaN


def _score(run: Run, best: Incumbent | None) -> Score:
    if best is None:
        return _UNSCORED
    seen = Score(best.value) if best.fidelity == run.header.problem.full_fidelity else _UNSCORED
    return run.scores.get(run.history.trials[best.trial].key, seen)


def _regret(run: Run, quality: float | None) -> float:
    return math.nan if quality is None else run.header.problem.regret(quality)


def _observations(run: Run) -> list[int]:
    """For each result, how many there were when its trial was suggested."""
    known: dict[int, int] = {}
    told: list[int] = []
    for event in run.history.events:
        if isinstance(event, Result):
            told.append(known.pop(event.trial.id))
        else:
            known[event.id] = len(told)
    return told


def _trial_columns(run: Run) -> dict[str, np.ndarray]:
    """A value for each result, in the order they came."""
    history = run.history
    trials = [result.trial for result in history.results]
    outcomes = [result.outcome for result in history.results]
    # A stopped trial never reached the fidelity that its prediction was for.
    predictions = [
        r.trial.prediction if r.trial.prediction and r.outcome.status != "stopped" else _UNPREDICTED
        for r in history.results
    ]
    # The incumbent seldom changes, so each one is scored once.
    scored = {id(best): best for best in history.incumbents}
    scores = {key: _score(run, best) for key, best in scored.items()}
    regrets = {key: _regret(run, score.quality) for key, score in scores.items()}
    leaders = [id(best) for best in history.incumbents]
    cost = _floats([trial.cost for trial in trials])
    return {
        "step": np.arange(len(trials)),
        "trial": np.array([trial.id for trial in trials], dtype=int),
        "fidelity": _floats([trial.fidelity for trial in trials]),
        "status": objects([outcome.status for outcome in outcomes]),
        "origin": objects([trial.origin for trial in trials]),
        "imported": np.array([trial.imported for trial in trials], dtype=bool),
        "value": _floats([outcome.value for outcome in outcomes]),
        "cost": cost,
        # Rounded, so that 27 shares of 1/27 do not pass a budget of 1.
        "total_cost": cost.cumsum().round(9),
        "eval_seconds": _floats([outcome.seconds for outcome in outcomes]),
        "overhead_seconds": _floats([r.trial.overhead + r.overhead for r in history.results]),
        "overhead_cpu_seconds": _floats([trial.overhead_cpu for trial in trials])
        + _floats([result.overhead_cpu for result in history.results]),
        "wall_seconds": _floats(Clock().replay(history.events)),
        "best_trial": _floats([best and best.trial for best in history.incumbents]),
        "best_value": _floats([best and best.value for best in history.incumbents]),
        "quality": _floats([scores[key].quality for key in leaders]),
        "test_quality": _floats([scores[key].test_quality for key in leaders]),
        "regret": _floats([regrets[key] for key in leaders]),
        "observations": np.array(_observations(run), dtype=int),
        "predicted": _floats([prediction.median for prediction in predictions]),
        "predicted_low": _floats([prediction.low for prediction in predictions]),
        "predicted_high": _floats([prediction.high for prediction in predictions]),
        "error": objects([outcome.error for outcome in outcomes]),
        "code": objects([result.code for result in history.results]),
    }


def _problem_columns(run: Run) -> dict[str, np.ndarray]:
    """Parameters, metrics, which results may be the answer, and each one's place on every goal."""
    problem, results = run.header.problem, run.history.results
    params = {
        PARAM + name: objects([result.trial.params.get(name, pd.NA) for result in results])
        for name in problem.space.names
    }
    columns: dict[str, Any] = {
        METRIC + name: [result.outcome.metrics.get(name) for result in results]
        for name in dict.fromkeys(name for result in results for name in result.outcome.metrics)
    }
    if any(result.trial.advisory for result in results):
        columns["advisory"] = [result.trial.advisory for result in results]
    if problem.limits:
        outcomes = (result.outcome for result in results)
        columns["feasible"] = [o.value is not None and problem.is_feasible(o) for o in outcomes]
    if problem.other_goals:
        board, entries = Leaderboard(problem), []
        for result in results:
            board.add(result)
            whole = result.trial.fidelity == problem.full_fidelity
            entries.append(board.entry(result.trial.key) if whole else None)
        columns["setting"] = [entry and entry.trial for entry in entries]
        for goal in problem.goals:
            columns[GOAL + goal.metric] = [
                problem.measured(entry, goal.metric)
                if entry and problem.is_feasible(entry)
                else None
                for entry in entries
            ]
    return params | {name: _floats(values) for name, values in columns.items()}


def _nearest_miss(history: History) -> dict[str, Any]:
    """Of a run with no feasible trial. Each excess counts as a share of its bound."""
    problem, miss = history.problem, history.leaderboard.nearest_miss
    if miss is None:
        return {}
    measured = {limit: problem.measured(miss, limit.metric) for limit in problem.limits}
    broken = {limit: value for limit, value in measured.items() if not limit.holds(value)}
    told = ", ".join(f"{value:.6g} for {limit}" for limit, value in broken.items())
    excess = sum(abs(value - c.bound) / (abs(c.bound) or 1.0) for c, value in broken.items())
    return {"nearest_miss": f"trial {miss.trial}, with {told}", "excess": excess}


def _has_ended(run: Run, budget: float | None) -> bool:
    """A run that used up a smaller budget in an earlier study has not ended in this one."""
    ending = run.ending
    if ending is None or ending.reason != "budget":
        return ending is not None
    return (ending.budget or math.inf) >= (budget or 0.0)


def _run_row(run: Run, entry: Entry, columns: dict[str, np.ndarray]) -> dict[str, Any]:
    history, problem = run.history, run.header.problem
    best, score = history.best, _score(run, history.best)
    own = history.own_results
    errors = [result.outcome.error for result in own if result.outcome.failed]
    causes = [result.trial.cause for result in own if result.trial.origin == FALLBACK]
    ending = run.ending if _has_ended(run, entry.budget) else None
    error = entry.error
    if ending and not error and len(errors) == len(own) and (own or not best):
        error = f"no trial succeeded: {errors[0]}" if errors else "no trial was run"
    row = {
        "status": "failed" if error else "ok" if ending else "running",
        "stop_reason": ending and ending.reason,
        "evaluations": len(own),
        "failures": len(errors),
        "fallbacks": len(causes),
        "fallback_cause": causes[0] if causes else None,
        "total_cost": round(sum(result.trial.cost for result in own), 9),
        "quality": score.quality,
        "test_quality": score.test_quality,
        "regret": _regret(run, score.quality),
        "best_trial": best and best.trial,
        "best_value": best and best.value,
        "model_based": entry.model_based or history.is_model_based,
        "workers": run.header.workers,
        "direction": problem.direction,
        "metric": problem.metric,
        "optimum": problem.optimum,
        "error": error,
    }
    if ending and ending.recommended is not None:
        quality = run.scores.get(history.trials[ending.recommended].key, _UNSCORED).quality
        row["recommended_trial"] = ending.recommended
        row["recommended_quality"] = quality
        row["recommended_regret"] = _regret(run, quality)
    cpu = columns["overhead_cpu_seconds"][columns["overhead_seconds"] > 0]
    row["overhead_cpu_seconds"] = cpu.sum() if len(cpu) else math.nan
    row |= total_seconds(columns) | _nearest_miss(history)
    return row | {PARAM + name: value for name, value in (best.params if best else {}).items()}
