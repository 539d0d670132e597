from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import gmean

import bolab
from bolab.analysis.method import method
from bolab.core.errors import InputError, UnsupportedError

UNIT = {"type": "float", "low": 0, "high": 1}
SWITCH = {"type": "categorical", "choices": [False, True]}


def scripted(values):
    """An objective that gives these values in turn, whatever the setting."""
    values = iter(values)
    return lambda params, fidelity: next(values)


def lengths(trials):
    return [trial.state.get("length") for trial in trials]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_three_successes_double_the_box_and_four_failures_halve_it(search_with, direction, sign):
    design, gains = [20, 21, 22, 23], [19, 18, 17, 16, 15, 14]
    broken_run, misses = [30, 30, 30, 13], [12.999, None, 30, 30, 30]
    values = [value and sign * value for value in design + gains + broken_run + misses]
    trials = search_with("turbo", 19, function=scripted(values), direction=direction).trials()
    assert lengths(trials) == [None] * 4 + [0.8] * 3 + [1.6] * 11 + [0.8]


def test_a_box_that_has_shrunk_restarts_and_forgets(search_with):
    first, second = [1, 2, 3, 4] + [5] * 28, [100, 101, 102, 103, 99, 98, 97, 96]
    session = search_with("turbo", 40, function=scripted(first + second)).run()
    trials = list(session.history.trials.values())
    halving = np.repeat(0.8 / 2 ** np.arange(7), 4).tolist()
    assert lengths(trials) == [None] * 4 + halving + [None] * 4 + [0.8] * 3 + [1.6]
    assert [t.origin for t in trials] == [
        "model" if length else "initial" for length in lengths(trials)
    ]
    assert 90 < trials[36].prediction.median < 110
    points = np.array([[trial.params[name] for name in "xy"] for trial in trials])
    for design in (points[:4], points[32:36]):
        assert (np.sort((4 * design).astype(int), axis=0).T == [0, 1, 2, 3]).all()
    # The box has the area L², so a corner's offsets from the centre multiply to L² / 4.
    assert (np.abs(points[4:32] - points[0]).prod(axis=1) <= np.square(halving) / 4).all()
    assert "TuRBO-1" in method(session.run, None, {})


def test_the_box_is_longest_along_what_matters_least(search_with):
    def loss(params, fidelity):
        return np.cos(7 * params["x"]) + 0.01 * params["y"]

    session = search_with("turbo", 16, function=loss, overrides=("optimizer.initial=12",)).run()
    region = session.optimizer._region
    region.length = 1e-3
    with pytest.warns(UserWarning, match="balance"):
        sides = np.ptp(region.candidates(np.random.default_rng(0)), axis=0)
    assert sides[1] > 2 * sides[0] and gmean(sides) == pytest.approx(1e-3, rel=0.02)
    assert session.history.best.value < -0.97


def test_a_batch_counts_as_one_success_or_failure(search_with):
    values = [20, 21, 22, 23] + [19, 30, 30, 18, 17, 30] + [30] * 6
    search = search_with("turbo", 16, function=scripted(values), workers=2)
    search.header = replace(search.header, batch=2)
    assert lengths(search.trials()) == [None] * 4 + [0.8] * 6 + [1.6] * 4 + [0.8] * 2


@pytest.mark.parametrize("workers", [1, 3])
def test_it_resumes_across_restarts_and_uses_up_a_finite_space(search_with, workers):
    space = {name: {"type": "int", "low": 0, "high": 3} for name in "xy"}
    search = search_with("turbo", 20, space, workers=workers)
    trials = search.trials()
    assert len({trial.key for trial in trials}) == len(trials) == 16
    assert trials[-1].state["restart"] > 0
    search.assert_resumes([11, 22])


def test_earlier_results_count_towards_the_design(search_with):
    earlier = [({"x": x, "y": 1 - x}, x, None) for x in (0.1, 0.5, 0.9)]
    trials = search_with("turbo", 2, earlier=earlier).trials()
    assert [trial.origin for trial in trials] == ["initial", "model"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"goals": {"a": "minimize", "b": "minimize"}}, "several goals"),
        ({"constraints": ["x + y <= 1"]}, "constraints on parameters"),
        ({"space": {"c": {"type": "categorical", "choices": list("abc")}}}, "categoricals"),
        ({"space": {"c": SWITCH, "x": UNIT | {"when": {"c": [True]}}}}, "conditions"),
    ],
)
def test_what_it_does_not_support_is_refused(keys, cause):
    with pytest.raises(UnsupportedError, match=f"TuRBO .* {cause}"):
        bolab.Tuner(**{"space": {"x": UNIT, "y": UNIT}} | keys, optimizer="turbo").ask()


def test_a_design_needs_a_trial(search_with):
    with pytest.raises(InputError, match="initial"):
        search_with("turbo", 5, overrides=("optimizer.initial=0",)).run()
