"""What the GP searcher does with a history, through the real loop."""

import math

import numpy as np
import pytest
import torch

from bolab.config.arguments import BUILT_IN
from bolab.core.errors import InputError
from bolab.searchers.gp.observations import representatives
from bolab.searchers.gp.warps import LogGap, YeoJohnson

PARTS = [
    f"optimizer/{group}={path.stem}"
    for group in ("kernel", "acquisition", "warp")
    for path in sorted((BUILT_IN / "optimizer" / group).glob("*.yaml"))
]


def floats(count):
    return {f"x{i}": {"type": "float", "low": 0, "high": 1} for i in range(count)}


def origins(history):
    return [trial.origin for trial in history.trials.values()]


@pytest.mark.parametrize("part", PARTS)
def test_every_part_suggests_without_a_fallback(part, search_with):
    history = search_with("gp_ei", 7, overrides=[part], workers=2).run().history
    assert origins(history) == 5 * ["initial"] + 2 * ["model"]
    assert len({trial.key for trial in history.trials.values()}) == 7


@pytest.mark.parametrize(("name", "tolerance"), [("gp_ei", 1e-4), ("botorch_stock", 1e-2)])
def test_it_finds_the_bottom_of_a_bowl(name, tolerance, search_with):
    history = search_with(name, 16 if name == "gp_ei" else 11).run().history
    assert history.best.value < tolerance
    assert "fallback" not in origins(history)


def test_it_follows_a_slope_through_sixty_dimensions(search_with):
    def slope(params, _):
        return sum(params[f"x{i}"] for i in range(5))

    assert search_with("gp_ei", 40, floats(60), slope).run().history.best.value < 0.7


def test_it_finds_the_right_branch_and_its_optimum(search_with):
    space = {
        "kind": {"type": "categorical", "choices": list("abcd")},
        "x": {"type": "float", "low": 0, "high": 1, "when": {"kind": ["c"]}},
        "n": {"type": "int", "low": 1, "high": 9},
    }

    def loss(p, _):
        return abs(p["n"] - 7) / 10 + ((p["x"] - 0.7) ** 2 if "x" in p else 0.5)

    best = search_with("gp_ei", 25, space, loss).run().history.best.params
    assert best == {"kind": "c", "x": pytest.approx(0.7, abs=0.05), "n": 7}


def test_the_first_trial_is_the_default_or_the_centre(search_with):
    space = floats(2)
    space["x0"]["default"] = 0.123
    [first] = search_with("gp_ei", 1, space, lambda p, _: 0).trials()
    assert first.params == {"x0": 0.123, "x1": 0.5}


def test_it_learns_to_stay_away_from_failures(search_with):
    def half_broken(p, _):
        return None if p["x"] > 0.5 else (p["x"] - 0.3) ** 2 + (p["y"] - 0.6) ** 2

    runs = [search_with("gp_ei", 30, function=half_broken, seed=seed).run() for seed in range(4)]
    late = [result.outcome.failed for run in runs for result in run.history.results[10:]]
    assert np.mean(late) <= 0.2 and all(run.history.best.value < 1e-3 for run in runs)


def test_one_huge_value_does_not_ruin_the_search(search_with):
    earlier = [({"x": 0.9, "y": 0.1}, 1e10, None)]
    assert search_with("gp_ei", 20, earlier=earlier).run().history.best.value < 1e-3


def test_parallel_workers_get_settings_apart(search_with):
    rows = np.random.default_rng(0).random((6, 2))
    earlier = [({"x": x, "y": y}, math.sin(9 * x) + math.cos(7 * y), None) for x, y in rows]
    trials = search_with("gp_ei", 4, earlier=earlier, workers=4).trials()
    points = np.array([list(trial.params.values()) for trial in trials])
    assert min(math.dist(a, b) for i, a in enumerate(points) for b in points[:i]) > 0.03


def test_the_recommendation_sees_through_a_lucky_draw(search_with):
    rng, line = np.random.default_rng(0), {"x": {"type": "float", "low": 0, "high": 1}}
    earlier = [({"x": x}, abs(x - 0.3) + rng.normal(0, 0.1), None) for x in rng.random(60)]
    earlier.append(({"x": 0.8}, -0.4, None))
    session = search_with("gp_ei", 1, line, lambda p, _: 0.0, noisy=True, earlier=earlier).run()
    assert session.history.best.params == {"x": 0.8}
    assert session.recommended().params["x"] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("acquisition", ["log_ei", "thompson"])
def test_it_resumes_exactly_and_leaves_torch_alone(acquisition, search_with):
    state = torch.get_rng_state()
    overrides = [f"optimizer/acquisition={acquisition}"]
    search_with("gp_ei", 10, workers=2, overrides=overrides).assert_resumes([12, 15])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer.initial=0", "optimizer.initial"),
        ("optimizer.model.noise=-1", "optimizer.model: noise"),
        ("optimizer.kernel.nu=7", "nu"),
        ("+optimizer.kernel.fixed={lenghtscale: 1}", "did you mean lengthscale"),
    ],
)
def test_a_bad_setting_is_refused_before_any_trial(override, message, search_with):
    with pytest.raises(InputError, match=message):
        search_with("gp_ei", 1, overrides=[override]).run()


def test_a_long_history_keeps_its_best_and_its_latest():
    targets = np.random.default_rng(0).normal(size=5000)
    rows = set(representatives(targets, 120))
    assert len(rows) == 120 and {*np.argsort(-targets)[:60]} <= rows and max(rows) > 4990


@pytest.mark.parametrize("whole_range", [False, True])
@pytest.mark.parametrize("warp", [LogGap(), YeoJohnson()])
def test_a_warp_rises_and_can_be_undone(warp, whole_range):
    losses = np.array([-3.0, -1.0, 0.0, 2.0, 50.0])
    for each in warp(losses, whole_range):
        warped = each.forward(losses)
        assert (np.diff(warped) > 0).all()
        assert each.inverse(warped) == pytest.approx(losses)
        ratio = (each.forward(losses + 1e-6) - warped) / np.exp(each.log_slope(losses))
        assert ratio == pytest.approx(ratio[0], rel=1e-3)
