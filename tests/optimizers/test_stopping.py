"""The stopping rules against their definitions, worked out afresh at every report."""

import math
from statistics import fmean, median

import pytest

from bolab.core.errors import UnsupportedError
from bolab.core.records import Report, Result


def wavy(p, epoch):
    return p["x"] + math.sin(20 * p["y"] + epoch) / epoch


def verdicts(history):
    """Each report before the last epoch: the curves and the finished trials so far; its verdict."""
    curves, finished = {}, set()
    for event in history.log:
        if isinstance(event, Report):
            curves.setdefault(event.trial, []).append(history.problem.sign * event.value)
            yield curves, finished, curves[event.trial], False
        elif isinstance(event, Result):
            own = curves.setdefault(event.trial.id, [])
            own.append(history.problem.sign * event.outcome.value)
            if event.outcome.status == "stopped":
                yield curves, finished, own, True
            finished.add(event.trial.id)


@pytest.mark.parametrize(("direction", "workers"), [("minimize", 1), ("maximize", 4)])
def test_the_median_rule(direction, workers, search_with):
    options = {"fidelity": (1, 9, False, True), "direction": direction, "workers": workers}
    history = search_with("median_rule", 15, function=wavy, **options).run().history
    for curves, finished, own, stopped in verdicts(history):
        means = [fmean(curves[n][: len(own)]) for n in finished if len(curves[n]) >= len(own)]
        assert stopped == (len(means) >= 3 and min(own) > median(means))
    assert len(history.trials) > 20


@pytest.mark.parametrize(("direction", "workers"), [("minimize", 1), ("maximize", 4)])
def test_stopping_asha(direction, workers, search_with):
    options = {"fidelity": (1, 27, False, True), "direction": direction, "workers": workers}
    history = search_with("stopping_asha", 12, function=wavy, **options).run().history
    for curves, _, own, stopped in verdicts(history):
        rung = sorted(curve[len(own) - 1] for curve in curves.values() if len(curve) >= len(own))
        passes = len(rung) < 3 or own[-1] in rung[: len(rung) // 3]
        assert stopped == (len(own) in (1, 3, 9) and not passes)
    assert {result.trial.fidelity for result in history.results} == {1, 3, 9, 27}


@pytest.mark.parametrize("name", ["median_rule", "stopping_asha"])
def test_a_stopping_rule_needs_reports(name, search_with):
    with pytest.raises(UnsupportedError, match="reports: true"):
        search_with(name, 3, fidelity=(1, 9)).run()


@pytest.mark.parametrize("name", ["random", "hyperband", "asha", "top_k"])
def test_other_optimisers_run_the_same_trials_with_reports(name, search_with):
    plain, reporting = (
        search_with(name, 8, function=wavy, fidelity=(1, 9, False, reports)).trials()
        for reports in (False, True)
    )
    assert [(t.params, t.fidelity) for t in plain] == [(t.params, t.fidelity) for t in reporting]


@pytest.mark.parametrize("name", ["median_rule", "stopping_asha"])
def test_earlier_full_results_set_no_bar_for_early_steps(name, search_with):
    earlier = [({"x": x / 9, "y": 0}, -5.0, 9) for x in range(4)]
    search = search_with(name, 1, function=wavy, fidelity=(1, 9, False, True), earlier=earlier)
    assert [trial.fidelity for trial in search.trials()] == [9]
