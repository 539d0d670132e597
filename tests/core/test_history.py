from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bolab.core.history import History
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome, Result, Trial
from bolab.core.space import Space

SPACE = Space({"x": {"type": "int", "low": 0, "high": 3}})
KEY = SPACE.key({"x": 0})


def history_of(rows, direction="minimize", resumable=False, imported=False):
    history = History(
        Problem(SPACE, direction, Fidelity(name="epochs", low=1, high=9, resumable=resumable))
    )
    for x, fidelity, value in rows:
        trial = Trial(
            history.next_id, {"x": x}, fidelity, SPACE.key({"x": x}), "random", imported=imported
        )
        history.add(trial)
        history.add(Result(trial, Outcome(value)))
    return history


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from([1, 3, 9]), st.none() | st.integers(-9, 9))
    ),
    st.sampled_from([("minimize", min), ("maximize", max)]),
)
def test_the_incumbent_is_the_best_mean_at_the_highest_fidelity_reached(rows, goal):
    for count, incumbent in enumerate(history_of(rows, goal[0]).incumbents, 1):
        good = [row for row in rows[:count] if row[2] is not None]
        if not good:
            assert incumbent is None
            continue
        top = max(fidelity for _, fidelity, _ in good)
        means = {
            x: fmean(v for y, f, v in good if (y, f) == (x, top)) for x, f, _ in good if f == top
        }
        assert incumbent.fidelity == top
        assert [incumbent.value, means[incumbent.params["x"]]] == pytest.approx(
            2 * [goal[1](means.values())]
        )


def test_a_setting_is_tried_up_to_its_fidelity_or_everywhere_once_it_fails():
    assert [history_of([(0, 3, 1.0)]).tried(KEY, f) for f in (1, 3, 9)] == [True, True, False]
    assert history_of([(0, 3, None)]).tried(KEY, 9)


@pytest.mark.parametrize(
    ("history", "epochs"),
    [
        (history_of([(0, 3, 1.0)], resumable=True), 6),
        (history_of([(0, 3, 1.0)]), 9),
        (history_of([(0, 3, None)], resumable=True), 9),
        (history_of([(0, 3, 1.0)], resumable=True, imported=True), 9),
        (history_of([(0, 9, 1.0)], resumable=True), 9),
    ],
    ids=["resumed", "not resumable", "failed", "earlier result", "repeat"],
)
def test_only_a_checkpoint_of_this_run_is_a_discount(history, epochs):
    assert history.cost(KEY, 9) == pytest.approx(epochs / 9)
