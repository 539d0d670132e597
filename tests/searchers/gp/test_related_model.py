"""The GP learns from searches on other tasks, and finds out which to trust."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import bolab
from bolab.cli.main import main
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.related import agreements
from bolab.tune.status import conclusion
from bolab.tune.tuning import tune

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "abcd"}
BEST = np.array([0.15, 0.8, 0.25, 0.9])


def bowl(params, best=BEST):
    return float(sum((params[name] - at) ** 2 for name, at in zip("abcd", best, strict=True)))


def earlier(seed=0, sign=1, best=BEST):
    frame = pd.DataFrame(np.random.default_rng(seed).random((60, 4)), columns=list("abcd"))
    return frame.assign(value=sign * 300 * frame.apply(bowl, axis=1, args=(best,)) - 7)


def searched(count, f=bowl, space=SPACE, batch=1, **keys):
    tuner = bolab.Tuner(space, budget=count, **keys)
    while trials := tuner.ask_batch(batch):
        for trial in trials:
            tuner.tell(trial, f(trial.params))
    assert "fallback" not in set(tuner.trials.origin)
    return tuner


def test_it_starts_from_the_earlier_searches_and_gains_on_them():
    tables = [earlier(seed, best=BEST + 0.03 * seed) for seed in range(3)]
    tuner = searched(7, related=tables)
    assert list(tuner.trials.origin) == ["portfolio", "initial", *["model"] * 5]
    assert tuner.best.value < min(tuner.trials.value[0], searched(7).best.value) / 2


def test_a_misleading_search_costs_one_trial_and_is_set_aside():
    tuner = searched(14, related=earlier(sign=-1))
    assert list(tuner.trials.origin[:6]) == ["portfolio", *["initial"] * 4, "model"]
    assert tuner.best.value < 0.05
    history = searched(8, related=[earlier(), earlier(1), earlier(2, -1)])._search.session.history
    assert [each.correlation > 0 for each in agreements(history)] == [True, True, False]


def test_a_parameter_that_no_search_varied_is_still_searched():
    tuner = searched(14, related=earlier().drop(columns="d"))
    assert tuner.trials.param_d[0] == 0.5 and abs(tuner.best.params["d"] - BEST[3]) < 0.15


def test_results_far_outside_today_s_range_do_no_harm():
    narrow = SPACE | {"a": {"type": "float", "low": 0.15, "high": 0.150001}}
    assert searched(5, space=narrow, related=earlier()).best.value < 0.1


def test_the_quick_posterior_is_that_of_the_single_task_gp():
    session = searched(6, related=[earlier(), earlier(1)])._search.session
    points = torch.from_numpy(np.random.default_rng(0).random((9, 4)))
    with isolated(0):
        model = session.optimizer.searcher.surrogates(session.history)[0].model
        stock, (mean, variance) = model.botorch(False).posterior(points), model.marginals(points)
        assert model.dense.mean_module(points).std() > 0.1
        assert torch.allclose(stock.mean[:, 0], mean)
        assert torch.allclose(stock.variance[:, 0], variance)


@pytest.mark.parametrize("part", ["acquisition=thompson", "acquisition=q_ei", "model=forest"])
def test_it_works_with_other_parts_and_in_batches(part):
    tuner = searched(8, related=earlier(), overrides=[f"optimizer/{part}"], batch=4)
    assert list(tuner.trials.origin[:4]) == ["portfolio", "initial", "portfolio", "portfolio"]
    assert tuner.trials.origin.iloc[-1] == "model" and tuner.trials.value.is_unique


def test_the_first_trial_keeps_a_limit_that_the_earlier_best_breaks():
    def f(params):
        return {"value": bowl(params), "size": params["b"]}

    table = earlier().assign(size=lambda frame: frame.b)
    tuner = searched(8, f, related=table, constraints=["size <= 0.5"])
    assert table.b[table.value.idxmin()] > 0.5
    assert tuner.trials.feasible[0] and tuner.best.value < tuner.trials.value[0]


def test_trials_that_report_are_still_stopped():
    fidelity = {"name": "epoch", "low": 1, "high": 9, "reports": True}
    tuner = bolab.Tuner(SPACE, fidelity=fidelity, budget=4, related=earlier())
    while trial := tuner.ask():
        all(tuner.report(trial, n, bowl(trial.params) + 1 / n, seconds=n) for n in range(1, 10))
    assert tuner.trials.origin[0] == "portfolio" and "stopped" in set(tuner.trials.status)
    full = tuner.trials.query("fidelity == 9")
    assert tuner.trials.param_a[0] in set(full.param_a) and tuner.best.fidelity == 9


def test_a_resumed_search_needs_no_source_and_gives_the_same_trials(tmp_path):
    whole = searched(6, related=earlier()).trials
    searched(3, related=earlier(), directory=tmp_path / "a")
    resumed = searched(6, directory=tmp_path / "a").trials
    assert resumed.filter(like="param_").equals(whole.filter(like="param_"))


def test_the_page_says_which_searches_agreed(tmp_path):
    both = pd.concat([earlier().assign(task="<may>"), earlier(1, -1).assign(task="june")])
    searched(8, related=both, directory=tmp_path / "a")
    assert main(["report", str(tmp_path / "a")]) == 0
    page = (tmp_path / "a/report.html").read_text()
    assert re.search(r"<p>Agreed [^<]*: table 1\[&lt;may&gt;\] \([01]\.\d\d\)\.</p>", page)
    assert re.search(r"<p>Set aside[^<]*: table 1\[june\] \(-[01]\.\d\d\)\.</p>", page)


def test_another_task_s_history_is_not_pooled_with_today_s_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = {"n": {"type": "int", "low": 0, "high": 99}}
    Path("p.yaml").write_text(json.dumps({"command": "sh job.sh {n}", "space": space}))
    Path("job.sh").write_text("echo $((($1 - 10) * ($1 - 10)))")
    tune(["objective=./p.yaml", "optimizer=sobol", "budget=8", "output=may"])
    Path("job.sh").write_text("echo $((90000 + ($1 - 80) * ($1 - 80)))")
    done = tune(["objective=./p.yaml", "budget=9", "history=may", "output=june"])
    assert abs(done.recommended().params["n"] - 80) <= 5
    assert "Set aside, as they did not agree: may[trials 0 to 7]" in " ".join(conclusion(done))
