"""Several goals and limits on metrics, held to BoTorch's acquisitions and to known answers."""

import math

import moocore
import numpy as np
import pytest
import torch
from botorch.acquisition.analytic import LogConstrainedExpectedImprovement
from botorch.acquisition.multi_objective import ExpectedHypervolumeImprovement
from botorch.models import ModelListGP
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning

import bolab
from bolab.cli.main import main
from bolab.core.errors import InputError
from bolab.core.incumbent import undominated
from bolab.searchers.gp.front import Front
from bolab.searchers.gp.hypervolume import ExpectedHypervolume, boxes
from bolab.searchers.gp.isolation import isolated

SQUARE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
TWO = {"near": "minimize", "far": "maximize"}


def metrics(p):
    """The front of ``near`` against ``far`` is the line y = 0.3."""
    off = (p["y"] - 0.3) ** 2
    return {
        "near": p["x"] ** 2 + off,
        "far": -((1 - p["x"]) ** 2) - off,
        "wave": math.sin(4 * p["x"]) + p["y"],
        "slope": p["x"] - 2 * p["y"],
        "size": 10 ** (3 * p["x"]),
        "errors": float(p["x"] < 0.6),
    }


def run(tuner, trials, function=metrics, in_flight=1):
    for _ in range(trials):
        while len(tuner.pending) < in_flight:
            tuner.ask()
        tuner.tell(tuner.pending[0], function(tuner.pending[0].params))
    assert "fallback" not in set(tuner.trials.origin)
    return tuner


def believed(**keys):
    """A step's acquisition, its surrogates as a stock model list, and points to score."""
    tuner = bolab.Tuner(
        SQUARE, overrides=["optimizer/warp=none", "optimizer.model.noise=1e-3"], **keys
    )
    for x, y in np.random.default_rng(0).random((9, 2)):
        tuner.add({"x": x, "y": y}, metrics({"x": x, "y": y}))
    session = tuner._search.session
    searcher = session.optimizer.searcher
    with isolated(0):
        step = searcher.step(session.history)
        parts = searcher.surrogates(session.history)
        tradeoff = Front(parts, noisy=False)
    stock = ModelListGP(*(part.model.botorch(marginal=False) for part in parts))
    points = torch.from_numpy(np.random.default_rng(1).random((40, 2))).requires_grad_()
    return step.acquisition.score, tradeoff, parts, stock.requires_grad_(False), points


