import math
from random import Random

import pytest

from bolab.core.errors import InputError
from bolab.core.records import Outcome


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

    history = search_with("gp_halving", 20, function=function, fidelity=(1, 27)).run().history
    assert sum(t.cost for t in history.trials.values() if t.fidelity < 27) < 4
    assert history.best.value < 1e-3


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
    assert {trial.origin for trial in trials} == {"model", "promoted"}


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("evaluations", [0.3, 1, 2])
def test_max_time_alone_ends_with_a_full_result(evaluations, workers, search_with):
    def timed(p, epochs):
        return Outcome(honest(p, epochs), seconds=1000 * epochs * (0.5 + p["x"]), declared=True)

    limits = {"max_time": 27_000 * evaluations, "workers": workers}
    session = search_with("gp_halving", None, function=timed, fidelity=(1, 27), **limits).run()
    assert session.run.ending.reason == "max_time" and session.history.best.fidelity == 27


def test_a_vast_range_of_fidelities_is_refused_by_what_would_start_at_its_foot(search_with):
    for name in ("successive_halving", "hyperband", "asha", "top_k"):
        with pytest.raises(InputError, match="limit of 10,000; raise low"):
            search_with(name, 5, fidelity=(1, 10**9)).run()
    assert len(search_with("gp_halving", 3, fidelity=(1, 10**9)).trials()) < 27
