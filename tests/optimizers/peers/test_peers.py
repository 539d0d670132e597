import logging
import math
import random
import sys

import numpy as np
import pytest

from bolab.core.errors import InputError, UnsupportedError
from bolab.core.records import Outcome
from bolab.runtime.session import Session

PACKAGES = {
    "optuna_tpe": "optuna",
    "optuna_gp": "optuna",
    "optuna_hyperband": "optuna",
    "ax": "ax",
    "smac": "smac",
    "smac_mf": "smac",
    "dehb": "dehb",
}
STOPPING = ["optuna_hyperband", "smac_mf", "dehb"]
AWKWARD = {
    "x": {"type": "float", "low": 1e-5, "high": 0.1, "log": True},
    "tree depth (m)": {"type": "ordinal", "choices": [None, 3, 8]},
    "kind": {"type": "categorical", "choices": ["sqrt", 0.5, [1, 2]]},
    "n": {"type": "int", "low": 1, "high": 1000, "log": True, "when": {"kind": ["sqrt", 0.5]}},
    "m": {"type": "float", "low": 0, "high": 1, "when": {"kind": ["sqrt"]}},
    "fixed": {"type": "int", "low": 7, "high": 7},
}
SWITCHES = {name: {"type": "categorical", "choices": [False, True]} for name in "ab"}


@pytest.fixture(params=PACKAGES)
def peer(request):
    pytest.importorskip(PACKAGES[request.param])
    return request.param


def awkward(params, fidelity):
    return math.nan if params["tree depth (m)"] == 8 else params["x"] + params.get("m", 0)


def test_a_peer_takes_an_awkward_space_resumes_and_leaves_nothing(
    peer, search_with, tmp_path, monkeypatch, capfd, caplog
):
    import torch

    monkeypatch.chdir(tmp_path)
    earlier = [({"x": 0.01, "tree depth (m)": None, "kind": [1, 2]}, 0.01, None)]
    budget = {"ax": 6, "optuna_gp": 15, "smac": 5, "smac_mf": 5}.get(peer, 8)
    search = search_with(peer, budget, AWKWARD, awkward, (1, 9, True), earlier=earlier, workers=2)
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    trials = search.trials()

    assert states == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    assert {trial.origin for trial in trials} == {"peer"}
    assert all(repr(search.problem.space.check(t.params)) == repr(t.params) for t in trials)
    assert len({(trial.key, trial.fidelity) for trial in trials}) == len(trials)
    assert budget - 1 < sum(trial.cost for trial in trials) <= budget + 1e-9
    assert ({trial.fidelity for trial in trials} == {1, 3, 9}) == (peer in STOPPING)
    search.assert_resumes(cuts=[2 * len(trials) - 3])
    assert (list(tmp_path.iterdir()), capfd.readouterr(), caplog.text) == ([], ("", ""), "")
    assert logging.root.manager.disable == logging.NOTSET


def test_a_peer_tries_each_of_four_settings_once(peer, search_with):
    session = search_with(peer, 20, SWITCHES, lambda p, f: p["a"] + 2 * p["b"], (1, 3)).run()
    places = [(trial.key, trial.fidelity) for trial in session.history.trials.values()]
    assert len(set(places)) == len(places)
    assert sum(fidelity == 3 for _, fidelity in places) == 4
    assert session.run.ending.reason == "exhausted"


@pytest.mark.parametrize("peer", ["optuna_tpe", "optuna_hyperband", "dehb"], indirect=True)
def test_a_peer_keeps_to_the_rows_of_a_table(peer, search_with):
    rows = [{"x": x / 10, "y": x * x / 100} for x in range(11)]
    search = search_with(peer, 30, fidelity=(1, 9), rows=rows)
    trials = search.trials()
    assert sorted(t.params["x"] for t in trials if t.fidelity == 9) == [row["x"] for row in rows]
    assert all(trial.params in rows for trial in trials)
    search.assert_resumes(cuts=range(1, 40, 7))