def assert_same(ours, theirs, points):
    slopes = [torch.autograd.grad(scores.sum(), points)[0] for scores in (ours, theirs)]
    torch.testing.assert_close((ours, slopes[0]), (theirs, slopes[1]), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_hypervolume_improvement_is_botorchs(count):
    goals = dict([*TWO.items(), ("wave", "minimize"), ("slope", "maximize")][:count])
    score, tradeoff, parts, stock, points = believed(goals=goals)
    reference = torch.from_numpy(tradeoff.reference)
    seen = torch.from_numpy(np.column_stack([part.targets for part in parts]))
    cells = FastNondominatedPartitioning(reference, seen)
    theirs = ExpectedHypervolumeImprovement(stock, reference.tolist(), cells)(points[:, None])
    user_units = math.prod(part.scale.spread / np.ptp(part.losses) for part in parts)
    assert theirs.max() > 0.01
    assert_same(score(points).exp(), user_units * theirs, points)


def test_improvement_under_limits_is_botorchs():
    constraints = ["0.2 <= wave <= 1.3", "slope >= -0.9"]
    score, _, parts, stock, points = believed(goals={"near": "minimize"}, constraints=constraints)
    near, wave, slope = (part.metric.sign * part.losses for part in parts)
    feasible = (wave >= 0.2) & (wave <= 1.3) & (slope >= -0.9)
    assert 0 < feasible.sum() < len(near)

    def targets(index, *values):
        return sorted(parts[index].scale.targets(parts[index].metric.sign * np.array(values)))

    best = points.new_tensor(parts[0].targets[feasible].max())
    bounds = {1: targets(1, 0.2, 1.3), 2: (*targets(2, -0.9), None)}
    theirs = LogConstrainedExpectedImprovement(stock, best, 0, bounds)(points[:, None])
    assert_same(score(points), theirs, points)


@pytest.mark.parametrize("goals", [2, 3, 4])
@pytest.mark.parametrize("levels", [4, 10**6])
def test_the_boxes_fill_what_the_front_leaves(goals, levels):
    points = np.random.default_rng(goals).integers(1, levels, (80, goals)) / levels
    front, origin = points[undominated(-points)], np.zeros(goals)
    lower, upper = boxes(front, origin)
    free = 1 - moocore.hypervolume(-front, ref=origin)
    assert (upper.clip(max=1) - lower).prod(axis=1).sum() == pytest.approx(free)


def test_under_a_warp_the_volume_counts_in_the_users_units():
    def unwarp(z):
        return -np.exp(-z)

    front, reference = np.array([[1.0, -0.5], [0.2, 0.3], [-0.6, 0.9]]), np.array([-1.0, -1.0])
    mean, sigma = np.array([0.5, 0.4]), np.array([0.6, 0.3])
    volume = moocore.Hypervolume(ref=-unwarp(reference))
    draws = np.random.default_rng(0).normal(mean, sigma, (4000, 2))
    gains = [volume(-unwarp(np.vstack([front, z]))) - volume(-unwarp(front)) for z in draws]
    expected = ExpectedHypervolume(front, reference, [unwarp, unwarp])
    ours = expected(torch.tensor(mean)[None], torch.tensor(sigma**2)[None])
    assert ours.item() == pytest.approx(np.mean(gains), rel=0.05)


@pytest.mark.parametrize("in_flight", [1, 4])
def test_it_spreads_along_the_front_and_away_from_failures(in_flight):
    tuner = bolab.Tuner(SQUARE, goals=TWO)
    run(tuner, 32, lambda p: None if p["y"] > 0.7 else metrics(p), in_flight)
    losses = [[entry.metrics["near"], -entry.metrics["far"]] for entry in tuner.front]
    assert moocore.hypervolume(losses, ref=[1, 1]) > 0.93 * 5 / 6
    assert (tuner.trials.status[12:] == "failed").sum() <= 4


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_goals_units_do_not_matter(unit):
    def picks(factor):
        tuner = bolab.Tuner(SQUARE, goals=TWO)
        trials = run(tuner, 7, lambda p: {k: factor * v for k, v in metrics(p).items()}).trials
        return list(trials.param_x)

    assert picks(unit) == pytest.approx(picks(1), abs=1e-3)


@pytest.mark.parametrize(
    ("limit", "x"),
    [("size >= 500", math.log10(500) / 3), ("errors <= 0", 0.6), ("near >= 0.25", None)],
)
def test_it_closes_in_on_the_best_feasible_setting(limit, x):
    best = run(bolab.Tuner(SQUARE, goals={"near": "minimize"}, constraints=[limit]), 28).best
    assert best.value == pytest.approx(0.25 if x is None else x**2, abs=0.04)


def test_a_front_keeps_to_its_limit():
    tuner = run(bolab.Tuner(SQUARE, goals=TWO, constraints=["size <= 10"]), 20)
    assert len(tuner.front) >= 7 and (tuner.trials.param_x[10:] < 0.36).mean() >= 0.8


def test_a_lucky_infeasible_trial_is_never_recommended():
    rng = np.random.default_rng(0)
    tuner = bolab.Tuner(SQUARE, goals={"near": "minimize"}, constraints=["size >= 30"], noisy=True)
    run(tuner, 14, lambda p: metrics(p) | {"near": metrics(p)["near"] + rng.normal(0, 0.02)})
    assert tuner.recommended.metrics["size"] >= 30


def test_another_model_serves_each_metric():
    overrides = ["optimizer/model=forest", "optimizer.search.grid=9"]
    tuner = bolab.Tuner(SQUARE, goals=TWO, constraints=["size <= 99"], overrides=overrides)
    assert run(tuner, 6).trials.origin.iloc[-1] == "model"


def test_it_resumes_exactly(tmp_path):
    keys = {"goals": TWO, "constraints": ["size <= 99"]}
    whole = run(bolab.Tuner(SQUARE, **keys), 8, in_flight=2).trials
    run(bolab.Tuner(SQUARE, directory=tmp_path, **keys), 6, in_flight=2)
    resumed = run(bolab.Tuner(SQUARE, directory=tmp_path, **keys), 2, in_flight=2).trials
    assert list(resumed.param_x) == list(whole.param_x)
    assert main(["explain", str(tmp_path)]) == 2


@pytest.mark.parametrize(
    "keys",
    [
        *({"overrides": [f"optimizer/acquisition={name}"]} for name in ("ucb", "mes")),
        *({"optimizer": name} for name in ("gp_local", "asha", "top_k", "botorch_stock")),
    ],
)
@pytest.mark.parametrize("wanted", [{"goals": TWO}, {"constraints": ["size <= 9"]}])
def test_what_does_not_combine_is_refused(keys, wanted):
    with pytest.raises(InputError, match=r"limit on a metric|several goals"):
        bolab.Tuner(SQUARE, fidelity={"name": "epochs", "low": 1, "high": 9}, **keys, **wanted)


@pytest.mark.parametrize("acquisition", ["ei", "pi", "q_ei", "noisy_ei", "ei_per_second"])
def test_any_gain_keeps_a_limit(acquisition):
    overrides = [f"optimizer/acquisition={acquisition}", "optimizer.search.grid=12"]
    keys = {"goals": {"near": "minimize"}, "constraints": ["size >= 100"]}
    trials = run(bolab.Tuner(SQUARE, overrides=overrides, **keys), 11).trials
    # Without the limit, the search would go to x = 0.
    assert (trials.param_x[7:] > 0.55).sum() >= 3


def test_a_row_with_one_of_two_goals_informs_that_goal_alone():
    tuner = bolab.Tuner(SQUARE, goals=TWO)
    for x, y in np.random.default_rng(0).random((8, 2)) / 2:
        tuner.add({"x": x, "y": y}, metrics({"x": x, "y": y}))
    session, corner = tuner._search.session, {"x": 1.0, "y": 1.0}
    before = tuner.predict(corner, "near")
    session.add(corner, session.header.problem.partial({"far": 3.0}))
    assert tuner.predict(corner, "far").median == pytest.approx(3.0, abs=0.3)
    assert tuner.predict(corner, "near") == before
