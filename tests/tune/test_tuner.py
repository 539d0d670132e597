import copy
import json
import math
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

import bolab
from bolab.core.problem import declared_problem
from bolab.core.records import Outcome
from bolab.tune.status import metrics_line

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}


def tuner(space=SPACE, **keys):
    return bolab.Tuner(space, **{"optimizer": "random"} | keys)


def run(search, count=math.inf):
    asked = []
    while len(asked) < count and (trial := search.ask()):
        asked.append(trial.params["x"])
        search.tell(trial, trial.params["x"])
    return asked


def test_budget_best_and_earlier_results():
    search = tuner(direction="maximize", budget=4)
    assert search.best is None
    assert search.trials.empty
    search.add({"x": 0.5}, -1)
    asked = run(search)
    assert len(asked) == 4
    assert (search.best.value, search.best.params) == (max(asked), {"x": max(asked)})
    assert list(search.trials.origin) == ["history", *["random"] * 4]


def test_a_small_space_runs_out():
    assert sorted(run(tuner({"x": {"type": "int", "low": 1, "high": 3}}))) == [1, 2, 3]


def test_values_ids_and_corrections():
    search = tuner()
    for value in (None, math.nan, -math.inf, np.float32(2)):
        search.tell(search.ask().id, value)
    assert list(search.trials.status) == ["failed"] * 3 + ["ok"]
    search.tell(3, 20)
    assert search.best.value == 20
    waiting = search.ask()
    for trial, value in [(waiting, "0.5"), (waiting, np.zeros(2)), (99, 1), (None, 1)]:
        with pytest.raises(ValueError, match=r"one number|no trial 99|from ask"):
            search.tell(trial, value)
    assert search.pending == [waiting]


def test_the_caller_may_change_what_it_is_given():
    search = tuner({"x": {"type": "categorical", "choices": [[1, 2]]}})
    trial = search.ask()
    trial.params.pop("x").append(3)
    search.tell(trial, 1)
    search.best.params["x"].clear()
    assert search.best.params == {"x": [1, 2]}


