import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bolab.cli.main import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_help_version_and_list_import_nothing_heavy():
    code = """
import sys
from bolab.cli.main import main
assert [main(args) for args in (["--help"], ["--version"], ["list"], ["run", "-h"])] == [0] * 4
assert not {"torch", "numpy", "pandas"} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(name in shown.stdout for name in ("gp_ei", "branin", "matern52", "dask"))


def test_help_on_one_command(capsys):
    assert main(["help", "run"]) == 0
    assert capsys.readouterr().out.startswith("usage: bolab run")


@pytest.mark.parametrize(
    "args", [["rnu"], ["run", "optimizer=\x1b[2Jgp\nei"], ["list", "nothing"], ["list", "--all"]]
)
def test_bad_input_is_one_line_and_status_2(args, capsys):
    assert main(args) == 2
    error = capsys.readouterr().err
    assert error.count("\n") == 1 and "\x1b" not in error


def test_a_dry_run_prints_the_plan_and_writes_nothing(capsys):
    assert main(["run", "objective=branin", "optimizer=random,sobol", "seeds=3", "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert "6 runs (0 already done)" in printed
    assert yaml.safe_load(printed)["seeds"] == [0, 1, 2]
    assert not list(Path().iterdir())


def test_when_every_trial_fails_the_tables_are_written_and_the_status_is_1(capsys):
    Path("train.py").write_text("def objective(x):\n    raise RuntimeError('out of paper')\n")
    Path("p.yaml").write_text(
        "function: train.py:objective\ndirection: minimize\n"
        "space: {x: {type: float, low: 0, high: 1}}\n"
    )
    assert main(["run", "objective=./p.yaml", "optimizer=random", "seeds=1", "budget=3"]) == 1
    assert "out of paper" in capsys.readouterr().err
    assert Path("results/default/trials.csv").read_text().count("failed") >= 3
