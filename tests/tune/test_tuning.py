import json
import math
from pathlib import Path

import pytest
import yaml

import bolab
from bolab.core.errors import InputError, StorageError
from bolab.store.journal import Journal
from bolab.tune.status import conclusion
from bolab.tune.tuning import tune

SPACE = "space:\n  x: {type: float, low: 1e-4, high: 1, log: true}\n"
RESUMABLE = """
def f(x, n, checkpoint_dir):
    state = checkpoint_dir / "done"
    done = int(state.read_text()) if state.exists() else 0
    print("from", done, "to", n)
    state.write_text(str(n))
    return x + 100 * done
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "mon projet é=1"
    folder.mkdir()
    monkeypatch.chdir(folder)
    write("def f(x):\n    return x\n")


def write(script, extra="", space=SPACE):
    Path("train.py").write_text(script)
    Path("p.yaml").write_text(f"function: train.py:f\n{space}{extra}")


def search(*args, optimizer="random", output="out"):
    return tune(["objective=./p.yaml", f"optimizer={optimizer}", f"output={output}", *args]).session


def values(session):
    return [result.outcome.value for result in session.history.results]


def test_a_larger_budget_goes_on_and_a_change_of_code_is_noticed(capsys):
    write("from model import g\ndef f(x):\n    return g(x)\n")
    Path("model.py").write_text("g = lambda x: x + 1")
    search("budget=2")
    search("budget=2")
    assert "code changed" not in capsys.readouterr().err
    Path("model.py").write_text("g = lambda x: x + 2")
    session = search("budget=4")
    assert "code changed" in capsys.readouterr().err
    unbroken = values(search("budget=4", output="other"))
    before, again = [unbroken[0] - 1, unbroken[1] - 1], min(unbroken[:2])
    assert values(session) == pytest.approx([*before, again, unbroken[3]])
    assert len({result.code for result in session.history.results}) == 2
    assert yaml.safe_load(Path("out/best.yaml").read_text()) == session.history.best.params


def test_an_edited_space_is_refused_and_its_advice_works():
    before = values(search("budget=2"))
    write("def f(x):\n    return x\n", space=SPACE.replace("high: 1", "high: 10"))
    with pytest.raises(InputError, match=r"space.x.high was 1.0 and is now 10.0") as refusal:
        search("budget=3")
    advice = str(refusal.value).split()[-2:]
    assert advice == ["history=out", "output=out-2"]
    assert values(search("budget=1", *advice))[:2] == before


def test_history_is_added_once_and_follows_its_file(capsys):
    Path("runs.csv").write_text("x,value\n0.1,5\n0.1,5\n99,1\n")
    search("budget=1", "history=runs.csv")
    assert "1 outside today's space" in capsys.readouterr().err
    assert len(values(search("budget=1", "history=runs.csv"))) == 4
    Path("runs.csv").write_text("x,value\n0.1,5\n0.1,6\n0.2,7\n")
    history = search("budget=1", "history=runs.csv").history
    assert sorted(r.outcome.value for r in history.results if not r.trial.cost) == [1, 5, 6, 7]
    assert history.spent == 1


def test_a_script_that_cannot_be_imported_costs_nothing():
    write("import no_such_package\ndef f(x): ...")
    with pytest.raises(InputError, match="no_such_package"):
        search("budget=3")
    write("def f(x): return 1")
    assert values(search("budget=3", optimizer="sobol")) == [1, 1, 1]


def test_a_command_that_cannot_be_imported_costs_nothing():
    script = "import sys\nif sys.argv[1] == '2':\n    import for_this_setting\nprint(sys.argv[1])"
    write(f"import no_such_package\n{script}")
    space = "space:\n  x: {type: int, low: 1, high: 3}"
    Path("p.yaml").write_text(f"command: python train.py {{x}}\n{space}")
    with pytest.raises(InputError, match=r"train.py, line 1: .*no_such_package"):
        search("budget=3")
    Path("train.py").write_text(script)
    assert set(values(search("budget=3"))) == {1, None, 3}


def test_a_fixed_script_gets_the_budget_back_that_its_bug_spent():
    Path("runs.csv").write_text("x,value\n0.1,5\n")
    write("def f(x): return typo")
    assert values(search("budget=2", "history=runs.csv")) == [5, None, None]
    write("def f(x): return 1")
    assert values(search("budget=2")) == [5, 1, 1]
    assert "NameError" in Path("out/failed-1/search.jsonl").read_text()


def test_workers_are_asynchronous_and_have_their_own_environment():
    # The first trial ends only once the other worker has done all the rest.
    script = """
import os, pathlib, time
def f(x):
    pathlib.Path("ran" + os.environ["BOLAB_TRIAL"]).touch()
    while os.environ["BOLAB_TRIAL"] == "0" and not os.path.exists("ran3"):
        time.sleep(0.01)
    return float(os.environ["GPU"] + os.environ["PORT"])
