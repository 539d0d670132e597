import sys
from copy import copy

import pytest

from bolab.core.errors import InputError
from bolab.objectives.program.function import FunctionObjective

SPACE = {
    "x": {"type": "float", "low": 0, "high": 1},
    "on": {"type": "categorical", "choices": [True, False]},
    "y": {"type": "int", "low": 0, "high": 3, "when": {"on": [True]}},
}


def declare(folder, code, function="train.py:f", **keys):
    (folder / "train.py").write_text(code)
    return FunctionObjective(function, space=SPACE, base=str(folder), folder=folder, **keys)


@pytest.fixture(autouse=True)
def process_state(monkeypatch):
    """Loading a function changes these, in what is normally a worker's process."""
    monkeypatch.chdir(".")
    for name in ("path", "argv", "dont_write_bytecode"):
        monkeypatch.setattr(sys, name, copy(getattr(sys, name)))
    yield
    sys.modules.pop("train", None)


@pytest.mark.parametrize(
    "code",
    ["def f(x, on, y=0): ...", "def f(**setting): ...", "def f(on, *rest, x, y=None, a=1): ..."],
)
def test_a_fitting_function_is_accepted_and_only_loading_runs_its_file(tmp_path, code):
    objective = declare(tmp_path, f"open('ran', 'w').close()\n{code}")
    assert not (tmp_path / "ran").exists()
    objective.load()
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "keys", "message"),
    [
        ("def f(:", {}, "not valid Python.*line 1"),
        ("def ff(x, on, y=0): ...", {}, "has no 'f'; did you mean ff"),
        ("def f(config): ...", {}, "has no argument 'x'"),
        ("def f(x, on, y): ...", {}, "needs 'y'.*inactive"),
        ("def f(x, on, data, y=0): ...", {}, "needs 'data'"),
        ("def f(x, on, checkpoint_dir, y=0): ...", {}, "resumable: true"),
        ("def f(x, on, y=0): ...", {"fidelity": {"name": "n", "low": 1, "high": 9}}, "'n'"),
        ("", {"function": "trian.py:f"}, "trian.py: no such file"),
        ("", {"function": "train.py"}, "expected file.py:name"),
        ("f = 1", {"timeout": "soon"}, "timeout"),
        ("f = 1", {"env": {"GPU": {"slot": None}}}, "env.GPU"),
        ("f = 1", {"sources": ["data.csv"]}, "data.csv: no such file"),
    ],
)
def test_refusals(tmp_path, code, keys, message):
    with pytest.raises(InputError, match=message):
        declare(tmp_path, code, **keys).load()


@pytest.mark.parametrize("function", ["train.py:f", "train:f"])
def test_sources_follow_local_imports(tmp_path, function):
    (tmp_path / "net").mkdir()
    files = {
        "net/__init__.py": "",
        "net/layers.py": "from . import init\nimport json",
        "net/init.py": "import train",
        "late.py": "",
    }
    for name, text in (files | {"unrelated.py": ""}).items():
        (tmp_path / name).write_text(text)
    objective = declare(tmp_path, "from net.layers import a\ndef f(**_):\n import late", function)
    assert set(objective.problem.sources) == {tmp_path / name for name in [*files, "train.py"]}