def test_evaluation_time_runs_from_ask_to_tell_across_processes(tmp_path):
    trial = tuner(directory=tmp_path).ask()
    time.sleep(0.05)
    later = tuner(directory=tmp_path)
    later.tell(trial, 1)
    seconds = later.trials.eval_seconds[0]
    later.tell(trial, 2)
    assert later.trials.eval_seconds[0] == seconds >= 0.05


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimizer": "randon"}, "did you mean random"),
        ({"overrides": ["optimizer.straem=1"]}, "stream"),
        ({"overrides": "optimizer.stream=1"}, "a list"),
        ({"space": {"x": {"type": "float", "low": 0, "high": 1, "log": True}}}, "space.x"),
        ({"budget": 0}, "budget"),
        ({"seed": -1}, "seed"),
        ({"direction": "max"}, "direction"),
        ({"optimizer": "successive_halving"}, "fidelity"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        tuner(directory=tmp_path / "search", **keys)
    assert not (tmp_path / "search").exists()


def test_a_directory_resumes_with_its_own_settings(tmp_path):
    first = run(tuner(seed=3, budget=7, directory=tmp_path), 3)
    assert first + run(bolab.Tuner(SPACE, directory=tmp_path)) == run(tuner(seed=3, budget=7))
    assert list(bolab.load(tmp_path).runs.status) == ["ok"]


@pytest.mark.parametrize(
    ("keys", "difference"),
    [
        ({"space": {"x": SPACE["x"] | {"high": 2}}}, "space.x.high was 1.0 and is now 2.0"),
        ({"space": SPACE | {"y": SPACE["x"]}}, "space.y was added"),
        ({"direction": "maximize"}, "direction was"),
        ({"fidelity": {"name": "n", "low": 1, "high": 9}}, "fidelity was null"),
        ({"optimizer": "sobol"}, "optimizer.searcher"),
        ({"seed": 1}, "seed was 0"),
    ],
)
def test_a_directory_refuses_another_search(tmp_path, keys, difference):
    run(tuner(directory=tmp_path), 1)
    with pytest.raises(ValueError, match=f"{difference}.*history="):
        tuner(directory=tmp_path, **keys)


def test_a_smaller_budget_hides_no_trial(tmp_path):
    run(tuner(directory=tmp_path), 5)
    assert tuner(directory=tmp_path, budget=2).ask() is None
    assert len(bolab.load(tmp_path).trials) == 5


def test_threads_and_tuners_share_a_directory(tmp_path):
    pair = [tuner(directory=tmp_path, budget=40) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        asked = [x for part in pool.map(run, pair * 2) for x in part]
    assert len(set(asked)) == len(asked) == 40
    lines = (tmp_path / "journal/search.jsonl").read_text().splitlines()
    told = [r["trial"]["id"] for r in map(json.loads, lines) if r["event"] == "tell"]
    assert sorted(told) == list(range(40))
    assert pair[0].best == pair[1].best


def test_earlier_results_at_a_lower_fidelity():
    search = tuner(fidelity={"name": "n", "low": 1, "high": 9})
    search.add({"x": 0.1}, 5)
    search.add({"x": 0.2}, 0, fidelity=3)
    assert (search.best.value, search.best.fidelity) == (5, 9)
    with pytest.raises(ValueError, match="1 to 9"):
        search.add({"x": 0.3}, 0, fidelity=10)


def test_the_gp_leaves_threads_and_generators_alone():
    import torch

    def state():
        numpy_state = np.random.get_state()
        generators = random.getstate(), numpy_state[1].tobytes(), numpy_state[2]
        return torch.get_num_threads(), torch.get_rng_state().tolist(), generators

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        before = state()
        search = bolab.Tuner(SPACE)
        run(search, 8)
        assert state() == before
    finally:
        torch.set_num_threads(threads)
    assert "model" in set(search.trials.origin)


def test_the_model_recommends_on_a_noisy_problem():
    search = bolab.Tuner(SPACE, noisy=True)
    run(search, 8)
    assert search.recommended.params["x"] < 0.2


def tell_all(search, values):
    """How many of ``values`` the search had a trial for."""
    return sum(search.tell(trial, value) is None for value in values if (trial := search.ask()))


@pytest.mark.parametrize(
    ("keys", "values", "count"),
    [
        ({"stop_at": 2}, [5, None, 2, 1], 3),
        ({"stop_at": 2, "direction": "maximize"}, [1, 3, 4], 2),
        ({"patience": 2}, [5, 6, 4, 4, None, 1], 5),
        ({"patience": 2}, [None] * 4, 2),
        (
            {"patience": 1, "goals": {"a": "minimize", "b": "minimize"}},
            [{"a": a, "b": b} for a, b in [(1, 5), (2, 4), (2, 4), (0, 0)]],
            3,
        ),
        (
            {"stop_at": 2, "goals": {"a": "minimize"}, "constraints": ["b <= 1"]},
            [{"a": a, "b": b} for a, b in [(1, 5), (2, 1), (0, 0)]],
            2,
        ),
    ],
)
def test_stopping_rules(tmp_path, keys, values, count):
    assert tell_all(tuner(directory=tmp_path, **keys), values) == count
    assert bolab.load(tmp_path).runs.stop_reason[0] == next(iter(keys))


def test_declared_seconds_count_toward_max_time():
    search = tuner(max_time="1h")
    while trial := search.ask():
        search.tell(trial, 1, seconds=1000)
    assert list(search.trials.eval_seconds) == [1000] * 4


@pytest.mark.parametrize("optimizer", ["gp_ei", "gp_halving", "hyperband", "asha", "optuna_tpe"])
def test_enqueue_withdraw_and_retry_outlast_the_process(tmp_path, optimizer):
    def opened():
        fidelity = {"name": "n", "low": 1, "high": 3}
        return tuner(optimizer=optimizer, fidelity=fidelity, budget=6, directory=tmp_path)

    opened().enqueue({"x": 0.125})
    mine, unwanted, unlucky = (opened().ask() for _ in range(3))
    assert (mine.params, mine.fidelity, mine.origin) == ({"x": 0.125}, 3, "enqueued")
    search = opened()
    search.tell(mine, 0.125)
    search.withdraw(unwanted)
    search.tell(unlucky, None)
    assert search.retry(unlucky) == unlucky
    assert opened().pending == [unlucky]
    search.tell(unlucky, 0.5)
    for call in (search.withdraw, search.retry):
        with pytest.raises(ValueError, match="cannot be"):
            call(mine)
    run(opened())
    trials = bolab.load(tmp_path).trials
    assert unwanted.id not in set(trials.trial)
    assert set(trials.status) == {"ok"}
    assert 5 <= trials.cost.sum() <= 6 + 1e-9


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_alone_as_the_original_does(tmp_path, copied):
    search = bolab.Tuner(SPACE)
    run(search, 7)
    assert run(copied(search), 2) == run(search, 2)
    assert len(search.trials) == 9
    shared = tuner(directory=tmp_path)
    assert [copied(shared).ask()] == shared.pending


def test_the_recommendation_is_always_the_answer_and_is_in_best_yaml(tmp_path, monkeypatch):
    from bolab.optimizers.full_budget import FullBudget

    plain, noisy = tuner(), tuner(noisy=True, directory=tmp_path)
    monkeypatch.setattr(FullBudget, "recommend", lambda self, history: history.trials[0])
    for search in (plain, noisy):
        assert search.recommended is None
        tell_all(search, [3, 1])
    assert (plain.recommended.value, noisy.recommended.value, noisy.best.value) == (1, 3, 1)
    assert yaml.safe_load((tmp_path / "best.yaml").read_text()) == noisy.recommended.params
    assert "Recommended value: 3, in trial 0" in repr(noisy)


def test_history_and_the_display(tmp_path):
    (tmp_path / "runs.csv").write_text("x,value\n<b>,3\n")
    space = {"x": {"type": "categorical", "choices": ["<b>", "c"]}}
    search = tuner(space, history=tmp_path / "runs.csv", budget=4)
    assert "1 earlier result; 0 of 4 spent\nBest value: 3" in repr(search)
    assert "<td>&lt;b&gt;</td>" in search._repr_html_()
    assert "<b>" not in search._repr_html_()


def test_the_display_gives_the_nearest_miss_and_then_the_front():
    search = tuner(goals={"a": "minimize", "b": "maximize"}, constraints=["c <= 1"])
    tell_all(search, [{"a": 0, "b": 9, "c": 5}, {"a": 1, "b": 1, "c": 2}])
    assert "nearest miss breaks c <= 1:\ntrial 1 gave a 1, b 1, c 2" in repr(search)
    tell_all(search, [{"a": a, "b": b, "c": 0} for a, b in [(2, 2), (3, 1), (4, 4)]])
    assert [line.split()[1] for line in repr(search).splitlines()[2:]] == ["2", "4"]


def test_history_keeps_a_trial_that_was_stopped_before_its_limited_metric(tmp_path):
    problem = {
        "space": {"x": {"type": "float", "low": 0, "high": 1}},
        "fidelity": {"name": "epoch", "low": 1, "high": 9, "reports": True},
        "goals": {"loss": "minimize"},
        "constraints": ["size <= 5"],
    }
    first = bolab.Tuner(**problem, budget=3, directory=tmp_path / "a")
    while trial := first.ask():
        loss = trial.params["x"]
        if all(first.report(trial, epoch, {"loss": loss + 1 / epoch}) for epoch in range(1, 9)):
            first.tell(trial, {"loss": loss, "size": 1})
    stopped = first.trials.query("status == 'stopped'").iloc[0]
    assert (
        metrics_line(declared_problem(**problem), Outcome(stopped.value))
        == f"loss {stopped.value:.6g}"
    )
    second = bolab.Tuner(**problem, history=tmp_path / "a")
    columns = ["status", "fidelity", "value"]
    assert second.trials[columns].values.tolist() == first.trials[columns].values.tolist()
    assert second.recommended.value == first.recommended.value
    assert second.ask()


def test_many_unusable_rows_hide_no_other_note(tmp_path, capsys):
    (tmp_path / "h.csv").write_text("x,value\n" + "0.5,\n" * 30 + "7,1\n")
    tuner(history=tmp_path / "h.csv")
    notes = capsys.readouterr().err
    assert "10 more left out" in notes and "1 outside today's space" in notes


def test_a_pending_trial_is_taken_over_from_a_history_only_once(tmp_path):
    tuner(directory=tmp_path / "old").ask_batch(2)
    keys = {"history": tmp_path / "old", "directory": tmp_path / "new"}
    search = tuner(**keys)
    search.withdraw(0)
    search.tell(1, 3.0, params={"x": 0.5})
    assert tuner(**keys).pending == []


@pytest.mark.parametrize("level", [math.nan, 0, 2.5, "3"])
def test_a_fidelity_that_cannot_be_run_is_named(level):
    with pytest.raises(ValueError, match=r"is not a value of n \(1 to 9\)"):
        tuner(fidelity={"name": "n", "low": 1, "high": 9}).add({"x": 0.3}, 0, fidelity=level)
