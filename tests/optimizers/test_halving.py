import math
from collections import Counter
from itertools import groupby, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bolab.core.errors import InputError, UnsupportedError
from bolab.core.records import Outcome, Trial
from bolab.runtime.session import Session

SYNCHRONOUS = ["successive_halving", "hyperband", "top_k"]
SCHEDULERS = [*SYNCHRONOUS, "asha"]
SMALL = {name: {"type": "int", "low": 0, "high": 2} for name in "xy"}


def shape(trials):
    """(fidelity, count) of each run of trials that are alike in fidelity and origin."""
    runs = groupby(trials, lambda trial: (trial.fidelity, trial.origin))
    return [(fidelity, len(list(run))) for (fidelity, _), run in runs]


def openings(trials):
    runs = groupby(trials, lambda trial: (trial.fidelity, trial.origin == "promoted"))
    return [(f, len(list(run))) for (f, promoted), run in runs if not promoted]


def test_hyperband_follows_the_papers_formula(search_with):
    assert shape(search_with("hyperband", 24, fidelity=(1, 81)).trials()) == [
        *[(1, 81), (3, 27), (9, 9), (27, 3), (81, 1)],
        *[(3, 34), (9, 11), (27, 3), (81, 1)],
        *[(9, 15), (27, 5), (81, 1)],
        *[(27, 8), (81, 2)],
        (81, 5),
    ]


def test_a_range_of_243_has_six_brackets(search_with):
    brackets = openings(search_with("hyperband", 45, fidelity=(1, 243)).trials())
    assert [fidelity for fidelity, _ in brackets[:7]] == [1, 3, 9, 27, 81, 243, 1]


@pytest.mark.parametrize(
    ("fidelity", "expected"),
    [
        ({"low": 1, "high": 52}, [2, 6, 17, 52]),
        ({"low": 0.1, "high": 0.9}, [0.1, 0.3, 0.9]),
        ({"low": 1 / 27, "high": 1.0}, [1 / 27, 1 / 9, 1 / 3, 1]),
        ({"low": 5, "high": 100, "levels": [5, 20, 100]}, [5, 20, 100]),
        ({"low": 10, "high": 20}, [20]),
    ],
)
@pytest.mark.parametrize("name", ["successive_halving", "asha"])
def test_rungs_can_be_run(name, fidelity, expected, search_with):
    trials = search_with(name, 8, fidelity={"name": "size", **fidelity}).trials()
    assert sorted({trial.fidelity for trial in trials}) == pytest.approx(expected)
    assert {type(trial.fidelity) for trial in trials} == {type(fidelity["high"])}


@pytest.mark.parametrize(("resumable", "cost"), [(False, 4), (True, 3)])
def test_a_resumable_bracket_pays_for_increments(resumable, cost, search_with):
    trials = search_with("successive_halving", cost, fidelity=(1, 27, resumable)).trials()
    assert shape(trials) == [(1, 27), (3, 9), (9, 3), (27, 1)]
    assert sum(trial.cost for trial in trials) == pytest.approx(cost)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_the_best_of_each_rung_go_on(direction, search_with):
    search = search_with("successive_halving", 3, fidelity=(1, 9), direction=direction)
    trials = search.trials()
    ranked = sorted(trials[:9], key=search.evaluate, reverse=direction == "maximize")
    assert [trial.key for trial in trials[9:]] == [ranked[i].key for i in (0, 1, 2, 0)]


@pytest.mark.parametrize(
    ("budget", "expected"), [(10, [(1, 70), (10, 3)]), (2.5, [(1, 15), (10, 1)]), (1, [(10, 1)])]
)
def test_top_k_screens_with_all_that_the_finalists_leave(budget, expected, search_with):
    assert shape(search_with("top_k", budget, fidelity=(1, 10)).trials()) == expected


