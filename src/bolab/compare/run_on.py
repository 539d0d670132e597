"""Baselines run on past their budget, for as long as the model-based optimisers took.

A model's overhead would have bought random search thousands of cheap evaluations, and a comparison
at equal time needs them. How many there are depends on measured time, so they are kept apart from
the trials: in the manifest, as the steps at which the incumbent changed.

All baselines together get a quarter of the time that the study took. Where that is too little, they
stop short, and the break-even is only a bound.
"""

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bolab.core.clock import Clock
from bolab.core.history import History
from bolab.core.protocols import Objective
from bolab.core.records import Result, Score, Trial
from bolab.runtime.evaluation import score
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.manifest import Entry, RunOn
from bolab.store.run import Header, read_run

#: A cost, an overhead and a wall-clock.
Totals = tuple[float, float, float]

#: Running on may take this share of the study's own time, and so many seconds for any one run.
_SHARE, _MOST_SECONDS = 0.25, 3.0
#: The least that a study's imports and report take, in seconds.
_FIXED_SECONDS = 3.0
#: A simulated trial takes about so many times as long as its suggestion.
_TRIAL_PER_SUGGESTION = 4
#: Baselines run on in so many waves, each of which may overdraw its share of the time left so far.
_WAVES, _OVERDRAFT = 4, 1.5
#: A live evaluation that takes longer than this on average is not cheap.
_CHEAP_SECONDS = 0.25


@dataclass(frozen=True)
class Shortfall:
    """A baseline that has ended before a model with its objective and seed."""

    entry: Entry
    target: Totals
    #: Roughly the seconds that it needs to get there.
    need: float


def _totals(history: History) -> Totals:
    overhead = sum(result.trial.overhead + result.overhead for result in history.results)
    return history.spent, overhead, max(Clock().replay(history.events), default=0.0)


def _real_seconds(history: History) -> float:
    """A time that an objective only declares has not really passed."""
    spent = ((_spent(result), result.outcome.declared) for result in history.own_results)
    return sum(overhead + seconds * (not declared) for (_, overhead, seconds), declared in spent)


def shortfalls(
    folder: Path, entries: Iterable[Entry], is_live: Callable[[Entry], bool], measured: float
) -> tuple[list[Shortfall], float]:
    """The baselines that are to run on, and the seconds that they may take together.

    A simulated run matches the cost and the overhead of the models with its objective and seed, and
    so lasts as long at any evaluation time. A live one is only given the model's overhead to spend.

    The study's runs took ``measured`` seconds. If it was resumed, its journals record more.
    """
    models: dict[tuple[str, int], list[Totals]] = defaultdict(list)
    baselines, recorded = [], 0.0
    for entry in entries:
        if (run := read_run(folder / entry.journal)) and entry.budget:
            run.cut(entry.budget)
            recorded += _real_seconds(run.history)
            if entry.model_based or run.history.is_model_based:
                models[entry.objective, entry.seed].append(_totals(run.history))
            elif run.ending and run.ending.reason == "budget":
                baselines.append((entry, _totals(run.history)))
    found = []
    for entry, own in baselines:
        cost, overhead, wall = np.max([own, *models[entry.objective, entry.seed]], axis=0).tolist()
        need = _TRIAL_PER_SUGGESTION * overhead
        if is_live(entry):
            cheap = own[2] < _CHEAP_SECONDS * own[0]
            cost, overhead, wall = *own[:2], min(wall, own[2] + cheap * (overhead - own[1]))
            need = wall - own[2]
        if (cost, overhead, wall) != own:
            found.append(Shortfall(entry, (cost, overhead, wall), min(need, _MOST_SECONDS)))
    return found, _SHARE * (_FIXED_SECONDS + max(measured, recorded))


def share_out(
    short: Sequence[Shortfall],
    allowance: float,
    run: Callable[[list[tuple[Shortfall, float]]], float],
) -> None:
    """Have ``run`` take each wave, with every baseline's seconds, and say how many it used.

    What a wave leaves goes to the next. So a lack of time falls on the last seeds, and a median
    over seeds can often do without those.
    """
    waiting, size = sorted(short, key=lambda each: each.entry.seed), -(-len(short) // _WAVES)
    while waiting:
        wave, total = waiting[:size], sum(each.need for each in waiting)
        scale = allowance / max(total / _OVERDRAFT, sum(each.need for each in wave), 1e-9)
        allowance -= run([(each, min(scale * each.need, _MOST_SECONDS)) for each in wave])
        waiting = waiting[size:]


def run_on(
    header: Header,
    objective: Objective,
    journal: Path,
    budget: float,
    target: Totals,
    allowance: float = _MOST_SECONDS,
) -> RunOn:
    """Continue a finished run in memory for at most ``allowance`` seconds. Its journal stays."""
    deadline = time.perf_counter() + allowance
    session, stored = Session(header), read_run(journal, header.problem)
    assert stored
    stored.cut(budget)
    session.run, history = stored, stored.history
    session.optimizer  # noqa: B018  (built while there is no budget to plan by)
    first, reached = len(history.results), list(_totals(history))

    def count(event: Trial | Result) -> None:
        if isinstance(event, Result):
            cost, overhead, seconds = _spent(event)
            reached[:] = reached[0] + cost, reached[1] + overhead, reached[2] + overhead + seconds
            if all(map(float.__ge__, reached, target)) or time.perf_counter() > deadline:
                session.budget = history.spent

    workers = SimulatedWorkers(objective, history, header.seed)
    with ExitStack() as undo:
        if gc.isenabled():  # every trial is kept, so collecting garbage would only cost time
            gc.disable()
            undo.callback(gc.enable)
        ending = search(session, workers, partial(score, objective, header.seed), on_event=count)
    found, spent = RunOn(target=target, exhausted=ending.reason == "exhausted"), np.zeros(3)
    for index in range(first, len(history.results)):
        spent += _spent(history.results[index])
        best = history.incumbents[index]
        if best is not history.incumbents[index - 1] or index == len(history.results) - 1:
            worth = Score(None)
            if best:
                worth = stored.scores.get(history.trials[best.trial].key, Score(best.value))
            cost, overhead, seconds = spent.tolist()
            found.steps.append((cost, overhead, seconds, worth.quality, worth.test_quality))
            spent[:] = 0
    return found


def _spent(result: Result) -> Totals:
    overhead = result.trial.overhead + result.overhead
    return result.trial.cost, overhead, result.outcome.seconds or 0.0
