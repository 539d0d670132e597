"""A user's program under real workers: unclear scores, edits, checkpoints and reports."""

import os
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

import bolab
from bolab.core.errors import InputError
from bolab.store.run import read_run
from bolab.tune.tuning import tune
from tests.studies import run_study

SPACE = "space:\n  x: {type: float, low: 0, high: 1}\n"
DASK = pytest.param(
    ["engine=dask"], marks=pytest.mark.skipif(not find_spec("distributed"), reason="needs Dask")
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(script, keys="", run="command: python train.py {x}"):
    Path("train.py").write_text(script)
    Path("p.yaml").write_text(f"{run}\n{SPACE}{keys}")


def search(*args, optimizer="random"):
    return tune(["objective=./p.yaml", f"optimizer={optimizer}", *args]).session.history


def study(*args, optimizer="random"):
    assert run_study("objective=./p.yaml", f"optimizer={optimizer}", "output=out", *args) == 0
    return bolab.load("out").trials


def calls():
    return Path("calls").read_text().split()


CHATTY = """
import sys

def f(x):
    print(x, file=open("calls", "a"))
    return {"loss": 9.0, "val_loss": x}

if __name__ == "__main__":
    print(f(float(sys.argv[1])), "\\nDone in 12.3 s")
"""


@pytest.mark.parametrize("args", [["workers=2"], DASK])
def test_an_unclear_score_stops_the_search_and_no_trial_runs_twice(args, capsys):
    write(CHATTY)
    with pytest.raises(InputError, match=r"loss=9, val_loss=0\.\d+.*`metric: NAME`"):
        search("budget=3", *args)
    assert len(calls()) == (2 if "workers=2" in args else 1)
    write(CHATTY, "metric: val_loss\ndirection: maximize\n")
    results = search("budget=3", *args).results
    assert [r.outcome.metrics for r in results] == [
        {"loss": 9, "val_loss": r.trial.params["x"]} for r in results
    ]
    assert len(results) == len(calls()) == 3
    assert capsys.readouterr().err.count("is from the line: {'loss': 9.0, 'val_loss': 0.") == 1


def test_a_dict_without_the_metric_is_kept_until_the_script_changes():
    def attempt(script, metric):
        write(script, f"metric: {metric}\n", "function: train.py:f")
        return search("budget=1")

    for script, count in [(CHATTY, 1), (CHATTY + "# edited", 2)]:
        with pytest.raises(InputError, match=r"returned no val_los\. It gave.*`metric: val_loss`"):
            attempt(script, "val_los")
        assert len(calls()) == count
    assert attempt(script, "val_loss").best.value == float(calls()[0])
    assert len(calls()) == 2


@pytest.mark.parametrize("args", [[], DASK])
def test_an_unclear_score_stops_a_study(args, capsys):
    write(CHATTY)
    args = ["seeds=2", "budget=2", "jobs=1", *args]
    with pytest.raises(InputError, match="`metric: NAME`"):
        study(*args)
    assert len(calls()) == 1
    write(CHATTY, "metric: val_loss\n")
    trials = study(*args)
    assert list(trials["value"]) == list(trials["param_x"])
    assert len(trials) == len(calls()) == 4
    assert capsys.readouterr().err.count("is from the line") == 1


EDITS_ITSELF = """
import os, pathlib

def f(x):
    if os.environ["BOLAB_TRIAL"] == "1":
        pathlib.Path("train.py").write_text("def f(x): return 2")
    return 1
"""


def test_an_edit_during_a_search_applies_and_is_recorded_from_the_next_trial(capsys):
    write(EDITS_ITSELF, run="function: train.py:f")
    results = search("budget=4").results
    assert [r.outcome.value for r in results] == [1, 1, 2, 2]
    assert results[0].code == results[1].code != results[2].code == results[3].code
    assert "changed during the search" in capsys.readouterr().err


def test_an_edit_during_a_study_mixes_no_results(capsys):
    write(EDITS_ITSELF, run="function: train.py:f")
    with pytest.raises(AssertionError):
        study("seeds=2", "budget=4", "jobs=1")
    assert "edited during the study" in capsys.readouterr().err
    assert set(bolab.load("out").trials["value"]) == {1}


def test_each_setting_keeps_its_last_checkpoint_alone():
    script = "def f(x, n, checkpoint_dir):\n (checkpoint_dir / f'state-{n}').touch()\n return x"
    write(script, "fidelity: {name: n, low: 1, high: 9, resumable: true}", "function: train.py:f")
    history = search("budget=3", optimizer="successive_halving")
    reached = {result.trial.key: result.trial.fidelity for result in history.results}
    assert set(reached.values()) == {1, 3, 9}
    kept = [max(p.name for p in s.iterdir()) for s in Path().glob("results/p/checkpoints/*/*/")]
    assert sorted(kept) == sorted(f"state-{n}" for n in reached.values())


#: The start-up is declared, since on a busy machine a measured one would end all stopping.
REPORTS = """metric: loss
fidelity: {name: epoch, low: 1, high: 3, reports: true, startup_share: 0}
"""
#: The first three trials lead. Any other would wait for ever, unless it is stopped.
CURVES = """
import os, signal, sys, time

def curve(x):
    trial = int(os.environ["BOLAB_TRIAL"])
    for epoch in range(3):
        yield {"loss": float("nan") if trial == 5 else (trial > 2) * 10 + 3 - epoch}
        if trial > 2:
            time.sleep(600)

def calling(x, report):
    for epoch, metrics in enumerate(curve(x), 1):
        if not report(epoch, metrics):
            break

if __name__ == "__main__":
    print(os.getpid(), file=open("calls", "a"))
    for epoch, metrics in enumerate(curve(0)):
        print("epoch", epoch, metrics, file=sys.stderr)
"""
ENDINGS = [("ok", 3, 1)] * 3 + [("stopped", 1, 13)] * 2 + [("failed", 3, None)]


def endings(results):
    ordered = sorted(results, key=lambda result: result.trial.id)
    return [(r.outcome.status, r.trial.fidelity, r.outcome.value) for r in ordered]


@pytest.mark.parametrize("function", ["curve", "calling"])
def test_a_function_reports_and_is_stopped(function):
    write(CURVES, REPORTS, f"function: train.py:{function}")
    history = search("budget=4.7", optimizer="median_rule")
    assert endings(history.results) == ENDINGS
    assert [(report.step, report.value) for report in history.curves[0]] == [(1, 3), (2, 2), (3, 1)]


@pytest.mark.parametrize("args", [["workers=2"], DASK])
def test_a_command_is_stopped_from_its_lines(args):
    write(CURVES, REPORTS)
    search("budget=3", optimizer="median_rule")
    results = search("budget=5.4", *args, optimizer="median_rule").results
    assert endings(results)[:6] == ENDINGS
    assert not any(psutil.pid_exists(int(pid)) for pid in calls())
    assert "13" in Path("results/p/logs/trial-3.stderr.log").read_text()


def test_a_command_is_stopped_in_a_study():
    write(CURVES, REPORTS)
    trials = study("seeds=1", "budget=4.7", optimizer="median_rule")
    assert list(trials["status"]) == [status for status, *_ in ENDINGS]


def test_reports_without_the_metric_are_kept_to_their_last_step():
    script = "def f(x):\n open('calls', 'a').write('1 ')\n yield from ({'a': n} for n in range(9))"
    write(script, REPORTS, "function: train.py:f")
    with pytest.raises(InputError, match="It gave a="):
        search("budget=1")
    write(script, REPORTS.replace("loss", "a"), "function: train.py:f")
    assert (search("budget=1").best.value, len(calls())) == (2, 1)


def test_a_stopped_function_spoils_no_later_trial():
    script = """
import os
running = []

def f(x):
    assert not running, "a run is still open"
    running.append(x)
    yield from [int(os.environ["BOLAB_TRIAL"]) // 3] * 3
    running.clear()
"""
    write(script, REPORTS, "function: train.py:f")
    results = search("budget=4.4", optimizer="median_rule").results
    assert [r.outcome.status for r in results] == ["ok"] * 3 + ["stopped"] * 2


def test_a_trial_that_was_killed_reports_each_step_once():
    script = """
import os, pathlib, psutil, time

def f(x):
    yield 3
    yield 2
    if not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        psutil.Process().parent().parent().kill()
        time.sleep(600)
    yield 1
"""
    write(script, REPORTS, "function: train.py:f")
    args = ["objective=./p.yaml", "optimizer=median_rule", "budget=1"]
    assert subprocess.run([sys.executable, "-m", "bolab", "tune", *args]).returncode
    assert len(read_run(Path("results/p/journal/search.jsonl")).history.curves[0]) == 2
    history = search("budget=1", optimizer="median_rule")
    assert [report.step for report in history.curves[0]] == [1, 2, 3]
    assert history.best.value == 1


#: Python's own process code has imported what it needs by then.
WITHOUT_POSIX = """
import multiprocessing.resource_tracker, os, signal, subprocess

multiprocessing.resource_tracker._HAVE_SIGMASK = False
for name in "killpg setsid setpgid getpgid fork wait sched_getaffinity getuid getloadavg".split():
    delattr(os, name)
for name in "SIGHUP SIGKILL SIGALRM SIGUSR1 SIGQUIT SIGCHLD pthread_sigmask alarm".split():
    delattr(signal, name)

class Popen(subprocess.Popen):
    def __init__(self, *args, **keys):
        assert not keys.keys() & {"pass_fds", "process_group", "start_new_session", "preexec_fn"}
        super().__init__(*args, **keys)

subprocess.Popen = Popen
"""


def test_tune_and_run_work_without_the_names_that_windows_lacks():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(WITHOUT_POSIX)
    write(CURVES.replace("trial > 2", "trial == 1").replace("== 5", "== 1"), REPORTS)
    path = os.pathsep.join([str(Path("site").resolve()), os.environ.get("PYTHONPATH", "")])
    script = """
from bolab.cli.main import main
for own in ["tune workers=2 output=tune", "run jobs=2 seeds=2 output=run"]:
    assert main(f"{own} objective=./p.yaml optimizer=random budget=2".split()) == 0
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, check=True
    )
    for folder in ("tune", "run"):
        assert set(bolab.load(folder).trials["status"]) == {"ok", "failed"}
    assert not any(is_running(int(pid)) for pid in calls())


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_a_secret_that_a_script_prints_is_not_stored(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    script = """
import os, sys
print("key", os.environ["KEY"], "a=1 b=2")
sys.exit(os.environ["KEY"] if os.environ["BOLAB_TRIAL"] == "1" else 0)
"""
    write(script, "env:\n  KEY: ${TOKEN}\n")
    with pytest.raises(InputError, match="not plain"):
        search("budget=2")
    write(script, "env:\n  KEY: ${TOKEN}\nmetric: b\n")
    assert [r.outcome.error for r in search("budget=2").results] == [None, "exit status 1: ${KEY}"]
    assert not [
        p for p in Path("results").rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()
    ]


def test_a_secret_in_the_command_or_a_short_one_is_not_stored(monkeypatch):
    monkeypatch.setenv("ARG", "hunter2-hunter2")
    script = "import os, sys\nsys.exit(sys.argv[2] + ' ' + os.environ['DB_PASSWORD'])"
    write(script, "env: {DB_PASSWORD: hunter}", "command: python train.py {x} ${ARG}")
    assert search("budget=1").results[0].outcome.error == "exit status 1: ${ARG} ${DB_PASSWORD}"
    assert not [p for p in Path("results").rglob("*.*") if b"hunter" in p.read_bytes()]


def test_a_named_file_is_an_edit_unless_the_trials_write_it(capsys):
    script = "import sys\nopen(sys.argv[2], 'a').write('1 ')\nprint(open(sys.argv[4]).read())"
    write(script, run="command: python train.py {x} calls --data scores.csv")
    Path("calls").write_text("0 ")
    Path("scores.csv").write_text("1")
    study("budget=1", "seeds=1")
    search("budget=2")
    assert "code changed" not in capsys.readouterr().err
    assert list(study("budget=2", "seeds=1").value) == [1, 1]
    assert len(calls()) == 5
    Path("scores.csv").write_text("2")
    assert list(study("budget=2", "seeds=1").value) == [2, 2]


def test_a_score_may_be_named_later_if_the_logs_agree():
    script = "import sys\nprint('acc=0.9 loss=' + sys.argv[1])\nprint(sys.argv[1])"
    write(script)
    search("budget=1")
    write(script, "metric: acc\n")
    with pytest.raises(InputError, match="metric was"):
        search("budget=2")
    write(script, "metric: loss\n")
    assert len(search("budget=2").results) == 2


def test_rich_keeps_a_value_on_the_line_of_its_name(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    run = f"command: {shlex.quote(sys.executable)} train.py {{x}}"  # the Python that has rich
    write("import rich\nrich.print('-' * 68, 'val_loss: 0.25')", "metric: val_loss", run)
    assert search("budget=1").best.value == 0.25
