import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest

from bolab.config.sources import objective_digest
from bolab.core.errors import InputError
from bolab.core.recipe import build
from bolab.core.records import Trial
from bolab.objectives.program.base import slot_environment
from bolab.objectives.program.command import CommandObjective

SPACE = {"x": {"type": "categorical", "choices": ["a b; c", "d"]}}
TRIAL = Trial(4, {"x": "a b; c"}, None, ("'a b; c'",), "random")


def run(folder, script, command="sh job.sh {x}", **keys):
    (folder / "job.sh").write_text(script)
    return CommandObjective(command, space=SPACE, base=str(folder), folder=folder, **keys).evaluate(
        TRIAL
    )


def test_arguments_variables_and_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/my home")
    script = 'echo "$1|$2|$BOLAB_TRIAL"; echo $#; echo warning 99 >&2'
    assert run(tmp_path, script, "sh job.sh {x} ${HOME}").value == 2
    assert (tmp_path / "logs/trial-4.log").read_text() == "a b; c|/my home|4\n2\n"
    assert (tmp_path / "logs/trial-4.stderr.log").read_text() == "warning 99\n"


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("echo 0.5; echo out of disk >&2; exit 3", "exit status 3: out of disk"),
        ("kill -SEGV $$", "killed by SIGSEGV"),
        ("echo loss nan", "the value was nan"),
        ("echo done", "it printed no number: done"),
    ],
)
def test_failures_give_their_reason(tmp_path, script, error):
    outcome = run(tmp_path, script)
    assert (outcome.value, outcome.status, outcome.error) == (None, "failed", error)


def test_metric_and_pattern(tmp_path):
    script = """echo '{"acc": 0.5, "step": 7}'; echo loss: 1e-3 in 9s >&2"""
    assert run(tmp_path, script, metric="acc").value == 0.5
    assert run(tmp_path, script, pattern=r"loss: (\S+)").value == 0.001


def test_sources_are_scripts_and_not_outputs(tmp_path):
    for name, text in {"train.py": "import model", "model.py": "", "out.txt": ""}.items():
        (tmp_path / name).write_text(text)
    for command in ("python train.py --out out.txt", "A=1 python -m train"):
        objective = CommandObjective(command, space=SPACE, base=str(tmp_path))
        assert objective.problem.sources == (tmp_path / "train.py", tmp_path / "model.py")
        assert objective.unused == ["x"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pyhton train.py", "not a program"),
        ("python train.py", "no such file"),
        ("echo {checkpoint_dir}", "not a parameter"),
    ],
)
def test_refusals(tmp_path, command, message):
    with pytest.raises(InputError, match=message):
        CommandObjective(command, space=SPACE, base=str(tmp_path))


def test_every_named_number_is_kept_and_serves_goals_and_limits(tmp_path):
    script = "echo 'Val loss: 0.5, size_mb=12'; echo 'INFO:root:ms=3 epoch=2 r2=nan' >&2"
    keys = {"goals": {"val_loss": "minimize", "ms": "minimize"}, "constraints": ["size_mb <= 9"]}
    outcome = run(tmp_path, script, **keys)
    assert outcome.value == 0.5
    assert outcome.metrics == {"val_loss": 0.5, "size_mb": 12, "ms": 3, "epoch": 2}


def test_later_trials_are_held_to_the_name_of_the_first_score(tmp_path):
    script = "cat output"
    for output, value in [("loss=2", 2), ("loss=3\nretries=7", 3), ("retries=7", None)]:
        (tmp_path / "output").write_text(output)
        assert run(tmp_path, script).value == value


ARGPARSE = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--augment", action="store_true")
parser.add_argument("--sizes", nargs="+", type=int)
parser.add_argument("--shift", type=float)
parser.add_argument("--key")
given = parser.parse_args()
assert given.key == "s3 cret"
print(100 * given.augment + sum(given.sizes) + given.shift)
"""
HYDRA = """
import hydra

@hydra.main(version_base=None)
def main(config):
    print(int(config.norm is None and config.sizes == {"a": [None, "b c"]} and config.on is False))

