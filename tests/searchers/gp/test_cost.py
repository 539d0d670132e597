import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models import SingleTaskGP
from botorch.models.deterministic import GenericDeterministicModel

import bolab
from bolab import Tuner
from bolab.config.compose import optimizer_recipe
from bolab.core.problem import declared_problem
from bolab.core.records import Outcome
from bolab.runtime.session import Session
from bolab.searchers.gp.cost import GittinsIndex, LogEIPerSecond
from bolab.store.run import Header

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in ("x", "size")}
EPOCHS = {"name": "epoch", "low": 1, "high": 9}


def loss(params):
    return (params["x"] - 0.3) ** 2 + 0.01 * (params["size"] - 0.5) ** 2


def seconds(params):
    return 10 * 100 ** params["size"]


def tuned(max_time, value=loss, time=seconds, batch=1, **keys):
    tuner = Tuner(SPACE, max_time=max_time, **keys)
    while trials := tuner.ask_batch(batch):
        for trial in trials:
            tuner.tell(trial, value(trial.params), seconds=trial.cost * time(trial.params))
    return tuner


def sizes(tuner):
    return tuner.trials["param_size"].tolist()


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"batch": 3, "max_time": 400},
        {"overrides": ["optimizer/acquisition=q_ei"], "batch": 2, "max_time": 250},
        {"constraints": ["x_again <= 0.8"], "goals": {"loss": "minimize"}},
        {"goals": {"loss": "minimize", "x_again": "maximize"}},
        {"optimizer": "gp_halving", "fidelity": EPOCHS, "max_time": 300},
    ],
)
def test_before_a_deadline_quick_settings_are_preferred(keys):
    def named(params):
        return {"loss": loss(params), "x_again": params["x"]} if "goals" in keys else loss(params)

    keys = {"max_time": 600, "value": named} | keys
    trials = tuned(**keys).trials
    # The centre takes 100 s, and a setting drawn at random 215 s.
    assert trials["eval_seconds"].sum() / trials["cost"].sum() < 65
    assert trials["wall_seconds"].max() - trials["overhead_seconds"].sum() < keys["max_time"] + 20


@pytest.mark.parametrize("acquisition", ["log_ei", "ucb", "gittins"])
def test_a_better_setting_that_cannot_end_in_time_is_not_started(acquisition):
    overrides = [f"optimizer/acquisition={acquisition}"]
    tuner = tuned(1200, lambda params: -params["size"], overrides=overrides)
    assert tuner.trials["eval_seconds"].sum() < 1215 and tuner.best.params["size"] > 0.6


def test_equal_times_give_the_plain_search_which_ends_before_the_deadline():
    tuner = tuned(250, time=lambda params: 30)
    assert sizes(tuner) == sizes(tuned(None, budget=8))
    assert tuner._search.session.run.ending.reason == "max_time"


def test_a_deadline_that_the_budget_never_reaches_changes_nothing():
    assert sizes(tuned("1d", budget=10)) == sizes(tuned(None, budget=10))


def test_a_copy_goes_on_with_the_same_trials():
    tuner = Tuner(SPACE, max_time=5000)
    for _ in range(8):
        copy, trial = pickle.loads(pickle.dumps(tuner)), tuner.ask()
        assert copy.ask().params == trial.params
        tuner.tell(trial, loss(trial.params), seconds=seconds(trial.params))


def studied(max_time, declared, overhead=0.0):
    header = Header(declared_problem(SPACE), optimizer_recipe("gp_ei", []), 0)
    session = Session(header, 9, max_time=max_time)
    record = session.record
    session.record = lambda e: record(replace(e, overhead=overhead) if hasattr(e, "cost") else e)
    while trial := session.ask():
        outcome = Outcome(loss(trial.params), seconds=seconds(trial.params), declared=declared)
        session.tell(trial.id, outcome)
    return [trial.params for trial in session.history.trials.values()]


def test_in_a_study_only_declared_times_steer():
    plain = studied(None, declared=True)
    assert studied(600, declared=False) == plain
    assert studied(600, declared=True) == studied(600, declared=True, overhead=40.0) != plain


def test_quick_crashes_do_not_draw_the_search():
    def value(params):
        return math.nan if params["x"] > 0.6 else loss(params)

    tuner = tuned(
        9000, value, lambda params: 0 if params["x"] > 0.6 else seconds(params), budget=25
    )
    assert (tuner.trials["status"] == "failed").mean() < 0.3 and tuner.best.value < 0.01


def test_ei_per_second_needs_no_deadline():
    tuner = tuned(None, budget=12, overrides=["optimizer/acquisition=ei_per_second"])
    assert np.mean(sizes(tuner)[5:]) < np.mean(sizes(tuned(None, budget=12))[5:])


@pytest.mark.parametrize("price", [1e-6, 0.03, 50.0])
def test_the_acquisitions_keep_their_definitions(price):
    inputs = torch.linspace(0, 1, 5, dtype=torch.float64)[:, None]
    model = SingleTaskGP(inputs, (6 * inputs).sin()).eval()
    cost, best = GenericDeterministicModel(lambda x: 1 + 2 * x), torch.tensor(0.5).double()
    points = torch.tensor([0.1, 0.4, 0.9], dtype=torch.float64).view(3, 1, 1)
    times = 1 + 2 * points.flatten()
    index = GittinsIndex(model, cost, inputs, price)(points).detach()
    paid = [LogExpectedImprovement(model, g)(x) for g, x in zip(index, points, strict=True)]
    assert torch.allclose(torch.cat(paid).exp(), price * times / 2, rtol=1e-3)
    per_second = LogEIPerSecond(model, best, cost)(points)
    assert torch.allclose(per_second, LogExpectedImprovement(model, best)(points) - times.log())


def test_a_study_that_ends_short_of_its_deadline_is_known_up_to_it(tmp_path):
    timed = ["objective=branin", "objective.eval_time=1h", "max_time=6.5h", "budget=null"]
    results = bolab.run([*timed, "optimizer=gp_ei", "seeds=1", "jobs=1", f"output={tmp_path}"])
    assert len(results.trials) == 6 and results.runs["stop_reason"].item() == "max_time"
    (trace,) = results.standings[0].cohort.traces
    assert trace.priced(None).at(np.array([[6.5 * 3600, 6.6 * 3600]]))[1].tolist() == [[1, 0]]
