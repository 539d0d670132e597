"""The page of a search while it runs."""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main
from bolab.core.space import Space
from bolab.report.search import live
from bolab.tune.tuning import tune
from tests.report.layout import overflow

#: Each trial waits for a file with its name, so that the test sets the pace.
PACED = """
import time
from pathlib import Path

def f(x):
    while not Path(f"go-{x}").exists():
        time.sleep(0.02)
    return x
"""
ARGS = ["objective=./p.yaml", "optimizer=random", "output=out"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def problem(code, space="{type: float, low: 0, high: 1}", more=""):
    Path("job.py").write_text(code)
    Path("p.yaml").write_text(f"function: job:f\nspace:\n  x: {space}\n{more}")


def test_an_open_page_shows_each_new_trial_and_then_the_end(tmp_path, visit):
    problem(PACED, "{type: int, low: 1, high: 9}")
    args = ["tune", *ARGS, "budget=2", "enqueue=[{x:5},{x:3}]"]
    path = tmp_path / "out" / "report.html"
    with subprocess.Popen([sys.executable, "-m", "bolab", *args]) as search:
        try:
            while not path.exists():
                assert search.poll() is None
                time.sleep(0.05)
            page, trouble = visit(path, 390)
            page.set_default_timeout(90_000)
            assert "no trial has a result" in page.inner_text("#answer")
            Path("go-5").touch()
            page.wait_for_selector("#trials + table tr[data-trial='0']:has-text('x=5')")
            page.wait_for_selector("#pending + table tr[data-trial='1']:has-text('x=3')")
            assert search.poll() is None
            Path("go-3").touch()
            page.wait_for_selector("#files")
            assert page.inner_text("#setting") == "x: 3" and not page.locator("#running").count()
            assert overflow(page) == [] and not trouble and search.wait() == 0
        finally:
            search.terminate()


def test_a_page_that_cannot_be_written_ends_no_search(monkeypatch, capsys):
    def refuse(path, contents):
        raise PermissionError("in use")

    monkeypatch.setattr(live, "replace_file", refuse)
    problem("def f(x): return x")
    assert len(tune([*ARGS, "budget=3"]).session.history.results) == 3
    assert capsys.readouterr().err.count("report.html is not up to date") == 1


def test_the_page_of_an_interrupted_search_stops_refreshing():
    problem("def f(x): return x")
    tune([*ARGS, "budget=3"])
    with pytest.raises(KeyboardInterrupt), live.kept_current(Path("out")):
        raise KeyboardInterrupt
    page = Path("out/report.html").read_text("utf-8")
    assert "was cut short" in page and 'id="running"' not in page and "After 3 trials" in page


def test_every_curve_is_drawn_up_to_its_stop():
    fidelity = {"name": "epoch", "low": 1, "high": 9, "reports": True}
    space = {"x": {"type": "float", "low": 0, "high": 1}}
    tuner = bolab.Tuner(
        space, fidelity=fidelity, optimizer="median_rule", budget=8, directory="out"
    )
    steps = {}
    while trial := tuner.ask():
        steps[trial.id] = next(
            step
            for step in range(1, 10)
            if not tuner.report(trial, step, trial.params["x"] + 1 / step)
        )
    chart = bolab.load("out").charts["curves"]
    lines = {mark.trials[0]: mark for mark in chart.marks if mark.style.shape == "line"}
    assert {trial: len(line.x) for trial, line in lines.items()} == steps
    stops = [mark for mark in chart.marks if mark.name == "stopped" and mark.style.shape != "line"]
    wanted = {trial: chart.x.place(step) for trial, step in steps.items() if step < 9}
    assert wanted and {mark.trials[0]: mark.x.item() for mark in stops} == wanted


@pytest.mark.parametrize("rule", ["budget=2", "patience=1"])
def test_the_command_in_the_advice_goes_on(rule, capsys):
    problem("def f(x): return 1.0")
    assert main(["tune", *ARGS, rule]) == 0
    command = capsys.readouterr().out.partition("To go on: ")[2].splitlines()[0]
    assert f">{command}</pre>" in Path("out/report.html").read_text("utf-8")
    before = len(bolab.load("out").trials)
    assert len(tune(shlex.split(command)[2:]).session.history.results) == before + 15


def test_a_round_setting_stays_round():
    space = Space({"lr": {"type": "float", "low": 0.001, "high": 0.1, "log": True}})
    assert space.decode([0.5]) == {"lr": 0.01}
    assert space.decode([0.3])["lr"] == pytest.approx(10**-2.4, rel=1e-14)