main()
"""


@pytest.mark.parametrize(
    ("script", "arguments", "setting", "value"),
    [
        (
            ARGPARSE,
            "{on:--augment} --sizes={sizes} --shift {shift:.3g} --key ${KEY}",
            {"on": True, "sizes": [8, 2], "shift": -1e-5},
            110 - 1e-5,
        ),
        (
            HYDRA,
            "+norm={norm} +sizes={sizes} +on={on}",
            {"norm": None, "sizes": {"a": [None, "b c"]}, "on": False},
            1,
        ),
    ],
    ids=["argparse", "hydra"],
)
def test_a_script_accepts_its_arguments_and_the_line_to_paste(
    tmp_path, monkeypatch, script, arguments, setting, value
):
    monkeypatch.setenv("KEY", "s3 cret")
    (tmp_path / "train.py").write_text(script)
    space = {name: {"type": "categorical", "choices": [v]} for name, v in setting.items()}
    command = [sys.executable, "train.py", *arguments.split()]
    objective = CommandObjective(command, space=space, base=str(tmp_path), folder=tmp_path)
    trial = Trial(0, setting, None, (), "random")
    assert objective.evaluate(trial).value == value
    line = objective.shell_line(trial, tmp_path)
    assert "s3 cret" not in line
    assert float(subprocess.check_output(line, shell=True, cwd=tmp_path)) == value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--augment {on}", r"write \{on:--augment\}"), ("{x:--augment}", r"choices: \[true, false\]")],
)
def test_a_flag_and_its_parameter_must_fit(tmp_path, arguments, message):
    (tmp_path / "train.py").write_text(ARGPARSE)
    space = SPACE | {"on": {"type": "categorical", "choices": [True, False]}}
    with pytest.raises(InputError, match=message):
        CommandObjective(f"python train.py {arguments}", space=space, base=str(tmp_path))


def test_what_counts_as_an_edit(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    for name in ("lib/model.py", "net.yaml", "rows.csv", "out.txt", "unrelated.py"):
        (tmp_path / name).write_text("")
    (tmp_path / "train.py").write_text("import model")
    monkeypatch.setenv("DATA", "a")
    monkeypatch.setenv("MODE", "a")
    recipe = {
        "_target_": "bolab.objectives.program.command.CommandObjective",
        "command": "python train.py --config=net.yaml rows.csv --save out.txt {x} $DATA",
        "env": {"PYTHONPATH": "lib", "M": "${MODE}"},
        "space": SPACE,
        "base": str(tmp_path),
    }
    assert {p.name for p in build(recipe).problem.sources} == {"train.py", "net.yaml", "model.py"}
    versions = [objective_digest(recipe, build(recipe).problem)]
    for name in ("out.txt", "unrelated.py", "lib/model.py", "net.yaml", "rows.csv", "DATA", "MODE"):
        if "." in name:
            (tmp_path / name).write_text("# edited")
        else:
            monkeypatch.setenv(name, "b")
        versions.append(objective_digest(recipe, build(recipe).problem))
    assert [old != new for old, new in pairwise(versions)] == [False] * 2 + [True] * 5


def test_env_takes_variables_from_the_shell(monkeypatch):
    monkeypatch.setenv("KEY", "{slot} $x")
    env = {"A": "k=${KEY}", "B": "${UNSET:-none}/{slot}"}
    assert slot_environment(env, 1) == {"BOLAB_SLOT": "1", "A": "k={slot} $x", "B": "none/1"}
    with pytest.raises(InputError, match="UNSET is not set"):
        slot_environment({"A": "${UNSET}"}, 0)


def test_a_kept_run_is_read_at_its_own_fidelity(tmp_path):
    (tmp_path / "job.sh").write_text("for n in 1 2 3 4 5; do echo epoch $n a=$n b=0; done")
    fidelity = {"name": "epoch", "low": 1, "high": 5, "reports": True}
    keys = {"space": SPACE, "fidelity": fidelity, "base": str(tmp_path), "folder": tmp_path}
    trial = replace(TRIAL, fidelity=2)
    with pytest.raises(InputError, match="It gave epoch=5, a=5, b=0"):
        CommandObjective("sh job.sh", **keys).evaluate(trial)
    assert CommandObjective("sh job.sh", metric="a", **keys).evaluate(trial).value == 2
