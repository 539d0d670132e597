import gc
import logging
import math
import random
import sys
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from bolab.core.errors import InputError, UnsupportedError
from bolab.core.problem import declared_problem
from bolab.core.records import SHARED, Outcome
from bolab.optimizers.peers.adapter import Failures, Feedback
from bolab.runtime.session import Session
from bolab.store.run import Enqueued

PACKAGES = {
    "optuna_tpe": "optuna",
    "optuna_gp": "optuna",
    "optuna_hyperband": "optuna",
    "ax": "ax",
    "smac": "smac",
    "smac_gp": "smac",
    "smac_mf": "smac",
    "dehb": "dehb",
    "blend_search": "flaml",
}
#: These search ordered ranges only.
NUMERIC = {"cobyqa": "cobyqa", "cma_es": "cma"}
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
    pytest.importorskip((PACKAGES | NUMERIC).get(request.param, request.param))
    return request.param


def awkward(params, fidelity):
    return math.nan if params["tree depth (m)"] == 8 else params["x"] + params.get("m", 0)


def test_a_peer_takes_an_awkward_space_resumes_and_leaves_nothing(
    peer, search_with, tmp_path, monkeypatch, capfd, caplog
):
    import torch

    monkeypatch.chdir(tmp_path)
    earlier = [({"x": 0.01, "tree depth (m)": None, "kind": [1, 2]}, 0.01, None)]
    budget = {"ax": 6, "optuna_gp": 15, "smac": 5, "smac_gp": 4, "smac_mf": 5}.get(peer, 8)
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
    search.assert_resumes()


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


