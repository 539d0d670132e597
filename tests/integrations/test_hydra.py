import os
import subprocess
import sys

import pytest
import yaml

import bolab

APP = """
import math, os, sys
import hydra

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

    def run(*args, **env):
        sweep = ["-m", "hydra/sweeper=bolab", "hydra.sweep.dir=out"]
        command = [sys.executable, "app.py", *sweep, *args]
        keys = {"capture_output": True, "text": True, "env": os.environ | env}
        return subprocess.run(command, cwd=tmp_path, **keys)

    return run


def test_a_sweep_takes_hydras_grammar_survives_failures_and_resumes_after_a_kill(app, tmp_path):
    args = [LR, "depth=range(1,7)", "norm=null,batch", "solver=glob(*)", "label='1, 2'"]
    args += ["+drop=range(0,0.3,0.1)", "hydra.sweeper.budget=14"]
    assert app(*args, DIE_AT="7").returncode == 9
    done = app(*args)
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
    done = app("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "named=true")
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
    done = app(*args, "+hydra.sweeper.goals={loss:minimize,size:maximize}")
    assert done.returncode == 0, done.stderr
    assert set(bolab.load(tmp_path / "out").front.goal_size) == {3}


def test_a_sweep_that_had_only_a_deadline_still_ends_when_resumed_without_it(app, tmp_path):
    args = [LR, "hydra.sweeper.optimizer=random"]
    assert app(*args, "hydra.sweeper.max_time=1h", DIE_AT="2").returncode == 9
    assert app(*args, DIE_AT="30").returncode == 0
    assert len(bolab.load(tmp_path / "out").trials) == 15
