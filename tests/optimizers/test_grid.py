from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st


def zero(params, fidelity):
    return 0.0


def column(trials, name):
    return sorted({trial.params[name] for trial in trials if name in trial.params})


def test_a_budget_of_25_is_five_by_five(search_with):
    space = {
        "lr": {"type": "float", "low": 1e-4, "high": 1, "log": True},
        "x": {"type": "float", "low": 0, "high": 8},
    }
    trials = search_with("grid", 25, space, zero).trials()
    assert column(trials, "lr") == pytest.approx([1e-4, 1e-3, 1e-2, 0.1, 1])
    assert column(trials, "x") == [0, 2, 4, 6, 8]
    assert len({trial.key for trial in trials}) == 25


def test_every_category_is_crossed_with_what_the_budget_leaves(search_with):
    space = {
        "x": {"type": "float", "low": 0, "high": 2},
        "kind": {"type": "categorical", "choices": list("abcde")},
    }
    trials = search_with("grid", 15, space, zero).trials()
    assert {(t.params["x"], t.params["kind"]) for t in trials} == set(product([0, 1, 2], "abcde"))


@pytest.mark.parametrize(
    "spec",
    [{"type": "int", "low": 1, "high": 10**9}, {"type": "categorical", "choices": list(range(50))}],
)
def test_a_vast_grid_spreads_over_every_parameter(spec, search_with):
    space = {f"p{axis}": spec for axis in range(200)}
    trials = search_with("grid", 10, space, zero).trials()
    assert len({trial.key for trial in trials}) == 10
    assert min(len(column(trials, name)) for name in space) >= 3
    # Parameters do not move in lockstep.
    assert len({tuple(trial.params[name] for trial in trials) for name in space}) > 20


@given(sizes=st.lists(st.integers(1, 5), min_size=1, max_size=3), seed=st.integers(0, 99))
def test_a_finite_space_is_covered_once(sizes, seed, search_with):
    space = {
        f"p{i}": {"type": "int", "low": 1, "high": n, "log": i == 0} for i, n in enumerate(sizes)
    }
    trials = search_with("grid", 200, space, zero, seed=seed).trials()
    everything = product(*(range(1, n + 1) for n in sizes))
    assert sorted(tuple(trial.params.values()) for trial in trials) == list(everything)


def test_many_branches_are_covered_without_visiting_their_product(search_with):
    space = {"model": {"type": "int", "low": 0, "high": 11}} | {
        f"size{i}": {"type": "int", "low": 1, "high": 4, "when": {"model": i}} for i in range(12)
    }
    search = search_with("grid", 60, space, zero)
    trials = search.trials()
    assert len({trial.key for trial in trials}) == len(trials) == 48
    search.assert_resumes(cuts=[9, 50, 91])


def test_a_table_with_gaps_gives_each_row_once(search_with):
    rows = [{"x": i / 7, "y": (i * i % 7) / 7} for i in range(7)]
    trials = search_with("grid", 20, rows=rows).trials()
    assert sorted((trial.params for trial in trials), key=lambda row: row["x"]) == rows


def test_a_larger_budget_goes_on_to_a_finer_grid(search_with):
    search = search_with("grid", 9)
    trials = search.run(search.run().history.events, budget=40).history.trials.values()
    assert len({trial.key for trial in trials}) == 40