"""
    write(script, 'timeout: 30s\nenv: {GPU: [5, 7], PORT: "0{slot}"}')
    results = search("budget=4", "workers=2").history.results
    assert {r.trial.id: r.outcome.value for r in results} == {0: 500, 1: 701, 2: 701, 3: 701}
    with pytest.raises(InputError, match="no entry for worker 3"):
        search("workers=3")


def test_max_time_stops_the_search():
    write("import time\ndef f(x):\n    time.sleep(0.1)\n    return x")
    session = search("max_time=0.25s")
    assert session.run.ending.reason == "max_time"
    assert 1 <= len(values(session)) <= 3


@pytest.mark.parametrize("engine", ["local", "dask"])
def test_each_rung_resumes_from_the_one_before(engine):
    write(RESUMABLE, "fidelity: {name: n, low: 1, high: 3, resumable: true}")
    session = search("budget=2", f"engine={engine}", optimizer="successive_halving")
    results = session.history.results
    assert results[-1].trial.start == 1
    for result in results:
        trial, start = result.trial, result.trial.start or 0
        assert result.outcome.value == trial.params["x"] + 100 * start
        log = Path(f"out/logs/trial-{trial.id}.log").read_text()
        assert log == f"from {start} to {trial.fidelity}\n"


def test_a_folder_in_use_is_refused():
    search("budget=1")
    with Journal(Path("out/journal/search.jsonl")).locked(), pytest.raises(StorageError):
        search("budget=2")


def test_the_conclusion_notes_a_bound_and_the_ratio():
    space = "space:\n  x: {type: int, low: 1, high: 3}\n"
    write("def f(x): return x", space=space)
    lines = list(conclusion(tune(["objective=./p.yaml", "optimizer=random", "budget=10"])))
    assert "3 trials" in lines[0] and "has been tried" in lines[0]
    assert lines[2] == "x=1"
    assert "x lies on its lower bound" in lines[4]
    assert "ratio" in lines[3]
    write("def f(x): return abs(x - 2)", space=space)
    assert "bound" not in " ".join(
        conclusion(tune(["objective=./p.yaml", "optimizer=random", "output=other"]))
    )


def test_three_earlier_runs_lead_the_gp_to_the_peak():
    def score(x):
        return -12 * (math.log10(x) + 2) ** 2 + 5

    script = "from math import log10\ndef f(x): return -12 * (log10(x) + 2) ** 2 + 5"
    write(script, "direction: maximize")
    Path("runs.csv").write_text("x,value\n" + "".join(f"{x},{score(x)}\n" for x in (1e-4, 0.1, 1)))
    session = tune(["objective=./p.yaml", "budget=6", "history=runs.csv"]).session
    assert session.history.best.value > 4.9
    assert list(bolab.load("results/p").trials.origin).count("initial") <= 2
    assert (
        json.loads(Path("results/p/manifest.json").read_text())["runs"][0]["optimizer"] == "gp_ei"
    )


def test_a_folder_alone_resumes_with_the_latest_problem():
    write("def f(x):\n    return 1\ndef g(x):\n    return 2\n")
    search("budget=1")
    Path("p.yaml").write_text(f"function: train.py:g\n{SPACE}")
    search("budget=2")
    assert values(tune(["output=out", "budget=3"]).session) == [1, 2, 2]


def test_the_default_with_a_fidelity_finishes_a_setting_within_each_budget():
    write(RESUMABLE, "fidelity: {name: n, low: 1, high: 9, resumable: true}")
    first = tune(["objective=./p.yaml", "output=out", "budget=1.5"]).session.history
    assert [result.trial.fidelity for result in first.results] == [1, 1, 1, 1, 9]
    later = tune(["output=out", "budget=3"]).session.history
    assert later.results[:5] == first.results
    assert later.results[-1].trial.fidelity == 9
    assert 2 < later.spent <= 3 + 1e-9


def test_enqueue_retry_and_stop_at_on_the_command_line():
    write("import os\ndef f(x):\n    return None if x == 0.5 and os.path.exists('down') else x")
    Path("down").touch()
    queue = "enqueue=[{x:1},{x:0.5}]"
    assert values(search("budget=2", queue)) == [1, None]
    Path("down").unlink()
    for _ in range(2):
        session = search("budget=9", queue, "retry=1", "stop_at=0.5")
        assert (values(session), session.run.ending.reason) == ([1, 0.5], "stop_at")


def test_only_a_parameter_that_matters_is_worth_widening():
    space = "space:\n  x: {type: int, low: 1, high: 6}\n  idle: {type: int, low: 1, high: 3}\n"
    write("def f(x, idle): return x", space=space)
    lines = list(conclusion(tune(["objective=./p.yaml", "optimizer=grid", "budget=18"])))
    assert "x=1 idle=1" in lines or "x=1 idle=3" in lines
    assert [line for line in lines if "bound" in line] == [
        "The best x lies on its lower bound, 1; a wider range may do better."
    ]
