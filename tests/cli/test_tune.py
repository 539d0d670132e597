"""``bolab tune`` as a process: its signals, its ending, and the examples."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

import bolab
from bolab.cli.main import main
from bolab.store.run import read_run
from bolab.tune.tuning import tune

KILLS = int(os.environ.get("BOLAB_TEST_KILLS", "3"))
SPACE = "space:\n  x: {type: float, low: 0, high: 1}\n"
EXAMPLES = Path(__file__).parents[2] / "examples"

# Trains an epoch at a time, so a kill leaves a checkpoint from the middle of a rung.
EPOCHS = """
import os, random, subprocess, time
def f(x, n, checkpoint_dir):
    with open("calls", "a") as calls:
        print(os.environ["BOLAB_TRIAL"], file=calls)
    child = subprocess.Popen(["sleep", "600"])
    state = checkpoint_dir / "state"
    losses = state.read_text().split() if state.exists() else []
    while len(losses) < n:
        losses.append(str(x + random.random()))
        state.write_text(" ".join(losses))
        time.sleep(0.005)
    child.kill()
    child.wait()
    return sum(map(float, losses))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(*args):
    code = "import sys; from bolab.cli.main import main; sys.exit(main())"
    return subprocess.Popen([sys.executable, "-c", code, "tune", *args])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def results(folder):
    run = read_run(Path(folder, "journal/search.jsonl"))
    found = run.history.results if run else []
    return [(r.trial.id, r.trial.params, r.trial.fidelity, r.outcome.value) for r in found]


def calls():
    return Path("calls").read_text().split() if Path("calls").exists() else []


def test_kills_at_random_moments_lose_and_repeat_nothing():
    Path("train.py").write_text(EPOCHS)
    fidelity = "fidelity: {name: n, low: 1, high: 9, resumable: true}"
    Path("p.yaml").write_text(f"function: train.py:f\n{SPACE}{fidelity}")
    args = ["objective=./p.yaml", "optimizer=successive_halving", f"budget={4 * KILLS}"]
    rng = random.Random(0)
    for kill in range(KILLS):
        finished, before = {str(result[0]) for result in results("out")}, len(calls())
        process = start(*args, "output=out")
        if kill % 5 == 4:  # while it starts
            time.sleep(rng.uniform(0, 1))
        else:
            until(lambda before=before: len(calls()) > before)
            time.sleep(rng.uniform(0, 0.15))
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        until(lambda family=family: gone(family))
        assert not finished & set(calls()[before:])
    tune([*args, "output=out"])
    tune([*args, "output=unbroken"])
    assert results("out") == results("unbroken")
    assert None not in [result[3] for result in results("out")]


@pytest.mark.parametrize(
    ("number", "everyone"), [(signal.SIGINT, False), (signal.SIGTERM, True)], ids=["int", "term"]
)
def test_an_interrupted_trial_is_not_failed_but_run_again(number, everyone):
    script = "if [ $BOLAB_TRIAL = 1 -a ! -e calls ]; then sleep 600 & echo 1 > calls; wait; fi\n"
    Path("job.sh").write_text(script + "echo $1")
    Path("p.yaml").write_text(f"command: sh job.sh {{x}}\n{SPACE}")
    args = ["objective=./p.yaml", "optimizer=random", "budget=3", "output=out"]
    process = start(*args)
    until(calls)
    family = psutil.Process(process.pid).children(recursive=True)
    assert len(family) == 4  # the guard, the worker, the command and its child
    for member in family if everyone else ():  # as a batch system does
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert gone(family)
    assert len(results("out")) == 1
    tune(args)
    assert [value == params["x"] for _, params, _, value in results("out")] == [True] * 3


def test_when_every_trial_fails_the_tables_are_written_and_the_error_shown(capsys):
    Path("job.sh").write_text("echo '[red]no data' >&2; echo giving up >&2; exit 1")
    Path("p.yaml").write_text(f"command: sh job.sh {{x}}\n{SPACE}")
    assert main(["tune", "objective=./p.yaml", "optimizer=random", "budget=2", "output=out"]) == 1
    assert "| [red]no data" in capsys.readouterr().err.partition("every trial failed")[2]
    assert Path("out/trials.csv").read_text().count("exit status 1: giving up") == 2
    assert not Path("out/best.yaml").exists()


def test_a_problem_file_gives_the_same_trials_in_a_comparison():
    Path("train.py").write_text("import random\ndef f(x): return x + random.random()")
    Path("p.yaml").write_text(f"function: train.py:f\n{SPACE}")
    args = ["objective=./p.yaml", "optimizer=random", "budget=3"]
    tune([*args, "output=out"])
    compared = bolab.run([*args, "seeds=1", "jobs=1", "output=study"]).trials
    assert list(compared.value) == [result[3] for result in results("out")]


def test_the_example_as_a_function_and_as_a_command(capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(EXAMPLES, "examples")
    args = ["objective=examples/function.yaml", "optimizer=random", "budget=3", "output=function"]
    assert main(["tune", *args]) == 0
    trials = bolab.load("function").trials
    best = yaml.safe_load(Path("function/best.yaml").read_text())
    assert best["lr"] == trials.param_lr[trials.value.idxmin()]
    assert f"lr={best['lr']}" in capsys.readouterr().out
    assert trials.value.min() < 1  # guessing gives log(10) = 2.3
    assert Path("function/report.html").exists()
    tune(["objective=examples/command.yaml", "optimizer=random", "budget=1", "output=command"])
    assert results("command")[0][3] == trials.value[0]
