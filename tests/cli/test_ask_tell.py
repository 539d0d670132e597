import json
import subprocess
import sys
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main
from bolab.tune.tuning import tune

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}
START = ["objective=./p.yaml", "optimizer=random"]


@pytest.fixture(autouse=True)
def problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.yaml").write_text(json.dumps({"space": SPACE}))


@pytest.fixture
def ask(capsys):
    def call(*args):
        capsys.readouterr()
        assert main(["ask", "lab", *args]) == 0
        return json.loads(capsys.readouterr().out)

    return call


def test_values_corrections_and_the_end_of_the_budget(ask):
    trials = [ask(*START, "budget=3", "seed=2"), ask(), ask()]
    assert [trial["id"] for trial in trials] == [0, 1, 2]
    assert ask() is None
    for number, value in [("0", "-1e-5"), ("1", "failed"), ("0", "-2.5")]:
        assert main(["tell", "lab", number, value]) == 0
    assert ask("--pending") == trials[2]
    assert main(["tell", "lab", "2", "nan"]) == 0
    table = bolab.load("lab").trials
    assert (table.value[0], list(table.status)) == (-2.5, ["ok", "failed", "failed"])
    assert "-1e-05" in Path("lab/journal/search.jsonl").read_text()
    assert bolab.Tuner(SPACE, directory="lab").best.params == trials[0]["params"]
    assert ask("budget=4")["id"] == 3


def test_a_tuner_s_folder_takes_ask_and_history(ask):
    tuner = bolab.Tuner(SPACE, optimizer="random", directory="lab")
    Path("runs.csv").write_text("x,value\n0.5,3\n")
    assert [ask("history=runs.csv")["id"] for _ in range(2)] == [1, 2]
    assert [trial.id for trial in tuner.pending] == [1, 2]
    assert tuner.best.value == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["tell", "lab", "7", "1"], "no trial 7; waiting for a value: 0"),
        (["tell", "lab", "0", "0,9"], "expected a number"),
        (["tell", "lab", "0"], "as in: bolab tell"),
        (["tell", "nowhere", "0", "1"], "holds no search"),
        (["ask", "nowhere"], "holds no search"),
        (["ask", "objective=./p.yaml"], "folder first"),
        (["tune", "objective=./p.yaml"], "nothing to run"),
        (["tune"], "name what to tune"),
    ],
)
def test_bad_input(ask, capsys, args, message):
    ask(*START)
    assert main(args) == 2
    assert message in capsys.readouterr().err
    assert not Path("nowhere").exists()


def test_processes_share_a_folder_and_tell_imports_nothing_heavy(ask):
    for _ in range(20):
        ask(*START)
    code = """
import sys
from bolab.cli.main import main
for number in range(int(sys.argv[1]), 20, 2):
    assert main(["tell", "lab", str(number), str(number)]) == 0
assert not {"torch", "pandas", "hydra", "scipy"} & set(sys.modules)
assert [main(["ask", "lab"]) for _ in range(5)] == [0] * 5
"""
    processes = [subprocess.Popen([sys.executable, "-c", code, str(first)]) for first in (0, 1)]
    assert [process.wait() for process in processes] == [0, 0]
    tuner = bolab.Tuner(SPACE, directory="lab")
    assert dict(zip(tuner.trials.trial, tuner.trials.value, strict=True)) == {
        n: n for n in range(20)
    }
    assert [trial.id for trial in tuner.pending] == list(range(20, 30))


@pytest.mark.parametrize("name", ["config.yaml", "runs.csv", "best.yaml"])
def test_a_new_search_writes_over_no_file_of_the_users(capsys, name):
    Path(name).write_text("mine: 1")
    assert main(["ask", ".", *START]) == 2
    assert f"has a {name} that would be lost" in capsys.readouterr().err
    assert main(["ask", name, *START]) == 2
    with pytest.raises(ValueError, match="would be lost"):
        bolab.Tuner(SPACE, optimizer="random", directory=".")
    assert sorted(path.name for path in Path().iterdir()) == sorted([name, "p.yaml"])
    assert Path(name).read_text() == "mine: 1"


