import math

import numpy as np
import pytest
import torch
from botorch.test_functions import ConstrainedBraninCurrin, Hartmann
from scipy.optimize import minimize
from scipy.stats import spearmanr

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.objectives.synthetic import Conditional, Continuous, Mixed


def sample(space, count):
    return [space.decode(row) for row in np.random.default_rng(1).random((count, space.dim))]


def test_unshifted_functions_are_the_published_ones(built_in):
    branin = built_in("branin", shift=False)
    assert branin.score({"x1": math.pi, "x2": 2.275}).quality == pytest.approx(5 / (4 * math.pi))
    assert branin.problem.optimum == pytest.approx(5 / (4 * math.pi), abs=1e-13)
    hartmann = built_in("hartmann6", shift=False)
    for params in sample(hartmann.problem.space, 3):
        expected = Hartmann()(torch.tensor([list(params.values())], dtype=torch.float64)).item()
        assert hartmann.score(params).quality == expected


def test_learning_rate_is_the_textbook_formula(built_in, trial_of):
    objective = built_in("learning_rate", seed=7)
    values = [objective.evaluate(trial_of(objective, {"lr": lr})).value for lr in (1e-4, 0.01, 0.1)]
    assert values == [-43, 5, -7]
    assert built_in("learning_rate", shift=True).score({"lr": 0.01}).quality < 5 - 12 * 0.4**2


@pytest.mark.parametrize(
    ("name", "dim"), [("branin", 2), ("hartmann", 6), ("ackley", 3), ("rosenbrock", 4), ("levy", 1)]
)
def test_a_shifted_optimum_is_attainable_off_centre_and_unbeaten(name, dim):
    places = set()
    for seed in range(5):
        objective = Continuous(name, dim, seed=seed)
        space, best = objective.problem.space, objective.landscape.best
        params = dict(zip(space.names, best, strict=True))
        assert all(0.1 <= abs(unit - 0.5) <= 0.4 for unit in space.encode(params))
        optimum = objective.problem.optimum
        assert objective.score(params).quality == pytest.approx(optimum, abs=1e-12)
        assert min(objective.score(p).quality for p in sample(space, 100)) > optimum
        assert minimize(objective.landscape, best + 1e-3).fun >= optimum - 1e-12
        places.add(tuple(best))
    assert len(places) == 5


def test_one_combination_of_choices_reaches_the_optimum():
    objective = Mixed("hartmann", 3, categories=2, choices=3, seed=4)
    floats = {f"x{i}": x for i, x in enumerate(objective.landscape.best, 1)}
    values = [objective.score(floats | {"c1": a, "c2": b}).quality for a in "abc" for b in "abc"]
    best, second, *_ = sorted(values)
    assert best == pytest.approx(objective.problem.optimum, abs=1e-12)
    assert second > best + 0.1


def test_one_branch_reaches_the_optimum_with_its_own_parameters():
    objective = Conditional("levy", 3, choices=3, seed=2)
    values = []
    for label, (names, landscape, _) in objective.branches.items():
        given = {"branch": label} | dict(zip(names, landscape.best, strict=True))
        assert objective.problem.space.check(given) == given
        values.append(objective.score(given).quality)
    assert min(values) == pytest.approx(0, abs=1e-12)
    assert sorted(values)[1] > 1


def test_noise_has_its_size_and_depends_on_setting_repeat_fidelity_and_seed(built_in, trial_of):
    objective, twin = built_in("branin", noise=2, mislead=0), built_in("branin", noise=2, mislead=0)
    params = {"x1": 1.0, "x2": 1.0}
    trials = [trial_of(objective, params, repeat=repeat) for repeat in range(1000)]
    values = [objective.evaluate(trial).value for trial in trials]
    assert objective.problem.noisy
    assert np.std(values) == pytest.approx(2, rel=0.1)
    assert np.mean(values) == pytest.approx(objective.score(params).quality, abs=0.25)
    assert twin.evaluate(trials[5]).value == values[5]
    assert objective.evaluate(trial_of(objective, params, 9)).value != values[0]


