import pytest

from bolab.core.errors import InputError
from bolab.core.records import Trial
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
