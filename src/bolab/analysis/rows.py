"""What one run adds to the tables: its columns of ``trials``, and its row of ``runs``."""

import math
from typing import Any

import numpy as np

from bolab.analysis.columns import PARAM, objects
from bolab.core.clock import Clock
from bolab.core.records import FALLBACK, HISTORY, Incumbent, Prediction, Result, Score
from bolab.store.manifest import Entry
from bolab.store.run import Run

#: An optimiser whose trials all have one of these origins fits no model.
MODEL_FREE = frozenset({"random", "sobol", "grid", "promoted", HISTORY})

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


def trial_columns(run: Run) -> dict[str, np.ndarray]:
    """A value for each result, in the order they came."""
    history = run.history
    trials = [result.trial for result in history.results]
    outcomes = [result.outcome for result in history.results]
    predictions = [trial.prediction or _UNPREDICTED for trial in trials]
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
        "value": _floats([outcome.value for outcome in outcomes]),
        "cost": cost,
        # Rounded, so that 27 shares of 1/27 do not pass a budget of 1.
        "total_cost": cost.cumsum().round(9),
        "eval_seconds": _floats([outcome.seconds for outcome in outcomes]),
        "overhead_seconds": _floats([trial.overhead for trial in trials]),
        "wall_seconds": _floats(Clock().replay(history.events)),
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


def _has_ended(run: Run, budget: float | None) -> bool:
    """An ending at a smaller budget belongs to an earlier study, which this one continues."""
    ending = run.ending
    if ending is None or ending.reason != "budget":
        return ending is not None
    return (ending.budget or math.inf) >= (budget or 0.0)


def run_row(run: Run, entry: Entry) -> dict[str, Any]:
    history, problem = run.history, run.header.problem
    best, score = history.best, _score(run, history.best)
    own = [result for result in history.results if not result.trial.imported]
    errors = [result.outcome.error for result in own if result.outcome.value is None]
    ending = run.ending if _has_ended(run, entry.budget) else None
    error = entry.error
    if ending and not error and len(errors) == len(own) and (own or not best):
        error = f"no trial succeeded: {errors[0]}" if errors else "no trial was run"
    row = {
        "status": "failed" if error else "ok" if ending else "running",
        "stop_reason": ending and ending.reason,
        "evaluations": len(own),
        "failures": len(errors),
        "fallbacks": sum(result.trial.origin == FALLBACK for result in own),
        "total_cost": round(sum(result.trial.cost for result in own), 9),
        "quality": score.quality,
        "test_quality": score.test_quality,
        "regret": _regret(run, score.quality),
        "best_trial": best and best.trial,
        "best_value": best and best.value,
        "model_based": any(trial.origin not in MODEL_FREE for trial in history.trials.values()),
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
    return row | {PARAM + name: value for name, value in (best.params if best else {}).items()}
