"""Plateaus, noise, diverging runs, stated errors, advisory rows and bands, on default settings."""

import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.sampling.pathwise.features import gen_kernel_features

import bolab
from bolab.config.compose import optimizer_recipe
from bolab.core.history import History
from bolab.core.noise import shows_noise
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Prediction, Result, Trial
from bolab.core.space import Space
from bolab.objectives.awkward import Awkward
from bolab.runtime.session import Session
from bolab.searchers.gp.calibration import band_widths
from bolab.searchers.gp.surrogate import suspicion
from bolab.store.run import Header

SQUARE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
POINTS = [{"x": x, "y": y} for x, y in np.random.default_rng(0).random((30, 2)).tolist()]


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def session_of(problem=None, rows=()):
    session = Session(Header(problem or Problem(Space(SQUARE)), optimizer_recipe("gp_ei"), 0))
    for params, outcome in rows:
        session.add(params, outcome)
    return session


def run(session, evaluate, count):
    for _ in range(count):
        trial = session.ask()
        session.tell(trial.id, Outcome(evaluate(trial)))
    return list(session.history.trials.values())


def step_of(session):
    with torch.no_grad():
        return session.optimizer.searcher.step(session.history)


@pytest.mark.parametrize("beyond", [1.0, 50.0, None])
def test_a_plateau_is_searched_inside_the_box(beyond):
    trials = run(session_of(), lambda trial: 1.0 if trial.params["x"] < 0.75 else beyond, 32)
    points = np.array([list(trial.params.values()) for trial in trials])
    assert ((points > 0) & (points < 1)).all()
    assert len({tuple(cell) for cell in (3 * points).astype(int)}) == 9


def test_undeclared_noise_is_proved_by_one_repeat_and_the_answer_is_no_lucky_draw():
    rng = np.random.default_rng(1)
    rows = [(params, Outcome(bowl(params) + rng.normal(0, 0.05))) for params in POINTS]
    lucky = {"x": 0.6, "y": 0.35}
    session = session_of(rows=[*rows, (lucky, Outcome(-0.13))])
    assert session.history.best.params == lucky and shows_noise(session.history) is None
    trials = run(session, lambda trial: bowl(trial.params) + rng.normal(0, 0.05), 4)
    [check] = [trial for trial in trials if trial.origin == "noise_check"]
    assert check.params != lucky and check.params == pytest.approx(lucky)
    assert shows_noise(session.history) and session.history.best.params == lucky
    assert bowl(session.recommended().params) < 0.03 < bowl(lucky)


def test_a_rough_function_without_noise_is_answered_by_its_best_result():
    def rough(params):
        return bowl(params) + 0.1 * np.sin(300 * params["x"]) * np.sin(300 * params["y"])

    session = session_of(rows=[(params, Outcome(rough(params))) for params in POINTS])
    run(session, lambda trial: rough(trial.params), 4)
    assert shows_noise(session.history) is False
    assert session.recommended().id == session.history.best.trial


def test_undeclared_noise_is_noticed_where_every_parameter_is_an_integer():
    rng, grid = np.random.default_rng(0), {n: {"type": "int", "low": 0, "high": 20} for n in "xy"}

    def truth(params):
        return bowl({name: value / 20 for name, value in params.items()})

    regrets = []
    for _ in range(5):
        session = session_of(Problem(Space(grid)))
        trials = run(session, lambda trial: truth(trial.params) + rng.normal(0, 0.1), 30)
        [check] = [trial for trial in trials if trial.origin == "noise_check"]
        assert check.repeat == 1 and shows_noise(session.history)
        regrets.append(truth(session.recommended().params))
    assert np.mean(regrets) < 0.05


def test_a_diverged_run_beside_the_optimum_does_not_hide_it():
    session = session_of(rows=[(params, Outcome(bowl(params))) for params in POINTS])
    run(session, lambda trial: bowl(trial.params), 4)
    session.add({"x": 0.31, "y": 0.6}, Outcome(1e6))
    there = session.optimizer.searcher.predict(session.history, {"x": 0.305, "y": 0.6}, "value")
    assert there.median == pytest.approx(0, abs=0.01)


def test_a_poor_result_is_suspected_among_sound_ones_and_believed_beyond_them():
    inputs, targets = np.linspace(0, 1, 21)[:, None], np.zeros(21)
    targets[[8, 20]] = -3
    assert suspicion(inputs, targets).tolist() == [9.0 if row == 8 else 0.0 for row in range(21)]


def test_a_cliff_is_not_hidden():
    def loss(params):
        return 2.3 if params["x"] > 0.85 else (params["x"] - 0.75) ** 2 + 0.1 * params["y"]

    falls = []
    for seed in range(12):
        tuner = bolab.Tuner(SQUARE, seed=seed, budget=15)
        while trial := tuner.ask():
            tuner.tell(trial, loss(trial.params))
        falls.append((tuner.trials.param_x > 0.85).sum())
    assert sum(falls) > 0 and sum(count >= 3 for count in falls) <= 1


