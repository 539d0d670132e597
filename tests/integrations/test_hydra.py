import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

import bolab
from bolab.integrations.hydra import _batch_size

APP = """
import math, os, sys
import hydra

if not os.environ["CONCLUDES"]:
    import bolab.integrations.hydra
    bolab.integrations.hydra.conclude = lambda *args, **keys: None

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    with open("calls", "a") as calls:
        print(repr((cfg.norm, cfg.solver.name, cfg.label)), file=calls)
    if os.environ.get("DIE_AT") == str(len(open("calls").readlines())):
        os._exit(9)
    if cfg.depth == 6:
        raise MemoryError("too deep")
    if cfg.depth == 1:
        sys.exit(3)
    loss = (math.log10(cfg.lr) + 2) ** 2 + (cfg.solver.name == "sgd")
    return {"loss": loss, "size": cfg.depth} if cfg.named else loss

main()
"""
LR = "lr=tag(log,interval(1e-5,1))"


@pytest.fixture
def app(tmp_path):
    (tmp_path / "conf" / "solver").mkdir(parents=True)
    (tmp_path / "app.py").write_text(APP)
    for name in ("adam", "sgd"):
        (tmp_path / "conf" / "solver" / f"{name}.yaml").write_text(f"name: {name}")
    (tmp_path / "conf" / "config.yaml").write_text(
        "defaults: [{solver: adam}, _self_]\nlr: 0.1\ndepth: 3\nnorm: x\nlabel: a\nnamed: false\n"
    )

    def run(*args, concludes=False, **env):
        """The closing lines and the report take seconds, so they come only on request."""
        env["CONCLUDES"] = "yes" if concludes else ""
        sweep = ["-m", "hydra/sweeper=bolab", "hydra.sweep.dir=out"]
        command = [sys.executable, "app.py", *sweep, *args]
        keys = {"capture_output": True, "text": True, "env": os.environ | env}
        return subprocess.run(command, cwd=tmp_path, **keys)

    return run


def test_a_sweep_takes_hydras_grammar_survives_failures_and_resumes_after_a_kill(app, tmp_path):
    args = [LR, "depth=range(1,7)", "norm=null,batch", "solver=glob(*)", "label='1, 2'"]
    args += ["+drop=range(0,0.3,0.1)", "hydra.sweeper.budget=14"]
    assert app(*args, DIE_AT="7").returncode == 9
    done = app(*args, concludes=True)
    assert done.returncode == 0, done.stderr
    calls = [eval(line) for line in (tmp_path / "calls").read_text().splitlines()]
    assert len(calls) == 15
    assert [set(column) for column in zip(*calls, strict=True)] == [
        {None, "batch"},
        {"adam", "sgd"},
        {"1, 2"},
    ]
    trials = bolab.load(tmp_path / "out").trials
    assert len(trials) == 14
    assert set(trials.param_drop) <= {0, 0.1, 0.2}
    assert ((trials.status == "failed") == trials.param_depth.isin([1, 6])).all()
    assert yaml.safe_load((tmp_path / "out" / "best.yaml").read_text())["solver"] == "adam"
    assert (tmp_path / "out" / "report.html").exists()
    other = app(*args, "named=true")
    assert other.returncode == 2
    assert "another hydra.sweep.dir" in other.stderr


