"""Baselines run on past their budget, for as long as the model-based optimisers took.

A model's overhead would have bought random search thousands of cheap evaluations, and a comparison
at equal time needs them. How many there are depends on measured time, so they are kept apart from
the trials: in the manifest, as the steps at which the incumbent changed.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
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

#: Seconds of processor time after which a run stops, wherever it has got to.
_MOST_SECONDS = 3.0
#: A live evaluation that takes longer than this on average is not cheap.
_CHEAP_SECONDS = 0.25


def _totals(history: History) -> Totals:
    overhead = sum(result.trial.overhead + result.overhead for result in history.results)
    return history.spent, overhead, max(Clock().replay(history.events), default=0.0)


def shortfalls(
    folder: Path, entries: Iterable[Entry], is_live: Callable[[Entry], bool]
) -> list[tuple[Entry, Totals]]:
    """The baselines that fall short of a model with their objective and seed, and how far to go.

    A simulated run matches the model's cost and its overhead, and so lasts as long at any
    evaluation time. A live one is only given the model's overhead to spend.
    """
    models: dict[tuple[str, int], list[Totals]] = defaultdict(list)
    baselines = []
    for entry in entries:
        if (run := read_run(folder / entry.journal)) and entry.budget:
            run.cut(entry.budget)
            if entry.model_based or run.history.is_model_based:
                models[entry.objective, entry.seed].append(_totals(run.history))
            elif run.ending and run.ending.reason == "budget":
                baselines.append((entry, _totals(run.history)))
    found = []
    for entry, own in baselines:
        cost, overhead, wall = np.max([own, *models[entry.objective, entry.seed]], axis=0).tolist()
        if is_live(entry):
            cheap = own[2] < _CHEAP_SECONDS * own[0]
            cost, overhead, wall = *own[:2], min(wall, own[2] + cheap * (overhead - own[1]))
        if (cost, overhead, wall) != own:
            found.append((entry, (cost, overhead, wall)))
    return found


def run_on(
    header: Header, objective: Objective, journal: Path, budget: float, target: Totals
) -> RunOn:
    """Continue a finished run in memory, and leave its journal as it is."""
    session, stored = Session(header), read_run(journal, header.problem)
    assert stored
    stored.cut(budget)
    session.run, history = stored, stored.history
    session.optimizer  # noqa: B018  (built while there is no budget to plan by)
    first, reached = len(history.results), list(_totals(history))
    deadline = time.process_time() + _MOST_SECONDS

    def count(event: Trial | Result) -> None:
        if isinstance(event, Result):
            cost, overhead, seconds = _spent(event)
            reached[:] = reached[0] + cost, reached[1] + overhead, reached[2] + overhead + seconds
            if all(map(float.__ge__, reached, target)) or time.process_time() > deadline:
                session.budget = history.spent

    workers = SimulatedWorkers(objective, history, header.seed)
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
