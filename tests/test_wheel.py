"""The package as it is installed, away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import bolab

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_default_study_in_an_empty_folder(tmp_path):
    pytest.importorskip("hatchling")
    site, empty = tmp_path / "site", tmp_path / "empty"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # What pip adds when it installs from a git URL.
    origin = {"url": "file:///bolab", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    (next(site.glob("*.dist-info")) / "direct_url.json").write_text(json.dumps(origin))

    empty.mkdir()
    run = [sys.executable, "-m", "bolab", "run", "seeds=1", "budget=6", "jobs=1"]
    subprocess.run(run, cwd=empty, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    results = bolab.load(empty / "results/default")
    assert results.manifests[0].commit == "abc123"
    assert list(results.runs["status"]) == ["ok"] * 12
    assert (empty / "results/default/report.html").stat().st_size