@given(
    name=st.sampled_from(SYNCHRONOUS),
    budget=st.floats(1, 9),
    low=st.integers(1, 4),
    ratio=st.integers(1, 40),
    resumable=st.booleans(),
    workers=st.integers(1, 5),
)
def test_any_budget_is_used_and_ends_at_full_fidelity(
    name, budget, low, ratio, resumable, workers, search_with
):
    session = search_with(
        name, budget, fidelity=(low, low * ratio, resumable), workers=workers
    ).run()
    trials = list(session.history.trials.values())
    assert budget - 1 < session.history.spent <= budget + 1e-9
    assert trials[-1].fidelity == session.history.best.fidelity == low * ratio
    assert session.run.ending.reason == "budget"


@given(
    name=st.sampled_from(SCHEDULERS),
    searcher=st.sampled_from(["random", "sobol", "grid"]),
    space=st.sampled_from([None, SMALL]),
    workers=st.integers(1, 4),
    noisy=st.booleans(),
    resumable=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_run_resumes_identically_from_any_event(
    name, searcher, space, workers, noisy, resumable, seed, search_with
):
    search_with(
        name,
        5.5,
        space,
        lambda p, f: math.nan if p["x"] > 0.8 > p["y"] else p["x"] + math.sin(9 * p["y"] * f),
        (1, 9, resumable),
        noisy=noisy,
        earlier=[({"x": 0, "y": 0}, 1.0, 3)],
        workers=workers,
        seed=seed,
        overrides=(f"optimizer/searcher={searcher}",),
    ).assert_resumes()


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_failed_setting_goes_no_further(name, search_with):
    def mostly_fails(params, fidelity):
        return 1.0 if params["x"] < 0.15 else math.nan

    for space in (None, SMALL):
        trials = search_with(name, 9, space, mostly_fails, (1, 9)).trials()
        assert max(Counter(t.key for t in trials if t.params["x"] >= 0.15).values()) == 1


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize("workers", [1, 4])
def test_a_small_space_ends_with_each_setting_once_at_full_fidelity(name, workers, search_with):
    earlier = [
        ({"x": 0, "y": 1}, 0.25, None),
        ({"x": 1, "y": 1}, 0.65, 2),
        ({"x": 2, "y": 2}, 0, 3),
    ]
    session = search_with(name, 99, SMALL, fidelity=(1, 27), earlier=earlier, workers=workers).run()
    places = Counter((trial.key, trial.fidelity) for trial in session.history.trials.values())
    assert set(places.values()) == {1}
    assert sum(fidelity == 27 for _, fidelity in places) == 9
    assert session.run.ending.reason == "exhausted"


def test_earlier_results_take_no_place_in_a_bracket(search_with):
    earlier = [({"x": 0.3, "y": 0.6}, 0.0, 1), ({"x": 0.5, "y": 0.5}, 0.05, None)]
    trials = search_with("successive_halving", 3, fidelity=(1, 9), earlier=earlier).trials()
    assert shape(trials) == [(1, 9), (3, 3), (9, 1)]


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_flattering_low_fidelity_is_never_the_best(name, search_with):
    search = search_with(name, 6, function=lambda p, f: p["x"] - 100 * (f < 9), fidelity=(1, 9))
    best = search.run().history.best
    assert (best.fidelity, best.value) == (9, best.params["x"])


@pytest.mark.parametrize("name", SCHEDULERS)
def test_with_no_budget_a_scheduler_keeps_going(name, search_with):
    search = search_with(name, None, fidelity=(1, 9))
    session = Session(search.header)
    for trial in islice(iter(session.ask, None), 100):
        session.tell(trial.id, Outcome(search.evaluate(trial)))
    assert len(session.history.results) == 100
    assert sum(trial.fidelity == 9 for trial in session.history.trials.values()) >= 6


@pytest.mark.parametrize("name", SYNCHRONOUS)
def test_a_larger_budget_carries_on_from_any_event(name, search_with):
    search = search_with(name, 2, fidelity=(1, 27))
    first = search.run().history.events
    for cut in [*range(0, len(first), 7), len(first)]:
        history = search.run(first[:cut], budget=7).history
        trials = list(history.trials.values())
        assert len({(trial.key, trial.fidelity) for trial in trials}) == len(trials)
        assert 6 < history.spent <= 7 + 1e-9
        assert trials[-1].fidelity == 27


def test_asha_with_a_larger_budget_is_the_same_run(search_with):
    search = search_with("asha", 6, fidelity=(1, 27))
    resumed = search.run(search.run().history.events, budget=20).history.trials.values()
    whole = search.run(budget=20).history.trials.values()
    assert [(t.key, t.fidelity) for t in resumed] == [(t.key, t.fidelity) for t in whole]


@pytest.mark.parametrize("workers", [1, 5])
def test_asha_makes_the_choices_of_the_papers_algorithm(workers, search_with):
    search = search_with("asha", 25, fidelity=(1, 27), workers=workers)
    search.function = lambda params, fidelity: math.sin(50 * params["x"] * fidelity)
    rungs, asked = {1: [], 3: [], 9: [], 27: []}, set()
    for event in search.run().history.events:
        if not isinstance(event, Trial):
            rungs[event.trial.fidelity].append((event.outcome.value, event.trial.key))
            continue
        promotable = (
            (key, 3 * fidelity)
            for fidelity in (9, 3, 1)
            for _, key in sorted(rungs[fidelity])[: len(rungs[fidelity]) // 3]
            if (key, 3 * fidelity) not in asked
        )
        assert (event.key, event.fidelity) == next(promotable, (event.key, 1))
        asked.add((event.key, event.fidelity))
    assert rungs[27]


def test_a_rung_is_a_barrier_but_for_asha(search_with):
    for name, open_at_once in [("successive_halving", 9), ("asha", 20)]:
        session = Session(search_with(name, None, fidelity=(1, 9)).header)
        assert len(list(islice(iter(session.ask, None), 20))) == open_at_once


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_scheduler_needs_a_fidelity(name, search_with):
    with pytest.raises(UnsupportedError, match="needs a fidelity"):
        search_with(name, 5).run()


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("hyperband", "eta", 1),
        ("asha", "eta", 2.5),
        ("successive_halving", "eta", -3),
        ("top_k", "k", 0),
    ],
)
def test_bad_settings_are_named(name, key, value, search_with):
    with pytest.raises(InputError, match=rf"optimizer\.{key}: expected a whole number"):
        search_with(name, 5, fidelity=(1, 9), overrides=(f"optimizer.{key}={value}",)).run()


def test_asha_counts_failures_in_a_rung_so_that_a_lone_success_goes_on(search_with):
    values = iter([math.nan, 1.0, math.nan])
    search = search_with("asha", 1, function=lambda p, e: next(values, 0.0), fidelity=(1, 9))
    trials = search.trials()
    assert (trials[3].key, trials[3].fidelity) == (trials[1].key, 3)


def test_asha_promotes_each_noisy_result_once(search_with):
    trials = search_with("asha", 6, fidelity=(1, 9), noisy=True).trials()
    promoted = [(trial.key, trial.fidelity) for trial in trials if trial.origin == "promoted"]
    assert len(set(promoted)) == len(promoted) > 3


def test_a_bracket_ranks_a_repeated_setting_by_its_mean(search_with):
    rows = [{"x": 0.0, "y": 0.0}, {"x": 1.0, "y": 1.0}]
    lucky = iter([-1.0])

    def function(params, epochs):
        return next(lucky, 9.0) if params["x"] else 0.0

    search = search_with("successive_halving", 3, None, function, (1, 9), noisy=True, rows=rows)
    trials = search.trials()
    assert sum(trial.params["x"] for trial in trials[:9]) > 1
    assert (trials[9].origin, trials[9].params) == ("promoted", rows[0])