@pytest.mark.parametrize(("error", "trusted"), [(1.0, False), (1e-4, True)])
def test_a_result_counts_as_far_as_its_standard_error_says(error, trusted):
    rows = [(p, Outcome(bowl(p), metrics={"standard_error": 0.01})) for p in POINTS]
    far = {"x": 0.95, "y": 0.05}
    session = session_of(rows=[*rows, (far, Outcome(-0.2, metrics={"standard_error": error}))])
    assert (session.recommended().params == far) == trusted
    step = step_of(session)
    points = step.surrogate.inputs(np.random.default_rng(1).random((5, 2)))
    stock = step.surrogate.model.botorch(marginal=False).requires_grad_(False)
    expected = LogExpectedImprovement(stock, points.new_tensor(step.surrogate.best))
    torch.testing.assert_close(
        step.acquisition.score(points), expected(points[:, None]), rtol=1e-8, atol=1e-8
    )


@pytest.mark.parametrize("noisy", [False, True])
def test_an_advisory_row_informs_the_model_but_leads_nothing(noisy):
    problem = Problem(Space(SQUARE), noisy=noisy)
    session = session_of(problem, [(params, Outcome(-params["x"])) for params in POINTS[:9]])
    session.add({"x": 3.0, "y": 0.5}, Outcome(-3.0), outside=True)
    step = step_of(session)
    assert len(step.surrogate.data.inputs) == 10 and (step.leaders < 1).all()
    assert step.surrogate.scale.losses(np.array(step.surrogate.best)) > -1.5
    run(session, lambda trial: -trial.params["x"], 3)
    assert not session.recommended().advisory


def test_a_noisy_batch_is_no_set_of_near_copies():
    rng, tuner = np.random.default_rng(0), bolab.Tuner(SQUARE, noisy=True)
    for params in POINTS:
        tuner.add(params, bowl(params) + rng.normal(0, 0.05))
    points = np.array([list(trial.params.values()) for trial in tuner.ask_batch(8)])
    distances = np.linalg.norm(points[:, None] - points, axis=2)[np.triu_indices(8, 1)]
    assert distances.min() > 0.02


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_an_overconfident_band_comes_to_hold_most_results(direction):
    history, held = History(Problem(Space(SQUARE), direction)), []
    for index, value in enumerate(np.random.default_rng(0).exponential(5, 300) - 1):
        below, above = band_widths(history, 1000)[:: history.problem.sign]
        trial = Trial(index, {}, None, (), "model", prediction=Prediction(0, -below, above))
        history.add(trial)
        history.add(Result(trial, Outcome(value)))
        held.append(-below <= value <= above)
    assert 0.9 < np.mean(held) < 0.98 and above > 4 * below


@pytest.mark.parametrize("task", Awkward.tasks())
def test_each_awkward_objective_has_its_difficulty(task):
    objective = Awkward(task, "branin", 2, seed=1)
    space = objective.problem.space
    settings = [space.decode(u) for u in np.random.default_rng(0).random((300, space.dim))]
    true = np.array([objective.score(params).quality for params in settings], dtype=float)
    trials = [Trial(0, params, None, space.key(params), "random") for params in settings]
    seen = np.array([objective.evaluate(trial) for trial in trials], dtype=float)
    corners = [
        objective.score({"x1": a, "x2": b}) for a in (0, 1) for b in (0, 1) if space.dim == 2
    ]
    assert np.nanmin(true) >= 0 and not objective.problem.noisy
    assert {
        "plateau": lambda: 0.85 < np.mean(true == true.max()) < 0.96,
        "noise": lambda: 0.15 < np.std(seen - true) / np.median(true) < 0.25,
        "diverging": lambda: 0.05 < np.mean(seen > 10 * true) < 0.15,
        "failing": lambda: 0.6 < np.isnan(seen).mean() < 0.8,
        "idle": lambda: space.dim == 10,
        "steps": lambda: len(set(true)) < 250,
        "corner": lambda: min(score.quality for score in corners) < 1e-9,
    }[task]()


def test_whole_functions_can_be_drawn_with_a_trend():
    surrogate = step_of(session_of(rows=[(p, Outcome(bowl(p))) for p in POINTS[:6]])).surrogate
    kernel = surrogate.model.dense.covar_module
    points = surrogate.inputs(np.random.default_rng(1).random((4, 2)))
    torch.manual_seed(0)
    features = gen_kernel_features(kernel, num_inputs=2, num_outputs=4096)(points)
    exact = kernel(points).to_dense()
    assert (features @ features.T - exact).abs().max() < 0.03 * exact.max()


def test_a_band_from_few_results_is_students():
    few, many = band_widths(None, 6), band_widths(None, 10**6)
    assert np.divide(few, many) == pytest.approx(2.776 / 1.96, abs=1e-3)
