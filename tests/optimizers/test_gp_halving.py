import math
from random import Random

import pytest

import bolab
from bolab.core.errors import InputError
from bolab.core.records import Outcome, Trial


def bowl(p):
    return (p["x"] - 0.3) ** 2 + (p["y"] - 0.6) ** 2


def honest(p, epochs):
    return bowl(p) + 0.3 / epochs


USELESS = {
    "constant": lambda p: 1.0,
    "noise": lambda p: Random(repr(p)).random() / 2,
    "reversed": lambda p: 0.5 - bowl(p),
    "elsewhere": lambda p: (p["x"] - 0.9) ** 2 + (p["y"] - 0.1) ** 2,
}


def test_a_true_low_fidelity_is_used_to_the_end(search_with):
    history = search_with("gp_halving", 8, function=honest, fidelity=(1, 27, True)).run().history
    trials = list(history.trials.values())
    assert {trial.fidelity for trial in trials} <= {3, 9, 27}
    assert len({trial.key for trial in trials}) > 1.5 * 8
    assert 3 in [trial.fidelity for trial in trials[-6:]]
    assert history.best.fidelity == 27 and bowl(history.best.params) < 1e-4
    assert "fallback" not in {trial.origin for trial in trials}


@pytest.mark.parametrize("low", USELESS)
def test_a_useless_low_fidelity_is_dropped(low, search_with):
    def function(p, epochs):
        return bowl(p) if epochs == 27 else USELESS[low](p)

    wasted = []
    for seed in range(3):
        search = search_with("gp_halving", 20, function=function, fidelity=(1, 27), seed=seed)
        history = search.run().history
        wasted.append(sum(t.cost for t in history.trials.values() if t.fidelity < 27))
        assert history.best.value < 1e-3
    assert sum(wasted) / len(wasted) < 4


@pytest.mark.parametrize("workers", [1, 16])
@pytest.mark.parametrize("budget", [1, 1.5, 3])
def test_a_small_budget_still_reaches_the_full_fidelity(budget, workers, search_with):
    search = search_with("gp_halving", budget, function=honest, fidelity=(1, 81), workers=workers)
    session = search.run()
    assert session.history.best.fidelity == 81
    assert budget - 1 < session.history.spent <= budget + 1e-9
    assert session.run.ending.reason == "budget"


def test_a_flattering_low_fidelity_never_gives_the_best(search_with):
    search = search_with("gp_halving", 5, function=lambda p, e: bowl(p) - 9 + e, fidelity=(1, 9))
    best = search.run().history.best
    assert best.fidelity == 9 and best.value == pytest.approx(bowl(best.params))


@pytest.mark.parametrize(
    ("function", "workers"), [(honest, 3), (lambda p, e: math.copysign(bowl(p), e - 27), 1)]
)
def test_it_resumes_inside_any_rung(function, workers, search_with):
    search = search_with("gp_halving", 7, function=function, fidelity=(1, 27), workers=workers)
    search.assert_resumes([7, 21, 26])


def test_earlier_full_results_replace_the_design(search_with):
    points = [{"x": i / 9, "y": (i * 4 % 9) / 9} for i in range(9)]
    earlier = [(p, honest(p, 9), None) for p in points]
    trials = search_with(
        "gp_halving", 4, function=honest, fidelity=(1, 9), earlier=earlier
    ).trials()
    assert trials[0].origin == "model" and "initial" not in {trial.origin for trial in trials}


@pytest.mark.parametrize(("workers", "reports"), [(1, False), (4, False), (2, True)])
@pytest.mark.parametrize("evaluations", [0.3, 1, 2])
def test_max_time_alone_ends_with_a_full_result(evaluations, workers, reports, search_with):
    def timed(p, epochs):
        return Outcome(honest(p, epochs), seconds=1000 * epochs * (0.5 + p["x"]), declared=True)

    limits = {"max_time": 27_000 * evaluations, "workers": workers}
    fidelity = 1, 27, False, reports
    session = search_with("gp_halving", None, function=timed, fidelity=fidelity, **limits).run()
    assert session.run.ending.reason == "max_time" and session.history.best.fidelity == 27


def test_a_vast_range_of_fidelities_is_refused_by_what_would_start_at_its_foot(search_with):
    for name in ("successive_halving", "hyperband", "asha", "top_k"):
        with pytest.raises(InputError, match="limit of 10,000; raise low"):
            search_with(name, 5, fidelity=(1, 10**9)).run()
    assert len(search_with("gp_halving", 3, fidelity=(1, 10**9)).trials()) < 27


REPORTS = (1, 27, False, True)


