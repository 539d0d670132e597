import random
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest

from bolab.config.compose import optimizer_recipe
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome
from bolab.core.space import Space
from bolab.runtime.evaluation import score
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.journal import Journal
from bolab.store.run import Header, read_run

SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})


@dataclass
class Training:
    """Draws from the global generators, as a user's script does."""

    problem = Problem(SPACE, fidelity=Fidelity(name="epochs", low=1, high=9, resumable=True))
    calls: list = field(default_factory=list)

    def evaluate(self, trial):
        self.calls.append(trial)
        value = trial.params["x"] + 1 / trial.fidelity + (random.random() + np.random.rand()) / 9
        return Outcome(value, seconds=100 * trial.cost * (1 + trial.params["x"]), declared=True)


def run(path, name, budget, workers=1, max_time=None):
    objective = Training()
    header = Header(objective.problem, optimizer_recipe(name), seed=0)
    session = Session(header, budget, Journal(path, durable=False), max_time=max_time)
    with session.exclusive():
        pool = SimulatedWorkers(objective, session.history, 0, workers)
        search(session, pool, partial(score, objective, 0))
    return objective.calls


def story(path):
    stored = read_run(path)
    results = [
        (r.trial.id, r.trial.params, r.trial.cost, r.outcome) for r in stored.history.results
    ]
    return results, stored.scores, stored.ending


@pytest.mark.parametrize(
    ("name", "workers"), [("successive_halving", 1), ("hyperband", 3), ("asha", 4)]
)
def test_a_run_killed_at_any_byte_ends_as_an_unbroken_one(name, workers, tmp_path):
    path = tmp_path / "run.jsonl"
    run(path, name, 4, workers)
    whole, expected = path.read_bytes(), story(path)
    for size in range(0, len(whole), 397):
        path.write_bytes(whole[:size])
        stored = read_run(path)
        finished = {result.trial.id for result in stored.history.results} if stored else set()
        calls = run(path, name, 4, workers)
        assert story(path) == expected
        assert not finished & {trial.id for trial in calls if trial.origin != "scoring"}


@pytest.mark.parametrize("name", ["random", "sobol", "asha"])
def test_six_and_then_twenty_is_twenty(name, tmp_path):
    for budget in (6, 20):
        run(tmp_path / "steps.jsonl", name, budget)
    run(tmp_path / "whole.jsonl", name, 20)
    assert story(tmp_path / "steps.jsonl") == story(tmp_path / "whole.jsonl")


def test_a_finished_run_is_left_as_it_is(tmp_path):
    path = tmp_path / "run.jsonl"
    run(path, "random", 3)
    before = path.read_bytes()
    assert run(path, "random", 3) == []
    assert path.read_bytes() == before


def test_no_trial_starts_after_max_time_even_in_a_resumed_run(tmp_path):
    path = tmp_path / "run.jsonl"
    run(path, "random", 50, max_time=700)
    assert run(path, "random", 50, max_time=700) == []
    results, _, ending = story(path)
    seconds = [outcome.seconds for *_, outcome in results]
    assert sum(seconds[:-1]) < 700 <= sum(seconds)
    assert ending.reason == "max_time"


def test_an_incumbent_is_scored_at_full_fidelity_off_the_budget(tmp_path):
    path = tmp_path / "run.jsonl"
    calls = run(path, "asha", 0.25)
    stored = read_run(path)
    assert {(trial.origin, trial.fidelity) for trial in calls} == {("random", 1), ("scoring", 9)}
    assert stored.history.spent == pytest.approx(2 / 9)
    best = stored.history.best
    assert stored.scores[SPACE.key(best.params)].quality == pytest.approx(best.value - 1 + 1 / 9)
