"""What a script logs or prints, and whether its reports can be relied on, under real workers."""

import json
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import bolab
from bolab.core.errors import InputError
from bolab.tune.tuning import tune
from tests.studies import run_study

COMMAND = f"command: {shlex.quote(sys.executable)} train.py {{x}}"
FUNCTION = "function: train.py:f"
LOSS = "metric: loss\n"
DASK = pytest.param(
    ["engine=dask"], marks=pytest.mark.skipif(not find_spec("distributed"), reason="needs Dask")
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reports(high, name="epoch"):
    """Its start-up is declared, since on a busy machine a measured one would end all stopping."""
    keys = f"name: {name}, low: 1, high: {high}, reports: true, startup_share: 0"
    return f"{LOSS}fidelity: {{{keys}}}\n"


def write(body, keys=LOSS, run=COMMAND):
    """``body`` is that of a function, which the script calls when it is run as a command."""
    indented = "".join(f"    {line}\n" for line in body.strip().splitlines())
    Path("train.py").write_text(
        "import os, sys, time, bolab\n"
        f"def f(x):\n    trial = int(os.environ['BOLAB_TRIAL'])\n{indented}"
        "if __name__ == '__main__':\n    f(float(sys.argv[1]))\n"
    )
    Path("p.yaml").write_text(f"{run}\nspace:\n  x: {{type: float, low: 0, high: 1}}\n{keys}")


STOPPER = """
import time
from bolab.core.records import Suggestion

class Stopper:
    def suggest(self, history):
        return Suggestion({{"x": history.next_id / 100}})

    def should_stop(self, history, report):
        time.sleep({pause})
        return {stops}
"""


def search(*args, optimizer="random"):
    tune(["objective=./p.yaml", f"optimizer={optimizer}", *args])
    return bolab.load("results/p")


def eager_search(budget, *args, pause=0, stops=True):
    """With an optimiser that stops every trial at its first chance."""
    Path("stopper.py").write_text(STOPPER.format(pause=pause, stops=stops))
    Path("conf/optimizer").mkdir(parents=True)
    Path("conf/optimizer/eager.yaml").write_text(f"_target_: {Path.cwd()}/stopper.py:Stopper")
    return search(f"budget={budget}", "--config-dir", "conf", *args, optimizer="eager")


def endings(results):
    trials = results.trials.sort_values("trial")
    return list(trials[["status", "fidelity", "value"]].itertuples(index=False, name=None))


def curve(results, trial):
    rows = results.reports[results.reports["trial"] == trial]
    return list(zip(rows["step"], rows["value"], strict=True))


def test_log_writes_a_line_in_a_trial_and_nothing_outside_one(monkeypatch):
    import torch

    monkeypatch.delenv("BOLAB_METRICS", raising=False)
    bolab.log(step=1, loss=object())
    assert not list(Path().iterdir())
    monkeypatch.setenv("BOLAB_METRICS", "m.jsonl")
    tensor = torch.tensor([0.25], requires_grad=True) * 2
    bolab.log({"val/loss": tensor}, step=np.int64(3), acc=np.float32(0.5), all=np.ones(3))
    bolab.log(loss=1)
    assert list(map(json.loads, Path("m.jsonl").read_text().splitlines())) == [
        {"val/loss": 0.5, "step": 3, "acc": 0.5, "all": "ndarray"},
        {"loss": 1},
    ]


def test_importing_bolab_loads_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import bolab; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"bolab"}


@pytest.mark.parametrize("run", [COMMAND, FUNCTION])
def test_what_is_logged_counts_and_what_is_printed_does_not(run):
    body = """
print("loss=7")
if trial != 1:
    bolab.log(size=3, note="text")
    bolab.log(loss=9)
    bolab.log(loss=x if trial == 0 else float("nan"))
"""
    write(body, LOSS + "constraints: [size <= 5]\n", run)
    trials = search("budget=3").trials
    assert list(trials["status"]) == ["ok", "failed", "failed"]
    assert (trials["value"][0], trials["metric_size"][0]) == (trials["param_x"][0], 3)


def test_a_function_returns_its_score_beside_what_it_logs():
    write("bolab.log(loss=9, size=3)\nreturn x", run=FUNCTION)
    row = search("budget=1").trials.iloc[0]
    assert (row["value"], row["metric_loss"], row["metric_size"]) == (*[row["param_x"]] * 2, 3)


