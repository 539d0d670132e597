"""After an edit of the script, the values from before it decide no stop and no promotion."""

import pytest

from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Task


def after_an_edit(search_with, name, old_offset):
    offset, reports = [old_offset], name in ("median_rule", "stopping_asha")

    def loss(params, epochs):
        return offset[0] + params["x"] + 1 / epochs

    job = search_with(name, 5.5, function=loss, fidelity=(1, 9, False, reports))
    session = Session(job.header)
    for code, budget in (("old", 5.5), ("new", 16)):
        session.record(Task([code]))
        session.budget = budget
        search(session, SimulatedWorkers(job, session.history, 0, 1))
        offset[0] = 0
    return [result.trial for result in session.history.results if not result.trial.other_task]


@pytest.mark.parametrize(
    "name", ["median_rule", "stopping_asha", "asha", "successive_halving", "hyperband", "top_k"]
)
def test_the_level_of_the_old_values_changes_nothing(search_with, name):
    lower, higher = (after_an_edit(search_with, name, offset) for offset in (-100, 100))
    assert [(t.params, t.fidelity) for t in lower] == [(t.params, t.fidelity) for t in higher]
    assert min(trial.fidelity for trial in lower) < 9 == max(trial.fidelity for trial in lower)
    started = {trial.key for trial in lower if trial.origin != "promoted"}
    assert {trial.key for trial in lower} == started
