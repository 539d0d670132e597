"""Hard spaces and hard values, for each of bolab's own optimisers."""

import math
from collections import Counter

import numpy as np
import pytest

from bolab.config.arguments import BUILT_IN

# The peers have tests of their own, and the stock loop is a baseline that may repeat itself.
OWN = sorted(
    path.stem
    for path in (BUILT_IN / "optimizer").glob("*.yaml")
    if ".peers." not in path.read_text() and path.stem != "botorch_stock"
)
# TuRBO refuses conditions, and a space with nothing to search.
any_space = pytest.mark.parametrize("case", sorted({*OWN} - {"turbo"}), indirect=True)
SWITCHES = {name: {"type": "categorical", "choices": [False, True]} for name in "ab"}


@pytest.fixture(params=OWN)
def case(request, search_with):
    """A search on an objective that ignores its fidelity of 1 to 3."""

    def make(budget, space=None, function=None, **more):
        reports = request.param in ("median_rule", "stopping_asha")  # they need them
        search = search_with(request.param, budget, space, fidelity=(1, 3, False, reports), **more)
        plain = function or (lambda p, bowl=search.function: bowl(p, None))
        search.function = lambda params, fidelity: plain(params)
        return search

    return make


def assert_no_repeat(trials):
    assert set(Counter((trial.key, trial.fidelity) for trial in trials).values()) == {1}


def test_values_keep_their_bounds_and_declared_types(case):
    space = {
        "lr": {"type": "float", "low": 1e-5, "high": 0.1, "log": True},
        "n": {"type": "int", "low": 1, "high": 1000, "log": True},
        "c": {"type": "float", "low": 1, "high": 100},
        "fixed": {"type": "float", "low": 2, "high": 2},
        "only": {"type": "categorical", "choices": ["NA"]},
    }
    trials = case(12, space, lambda p: math.log(p["n"] / p["lr"] / p["c"])).trials()
    for params in (trial.params for trial in trials):
        assert [type(params[name]) for name in space] == [float, int, float, float, str]
        assert 1e-5 <= params["lr"] <= 0.1 and 1 <= params["n"] <= 1000 and 1 <= params["c"] <= 100
        assert (params["fixed"], params["only"]) == (2, "NA")
    assert_no_repeat(trials)


@any_space
def test_null_is_a_choice_and_an_inactive_parameter_is_absent(case):
    space = {
        "features": {"type": "categorical", "choices": ["sqrt", 0.5]},
        "depth": {"type": "ordinal", "choices": [None, 3, 8], "when": {"features": ["sqrt"]}},
    }
    session = case(20, space, lambda p: p.get("depth") or 1).run()
    ended = (r for r in session.history.results if r.trial.fidelity == 3 or r.outcome.reached)
    full = [result.trial.params for result in ended]  # or stopped, which is as final
    expected = [{"features": 0.5}, *({"features": "sqrt", "depth": d} for d in (None, 3, 8))]
    assert len(full) == 4 and all(params in full for params in expected)
    assert session.run.ending.reason == "exhausted"


def test_two_booleans_end_after_four_full_trials(case):
    session = case(10, SWITCHES, lambda p: p["a"] - p["b"]).run()
    assert_no_repeat(session.history.trials.values())
    assert sum(trial.fidelity == 3 for trial in session.history.trials.values()) == 4
    assert session.history.best.params == {"a": False, "b": True}
    assert session.run.ending.reason == "exhausted"


def test_a_noisy_objective_is_measured_again(case):
    session = case(10, SWITCHES, lambda p: p["a"] - p["b"], noisy=True).run()
    assert session.history.spent > 9
    assert session.run.ending.reason == "budget"


@any_space
def test_a_space_of_constants_is_one_setting(case):
    trials = case(5, {"x": {"type": "int", "low": 4, "high": 4}}, lambda p: 1).trials()
    assert [trial.params for trial in trials if trial.fidelity == 3] == [{"x": 4}]


def test_a_vast_grid_is_searched_along_every_parameter(case):
    space = {f"p{axis}": {"type": "int", "low": 0, "high": 999} for axis in range(15)}
    trials = case(7, space, lambda p: sum(p.values())).trials()
    assert all(len({trial.params[name] for trial in trials}) >= 3 for name in space)


def test_failures_are_recorded_with_their_reason_and_never_lead(case):
    def partly_broken(p):
        if p["x"] < 0.2:
            raise MemoryError("too wide")
        return -math.inf if p["y"] > 0.8 else math.nan if p["y"] < 0.2 else p["x"]

    history = case(14, function=partly_broken).run().history
    for result in history.results:
        x, y = result.trial.params["x"], result.trial.params["y"]
        reason = (
            "MemoryError: too wide"
            if x < 0.2
            else "-inf"
            if y > 0.8
            else "nan"
            if y < 0.2
            else None
        )
        fine = "stopped" if result.outcome.reached in (1, 2) else "ok"
        assert result.outcome.status == ("failed" if reason else fine)
        assert not reason or reason in result.outcome.error
    failed = Counter(r.trial.key for r in history.results if r.outcome.value is None)
    assert set(failed.values()) == {1}
    assert history.best.value == history.best.params["x"] >= 0.2


def test_sampling_goes_on_when_the_first_eight_calls_fail(case):
    calls = []
    history = (
        case(12, function=lambda p: calls.append(p) or (p["x"] if len(calls) > 8 else None))
        .run()
        .history
    )
    assert [result.outcome.status for result in history.results[:9]] == 8 * ["failed"] + ["ok"]
    assert history.best.fidelity == 3


@pytest.mark.parametrize("value", [None, 7.0])
def test_a_constant_or_broken_objective_gets_distinct_points_to_the_end(value, case):
    session = case(9, function=lambda p: value).run()
    assert_no_repeat(session.history.trials.values())
    assert session.history.spent > 8
    assert (session.history.best and session.history.best.value) == value


def test_to_minimise_is_to_maximise_the_negative(case):
    down = case(8, function=lambda p: math.sin(5 * p["x"]) + p["y"]).trials()
    up = case(8, function=lambda p: -(math.sin(5 * p["x"]) + p["y"]), direction="maximize").trials()
    assert [(t.params, t.fidelity) for t in up] == [(t.params, t.fidelity) for t in down]


@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1, 1e9), (1e-12, 0)])
def test_the_scale_of_the_values_hardly_matters(scale, shift, case):
    def distance(p):
        return (p["x"] - 0.3) ** 2 + (p["y"] - 0.6) ** 2

    plain = case(11, function=distance).run().history.best
    best = case(11, function=lambda p: distance(p) * scale + shift).run().history.best
    assert best.value == distance(best.params) * scale + shift
    assert distance(best.params) <= 2 * plain.value + 1e-3


def test_an_optimum_in_a_corner_is_not_run_twice(case):
    assert_no_repeat(case(12, function=lambda p: p["x"] + p["y"]).trials())


def test_crowded_and_conflicting_earlier_rows_do_no_harm(case):
    earlier = [({"x": 0.5 + i * 1e-10, "y": 0.5}, [1.0, 5.0, 1e10][i % 3], None) for i in range(40)]
    trials = case(3, earlier=earlier).trials()
    assert sum(trial.cost for trial in trials) > 2
    assert "fallback" not in {trial.origin for trial in trials}


def test_a_numpy_scalar_is_a_value_and_an_array_is_not(case):
    assert case(2, function=lambda p: np.float32(0.5)).run().history.best.value == 0.5
    [first, *_] = case(2, function=lambda p: np.ones(2)).run().history.results
    assert "must be one number, got an array of shape (2,)" in first.outcome.error