def test_with_reports_it_stops_most_trials_and_trains_few_epochs_twice(search_with):
    history = search_with("gp_halving", 8, function=honest, fidelity=REPORTS).run().history
    assert {event.fidelity for event in history.events if isinstance(event, Trial)} == {27}
    ends = [(result.outcome.status, result.trial.fidelity) for result in history.results]
    assert set(ends) <= {("stopped", 3), ("stopped", 9), ("ok", 27)}
    furthest = {result.trial.key: result.trial.cost for result in history.results}
    assert len(furthest) > 1.5 * 8 and history.spent - sum(furthest.values()) < 1
    assert history.best.fidelity == 27 and bowl(history.best.params) < 1e-3


def test_the_model_learns_from_every_rung_of_a_curve(search_with):
    session = search_with("gp_halving", 3, function=honest, fidelity=REPORTS).run()
    history = session.history
    expected = {
        (result.trial.key, rung, honest(result.trial.params, rung))
        for result in history.results
        for rung in (3, 9, 27)
        if rung <= result.trial.fidelity
    }
    (seen := session.optimizer.searcher.observations).update(history)
    found = [(row.trial.key, row.fidelity, row.numbers.value) for row in seen.rows]
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize(("budget", "workers"), [(1, 1), (1.5, 1), (3, 16)])
def test_with_reports_a_small_budget_reaches_the_full_fidelity(budget, workers, search_with):
    search = search_with("gp_halving", budget, function=honest, fidelity=REPORTS, workers=workers)
    history = search.run().history
    assert history.best.fidelity == 27 and budget - 1 < history.spent <= budget + 1e-9


def test_it_resumes_between_any_reports_of_runs_that_may_diverge(search_with):
    def fragile(p, epochs):
        return math.nan if p["x"] > 0.6 and epochs > 30 * p["y"] - 8 else honest(p, epochs)

    search = search_with("gp_halving", 6, function=fragile, fidelity=REPORTS, workers=3)
    search.assert_resumes([30, 61, 95])


def test_a_rough_low_fidelity_finds_the_region_and_is_then_dropped(search_with):
    def rough(p, epochs):
        return bowl(p) + (epochs < 27) * Random(repr(p)).gauss(0, 0.02)

    history = search_with("gp_halving", 16, function=rough, fidelity=(1, 27)).run().history
    assert [result.trial.fidelity for result in history.results[-8:]] == [27] * 8
    assert history.best.value < 1e-4


def test_a_small_space_is_taken_to_the_top_setting_by_setting(search_with):
    rows = [{"x": x / 4, "y": 0.5} for x in range(5)]
    for fidelity in ((1, 27), REPORTS):
        history = search_with("gp_halving", 20, None, honest, fidelity, rows=rows).run().history
        full = [r.trial.params for r in history.results if r.trial.fidelity == 27]
        assert sorted(full, key=str) == sorted(rows, key=str)


def test_runs_that_blow_up_go_no_further_and_failures_are_no_full_results(search_with):
    def wild(p, epochs):
        return math.nan if p["y"] > 0.7 else 1e9 * epochs if p["x"] > 0.6 else honest(p, epochs)

    results = search_with("gp_halving", 6, function=wild, fidelity=REPORTS).run().history.results
    assert {r.trial.fidelity for r in results if (r.outcome.value or 0) > 1e9} == {3}
    assert any(result.outcome.status == "failed" for result in results)
    assert sum(result.outcome.status == "ok" for result in results) >= 2


@pytest.mark.parametrize("reported", ["at every step", "at the end", "without reports"])
def test_it_keeps_a_limit_on_a_metric_and_still_stops_trials(reported):
    space = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
    fidelity = {"name": "epoch", "low": 1, "high": 9, "reports": reported != "without reports"}
    keys = {"goals": {"loss": "minimize"}, "constraints": ["size >= 60"], "fidelity": fidelity}
    tuner = bolab.Tuner(space, optimizer="gp_halving", budget=12, **keys)
    while trial := tuner.ask():
        size = {"size": 100 * trial.params["x"]}
        for epoch in range(1, 9) if fidelity["reports"] else ():
            numbers = {"loss": honest(trial.params, epoch)} | (size if "every" in reported else {})
            if not tuner.report(trial, epoch, numbers, seconds=epoch):
                break
        else:
            loss = honest(trial.params, trial.fidelity)
            tuner.tell(trial, {"loss": loss} | size, seconds=trial.fidelity)
    assert 0.6 <= tuner.best.params["x"] < 0.68 and tuner.best.fidelity == 9
    assert (tuner.trials.fidelity < 9).sum() >= 8