@pytest.mark.parametrize("peer", NUMERIC, indirect=True)
@pytest.mark.parametrize("workers", [1, 4])
def test_a_numeric_peer_converges_past_failures_and_resumes(peer, workers, search_with, capfd):
    def walled(params, fidelity):
        return None if params["x"] > 0.45 else (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2

    state = np.random.get_state()[1].tolist()
    search = search_with(peer, 120, function=walled, workers=workers)
    history = search.run().history
    assert len(history.results) == 120 and history.best.value < 1e-3
    assert {trial.origin for trial in history.trials.values()} == {"peer"}
    search.assert_resumes(cuts=[170])
    assert (np.random.get_state()[1].tolist(), capfd.readouterr()) == (state, ("", ""))


@pytest.mark.parametrize("peer", [*NUMERIC, "pybads"], indirect=True)
def test_a_numeric_peer_rounds_integers_and_refuses_categoricals(peer, search_with):
    space = {"n": {"type": "int", "low": 1, "high": 9}}
    trials = search_with(peer, 20, space, lambda p, f: (p["n"] - 3) ** 2).trials()
    assert sorted(trial.params["n"] for trial in trials) == list(range(1, 10))
    with pytest.raises(UnsupportedError, match="ordered ranges"):
        search_with(peer, 3, AWKWARD, awkward).run()


@pytest.mark.parametrize("peer", [*NUMERIC, "pybads", "blend_search"], indirect=True)
def test_a_peer_starts_from_a_shared_design_however_many_workers_there_are(peer, search_with):
    def story(workers):
        search = search_with(peer, 3, workers=workers)
        design = [Enqueued({"x": x, "y": 0.9}, SHARED) for x in (0.9, 0.1)]
        return [trial.params for trial in search.run(design).history.trials.values()]

    assert story(4) == story(1)


def test_cobyqa_takes_scipys_steps_without_blocking_it_or_leaving_a_thread(search_with):
    pytest.importorskip("cobyqa")
    from scipy.optimize import minimize

    gc.collect()
    before, search, theirs = set(threading.enumerate()), search_with("cobyqa", 8), []
    session = search.run()  # its solver is now waiting in mid-solve

    def loss(point):
        theirs.append(point.tolist())
        return search.function(dict(zip("xy", point, strict=True)), None)

    options = {"initial_tr_radius": search.header.optimizer["radius"]}
    minimize(loss, [0.5, 0.5], method="COBYQA", bounds=[(0, 1)] * 2, options=options)
    ours = [list(trial.params.values()) for trial in session.history.trials.values()]
    np.testing.assert_allclose(ours[:7], theirs[:7], atol=1e-9)
    [solver] = set(threading.enumerate()) - before
    del session
    gc.collect()
    solver.join(60)
    assert not solver.is_alive()


@pytest.mark.parametrize("earlier", [0, 3])
def test_pybads_takes_the_steps_of_its_own_loop_and_resumes(earlier, search_with, capfd):
    pybads = pytest.importorskip("pybads")
    points = np.array([[0.9, 0.1], [0.25, 0.75], [0.1, 0.2]])[:earlier]
    losses, theirs = np.array([rugged(*point) for point in points]), []
    rows = [(dict(zip("xy", x, strict=True)), y, None) for x, y in zip(points, losses, strict=True)]
    search = search_with("pybads", 20, function=lambda p, f: rugged(**p), earlier=rows)
    ours = [list(trial.params.values()) for trial in search.trials()]
    search.assert_resumes(cuts=[31])
    assert capfd.readouterr() == ("", "")

    def loss(point):
        theirs.append(point.tolist())
        return rugged(*point)

    rng = np.random.default_rng(0)
    rng.random(2)  # where a restart would begin
    options = {"max_fun_evals": 20, "uncertainty_handling": False, "display": "off"}
    options["random_seed"] = int(rng.integers(2**32))
    start, known = (points[losses.argmin()], (points, losses)) if earlier else ([0.5, 0.5], None)
    pybads.BADS(
        loss, np.array(start), 0, 1, 0, 1, options=options, precomputed_evaluations=known
    ).optimize()
    new = [point for point in theirs if point not in points.tolist()]
    assert len(new) >= 18
    np.testing.assert_allclose(ours[: len(new)], new)


def test_smacs_gp_suggests_what_it_does_when_driven_directly(search_with, tmp_path):
    smac = pytest.importorskip("smac")
    from ConfigSpace import ConfigurationSpace

    from bolab.optimizers.peers.smac import _order_local_search

    space, theirs = ConfigurationSpace({"x000": (0.0, 1.0), "x001": (0.0, 1.0)}, seed=0), []
    scenario = smac.Scenario(space, output_directory=tmp_path, deterministic=True, n_trials=4)
    facade = smac.BlackBoxFacade(scenario, logging_level=False)
    _order_local_search(facade._acquisition_maximizer._local_search)  # or it would not repeat
    for _ in range(4):  # the first is its design
        info = facade.ask()
        theirs.append(list(info.config.values()))
        facade.tell(info, smac.runhistory.TrialValue(rugged(*theirs[-1])))
    trials = search_with("smac_gp", 4, function=lambda p, f: rugged(**p)).trials()
    np.testing.assert_allclose([list(t.params.values()) for t in trials], theirs)


def rugged(x, y):
    return math.sin(20 * x) + math.cos(17 * y)


def blended(search_with, seconds, declared, budget=60, **keys):
    def timed(params, fidelity):
        return Outcome(rugged(**params), seconds=seconds(params["x"]), declared=declared)

    trials = search_with("blend_search", budget, function=timed, **keys).trials()
    assert {trial.origin for trial in trials} == {"peer"}
    return [tuple(trial.params.values()) for trial in trials]


def test_blend_search_is_steered_by_declared_times_alone(search_with):
    pytest.importorskip("flaml")
    story = partial(blended, search_with, max_time=1e6)
    rising, falling = (lambda x: 1000**x), (lambda x: 1000 ** (1 - x))
    assert story(rising, False) == story(falling, False)
    assert story(rising, True) != story(falling, True)
    assert len(story(lambda x: 1e-3, False, max_time=50)) == 60  # a trial is not a second


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("max_time", [None, 4000])
def test_blend_search_suggests_what_it_does_under_tune_run(seed, max_time, search_with):
    flaml = pytest.importorskip("flaml")
    space, theirs = {name: flaml.tune.uniform(0, 1) for name in ("x000", "x001")}, []

    def evaluate(config):
        theirs.append((config["x000"], config["x001"]))
        return {"loss": rugged(*theirs[-1]), "seconds": 50 + 100 * config["x000"]}

    budget = None if max_time else 40
    ours = blended(search_with, lambda x: 50 + 100 * x, True, budget, seed=seed, max_time=max_time)
    costs = {"cost_attr": "seconds", "cost_budget": max_time} if max_time else {}
    search = flaml.BlendSearch(metric="loss", mode="min", space=space, seed=seed, **costs)
    flaml.tune.run(evaluate, search_alg=search, num_samples=len(ours), verbose=0)
    assert ours == theirs


def test_cma_es_handles_integers_as_pycma_does(search_with):
    cma = pytest.importorskip("cma")
    space = {"n": {"type": "int", "low": 0, "high": 9}, "x": {"type": "float", "low": 0, "high": 1}}
    search = search_with("cma_es", 40, space, lambda p, f: (p["n"] - 7) ** 2 + p["x"], noisy=True)
    rng, theirs = np.random.default_rng(0), []
    options = {"integer_variables": [0], "bounds": [[-0.5, 0], [9.5, 1]], "CMA_stds": [10, 1]}
    options |= {"seed": np.nan, "randn": lambda *shape: rng.standard_normal(shape), "verbose": -9}
    strategy = cma.CMAEvolutionStrategy([4.5, 0.5], 0.25, options)
    rng.random(2)  # where a restart would begin
    while len(theirs) < 40:
        points = strategy.ask()
        theirs += [point.tolist() for point in points]
        strategy.tell(points, [(n - 7) ** 2 + x for n, x in points])
    np.testing.assert_allclose([list(t.params.values()) for t in search.trials()], theirs[:40])
    search.assert_resumes(cuts=[61])


@pytest.mark.parametrize(
    ("overrides", "generations"), [((), 5), (("optimizer.sampler.population_size=25",), 2)]
)
def test_nsga2_breeds_within_its_budget(overrides, generations, search_with):
    pytest.importorskip("optuna")
    study = (
        search_with("optuna_nsga2", 50, noisy=True, overrides=overrides).run().optimizer._peer.study
    )
    assert len({t.system_attrs["NSGAIISampler:generation"] for t in study.trials}) == generations


@pytest.mark.parametrize("peer", ["optuna_gp", "optuna_tpe"], indirect=True)
def test_optuna_learns_to_avoid_a_failing_region(peer, search_with):
    def cliff(params, fidelity):
        return None if params["x"] > 0.6 else params["y"] - 0.1 * params["x"]

    trials = search_with(peer, 22, function=cliff).trials()
    assert sum(trial.params["x"] > 0.6 for trial in trials[10:]) <= 5


def test_a_failure_stands_at_the_worst_result_and_follows_it():
    def told(handle, loss):
        return [(h, f.loss) for h, f in failures.note(handle, Feedback((loss,), (), 1.0))]

    failures = Failures()
    assert told("a", math.inf) == []
    assert told("b", 2.0) == [("b", 2.0), ("a", 2.0)]
    assert told("c", 1.0) == [("c", 1.0)]
    assert told("d", math.inf) == [("d", 2.0)]
    assert told("e", 3.0) == [("e", 3.0), ("a", 3.0), ("d", 3.0)]


def test_ax_abandons_a_first_failure_and_then_models_it_as_the_worst(search_with):
    pytest.importorskip("ax")
    values = iter([None, 1.0, None, 5.0, 2.0])
    session = search_with("ax", 5, function=lambda p, f: next(values)).run()
    session.optimizer.restore(session.history)
    table = session.optimizer._peer._client.summarize()
    assert table["trial_status"].tolist() == ["ABANDONED"] + ["COMPLETED"] * 5
    assert table["loss0"].tolist()[1:] == [1, 5, 5, 5, 2]


@pytest.mark.parametrize("error", [KeyError, np.linalg.LinAlgError])
def test_only_numerical_trouble_in_a_peer_falls_back(error, search_with, monkeypatch):
    optuna = pytest.importorskip("optuna")

    def broken(*args):
        raise error("broken")

    monkeypatch.setattr(optuna.samplers.TPESampler, "sample_independent", broken)
    if error is KeyError:
        with pytest.raises(KeyError, match="broken"):
            search_with("optuna_tpe", 1).run()
    else:
        [trial] = search_with("optuna_tpe", 1).trials()
        assert (trial.origin, trial.state) == ("fallback", {"error": "LinAlgError: broken"})


STEPPED = {
    "x": {"type": "float", "low": 0.1, "high": 1, "step": 0.1},
    "y": {"type": "float", "low": 0, "high": 1},
}


@pytest.fixture
def declared(search_with):
    def search(peer, budget, function, **keys):
        found = search_with(peer, budget, function=function)
        found.problem = declared_problem(STEPPED, **keys)
        found.header = replace(found.header, problem=found.problem)
        return found

    return search


@pytest.mark.parametrize("peer", ["optuna_gp", "optuna_tpe", "optuna_nsga2", "ax"])
def test_a_peer_takes_goals_limits_steps_and_constraints_together(peer, declared):
    pytest.importorskip(peer.partition("_")[0])

    def metrics(p, fidelity):
        return None if p["x"] == 0.1 else {"up": p["x"], "down": p["x"] ** 2 - p["y"], "z": p["y"]}

    keys = {"goals": {"up": "maximize", "down": "minimize"}}
    keys["constraints"] = ["z <= 0.8", "2 * x - y <= 1.2"]
    # Ax stops short of its model, whose acquisition compiles C++ on first use.
    search = declared(peer, 5 if peer == "ax" else 11, metrics, **keys)
    session = search.run()
    trials = list(session.history.trials.values())
    assert {trial.origin for trial in trials} == {"peer"}
    assert all(2 * t.params["x"] - t.params["y"] <= 1.2 + 1e-9 for t in trials)
    assert {t.params["x"] for t in trials} <= {n / 10 for n in range(1, 11)}
    if peer == "ax":
        return
    search.assert_resumes(cuts=[19])
    for theirs, ours in zip(session.optimizer._peer.study.trials, trials[:3], strict=False):
        x, y = 0.1 + theirs.params["x000"] / 10, theirs.params["x001"]
        assert theirs.constraints["c1"] == pytest.approx(2 * x - y - 1.2)
        if told := metrics(ours.params, None):
            assert theirs.values == [-told["up"], told["down"]]
            assert theirs.constraints["c0"] == told["z"] - 0.8


@pytest.mark.parametrize(
    ("peer", "keys", "reason"),
    [
        ("smac", {"goals": {"a": "minimize", "b": "minimize"}}, "several goals"),
        ("cma_es", {"constraints": ["size <= 3"]}, "limits on metrics"),
        ("blend_search", {"constraints": ["x <= y"]}, "constraints on parameters"),
        ("ax", {"constraints": ["x * y <= 0.5"]}, "only linear"),
    ],
    indirect=["peer"],
)
def test_a_peer_without_support_says_so(peer, keys, reason, declared):
    with pytest.raises(UnsupportedError, match=reason):
        declared(peer, 3, None, **keys).run()


def test_a_peer_resumes_after_the_users_defaults(search_with):
    pytest.importorskip("flaml")
    space = {name: {"type": "float", "low": 0, "high": 1, "default": 0.4} for name in "xy"}
    search = search_with("blend_search", 6, space)
    assert [trial.origin for trial in search.trials()] == ["default"] + ["peer"] * 5
    search.assert_resumes(cuts=[2, 5])


def wavy(p, epoch):
    return p["x"] + math.sin(20 * p["y"] + epoch) / epoch


@pytest.mark.parametrize("peer", ["optuna_tpe", "optuna_hyperband"])
def test_optuna_prunes_reports_as_in_its_own_loop(peer, search_with):
    optuna = pytest.importorskip("optuna")
    search = search_with(peer, 14, function=wavy, fidelity=(1, 9, False, True))
    ours = [(r.trial.params, r.trial.fidelity) for r in search.run().history.results]
    theirs = []

    def train(trial):
        params = {name: trial.suggest_float(name, 0, 1) for name in "xy"}
        for epoch in range(1, 9):
            trial.report(wavy(params, epoch), epoch)
            if trial.should_prune():
                theirs.append((params, epoch))
                raise optuna.TrialPruned
        theirs.append((params, 9))
        return wavy(params, 9)

    pruner = optuna.pruners.HyperbandPruner(1, 9) if peer == "optuna_hyperband" else None
    sampler = optuna.samplers.TPESampler(seed=0)
    optuna.create_study(study_name="0", sampler=sampler, pruner=pruner).optimize(train, len(ours))
    assert ours == theirs and len(ours) > 16
    search.workers = 3
    search.assert_resumes(cuts=[40, 101])