def test_without_a_key_only_a_single_name_is_the_score_and_no_trial_runs_twice():
    write("bolab.log(step=1, error=x)", keys="")
    trials = search("budget=2").trials
    assert list(trials["value"]) == list(trials["param_x"])
    body = "open('calls', 'a').write('1')\nbolab.log(a=2, loss=x)"
    write(body, keys="")
    with pytest.raises(InputError, match=r"not plain which.*a=2, loss=.*`metric: NAME`"):
        tune(["objective=./p.yaml", "optimizer=random", "budget=1", "output=two"])
    write(body)
    best = tune(["objective=./p.yaml", "optimizer=random", "budget=1", "output=two"]).recommended()
    assert (best.value, Path("calls").read_text()) == (best.params["x"], "1")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('{"loss": 0.5}', 0.5),
        ('{"loss": [0.5]}', 0.5),
        ('{"loss": "5e-1"}', 0.5),
        ('{"loss": -nan}', None),
    ],
)
def test_any_language_can_write_the_file(line, value):
    write("pass", run="command: sh job.sh {x}")
    Path("job.sh").write_text(f"printf '%s' '{line}' > \"$BOLAB_METRICS\"; echo loss=7")
    result = tune(["objective=./p.yaml", "optimizer=random", "budget=1"]).session.history.results[0]
    assert result.outcome.value == value


def test_a_line_that_is_no_json_object_is_named():
    write("open(os.environ['BOLAB_METRICS'], 'a').write('loss=0.5')")
    with pytest.raises(InputError, match=r"takes a JSON object a line.*got loss=0\.5"):
        search("budget=1")


#: Only the first trial ends unless it is stopped. Steps count from 0, and the size is logged once.
LOGS = """
bolab.log(size=3)
for epoch in range(3):
    bolab.log(step=epoch, train=1)
    bolab.log(step=epoch, loss=10 * trial + 3 - epoch)
    time.sleep(600 if trial else 0.05)
"""


@pytest.mark.parametrize("run", [COMMAND, FUNCTION])
@pytest.mark.parametrize("args", [[], DASK])
def test_the_first_trial_runs_to_its_end_and_later_ones_can_be_stopped(run, args, capsys):
    write(LOGS, reports(3) + "constraints: [size <= 5]\n", run)
    results = eager_search(2, *args)
    assert endings(results) == [("ok", 3, 1), ("stopped", 1, 13)]
    assert curve(results, 0) == [(1, 3), (2, 2), (3, 1)]
    assert results.reports[["metric_size", "metric_train"]].to_numpy().tolist() == [[3, 1]] * 4
    assert results.reports["seconds"][:3].is_monotonic_increasing
    assert "trial 0:" not in capsys.readouterr().err


@pytest.mark.parametrize("run", [COMMAND, FUNCTION])
def test_a_metric_that_is_logged_after_the_score_joins_its_report(run):
    body = "for n in 1, 2:\n bolab.log(step=n, loss=1 / n)\n bolab.log(step=n, acc=n)"
    write(f"{body}\nbolab.log(size=3)", reports(2) + "constraints: [size <= 5]\n", run)
    results = search("budget=2")
    assert list(results.reports["metric_acc"]) == [1, 2, 1, 2]
    assert list(results.trials["metric_size"]) == [3, 3]


def test_a_study_stops_a_script_that_logs_however_fast_it_is():
    write("for n in 1, 2, 3:\n bolab.log(step=n, loss=trial)", reports(3))
    args = ["objective=./p.yaml", "optimizer=median_rule", "seeds=1", "budget=4", "output=out"]
    assert run_study(*args) == 0
    assert list(bolab.load("out").trials["status"]) == ["ok"] * 3 + ["stopped"]


@pytest.mark.parametrize("say", ["print(f'[{n}]\\tloss:{loss}')", "bolab.log(step=n, loss=loss)"])
@pytest.mark.parametrize(("last", "pause"), [(1, 0), (3, 0.5)])
def test_a_program_that_ends_by_itself_is_complete_at_any_step(say, last, pause):
    """It ends at the very step where it would be stopped, or while bolab is deciding."""
    body = f"for n in range({last} if trial else 9):\n loss = 5 - trial\n {say}\n time.sleep(0.03)"
    write(body, reports(9, "round"))
    results = eager_search(2, pause=pause)
    assert endings(results) == [("ok", 9, 5), ("ok", 9, 4)]
    assert curve(results, 1) == [(step + 1, 4) for step in range(last)]


@pytest.mark.parametrize(
    ("body", "high", "said"),
    [
        # As Lightning's bar, when it is piped; the process then takes a while to end.
        ("print(f'Epoch 8/8 ━━━━ 45/45 0:00:00 • 0:00:00 loss: {x}')", 9, "no report came while"),
        ("bolab.log(loss=x)", 9, "no report came while"),
        # As CatBoost, with a line for every 100th round.
        ("for n in range(11): print(f'{100 * n}:\\tloss: {x}')", 1000, "do not span the fidelity"),
        ("for n in range(1, 10): bolab.log(step=50 * n, loss=x)", 9, "do not span the fidelity"),
        ("for n in range(18): print(f'loss={x + 17 - n:.3f}')", 9, "do not span the fidelity"),
        ("for n in range(18): bolab.log(step=n // 2, loss=17 - n + x)", 9, "more than once a step"),
        ("for n in range(6): print(f'epoch {n % 3} loss={5 - n + x}')", 3, "more than once a step"),
    ],
)
def test_reports_that_cannot_be_relied_on_stop_no_trial_and_the_user_is_told_once(
    body, high, said, capsys
):
    write(f"{body}\ntime.sleep(0.1)", reports(high))
    results = eager_search(2)
    assert endings(results) == [("ok", high, 0), ("ok", high, 0.01)]
    assert results.reports.empty
    (notice,) = [line for line in capsys.readouterr().err.splitlines() if said in line]
    assert "trial 0:" in notice
    assert "bolab.log(step=epoch, loss=...)" in notice