def test_an_optuna_sweepers_config_runs_on_joblib_with_a_limit(app, tmp_path):
    with (tmp_path / "conf" / "config.yaml").open("a") as file:
        sweeper = {
            "sampler": {"seed": 3},
            "direction": "minimize",
            "storage": None,
            "n_trials": 6,
            "n_jobs": 2,
            "params": {"lr": "tag(log, interval(1e-5, 1))", "depth": "choice(2, 3, 5, 6)"},
            "metric": "loss",
            "constraints": ["size <= 3"],
        }
        yaml.safe_dump({"hydra": {"sweeper": sweeper}}, file)
    done = app("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "named=true", concludes=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("launching 2 jobs") == 3
    assert done.stdout.splitlines()[-2].startswith("As overrides")  # no library's log follows it
    runs = bolab.load(tmp_path / "out").runs
    assert (runs.seed[0], runs.evaluations[0]) == (3, 6)
    assert runs.param_depth[0] <= 3


def test_the_plugin_and_the_package_import_nothing_heavy():
    code = (
        "import sys, hydra_plugins.hydra_bolab_sweeper; assert 'bolab' not in sys.modules; "
        "import bolab; assert not {'optuna', 'sklearn', 'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_goals_can_be_added_after_a_sweep_stopped_for_want_of_them(app, tmp_path):
    args = [LR, "named=true", "hydra.sweeper.budget=2"]
    assert "hydra.sweeper.goals" in app(*args).stderr
    done = app(*args, "+hydra.sweeper.goals={loss:minimize,size:maximize}", concludes=True)
    assert done.returncode == 0, done.stderr
    assert set(bolab.load(tmp_path / "out").front.goal_size) == {3}


def test_a_sweep_that_had_only_a_deadline_still_ends_when_resumed_without_it(app, tmp_path):
    args = [LR, "hydra.sweeper.optimizer=random"]
    assert app(*args, "hydra.sweeper.max_time=1h", DIE_AT="2").returncode == 9
    assert app(*args, DIE_AT="30").returncode == 0
    assert len(bolab.load(tmp_path / "out").trials) == 15


QUICK = [LR, "hydra.sweeper.optimizer=random", "hydra.sweeper.budget=3", "hydra.sweeper.n_jobs=3"]


def test_one_dead_job_of_submitit_costs_one_trial(app, tmp_path):
    # submitit waits 15 seconds for the result of a dead job.
    hasty = "import submitit; submitit.Job._results_timeout_s = 1\n"
    (tmp_path / "app.py").write_text(hasty + APP)
    done = app(*QUICK[1:], "depth=1,2,3", "hydra/launcher=submitit_local")
    assert done.returncode == 0, done.stderr
    assert len((tmp_path / "calls").read_text().splitlines()) == 3
    trials = bolab.load(tmp_path / "out").trials
    assert dict(zip(trials.param_depth, trials.status, strict=True)) == {
        1: "failed",
        2: "ok",
        3: "ok",
    }


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for sbatch is a shell script")
def test_a_refused_sbatch_spends_no_budget(app, tmp_path):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text("#!/bin/sh\necho invalid partition >&2; exit 1\n")
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    refused = app(*QUICK, "hydra/launcher=submitit_slurm", PATH=path)
    assert refused.returncode == 1 and "invalid partition" in refused.stderr
    assert app(*QUICK).returncode == 0
    assert bolab.load(tmp_path / "out").trials.status.tolist() == ["ok"] * 3


def test_a_job_that_exits_does_not_run_its_batch_again(app, tmp_path):
    assert app(*QUICK[1:], "depth=1,2,3").returncode == 0
    assert len((tmp_path / "calls").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("own", "optimizer", "size"), [(None, "gp_ei", 4), (15, "gp_ei", 15), (None, "random", 16)]
)
def test_the_launchers_cores_do_not_take_the_whole_budget_at_once(own, optimizer, size):
    search = SimpleNamespace(session=SimpleNamespace(budget=15))
    search.entry = SimpleNamespace(optimizer=optimizer)
    assert _batch_size(own, 16, search) == size


def test_the_closing_lines_say_how_to_go_on_from_hydras_dated_folder(app, tmp_path):
    first = app(*QUICK, "hydra.sweep.dir='a b,c/${now:%H-%M-%S-%f}'", concludes=True)
    [line] = [line for line in first.stdout.splitlines() if line.startswith("Stopped")]
    [folder] = [word for word in shlex.split(line) if word.startswith("hydra.sweep.dir=")]
    assert app(*QUICK, folder, "hydra.sweeper.budget=5").returncode == 0
    assert len((tmp_path / "calls").read_text().splitlines()) == 5


def test_after_an_edit_of_the_application_its_best_setting_runs_again(app, tmp_path):
    args = [LR, "hydra.sweeper.optimizer=random"]
    for budget in (2, 3):
        assert "changed" not in app(*args, f"hydra.sweeper.budget={budget}").stderr
    best = bolab.load(tmp_path / "out").trials.value.min()
    (tmp_path / "conf" / "solver" / "adam.yaml").write_text("name: sgd")  # which adds 1
    app(*args, "hydra.sweeper.budget=1", "hydra.sweeper.history=out", "hydra.sweep.dir=next")
    app(*args, "hydra.sweeper.budget=4")
    for folder in ("next", "out"):
        assert bolab.load(tmp_path / folder).trials.best_value.iloc[-1] == pytest.approx(best + 1)
