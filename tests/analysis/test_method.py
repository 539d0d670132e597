"""The paragraph that says how a run chose its trials."""

import subprocess
import sys

import pytest

import bolab
from bolab.analysis.method import method
from bolab.cli.main import main
from bolab.config.arguments import BUILT_IN, options
from bolab.config.compose import optimizer_recipe
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import SHARED
from bolab.core.related import RelatedSearch
from bolab.core.space import Space
from bolab.objectives.manual import ManualObjective
from bolab.store.run import Enqueued, Header, Run

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}
PLAIN = Problem(Space(SPACE))
GOALS = ManualObjective(space=SPACE, goals={"loss": "minimize", "acc": "maximize"}).problem
LIMIT = ManualObjective(space=SPACE, metric="loss", constraints=["size <= 3"]).problem


def run_of(words="gp_ei", problem=PLAIN, **header):
    name, *overrides = words.split()
    return Run(Header(problem, optimizer_recipe(name, overrides), 0, **header), History(problem))


def said(words="gp_ei", problem=PLAIN, max_time=None, **header):
    return method(run_of(words, problem, **header), max_time, {"optuna": "9.8.7"})


def test_every_shipped_optimiser_has_a_paragraph_of_its_own():
    texts = [said(name) for name in options((BUILT_IN,), "optimizer")]
    assert len(set(texts)) == len(texts) > 20
    assert not [text for text in texts if "bolab:" in text or "further settings" in text]


def test_each_change_of_the_config_or_the_run_changes_the_paragraph():
    changes = [
        *("/kernel=rbf", "/kernel=sum", ".kernel.trend=false", ".kernel.ard=false"),
        *("/acquisition=ucb", "/acquisition=ucb optimizer.acquisition.beta=9", "/warp=none"),
        *("/warp=yeo_johnson", ".model.cap=null", ".model.cap=7", ".model.robust=false"),
        *(".check_noise=false", "/design=sobol", "/design=random", ".initial=17"),
        *(".centre=false", "/model=saas", "/model=forest", ".model.noise=0.1", ".search.grid=9"),
        ".model.standardize=false",
    ]
    texts = [said(), *(said(f"gp_ei optimizer{change}") for change in changes)]
    texts += [said(problem=GOALS), said(problem=LIMIT), said(max_time=60)]
    texts += [said(workers=4), said(workers=4, batch=4), said("asha optimizer/searcher=gp")]
    shared, related = run_of(), run_of()
    shared.apply(Enqueued({"x": 0.5}, SHARED))
    related.history.handed = [object.__new__(RelatedSearch)]
    texts += [method(run, None, {}) for run in (shared, related)]
    assert len(set(texts)) == len(texts)


@pytest.mark.parametrize("problem", [GOALS, LIMIT])
def test_with_several_metrics_nothing_is_capped_or_suspected(problem):
    text = said(problem=problem)
    assert "capped" in said() and "outlier" in said()
    assert "capped" not in text and "outlier" not in text and "five maps" in text
    assert ("hypervolume" in text, "size <= 3" in text) == (problem is GOALS, problem is LIMIT)


def test_the_plain_gp_claims_nothing_added():
    text = said("gp_plain", max_time=60)
    assert not [
        word for word in ("trend", "warped", "capped", "noise", "further GP") if word in text
    ]
    assert "further GP" in said(max_time=60)


def test_a_peer_has_its_version_and_a_user_s_class_its_settings():
    assert "TPESampler" in said("optuna_tpe") and "optuna 9.8.7" in said("optuna_tpe")
    own = Header(PLAIN, {"_target_": "/private/anneal.py:Anneal", "heat": 0.5}, 0)
    expected = "Trials are chosen by anneal.py:Anneal (heat = 0.5)."
    assert method(Run(own, History(PLAIN)), None, {}) == expected


def test_a_study_states_its_methods_without_pytorch(tmp_path):
    args = ["objective=branin", "optimizer=gp_ei,asha", "optimizer.eta=9", "budget=2", "seeds=2"]
    assert main(["run", *args, "jobs=1", f"output={tmp_path / 'out'}"]) == 0
    methods = bolab.load(tmp_path / "out").methods.set_index("optimizer")
    assert methods.runs.to_dict() == {"gp_ei": 2, "asha": 2}
    for name in ("report.html", "summary.md", "summary.tex"):
        assert "ranks in the top 1/9 of its rung" in (tmp_path / "out" / name).read_text()
    code = "import bolab, sys; bolab.load(sys.argv[1]).methods; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path / "out"], check=True)
