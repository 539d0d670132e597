"""The package as it is installed, away from the checkout."""

import json
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import bolab

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which Python finds the wheel's files, and not the checkout's."""
    pytest.importorskip("hatchling")
    tmp_path = tmp_path_factory.mktemp("wheel")
    site = tmp_path / "site"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # What pip adds when it installs from a git URL.
    origin = {"url": "file:///bolab", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    (next(site.glob("*.dist-info")) / "direct_url.json").write_text(json.dumps(origin))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PYTHONPATH": str(site), "PATH": path}


def test_the_wheel_runs_the_default_study_in_an_empty_folder(installed, tmp_path):
    run = [sys.executable, "-m", "bolab", "run", "seeds=1", "budget=6", "jobs=1"]
    subprocess.run(run, cwd=tmp_path, env=installed, check=True)
    results = bolab.load(tmp_path / "results/default")
    assert results.manifests[0].commit == "abc123"
    assert list(results.runs["status"]) == ["ok"] * 12
    assert (tmp_path / "results/default/report.html").stat().st_size


@pytest.mark.parametrize("logs", [True, False], ids=["with bolab.log", "unchanged"])
def test_a_real_xgboost_script_is_tuned(logs, installed, tmp_path, monkeypatch):
    pytest.importorskip("xgboost")
    shutil.copytree(ROOT / "examples/libraries", tmp_path, dirs_exist_ok=True)
    script, problem = tmp_path / "with_xgboost.py", tmp_path / "xgboost.yaml"
    if not logs:
        script.write_text(script.read_text().replace("callbacks=[LogToBolab()],", ""))
        problem.write_text(problem.read_text().replace("val_rmse", "validation_0-rmse"))
    args = ["objective=./xgboost.yaml", "optimizer=median_rule", "optimizer.peers=1", "budget=3"]
    run = [sys.executable, "-m", "bolab", "tune", *args]
    subprocess.run(run, cwd=tmp_path, env=installed, check=True)
    results = bolab.load(tmp_path / "results/xgboost")
    ended_early = 0
    for trial in results.trials.itertuples():
        setting = ["--lr", repr(trial.param_lr), "--depth", str(trial.param_depth)]
        monkeypatch.setattr(sys, "argv", [script.name, *setting])
        model = runpy.run_path(str(script))["model"]
        curve = model.evals_result()["validation_0"]["rmse"]
        assert trial.value == pytest.approx(min(curve[: int(trial.fidelity)]), abs=1e-5)
        if trial.status == "ok":
            assert (trial.fidelity, trial.value) == (200, pytest.approx(model.best_score, abs=1e-5))
            steps = results.reports["step"][results.reports["trial"] == trial.trial]
            assert list(steps) == list(range(1, len(curve) + 1))
            ended_early += len(curve) < 200
    assert ended_early
