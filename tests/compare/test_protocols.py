"""What papers ask of a study: scaled budgets, a shared design, a reference, and equal time."""

import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import yaml

import bolab
from bolab.cli.main import main
from bolab.compare.folder import FinishedStudy
from bolab.compare.run_on import Shortfall, run_on, share_out, shortfalls
from bolab.config.compose import single
from bolab.config.settings import scaled
from bolab.core.errors import InputError
from bolab.core.recipe import build
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import read_run
from tests.analysis.scripted import Script, write_study
from tests.studies import composed, planned

pytestmark = pytest.mark.usefixtures("project")
SMALL = ("objective=branin", "seeds=2", "jobs=1", "output=out")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10*dim", 30),
        ("10d", 30),
        ("20 + dim*2", 26),
        ("dim+1", 4),
        ("0.5*dim", 2),
        ("10(D+1)", 40),
        ("11*d - 1", 32),
        ("dim^2/2", 5),
        ("max(20, 2*dim)", 20),
        *((text, text) for text in ("dims", "20", "1.2.3*dim", "9**9**9*d", "exit(d)")),
    ],
)
def test_a_formula_scales_with_the_dimension(text, expected):
    assert scaled(text, 3) == expected


def test_a_comma_within_a_formula_makes_no_axis():
    args = ("optimizer=random", "budget=min(100,10*(d+1)),5(d+1)", "shared_design=max(3,dim)")
    plan = planned("objective=branin", "seeds=1", *args)
    sizes = [(entry.budget, plan.jobs[entry.journal].spec.shared_design) for entry in plan.entries]
    assert sizes == [(30, 3), (15, 3)]


def test_two_plus_signs_replace_a_list_as_in_hydra():
    assert [choice.name for choice in composed("++optimizer=sobol").optimizer] == ["sobol"]


def test_any_benchmark_with_a_fidelity_can_be_made_to_report():
    args = ("objective=branin,botorch,svm_digits", "objective.fidelity.reports=true", "seeds=1")
    assert len(planned(*args, "optimizer=median_rule").entries) == 3