def test_low_fidelities_go_from_honest_to_useless(built_in, trial_of):
    def agreement(mislead, fidelity):
        objective = built_in("hartmann6", mislead=mislead)
        settings = sample(objective.problem.space, 400)
        seen = [objective.evaluate(trial_of(objective, p, fidelity)).value for p in settings]
        return spearmanr(seen, [objective.score(p).quality for p in settings]).statistic

    assert agreement(0, 1) == agreement(1, 27) == pytest.approx(1)
    assert 0.5 < agreement(0.25, 1) < agreement(0.25, 9) < 0.999
    assert abs(agreement(1, 1)) < 0.15
    assert abs(agreement(1, 26)) < 0.15


def test_a_low_fidelity_may_look_better_than_the_optimum(built_in, trial_of):
    objective = built_in("learning_rate", mislead=0, optimism=3)
    seen = [objective.evaluate(trial_of(objective, {"lr": 0.01}, f)).value for f in (1, 3, 27)]
    assert seen == pytest.approx([8, 7, 5])


def test_a_declared_time_is_charged_by_cost(built_in, trial_of):
    objective = built_in("learning_rate", eval_time="45min")
    outcome = objective.evaluate(trial_of(objective, {"lr": 0.1}, 9, start=3))
    assert (outcome.seconds, outcome.declared) == (pytest.approx(600), True)
    assert not built_in("learning_rate").evaluate(trial_of(objective, {"lr": 0.1})).declared


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": 3}, "branin takes 2 dimensions"),
        ({"noise": -1}, "noise"),
        ({"mislead": 2}, "mislead"),
        ({"eval_time": "soon"}, "eval_time"),
        ({"shfit": True}, "did you mean shift"),
        ({"landscape": "levi"}, "did you mean levy"),
    ],
)
def test_bad_settings_are_named(built_in, settings, message):
    with pytest.raises(InputError, match=message):
        built_in("branin", **settings)


@pytest.mark.parametrize("task", Continuous.tasks())
def test_every_botorch_function_runs_and_keeps_its_optimum(task, built_in, trial_of):
    objective = built_in("botorch", task=task, seed=3)
    problem, moved = objective.problem, Continuous(task=task, seed=3).landscape
    outcomes = [objective.evaluate(trial_of(objective, p)) for p in sample(problem.space, 3)]
    assert all(math.isfinite(problem.measured(o, m)) for o in outcomes for m in problem.metrics)
    assert (problem.fidelity is None) == (len(problem.metrics) > 1)
    if problem.other_goals or problem.optimum is None:
        return
    feasible = [outcome.value for outcome in outcomes if problem.is_feasible(outcome)]
    assert all(problem.sign * (value - problem.optimum) > 0 for value in feasible)
    if moved.best is not None:
        units = (moved.best - moved.low) / (moved.high - moved.low)
        assert np.abs(units - 0.5).min() >= 0.1
        assert moved(moved.best) == pytest.approx(problem.optimum, abs=1e-8)
        assert (moved.slack(moved.best) > -1e-8).all()


def test_all_tasks_of_a_size_are_those_that_can_be_evaluated_in_it():
    assert "Gsobol" not in Continuous.tasks(dim=3)
    assert {"DTLZ2", "ZDT1"} & set(Continuous.tasks(goals=3)) == {"DTLZ2"}
    assert Continuous(task="Labs", dim=10).problem.optimum == 100 / 26


def test_goals_and_constraints_are_botorchs_own(built_in, trial_of):
    objective = built_in("botorch", task="ConstrainedBraninCurrin")
    function, x = ConstrainedBraninCurrin(), torch.tensor([[0.9, 0.95]], dtype=torch.float64)
    outcome = objective.evaluate(trial_of(objective, {"x1": 0.9, "x2": 0.95}))
    assert objective.problem.losses(outcome) == function(x)[0].tolist()
    assert objective.problem.excess(outcome) == (-function.evaluate_slack(x))[0].tolist()
    assert not objective.problem.is_feasible(outcome)
    stored = Problem.from_dict(objective.problem.to_dict())
    assert (stored.reference_point, stored.optimum) == ((80, 12), function.max_hv)


def test_the_centre_is_no_longer_on_a_dtlz_front():
    centre = np.full(6, 0.5)
    radii = [
        np.linalg.norm(Continuous(task="DTLZ2", shift=shift).landscape.values(centre))
        for shift in (False, True)
    ]
    assert radii[0] == pytest.approx(1) and radii[1] > 1 + 5 * 0.1**2