@pytest.mark.parametrize("peer", STOPPING, indirect=True)
def test_a_peer_that_stops_early_needs_a_fidelity(peer, search_with):
    with pytest.raises(UnsupportedError, match="needs a fidelity"):
        search_with(peer, 3).run()


@pytest.mark.parametrize("peer", STOPPING, indirect=True)
def test_failures_are_not_promoted_and_do_not_stop_a_peer(peer, search_with):
    trials = search_with(peer, 4, function=lambda p, f: None, fidelity=(1, 9)).trials()
    assert len({trial.key for trial in trials}) == len(trials) > 9
    assert {trial.origin for trial in trials} == {"peer"}


@pytest.mark.parametrize("sampler", ["TPESampler", "GPSampler"])
def test_optuna_suggests_what_it_does_when_driven_directly(sampler, search_with):
    optuna = pytest.importorskip("optuna")
    overrides = (f"optimizer.sampler._target_=optuna.samplers.{sampler}",)
    search = search_with("optuna_tpe", 12, direction="maximize", seed=4, overrides=overrides)
    search.function = lambda params, fidelity: (
        -((params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2)
    )
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=4))
    study.optimize(
        lambda t: -search.function({n: t.suggest_float(n, 0, 1) for n in "xy"}, None), 12
    )
    assert [trial.params for trial in search.trials()] == [trial.params for trial in study.trials]


def test_optuna_is_charged_the_epochs_that_its_own_pruning_loop_trains(search_with):
    optuna = pytest.importorskip("optuna")
    search = search_with("optuna_hyperband", 12, fidelity=(1, 30, True))
    ours = {}
    for trial in search.trials():
        ours[trial.key] = ours.get(trial.key, 0) + trial.cost * 30

    def train(trial):
        loss = search.function({name: trial.suggest_float(name, 0, 1) for name in "xy"}, None)
        for epoch in range(1, 31):
            trial.report(loss, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruner, sampler = optuna.pruners.HyperbandPruner(1, 30), optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(study_name="0", sampler=sampler, pruner=pruner)
    study.optimize(train, len(ours) - 1)
    assert list(ours.values())[:-1] == pytest.approx([trial.last_step for trial in study.trials])


@pytest.mark.filterwarnings("ignore:PartialFixedSampler")
def test_a_peer_that_only_repeats_itself_gets_marked_fallbacks(search_with):
    optuna = pytest.importorskip("optuna")
    search = search_with("optuna_tpe", 4)
    search.header.optimizer["sampler"] = {
        "_target_": "optuna.samplers.PartialFixedSampler",
        "fixed_params": {"x000": 0.5, "x001": 0.5},
        "base_sampler": optuna.samplers.RandomSampler(),
    }
    trials = search.trials()
    assert [trial.origin for trial in trials] == ["peer", "fallback", "fallback", "fallback"]
    assert len({trial.key for trial in trials}) == 4


def test_a_corrected_value_does_not_derail_a_peer(search_with):
    pytest.importorskip("optuna")
    search = search_with("optuna_tpe", 14)
    session = Session(search.header)
    for step in range(20):
        trial = session.ask()
        session.tell(trial.id, Outcome(search.evaluate(trial)))
        if step == 14:
            session.tell(0, Outcome(-100))
    assert len({trial.key for trial in session.history.trials.values()}) == 20
    assert {trial.origin for trial in session.history.trials.values()} == {"peer"}


@pytest.mark.parametrize("peer", ["optuna_tpe", "ax", "smac", "dehb"])
def test_a_missing_peer_gives_its_install_line(peer, search_with, monkeypatch):
    extra = PACKAGES[peer]
    monkeypatch.delitem(sys.modules, f"bolab.optimizers.peers.{extra}", raising=False)
    for module in [extra, *(name for name in sys.modules if name.startswith(f"{extra}."))]:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'pip install ".\[{extra}\]"'):
        search_with(peer, 3, fidelity=(1, 9)).run()
