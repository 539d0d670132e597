"""Trials that are asked for together, and what the model predicts."""

import itertools
import math

import numpy as np
import pytest
from botorch.acquisition import qLogExpectedImprovement

import bolab
from bolab.core.errors import InputError
from bolab.core.records import Trial
from bolab.store.manifest import Manifest
from bolab.store.run import read_run

SQUARE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
Q_EI = ["optimizer/acquisition=q_ei"]


def wave(p):
    return math.sin(9 * p["x"]) + math.cos(7 * p["y"])


def informed(count=8, value=wave, **keys):
    tuner = bolab.Tuner(SQUARE, **keys)
    for x, y in np.random.default_rng(0).random((count, 2)):
        tuner.add({"x": x, "y": y}, value({"x": x, "y": y}))
    return tuner


@pytest.mark.parametrize("overrides", [[], Q_EI])
def test_a_batch_is_spread_out_and_ends_with_the_budget(overrides):
    tuner = informed(budget=5, overrides=overrides)
    points = [list(trial.params.values()) for trial in tuner.ask_batch(4)]
    assert min(itertools.starmap(math.dist, itertools.combinations(points, 2))) > 0.02
    assert [len(points), len(tuner.ask_batch(4)), len(tuner.ask_batch(4))] == [4, 1, 0]


def test_a_batch_takes_each_setting_of_a_small_space_once():
    tuner = bolab.Tuner({"n": {"type": "int", "low": 1, "high": 8}}, overrides=Q_EI)
    for trial in (first := tuner.ask_batch(5)):
        tuner.tell(trial, trial.params["n"])
    assert sorted(trial.params["n"] for trial in first + tuner.ask_batch(5)) == [*range(1, 9)]


@pytest.mark.parametrize("count", [0, 2.5, True, "3", 10**6])
def test_a_bad_size_is_refused(count):
    with pytest.raises(InputError, match="batch"):
        bolab.Tuner(SQUARE, optimizer="random").ask_batch(count)


def test_a_monte_carlo_acquisition_sees_the_batch_and_the_pending_trials(monkeypatch):
    tuner, forward, calls = informed(overrides=Q_EI), qLogExpectedImprovement.forward, []
    flying = tuner.ask()

    def spy(self, X):
        calls.append((X.shape[-2], self.X_pending.tolist(), len(self.model.train_targets)))
        return forward(self, X)

    monkeypatch.setattr(qLogExpectedImprovement, "forward", spy)
    assert len(tuner.ask_batch(3)) == 3
    assert calls[-1] == (3, [list(flying.params.values())], 8)


def test_a_study_runs_in_rounds_and_resumes_within_one(study, tmp_path):
    words = "objective=branin", "optimizer=gp_ei", *Q_EI, "batch=1,3", "seeds=1", "budget=10"
    assert study(*words, "jobs=1", f"output={tmp_path}") == 0
    entry = Manifest.read(tmp_path).runs[1]
    journal = tmp_path / entry.journal

    def story():
        events = read_run(journal).history.events
        return [event.params if isinstance(event, Trial) else None for event in events]

    whole = story()
    assert entry.optimizer == "gp_ei[batch=3]"
    assert [len(list(part)) for _, part in itertools.groupby(whole, bool)] == [3] * 6 + [1, 1]
    lines = journal.read_text().splitlines(keepends=True)
    asks = [index for index, line in enumerate(lines) if '"event":"ask"' in line]
    for cut in (asks[7], asks[8] + 2):
        journal.write_text("".join(lines[:cut]))
        assert study(*words, "jobs=1", f"output={tmp_path}") == 0
        assert story() == whole


def test_a_prediction_is_in_the_users_units_and_changes_no_trial():
    def accuracy(p):
        return 900 - 50 * (p["x"] - 0.4) ** 2 - 20 * p["y"]

    tuner, twin = (informed(20, accuracy, direction="maximize") for _ in range(2))
    setting = {"x": 0.5, "y": 0.5}
    band = tuner.predict(setting)
    assert band.low < band.median < band.high
    assert band.median == pytest.approx(accuracy(setting), abs=0.5)
    asked = tuner.ask()
    assert asked.params == twin.ask().params
    assert tuner.predict(asked.params).median == pytest.approx(asked.prediction.median, abs=0.1)


def test_each_modelled_metric_is_predicted():
    def both(p):
        return {"loss": wave(p), "size": 100 * (1 + p["x"])}

    tuner = informed(12, both, goals={"loss": "minimize"}, constraints=["size >= 150"])
    assert tuner.predict({"x": 0.5, "y": 0.5}, "size").median == pytest.approx(150, abs=3)
    with pytest.raises(InputError, match="did you mean size"):
        tuner.predict({"x": 0.5, "y": 0.5}, "sise")


@pytest.mark.parametrize(
    ("count", "optimizer", "message"), [(1, "gp_ei", "two results"), (8, "random", "no model")]
)
def test_without_a_model_there_is_no_prediction(count, optimizer, message):
    with pytest.raises(InputError, match=message):
        informed(count, optimizer=optimizer).predict({"x": 0.5, "y": 0.5})