def test_budgets_and_designs_follow_the_objective():
    Path("paper.yaml").write_text(
        "objective: [branin, hartmann6, {name: levy, budget: 7, shared_design: 0}]\n"
        "optimizer: [gp_ei, {name: random, budget: 100*dim}]\n"
        "overrides: [optimizer.initial=dim+1]\n"
        "budget: 10*dim\nshared_design: 2*dim\nreference: gp_ei\n"
    )
    plan = planned("study=./paper.yaml", "budgets.hartmann6=40")
    specs = [plan.jobs[entry.journal].spec for entry in plan.entries]
    assert [entry.budget for entry in plan.entries] == [20, 200, 40, 600, 7, 500]
    assert [spec.shared_design for spec in specs] == [4, 4, 12, 12, 0, 0]
    assert [spec.optimizer["initial"] for spec in specs[::2]] == [3, 7, 6]
    assert {entry.budget for entry in planned("study=./paper.yaml", "budget=15").entries} == {15}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("budget=10*n", "formula such as 10\\*dim"),
        ("shared_design=30", "nothing of a budget of 30"),
        ("budget=dim-2", "with dim = 2"),
        ("budget=${seeds}", "only output may hold"),
        ("+optimizer=sobol", "cannot add to the study's list"),
        ("~optimizer=random", "name all that you want"),
        ("~optimizer/kernel=rbf", "cannot remove a group"),
        ("shared_design=20001 budget=null max_time=1s", "past the limit"),
        ("optimizer=random,median_rule reference=median_rule", "runs on none of the objectives"),
        ("reference=gp", "no optimiser 'gp'"),
        ("reference=gp_ei optimizer/kernel=rbf,rq", "several variants"),
        ("hydra.run.dir=x", "hydra.run.dir belongs to a Hydra application.*output="),
        ("hydra/launcher=joblib", "hydra/launcher.*jobs=N"),
        ("+experiment=x", "study=NAME"),
        ("--config-name=x", "--config-name is not supported.*study="),
        ("--info", "--info is not supported"),
        ("--cfg hydra", "'hydra'"),
        ("optimizer/kernel@k=rbf", "@package"),
        ("optimizer/kernel=glob(*)", "no glob"),
        ("output=${hydra:job.name}", "output: .*it may hold"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(args, message):
    with pytest.raises(InputError, match=message):
        planned("objective=branin", *args.split())


def test_a_study_file_builds_on_its_defaults():
    Path("studies").mkdir()
    Path("studies/base.yaml").write_text("defaults: [kernels]\nobjective: [../bowl.yaml]\nseeds: 3")
    Path("top.yaml").write_text(
        "defaults:\n- studies/base\n- _self_\n- override /optimizer: gp_ei\n"
        "- optimizer/kernel: rq\noptimizer: [sobol]\nseeds: 2\n"
    )
    settings = composed("study=./top.yaml")
    assert [(c.name, c.settings) for c in settings.optimizer] == [
        ("gp_ei", {"optimizer/kernel": "rq"})
    ]
    assert (settings.objective[0].name, settings.seeds, settings.budget) == ("bowl", [0, 1], [30])
    assert settings.folder == Path("results/top")
    Path("studies/base.yaml").write_text("defaults: [../top]")
    with pytest.raises(InputError, match="lead back"):
        composed("study=./top.yaml")


def test_picks_and_overrides_of_several_files_add_up_and_the_later_wins():
    Path("parts.yaml").write_text("defaults: [optimizer/kernel: rq, optional optimizer/warp: none]")
    Path("top.yaml").write_text(
        "defaults: [default, parts]\noverrides: [optimizer/kernel=rbf]\nbudget: ???"
    )
    found = composed("study=./top.yaml", "budget=4").optimizer[0].settings
    assert found == {"optimizer/kernel": "rbf", "optimizer/warp": "none"}
    with pytest.raises(InputError, match=r"budget is \?\?\?"):
        composed("study=./top.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("objective.dim: 3", r"overrides: \[objective.dim="),
        ("objective: {name: botorch, task: Levy}", r"overrides: \[objective.task="),
        ("defaults: [optimizer/kernel: null]", "cannot be null"),
        ("defaults: [optimizer@o: random]", "@package"),
    ],
)
def test_a_study_file_with_a_hydra_habit_is_told_what_to_write(text, message):
    Path("top.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        composed("study=./top.yaml")


def test_a_task_can_have_a_budget_of_its_own():
    found = composed("objective=botorch", "objective.task=Levy,Ackley", "budgets.ackley=9")
    assert [choice.budget for choice in found.objective] == [None, 9]


def test_output_may_name_the_keys():
    args = "objective=./bowl.yaml,branin", "seed=3", "budget=10*dim"
    found = composed(*args, "output=${objective}/${seed}_${budget}")
    assert found.folder == Path("bowl-branin/3_10dim")


def test_cfg_job_prints_the_config_with_the_time_in_its_output(capsys):
    years = {datetime.now().year}
    assert main(["run", "--cfg", "job", "budget=9", "output=r/${study}-${budget}/${now:%Y}"]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["output"] in {f"r/default-9/{year}" for year in years | {datetime.now().year}}
    assert config["optimizer"][0]["recipe"]["kernel"]["nu"] == 1.5 and not Path("r").exists()


def test_a_baseline_runs_on_as_a_larger_budget_would_have(study):
    study(*SMALL, "optimizer=random", "budget=300")
    whole = bolab.load("out").trials.query("seed == 0")
    entry = Manifest.read(Path("out")).runs[0]
    journal = Path("out", entry.journal)
    before, header = journal.read_bytes(), read_run(journal).header
    found = run_on(header, build(header.objective, seed=0), journal, 5, (300.0, 0.0, 0.0))
    costs = 5 + np.cumsum([step[0] for step in found.steps]).astype(int)
    improved = whole["total_cost"][whole["quality"].diff() < 0]
    assert costs.tolist() == sorted({*improved[improved > 5], 300}) and len(costs) > 2
    assert [step[3] for step in found.steps] == whole["quality"].iloc[costs - 1].tolist()
    assert journal.read_bytes() == before


def test_running_on_reaches_the_break_even_and_changes_no_trial(study, same_tables):
    args = *SMALL, "optimizer=gp_ei,random", "budget=7", "reference=gp_ei"
    study(*args)
    study(*args, "run_on=false", "output=plain")
    same_tables("out", "plain")
    on, plain = bolab.load("out"), bolab.load("plain")
    assert on.reference == "gp_ei"
    assert plain.break_even["baseline_budget"][0] == 7 < on.break_even["baseline_budget"][0]
    ends = [r.curves.query("optimizer == 'random'").groupby("axis")["x"].max() for r in (on, plain)]
    assert ends[0]["cost"] == ends[1]["cost"] == 7
    stored = json.loads(Path("out/manifest.json").read_text())["runs"]
    study(*args)
    assert json.loads(Path("out/manifest.json").read_text())["runs"] == stored


def test_baselines_share_a_quarter_of_the_studys_time(tmp_path):
    def scripts(name, origin, overhead):
        style = {"origin": origin, "overhead": overhead, "seconds": 0.01}
        return [Script(name, [1.0] * 10, seed, **style) for seed in (0, 1)]

    runs = [*scripts("model", "model", 0.1), *scripts("random", "random", 0.001)]
    entries = Manifest.read(write_study(tmp_path / "made", runs)).runs
    short, allowance = shortfalls(tmp_path / "made", entries, lambda entry: False, measured=0.0)
    assert [(s.entry.optimizer, s.entry.seed) for s in short] == [("random", 0), ("random", 1)]
    assert [s.target[:2] for s in short] == [pytest.approx((10, 1.0))] * 2
    assert allowance == pytest.approx((3 + 2 * 1.1 + 2 * 0.11) / 4)
    assert shortfalls(tmp_path / "made", entries, lambda entry: False, measured=17.0)[1] == 5


@pytest.mark.parametrize(("allowance", "finished"), [(8.0, 8), (7.0, 6), (2.0, 0)])
def test_a_lack_of_time_falls_on_the_last_seeds(allowance, finished):
    labels = {"journal": "", "objective": "f", "optimizer": "random", "budget": 1}
    short = [Shortfall(Entry(seed=7 - n, **labels), (1.0, 1.0, 1.0), 0.5) for n in range(8)]
    used = {}

    def run(wave):  # each takes a second, which is twice the estimate
        used.update({each.entry.seed: min(seconds, 1.0) for each, seconds in wave})
        return sum(used[each.entry.seed] for each, _ in wave)

    share_out(short, allowance, run)
    assert [seed for seed in used if used[seed] == 1] == list(range(finished))
    assert sum(used.values()) == pytest.approx(allowance) and min(used.values()) > 0


def test_a_baseline_that_is_given_no_time_leaves_a_bound(study, monkeypatch):
    monkeypatch.setattr("bolab.compare.run_on._SHARE", 0.0)
    study(*SMALL, "optimizer=gp_ei,random", "budget=15")
    found = bolab.load("out").break_even.iloc[0]
    assert (found["outcome"], found["baseline_budget"]) == ("bound", 16)


def test_a_users_own_code_is_never_run_past_its_budget(study):
    study("objective=./bowl.yaml", "optimizer=gp_ei,random", "budget=6", "seeds=1", "output=out")
    assert len(Path("faults/calls").read_text().splitlines()) == 12


def test_a_finished_study_is_left_alone_until_something_changes(capsys):
    def stamps():
        return {p: p.stat().st_mtime_ns for p in Path("out").rglob("*") if p.is_file()}

    Path("t.csv").write_text("x,y\n1,5\n2,3\n3,4\n")
    Path("t.yaml").write_text("table: t.csv\ntarget: y\nspace: {x: {type: int, low: 1, high: 3}}")
    args = ["run", "objective=./t.yaml", "seeds=1", "budget=3", "output=out"]
    args += ["optimizer=random,grid", "optimizer.stream=1", "jobs=1"]  # grid is asked for its keys
    assert main(args) == 0
    first, before = capsys.readouterr().out, stamps()
    code = f"import sys, bolab.cli.main as m; m.main({args}); "
    code += "exit('matplotlib' in sys.modules or 'bolab.searchers.grid' in sys.modules)"
    again = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (again.stdout, stamps()) == (first, before)
    assert bolab.run(args[1:]).runs["quality"].tolist() == [3, 3] and stamps() == before
    Path("t.csv").write_text("x,y\n1,5\n2,2\n3,4\n")
    assert bolab.run(args[1:]).runs["quality"].tolist() == [2, 2]
    Path("out/summary.md").unlink()
    assert main(args) == 0 and Path("out/summary.md").exists()


def test_a_finished_study_sees_a_new_task_of_a_users_benchmark():
    Path("listed.py").write_text(
        "from pathlib import Path\nfrom bolab.core.problem import Problem\n"
        "from bolab.core.space import Space\n"
        "class Listed:\n"
        "    problem = Problem(Space({'x': {'type': 'float', 'low': 0, 'high': 1}}))\n"
        "    tasks = staticmethod(lambda: sorted(p.stem for p in Path().glob('*.task')))\n"
        "    def __init__(self, task): pass\n"
        "    def evaluate(self, trial): return trial.params['x']\n"
    )
    Path("listed.yaml").write_text("_target_: listed.Listed\ntask: all")
    args = ["objective=./listed.yaml", "optimizer=random", "seeds=1", "budget=1", "jobs=1"]
    for count, name in enumerate("ab", 1):
        Path(f"{name}.task").touch()
        assert len(bolab.run(args).runs) == count


def test_a_finished_study_of_a_users_command_is_not_planned_again(monkeypatch):
    Path("f.yaml").write_text(
        f"command: [{json.dumps(sys.executable)}, -c, 'print(${{SHIFT}} + {{x}})']\n"
        "space: {x: {type: int, low: 1, high: 2}}"
    )
    args = ["objective=./f.yaml", "optimizer=random", "seeds=1", "budget=2", "output=out"]
    monkeypatch.setenv("SHIFT", "10")
    assert bolab.run(args).runs["quality"].tolist() == [11]
    with monkeypatch.context() as patch:
        patch.setattr("bolab.compare.comparison.make_plan", None)
        assert main(["run", *args]) == 0
    monkeypatch.setenv("SHIFT", "20")
    assert not FinishedStudy.read(Path("out")).is_of(composed(*args))


def test_a_copy_of_the_local_engine_is_local_under_any_name():
    Path("conf/engine").mkdir(parents=True)
    Path("conf/engine/mine.yaml").write_text(yaml.dump(single([])["engine"]))
    Path("user_f.py").write_text("def f(x):\n    return x * x\n")
    Path("f.yaml").write_text("function: user_f.py:f\nspace: {x: {type: float, low: 0, high: 1}}")
    args = ["objective=./f.yaml", "optimizer=random", "budget=1", "engine=mine", "output=out"]
    assert main(["tune", *args, "--config-dir", "conf"]) == 0


def test_a_shared_design_starts_every_optimiser_and_survives_a_kill(study, same_tables):
    pytest.importorskip("optuna")
    names = "gp_ei,gp_halving,random,sobol,grid,successive_halving,asha,optuna_tpe"
    args = *SMALL, f"optimizer={names}", "budget=6", "shared_design=3", "run_on=false"
    assert study(*args) == 0
    trials = bolab.load("out").trials
    first = trials[trials["step"] < 3]
    assert set(first["origin"]) == {"shared"} and (trials["origin"] == "shared").sum() == 48
    assert first.groupby(["seed", "step"])["param_x1"].nunique().eq(1).all()
    assert first["param_x1"].nunique() == 6 and set(first["cost"]) == {1}
    assert trials.groupby(["optimizer", "seed"])["total_cost"].max().between(5, 6).all()
    shutil.copytree("out", "killed")
    for number, journal in enumerate(sorted(Path("killed/journal").glob("*.jsonl"))):
        journal.write_text("".join(journal.read_text().splitlines(True)[: 2 + number % 11]))
    study(*args, "output=killed")
    same_tables("out", "killed")


def test_no_rule_stops_a_shared_trial(study):
    args = "optimizer=median_rule,stopping_asha", "+objective.fidelity.reports=true"
    study(*SMALL, *args, "budget=9", "shared_design=7", "run_on=false")
    trials = bolab.load("out").trials
    shared = trials[trials["origin"] == "shared"]
    assert shared["cost"].tolist() == [1] * 28 and "stopped" in set(trials["status"])


def test_a_users_random_searcher_is_a_seeded_baseline(study, same_tables):
    Path("user_torchy.py").write_text(
        "import random, numpy, torch\nfrom bolab.core.records import Suggestion\n"
        "class Torchy:\n"
        "    def __init__(self, problem): self.space, self.start = problem.space, torch.rand(())\n"
        "    def propose(self, history, fidelity):\n"
        "        y = (self.start.item() + random.random() + numpy.random.rand()) % 1\n"
        "        return Suggestion(self.space.decode([torch.rand(()).item(), y]), fidelity)\n"
    )
    args = *SMALL, "optimizer=random", "optimizer.searcher._target_=user_torchy.Torchy"
    args += ("~optimizer.stream",)
    study(*args, "budget=4")
    study(*args, "budget=2", "output=again")
    study(*args, "budget=4", "output=again")
    same_tables("out", "again")
    results = bolab.load("out")
    assert results.trials["param_x1"].nunique() == 8 and not results.runs["model_based"].any()