def test_reports_that_all_come_at_the_end_are_pointed_out(capsys):
    write("os.write(1, ''.join(f'epoch {n} loss={x}\\n' for n in (1, 2, 3)).encode())", reports(3))
    assert endings(eager_search(2)) == [("ok", 3, 0), ("ok", 3, 0.01)]
    assert "all came at once" in capsys.readouterr().err


def test_a_script_that_trains_past_its_fidelity_is_scored_there(capsys):
    body = "for n in range(1, 7):\n print(f'epoch {n} loss={10 - n}')\ntime.sleep(600 * trial)"
    write(body, reports(3))
    assert endings(search("budget=2")) == [("ok", 3, 7)] * 2
    assert "trains on past epoch 3" in capsys.readouterr().err


@pytest.mark.parametrize("keys", [LOSS, reports(3)])
@pytest.mark.parametrize("labels", [("train", "held-out"), ("val", "fit")])
def test_two_series_under_one_name_are_asked_about(keys, labels):
    lines = (
        f"print(f'epoch {{n}} [{labels[0]}] loss={{n}}\\nepoch {{n}} [{labels[1]}] loss={{-n}}')"
    )
    write(f"for n in 1, 2, 3: {lines}", keys)
    with pytest.raises(InputError, match=r"two kinds of line.*bolab\.log.*pattern"):
        search("budget=1")
    write(f"for n in 1, 2, 3: {lines}", keys + f"pattern: '{labels[0]}. loss=(\\S+)'")
    assert list(search("budget=1").trials["value"]) == [3]


def test_scores_under_column_headings_get_no_guess():
    table = (
        "Scanning val images: ping: 0.0 ms\\nepoch  train_loss  loss  time\\n0  0.52  0.31  00:01"
    )
    write(f"print('{table}')", keys="metric: valid_loss")
    with pytest.raises(InputError, match=r"`metric: NAME`.*bolab\.log.*`pattern:"):
        search("budget=1")


def test_reading_megabytes_of_progress_lines_is_not_the_trials_time():
    lines = "f'epoch {n} batch 7/9000 batch_loss=0.51234 lr=0.001 speed=12.5\\n' * 20_000"
    body = f"for n in 1, 2, 3:\n sys.stdout.write({lines})\n print(f'epoch {{n}} val_loss={{n}}')"
    write(body, reports(3).replace("loss", "val_loss") + "timeout: 5s")
    results = search("budget=1")
    assert endings(results) == [("ok", 3, 3)]
    assert curve(results, 0) == [(1, 1), (2, 2), (3, 3)]


def test_a_command_that_ended_in_time_does_not_time_out_while_bolab_decides():
    body = "for n in 1, 2, 3:\n print(f'epoch {n} loss={n}')\n time.sleep(0.03)"
    write(body, reports(3) + "timeout: 1.5s")
    results = eager_search(2, pause=2)
    assert endings(results) == [("ok", 3, 3)] * 2


def test_a_function_is_not_charged_for_bolabs_decisions():
    write("yield from (1, 2, 3)", reports(3) + "timeout: 1s", FUNCTION)
    trials = eager_search(2, pause=0.6, stops=False).trials
    assert list(trials["status"]) == ["ok", "ok"]
    assert trials["eval_seconds"][1] < trials["overhead_seconds"][1]


DIPS = "for n, loss in enumerate([3, 1 + trial, 2.5, 4 if trial else float('nan')], 1):\n {}"


@pytest.mark.parametrize("keys", [LOSS, reports(4)])
@pytest.mark.parametrize(
    ("say", "run"),
    [
        ("bolab.log(step=n, loss=loss, acc=n)", COMMAND),
        ("bolab.log(step=n, loss=loss, acc=n)", FUNCTION),
        ("print(f'epoch {n} loss={loss} acc={n}')", COMMAND),
    ],
)
def test_take_best_scores_a_run_by_its_best_step(say, run, keys):
    write(DIPS.format(say), keys + "take: best\n", run)
    trials = search("budget=2").trials
    assert trials[["value", "metric_acc"]].to_numpy().tolist() == [[1, 2], [2, 2]]
    write(DIPS.format(say), keys, run)
    with pytest.raises(InputError, match="take was removed"):
        search("budget=3")
