import heapq
import math
import random
from dataclasses import dataclass

import pytest

from bolab.config.compose import optimizer_recipe
from bolab.core.clock import Clock
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome
from bolab.core.space import Space
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Header


@dataclass
class Timed:
    seconds: object
    declared: bool = True
    problem = Problem(
        Space({"x": {"type": "float", "low": 0, "high": 1}}),
        fidelity=Fidelity(name="epochs", low=1, high=27),
    )

    def evaluate(self, trial):
        return Outcome(trial.params["x"], seconds=self.seconds(trial), declared=self.declared)


def simulate(objective, name, budget, workers):
    session = Session(Header(objective.problem, optimizer_recipe(name), seed=0), budget)
    search(session, SimulatedWorkers(objective, session.history, 0, workers))
    return session.history


@pytest.mark.parametrize("workers", [1, 4, 16, 64])
def test_a_bracket_takes_its_rungs_in_waves(workers):
    history = simulate(Timed(lambda trial: 60.0 * trial.fidelity), "successive_halving", 4, workers)
    epochs = sum(math.ceil(27 / fidelity / workers) * fidelity for fidelity in (1, 3, 9, 27))
    assert Clock(overhead=False).replay(history.events)[-1] == pytest.approx(60 * epochs)


def test_random_search_is_a_queue_in_front_of_its_workers():
    history = simulate(Timed(lambda trial: 1 + 99 * trial.params["x"]), "random", 40, 4)
    free, ends = [0.0] * 4, []
    for trial in history.trials.values():
        ends.append((free[0] + 1 + 99 * trial.params["x"], trial.id))
        heapq.heapreplace(free, ends[-1][0])
    ends.sort()
    assert [result.trial.id for result in history.results] == [number for _, number in ends]
    assert Clock(overhead=False).replay(history.events) == pytest.approx([end for end, _ in ends])


def test_with_one_worker_the_clock_is_evaluations_plus_overhead():
    history = simulate(Timed(lambda trial: 1e-3), "asha", 5, 1)
    expected = sum(1e-3 + trial.overhead for trial in history.trials.values())
    assert Clock().replay(history.events)[-1] == pytest.approx(expected, rel=1e-9)


def test_measured_times_never_decide_what_is_evaluated():
    def order(seed):
        jitter = random.Random(seed)
        history = simulate(Timed(lambda trial: jitter.random(), declared=False), "asha", 8, 4)
        return [(result.trial.key, result.trial.fidelity) for result in history.results]

    assert order(1) == order(2)
