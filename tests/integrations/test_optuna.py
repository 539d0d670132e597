import math
import pickle

import optuna
import pytest
from optuna.testing import pytest_samplers

import bolab
from bolab.core.errors import InputError

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestWithOptunasOwnCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: bolab.OptunaSampler(seed=0)


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_float("y", 0, 9) - 2) ** 2


def run(objective, trials, sampler=None, jobs=1, **keys):
    study = optuna.create_study(sampler=sampler or bolab.OptunaSampler(seed=0), **keys)
    study.optimize(objective, trials, n_jobs=jobs, catch=[ArithmeticError])
    return study


def test_it_tries_what_a_tuner_does():
    space = {
        "x": {"type": "float", "low": -5, "high": 5},
        "y": {"type": "float", "low": 0, "high": 9},
    }
    tuner = bolab.Tuner(space, "maximize")
    for theirs in run(lambda trial: -bowl(trial), 12, direction="maximize").trials:
        ours = tuner.ask()
        assert theirs.params == pytest.approx(ours.params)
        tuner.tell(ours, theirs.value)


def test_a_conditional_space_is_learned():
    def objective(trial):
        miss = (math.log10(trial.suggest_float("rate", 1e-4, 1, log=True)) + 1) ** 2 / 9
        if trial.suggest_categorical("solver", ["adam", "sgd", None]) == "sgd":
            return miss + (trial.suggest_float("momentum", 0, 1, step=0.05) - 0.8) ** 2
        return 0.3 + miss + trial.suggest_int("depth", 1, 9, step=2) / 10

    study = run(objective, 40)
    assert study.best_params["momentum"] == pytest.approx(0.8)
    assert study.best_value < 0.01


def test_a_range_that_follows_another_parameter():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return (x - 0.3) ** 2 + (trial.suggest_float("y", x, x + 1) - 1) ** 2

    assert run(objective, 30).best_value < 1e-3


def test_the_space_may_change_when_a_study_goes_on():
    study = pickle.loads(pickle.dumps(run(bowl, 10)))

    def edited(trial):
        return (trial.suggest_float("x", 2, 4) - 3.5) ** 2 + trial.suggest_int("z", 0, 9) / 9 - 99

    study.optimize(edited, 30)
    assert study.best_value < -98.9


def test_it_leaves_failing_and_pruned_regions():
    def objective(trial):
        value = bowl(trial)
        trial.report(value + 1, 0)
        if trial.params["y"] > 6:
            raise optuna.TrialPruned
        return value if trial.params["x"] > -1 else 1 / 0

    study = run(objective, 30)
    assert sum(trial.state.name == "COMPLETE" for trial in study.trials) >= 21
    assert study.best_value < 0.05


def test_enqueued_trials_inform_it():
    study = optuna.create_study(sampler=bolab.OptunaSampler(seed=0))
    for x in (-4, -2, 0, 2, 3, 5):
        study.enqueue_trial({"x": x})
    study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 1) ** 2, 8)
    assert study.best_value < 0.1


def test_threads_get_different_trials():
    study = run(bowl, 24, jobs=4)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 24


def test_samplers_with_one_seed_on_one_storage_get_different_trials(tmp_path):
    keys = {"storage": f"sqlite:///{tmp_path}/db", "study_name": "s", "load_if_exists": True}
    studies = [optuna.create_study(sampler=bolab.OptunaSampler(seed=0), **keys) for _ in range(3)]
    for _ in range(7):
        trials = [study.ask() for study in studies]
        values = [bowl(trial) for trial in reversed(trials)][::-1]
        for study, trial, value in zip(studies, trials, values, strict=True):
            study.tell(trial, value)
    assert len({tuple(trial.params.values()) for trial in studies[0].trials}) == 21
    assert studies[0].best_value < 0.3


def test_a_constraint_is_kept():
    def objective(trial):
        value = bowl(trial)
        trial.set_constraint("far", 3 - trial.params["x"])
        return value

    assert 4 <= run(objective, 30).best_value < 4.3


def test_several_directions_give_a_wide_front():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", -1, 2)
        return x + y**2, x - y**2

    front = run(objective, 25, directions=["minimize", "maximize"]).best_trials
    close = [trial.params["x"] for trial in front if abs(trial.params["y"]) < 0.15]
    assert len(close) >= 8
    assert max(close) - min(close) > 0.6


def test_trials_sampled_out_of_order_leave_none_pending():
    sampler = bolab.OptunaSampler(seed=0)
    study = run(bowl, 2, sampler)
    for trial in reversed([study.ask() for _ in range(3)]):
        study.tell(trial, bowl(trial))
    study.optimize(bowl, 1)
    assert len(sampler._mirrors[study.study_name].search.session.history.pending) == 1  # the last


def test_too_many_directions_are_refused_before_any_work():
    study = optuna.create_study(directions=["minimize"] * 5, sampler=bolab.OptunaSampler())
    with pytest.raises(InputError, match="5 directions"):
        study.ask().suggest_float("x", 0, 1)


@pytest.mark.filterwarnings("ignore:PartialFixedSampler")
@pytest.mark.parametrize("before", [0, 8])
def test_it_searches_the_rest_where_some_parameters_are_fixed(before):
    def objective(trial):
        x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
        sign = {"plus": 1, "minus": -1}[trial.suggest_categorical("sign", ["plus", "minus"])]
        return (x + sign * y) ** 2 + y**2

    study = run(objective, before)
    sampler = study.sampler
    study.sampler = optuna.samplers.PartialFixedSampler({"y": 3.0, "sign": "minus"}, sampler)
    study.optimize(objective, 12)
    assert min(trial.value for trial in study.trials[before:]) < 9.01
    assert len({trial.params["x"] for trial in study.trials[before:]}) == 12
    study.sampler = sampler
    study.optimize(objective, 15)
    assert min(trial.value for trial in study.trials[-15:]) < 2


def test_a_trial_pruned_before_it_set_a_constraint_is_not_feasible():
    def objective(trial):
        trial.report(value := bowl(trial), 0)
        if trial.params["x"] < 0:
            raise optuna.TrialPruned
        trial.set_constraint("far", 3 - trial.params["x"])
        return value

    study = run(objective, 30)
    history = study.sampler._mirrors[study.study_name].search.session.history
    kept = [r.trial.params["x"] for r in history.results if history.problem.is_feasible(r.outcome)]
    assert any(trial.state.name == "PRUNED" for trial in study.trials[:-1]) and min(kept) >= 3
    assert 4 <= study.best_value < 4.3


def too_near(trial):
    return [3 - trial.params["x"]]


@pytest.mark.parametrize("like_optuna_4", [False, True])
def test_it_takes_the_arguments_of_optunas_samplers(like_optuna_4, monkeypatch):
    if like_optuna_4:
        for kind in (optuna.trial.FrozenTrial, optuna.trial.BaseTrial):
            monkeypatch.delattr(kind, "constraints", raising=False)
        monkeypatch.setattr(optuna.Study, "_log_completed_trial", lambda *args: None)
    sampler = bolab.OptunaSampler(seed=0, n_startup_trials=9, constraints_func=too_near)
    study = run(bowl, 30, pickle.loads(pickle.dumps(sampler)))
    assert 4 <= min(t.value for t in study.trials if t.system_attrs["constraints"][0] <= 0) < 4.3
    trials = study.sampler._mirrors[study.study_name].search.session.history.trials
    assert [trial.origin == "model" for trial in trials.values()].index(True) == 9
