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
from bolab.searchers.gp.calibration import FIRST_WIDTHS, calibrated_widths, for_few
from bolab.searchers.gp.candidates import Candidates
from bolab.searchers.gp.kernels import WithMainEffects
from bolab.searchers.gp.local import quadratic_step
from bolab.searchers.gp.model import worst_outliers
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


def belief_of(session):
    with torch.no_grad():
        return session.optimizer.searcher.believe(session.history)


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
    [check] = [trial for trial in trials if "repeats" in (trial.state or ())]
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


def test_a_diverged_run_beside_the_optimum_is_left_out():
    rows = [(params, Outcome(bowl(params))) for params in POINTS]
    session = session_of(rows=rows)
    run(session, lambda trial: bowl(trial.params), 1)
    session.add({"x": 0.31, "y": 0.6}, Outcome(1e6))
    belief = belief_of(session)
    assert 31 in belief.fit.outliers
    there = session.optimizer.searcher.predict(session.history, {"x": 0.3, "y": 0.6}, "value")
    assert there.median == pytest.approx(0, abs=0.01)


def test_an_outlier_is_judged_as_by_a_model_without_it():
    inputs = torch.linspace(0, 1, 12, dtype=torch.float64)
    gram = (-((inputs[:, None] - inputs) ** 2) / 0.1).exp() + 0.01 * torch.eye(12)
    targets = torch.zeros(12, dtype=torch.float64)
    targets[5] = -1
    rest = [row for row in range(12) if row != 5]
    variance = gram[5, 5] - gram[5, rest] @ torch.linalg.solve(gram[rest][:, rest], gram[rest, 5])
    deviations = float(variance**-0.5)
    assert worst_outliers(gram, targets, 0.98 * deviations) == [5]
    assert worst_outliers(gram, targets, 1.02 * deviations) == []


@pytest.mark.parametrize(("error", "trusted"), [(1.0, False), (1e-4, True)])
def test_a_result_counts_as_far_as_its_standard_error_says(error, trusted):
    rows = [(p, Outcome(bowl(p), metrics={"standard_error": 0.01})) for p in POINTS]
    far = {"x": 0.95, "y": 0.05}
    session = session_of(rows=[*rows, (far, Outcome(-0.2, metrics={"standard_error": error}))])
    assert (session.recommended().params == far) == trusted
    belief = belief_of(session)
    points = belief.surrogate.inputs(np.random.default_rng(1).random((5, 2)))
    stock = belief.surrogate.model.botorch(marginal=False).requires_grad_(False)
    expected = LogExpectedImprovement(stock, points.new_tensor(belief.surrogate.best))
    torch.testing.assert_close(
        belief.acquisition.score(points), expected(points[:, None]), rtol=1e-8, atol=1e-8
    )


@pytest.mark.parametrize("noisy", [False, True])
def test_an_advisory_row_informs_the_model_but_leads_nothing(noisy):
    problem = Problem(Space(SQUARE), noisy=noisy)
    session = session_of(problem, [(params, Outcome(-params["x"])) for params in POINTS[:9]])
    session.add({"x": 3.0, "y": 0.5}, Outcome(-3.0), advisory=True)
    belief = belief_of(session)
    assert len(belief.surrogate.data[0]) == 10 and (belief.leaders < 1).all()
    assert belief.surrogate.scale.losses(np.array(belief.surrogate.best)) > -1.5
    run(session, lambda trial: -trial.params["x"], 3)
    assert not session.recommended().advisory


def test_a_quadratic_step_follows_a_narrow_valley_at_an_angle():
    def valley(params):
        x, y = params["x"] - 0.3, params["y"] - 0.6
        return (x + y) ** 2 + 100 * (x - y) ** 2

    session = session_of(rows=[(params, Outcome(valley(params))) for params in POINTS])
    x, y = quadratic_step(belief_of(session).surrogate)
    assert valley({"x": x, "y": y}) < session.history.best.value / 10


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
    assert calibrated_widths(history) == FIRST_WIDTHS
    for index, value in enumerate(np.random.default_rng(0).exponential(5, 300) - 1):
        below, above = calibrated_widths(history)[:: history.problem.sign]
        trial = Trial(index, {}, None, (), "model", prediction=Prediction(0, -below, above))
        history.add(trial)
        history.add(Result(trial, Outcome(value)))
        held.append(-below <= value <= above)
    assert 0.9 < np.mean(held) < 0.98 and above > 5 * below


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


def test_whole_functions_can_be_drawn_with_main_effects():
    space = Space(SQUARE | {"y": {"type": "int", "low": 0, "high": 9}})
    rows = [({"x": p["x"], "y": int(10 * p["y"])}, Outcome(bowl(p))) for p in POINTS[:6]]
    surrogate = belief_of(session_of(Problem(space), rows)).surrogate
    kernel = surrogate.model.dense.covar_module
    points = surrogate.inputs(np.random.default_rng(1).random((4, 2)))
    torch.manual_seed(0)
    features = gen_kernel_features(kernel, num_inputs=2, num_outputs=4096)(points)
    assert isinstance(kernel.base_kernel, WithMainEffects)
    exact = kernel(points).to_dense()
    assert (features @ features.T - exact).abs().max() < 0.03 * exact.max()


@pytest.mark.parametrize("repeat_differs", [False, True])
def test_near_copies_are_candidates_only_under_real_noise(repeat_differs):
    def rough(params):
        return bowl(params) + 0.07 * np.sin(300 * params["x"] + 500 * params["y"])

    session = session_of(rows=[(params, Outcome(rough(params))) for params in POINTS])
    check = run(session, lambda trial: rough(trial.params) + 0.05 * repeat_differs, 1)[-1]
    assert "repeats" in check.state and shows_noise(session.history) is repeat_differs
    surrogate = belief_of(session).surrogate
    candidates = Candidates(surrogate, np.empty((0, 2)), np.random.default_rng(0))
    units = surrogate.leaders[0] + np.outer([0.002, 0.05], candidates.reach)
    assert candidates.new(units).tolist() == (units if repeat_differs else units[1:]).tolist()


def test_a_band_from_few_results_is_students():
    assert for_few([1.96, 3.92], 6) == pytest.approx([2.776, 5.553], abs=1e-3)
    assert for_few([1.0], 2000) == pytest.approx([1.0], abs=1e-3)