def test_history_is_refused_where_the_report_would_write_over_it(ask, capsys):
    ask(*START)
    Path("lab/runs.csv").write_text("x,value\n0.5,3\n")
    assert main(["ask", "lab", "history=lab/runs.csv"]) == 2
    assert "would write over" in capsys.readouterr().err


def test_an_edited_row_is_a_correction_after_a_call_without_history(ask):
    Path("runs.csv").write_text("x,value\n0.5,3\n0.2,7\n")
    ask(*START, "history=runs.csv")
    ask("budget=9")
    Path("runs.csv").write_text("x,value\n0.5,4\n0.2,7\n")
    ask("history=runs.csv")
    assert bolab.Tuner(SPACE, directory="lab").trials.value.tolist() == [4, 7]


@pytest.mark.parametrize("told", [["0", "9.9"], ["0", "failed"], ["sheet=ids.csv"]])
def test_an_unedited_history_file_does_not_undo_a_correction(ask, capsys, told):
    def values():
        return bolab.Tuner(SPACE, directory="lab").trials.value.fillna(0).tolist()

    Path("runs.csv").write_text("x,value\n0.5,-990\n0.2,7\n")
    Path("ids.csv").write_text("id,x,value\n0,0.5,9.9\n")
    ask(*START, "history=runs.csv")
    assert main(["tell", "lab", *told]) == 0
    corrected = values()
    capsys.readouterr()
    ask("history=runs.csv")
    assert values() == corrected == [0 if "failed" in told else 9.9, 7]
    if "failed" not in told:  # the file itself can still be edited, and edited back
        for value in (5, -990):
            Path("runs.csv").write_text(f"x,value\n0.5,{value}\n0.2,7\n")
            ask("history=runs.csv", "budget=9")
            assert values() == [value, 7]


@pytest.mark.parametrize("start", ["tune", "Tuner"])
def test_own_code_is_found_again_from_another_folder(tmp_path, monkeypatch, start):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my/optimizer").mkdir(parents=True)
    Path("my/optimizer/own.yaml").write_text(
        "_target_: bolab.optimizers.full_budget.FullBudget\n"
        f"searcher: {{_target_: own_{start}.Own}}"
    )
    Path(f"my/own_{start}.py").write_text(
        "from bolab.searchers.random import RandomSearcher\nclass Own(RandomSearcher): ..."
    )
    if start == "tune":
        Path("f.py").write_text("def f(x):\n    return x\n")
        Path("p.yaml").write_text(json.dumps({"function": "f.py:f", "space": SPACE}))
        tune(["--config-dir=my", "objective=./p.yaml", "optimizer=own", "budget=1", "output=lab"])
    else:
        bolab.Tuner(SPACE, optimizer="own", overrides=["--config-dir=my"], directory="lab").ask()
    later = [sys.executable, "-m", "bolab", "ask", str(tmp_path / "lab"), "budget=2"]
    assert b"--trust" in subprocess.run(later, cwd=tmp_path.parent, capture_output=True).stderr
    done = subprocess.run(
        [*later, "--trust"], cwd=tmp_path.parent, stdout=subprocess.PIPE, check=True
    )
    assert json.loads(done.stdout)["id"] == 1


def test_the_journal_stands_in_for_an_edited_config(ask):
    ask(*START)
    Path("lab/config.yaml").write_text("objective: mine")
    assert ask("budget=3")["id"] == 1


def test_a_seed_with_a_plus_is_used(ask):
    expected = bolab.Tuner(SPACE, seed=5, optimizer="random").ask().params
    assert ask(*START, "+seed=5")["params"] == expected


def test_a_new_budget_makes_nothing_in_the_working_folder_importable(ask, tmp_path, monkeypatch):
    ask(*START)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir("lab")
    assert main(["ask", ".", "budget=9"]) == 0
    assert str(tmp_path / "lab") not in sys.path
