"""Users' optimisers that keep state, with ``suggest`` or with ``ask`` and ``tell``."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest

import bolab
from bolab.core.errors import InputError

METHODS = """
import numpy as np
from bolab.core.problem import declared_problem
from bolab.core.records import Score, Suggestion


class Bowl:
    problem = declared_problem({name: {"type": "float", "low": 0, "high": 1} for name in "xy"})

    def evaluate(self, trial):
        return self.score(trial.params).quality

    def score(self, params):
        return Score((params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2)


class Climb:
    def __init__(self, dim, seed):
        self.rng, self.best, self.loss = np.random.default_rng(seed), np.full(dim, 0.5), np.inf
        self.step, self.told = 0.3, []

    def ask(self):
        return self.rng.normal(self.best, self.step)

    def tell(self, x, loss):
        self.told.append((list(x), loss))
        self.step *= 1.5 if loss < self.loss else 0.9
        if loss < self.loss:
            self.best, self.loss = x, loss


class Globally(Climb):
    def ask(self):
        return np.random.normal(self.best, self.step).tolist()

    def tell(self, x, loss):
        super().tell(x, loss + np.random.rand())


class Unseeded(Climb):
    def __init__(self, dim):
        super().__init__(dim, None)


class Line(Climb):
    def __init__(self, dim, budget):
        super().__init__(dim, 0)
        self.points = [[place / budget] * dim for place in range(budget)]

    def ask(self):
        return self.points.pop(0)


class Short(Climb):
    def ask(self):
        return [0.5]


class Walk:
    def __init__(self, problem, seed):
        self.space, self.rng, self.reports = problem.space, np.random.default_rng(seed), 0

    def propose(self, history, fidelity):
        return Suggestion(self.space.decode(self.rng.random(self.space.dim)), fidelity, "walk")

    def suggest(self, history):
        return self.propose(history, None)

    def should_stop(self, history, report):
        self.reports += 1
        return self.reports % 37 == 0


class Modelled(Walk):
    def suggest(self, history):
        origin = "initial" if len(history.results) < 3 else "kriging"
        return Suggestion(super().suggest(history).params, origin=origin)
"""
SQUARE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}


@pytest.fixture(autouse=True)
def methods(project):
    Path("methods.py").write_text(METHODS)
    Path("rough.yaml").write_text(
        "_target_: bolab.objectives.distorted.Distorted\nbenchmark: methods.py:Bowl\n"
        "fidelity: {name: epochs, low: 1, high: 9}\n"
    )
    Path("mine/optimizer/searcher").mkdir(parents=True)
    for name in ("Climb", "Globally", "Unseeded", "Line", "Short", "Walk", "Modelled"):
        Path(f"mine/optimizer/{name.lower()}.yaml").write_text(f"_target_: methods.py:{name}")
    Path("mine/optimizer/searcher/walk.yaml").write_text("_target_: methods.py:Walk")
    yield
    sys.modules.pop("methods", None)


@pytest.fixture
def run(study):
    def results(line, output="out"):
        fixed = ["--config-dir=mine", "objective=./rough.yaml", "seeds=1", "jobs=1", "run_on=false"]
        assert study(*fixed, *line.split(), f"output={output}") == 0
        return bolab.load(output)

    return results


@pytest.mark.parametrize(
    "line",
    [
        "optimizer=climb,globally,walk",
        "optimizer=climb,walk shared_design=4",
        "optimizer=asha optimizer/searcher=walk",
        "optimizer=walk,globally objective.fidelity.reports=true",
    ],
)
def test_a_larger_budget_gives_the_trials_of_a_fresh_run(line, run):
    run(f"{line} budget=15")
    longer, fresh = (run(f"{line} budget=25", output).trials for output in ("out", "fresh"))
    columns = ["optimizer", "fidelity", "value", *fresh.filter(like="param_")]
    assert longer[columns].equals(fresh[columns]) and longer["total_cost"].max() > 24


def test_an_optimiser_that_does_not_repeat_itself_is_not_resumed(run, study, capsys):
    run("optimizer=unseeded budget=5")
    line = "--config-dir=mine objective=./rough.yaml optimizer=unseeded seeds=1 budget=8 output=out"
    assert study(*line.split()) == 1
    assert "does not give trial 0" in capsys.readouterr().err


def test_a_method_that_names_the_budget_gets_a_whole_number(run):
    trials = run("optimizer=line budget=5").trials
    assert np.diff(trials.filter(like="param_"), axis=0) == pytest.approx(0.2)


@pytest.mark.parametrize("start", ["shared_design=0", "shared_design=4"])
def test_a_shared_design_does_not_turn_a_model_into_a_baseline(start, run):
    results = run(f"optimizer=modelled,walk,climb budget=8 {start}")
    pairs = results.break_even[["optimizer", "baseline"]].to_numpy().tolist()
    assert sorted(pairs) == [["climb", "walk"], ["modelled", "walk"]]


def tuner(name, **keys):
    return bolab.Tuner(SQUARE, optimizer=name, overrides=["--config-dir=mine"], seed=3, **keys)


def test_a_method_runs_as_in_its_own_loop_though_each_trial_opens_the_folder_anew():
    def height(x, y):
        return -((x - 0.3) ** 2) - (y - 0.6) ** 2

    ours = []
    for _ in range(12):
        search = tuner("climb", direction="maximize", directory="search")
        trial = search.ask()
        search.tell(trial, height(**trial.params))
        ours.append(list(trial.params.values()))
    method, theirs = sys.modules["methods"].Climb(2, 3), []
    while len(theirs) < 12:
        point = (x := method.ask()).clip(0, 1).tolist()
        method.tell(x, -height(*point))
        theirs += [point] * (point not in theirs)  # a repeat is answered for free
    np.testing.assert_allclose(ours, theirs)


def test_a_method_is_told_of_failures_and_of_earlier_results():
    search = tuner("climb")
    search.tell(search.ask(), None)
    search.add({"x": 0.25, "y": 0.5}, 7.0)
    search.tell(search.ask(), None)
    search.ask()
    points, losses = zip(*search._search.session.optimizer._adapter._peer._method.told, strict=True)
    assert points[1] == [0.25, 0.5] and losses == (math.inf, 7, math.nextafter(7, 8))


def test_a_point_of_the_wrong_length_is_named():
    with pytest.raises(InputError, match=r"Short.ask\(\) must return .* 2 numbers.*\[0.5\]"):
        tuner("short").ask()
