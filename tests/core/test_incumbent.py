import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bolab
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import Goal, Limit, Problem
from bolab.core.records import Outcome, Result, Trial
from bolab.core.space import Space

SPACE = {"x": {"type": "int", "low": 0, "high": 99}}
PROBLEM = Problem(
    Space(SPACE),
    "maximize",
    metric="acc",
    other_goals=(Goal("ms", "minimize"),),
    limits=(Limit("mb", "<=", 2),),
)


def history_of(rows, **flags):
    history = History(PROBLEM)
    for x, (acc, ms, mb) in enumerate(rows):
        trial = Trial(x, {"x": x}, None, PROBLEM.space.key({"x": x}), "random", **flags)
        history.add(trial)
        history.add(Result(trial, PROBLEM.outcome({"acc": acc, "ms": ms, "mb": mb})))
    return history


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=25))
def test_the_front_and_the_incumbent_equal_a_brute_force_search(rows):
    feasible = {x: (-acc, ms) for x, (acc, ms, mb) in enumerate(rows) if mb <= 2}
    front = {
        x
        for x, own in feasible.items()
        if not any(o != own and o[0] <= own[0] and o[1] <= own[1] for o in feasible.values())
    }
    board = history_of(rows).leaderboard
    assert {entry.trial for entry in board.front} == front
    assert (board.best and board.best.trial) == min(feasible, key=feasible.get, default=None)


def test_without_a_feasible_trial_there_is_a_nearest_miss_and_no_answer():
    history = history_of([(9, 1, 7), (1, 1, 3), (5, 1, 4)])
    assert history.best is None
    assert history.leaderboard.nearest_miss.trial == 1


def test_an_advisory_row_is_never_the_answer_and_can_still_be_tried():
    history = history_of([(9, 1, 1)], outside=True)
    assert history.best is None
    assert not history.tried(PROBLEM.space.key({"x": 0}))


def test_a_value_that_is_not_finite_fails_however_it_arrives():
    assert Outcome(math.nan).status == "failed"
    outcome = PROBLEM.outcome({"acc": 1, "ms": 2, "mb": math.inf})
    assert (outcome.value, outcome.error) == (None, "mb was inf")


@pytest.mark.parametrize("given", [0.5, {"acc": 0.5, "mb": 1}])
def test_a_result_without_a_goal_is_refused_by_name(given):
    with pytest.raises(InputError, match="ms"):
        PROBLEM.outcome(given)


def test_every_metric_is_stored_and_becomes_a_column(tmp_path):
    tuner = bolab.Tuner(SPACE, optimizer="random", directory=tmp_path / "search")
    tuner.tell(tuner.ask(), {"value": 1, "note": "text"})
    tuner.tell(tuner.ask(), {"value": 2, "size": 7})
    trials = bolab.load(tmp_path / "search").trials
    assert trials.filter(like="metric_").fillna(-1).to_dict("list") == {
        "metric_value": [1, 2],
        "metric_size": [-1, 7],
    }
