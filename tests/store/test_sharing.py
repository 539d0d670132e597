"""A folder holds no secret, and opening it runs no code of its author."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main
from bolab.config.arguments import BUILT_IN, options
from bolab.config.compose import optimizer_recipe
from bolab.core.names import PATHS, map_code, with_names
from bolab.core.recipe import locate
from bolab.store.journal import seal
from bolab.store.sharing import foreign_code, private_digest
from bolab.tune.tuning import tune

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}
QUICK = ["objective=./p.yaml", "optimizer=random", "budget=1"]


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.sh").write_text('echo "${#KEY}"')
    problem("in-the-file")


def problem(key):
    keys = {"command": "sh job.sh {x}", "env": {"KEY": key}, "space": SPACE}
    Path("p.yaml").write_text(json.dumps(keys))


def stored(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def values(*args):
    return [result.outcome.value for result in tune(list(args)).session.history.results]


def test_a_search_stores_no_value_of_env_and_finds_it_again(monkeypatch):
    values(*QUICK, "output=a")
    assert values("output=a", "budget=2") == [len("in-the-file")] * 2
    values(*QUICK, "objective.env.KEY=typed-on-the-line", "output=b")
    monkeypatch.setenv("KEY", "typed-on-the-line")
    assert b"-the-" not in stored("a") + stored("b")
    assert values("output=b", "budget=2") == [len("typed-on-the-line")] * 2


def test_a_study_stores_no_value_of_env_and_sees_it_change(study):
    swept = "objective.env.KEY=one-secret,other-secret"
    assert list(bolab.run([*QUICK, swept, "seeds=1", "output=a"]).trials.value) == [10, 12]
    assert b"-secret" not in stored("a")
    study(*QUICK, "seeds=1", "output=b")
    problem("longer-in-the-file")
    study("study=b/config.yaml")
    assert list(bolab.load("b").trials.value) == [len("longer-in-the-file")]
    assert b"the-file" not in stored("b")


def test_a_digest_cannot_be_made_again_without_the_users_key(monkeypatch, tmp_path):
    mine = private_digest("1234")
    assert mine == private_digest("1234") != private_digest("1235")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert private_digest("1234") != mine


@pytest.mark.parametrize(
    "target",
    [
        *("os.system", "torch.load", "mine.Kernel", "mine.py:Kernel", "bolab.py:Kernel"),
        *("gpytorch.kernels.kernel.torch.load", "gpytorch.kernels.kernel.deepcopy"),
        *("bolab.core.recipe.build", "bolab.searchers.gp.kernels.build", "bolab:CommandObjective"),
        *("optuna.storages.RDBStorage", "bolab.searchers./../mine.py:Kernel"),
    ],
)
def test_only_model_parts_are_allowed(target):
    recipe = {"_target_": "gpytorch.kernels.ScaleKernel", "_args_": [{"_target_": target}]}
    assert foreign_code(recipe, "optimizer") == target


def test_every_built_in_part_is_allowed_and_has_a_public_name():
    groups = [
        f"optimizer/{group}" for group in ("kernel", "acquisition", "warp", "model", "design")
    ]
    picks = [f"{group}={name}" for group in groups for name in options((BUILT_IN,), group)]
    recipes = [optimizer_recipe("gp_ei", [pick]) for pick in picks]
    recipes += [optimizer_recipe(name) for name in ("gp_halving", "hyperband", "optuna_tpe")]
    assert [found for recipe in recipes if (found := foreign_code(recipe, "optimizer"))] == []
    words = {word for file in BUILT_IN.rglob("*.yaml") for word in file.read_text().split()}
    assert {word for word in words if word.startswith("bolab.")} <= set(PATHS.values())
    named = []
    map_code(with_names(recipes), lambda name: named.append(name) or name)
    assert all(locate(name) for name in named if name.startswith("bolab"))
    assert not [name for name in named if name.startswith("bolab.")]


def rewrite_optimizer(folder, change):
    path = Path(folder, "journal/search.jsonl")
    first, rest = path.read_bytes().split(b"\n", 1)
    header = json.loads(first)
    del header["crc"]
    header["optimizer"] |= change
    path.write_bytes(seal(header) + rest)


def test_opening_a_folder_runs_none_of_its_code(capsys):
    tuner = bolab.Tuner(SPACE, noisy=True, directory="theirs")
    for _ in range(8):
        trial = tuner.ask()
        tuner.tell(trial, trial.params["x"])
    rewrite_optimizer("theirs", {"kernel": {"_target_": "os.mkdir", "path": "ran"}})
    for command in (["explain", "theirs"], ["ask", "theirs"], ["ask", "theirs", "optimizer=gp_ei"]):
        assert main(command) == 2
        assert "os.mkdir" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"names os\.mkdir"):
        bolab.Tuner(SPACE, directory="theirs")
    assert main(["tell", "theirs", "0", "9"]) == 0
    assert len(bolab.load("theirs").trials) == len(bolab.Tuner(SPACE, history="theirs").trials)
    assert not Path("ran").exists()


def test_a_search_keeps_the_settings_that_it_started_with(capsys):
    bolab.Tuner(SPACE, directory="lab")
    rewrite_optimizer("lab", {"initial": 3})  # as if it were an earlier release's default
    assert bolab.Tuner(SPACE, optimizer="gp_ei", directory="lab").ask()
    assert "keeps the initial" in capsys.readouterr().err
    for override in (f"initial={optimizer_recipe('gp_ei')['initial']}", "centre=false"):
        with pytest.raises(ValueError, match="other settings"):
            bolab.Tuner(SPACE, overrides=[f"optimizer.{override}"], directory="lab")


@pytest.mark.parametrize("named", [["optimizer=random"], ["objective=./p.yaml", "budget=9"]])
def test_asking_inside_a_folder_lets_no_library_import_its_files(named):
    Path("theirs").mkdir()
    for name in ("job.sh", "p.yaml"):
        Path(name).rename(Path("theirs", name))
    assert main(["ask", "theirs", "objective=theirs/p.yaml", "optimizer=random"]) == 0
    # Stands for a package that a library imports if it can, as PyTorch does with dill.
    Path("theirs/optional_package.py").write_text("open('ran', 'w')")
    script = f"""
import contextlib, runpy, sys
sys.argv[1:] = {["ask", ".", *named]}
try:
    runpy.run_module("bolab", run_name="__main__")
finally:
    with contextlib.suppress(ImportError):
        import optional_package
"""
    as_under_m = f"import os, sys; sys.path[0] = os.getcwd()\n{script}"
    asked = subprocess.run([sys.executable, "-c", as_under_m], cwd="theirs", capture_output=True)
    assert json.loads(asked.stdout)["id"] == 1
    assert not Path("theirs/ran").exists()


SECRET = "sk-live-0123456789"
#: Prints the secret in two pieces on both streams, and then kills bolab and itself.
KILLS = """
import os, sys, time, psutil
def f(x):
    for stream in (sys.stdout, sys.stderr):
        for part in ("key " + os.environ["KEY"][:9], os.environ["KEY"][9:] + " end\\n"):
            print(part, end="", file=stream, flush=True)
            time.sleep(0.02)
    while not all("end" in open(f"out/logs/trial-0{s}.log").read() for s in ("", ".stderr")):
        time.sleep(0.01)
    line = [psutil.Process(), *psutil.Process().parents()]
    for process in reversed(line[: [p.pid for p in line].index(int(os.environ["TEST_PID"]))]):
        process.kill()
if __name__ == "__main__":
    f(0)
"""


def program(kind, script, **keys):
    Path("t.py").write_text(script)
    runs = {"function": "t.py:f", "command": f"{sys.executable} t.py {{x}}"}[kind]
    keys = {kind: runs, "env": {"KEY": SECRET}, "space": SPACE, "timeout": "60s"} | keys
    Path("p.yaml").write_text(json.dumps(keys))


@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_printed_secret_never_reaches_the_disk(kind, monkeypatch):
    program(kind, KILLS)
    monkeypatch.setenv("TEST_PID", str(os.getpid()))
    killed = subprocess.run([sys.executable, "-m", "bolab", "tune", *QUICK, "output=out"])
    assert killed.returncode == -signal.SIGKILL
    assert stored("out").count(b"key ${KEY} end") == 2
    assert b"sk-live" not in stored("out")


def test_a_crash_leaves_its_last_words_without_the_secret():
    crash = "print('key', os.environ['KEY'], 'x' * 200_000, 'last'); os.abort()"
    program("function", f"import os\ndef f(x):\n    {crash}")
    assert values(*QUICK, "output=out") == [None]
    assert Path("out/logs/trial-0.log").read_text() == f"key ${{KEY}} {'x' * 200_000} last\n"
    assert "line 3 in f" in Path("out/logs/trial-0.stderr.log").read_text()


@pytest.mark.parametrize("metric", ["loss", "missing"])
@pytest.mark.parametrize("kind", ["function", "command"])
def test_a_secret_is_no_metrics_name(kind, metric):
    script = """
import json, os
result = {"loss": 1, os.environ["KEY"]: 2}
print(json.dumps(result))
def f(x, report):
    report(1, result)
    return result
"""
    fidelity = {"name": "epoch", "low": 1, "high": 2, "reports": True}
    program(kind, script, metric=metric, fidelity=fidelity)
    assert main(["tune", *QUICK, "output=out"]) == (0 if metric == "loss" else 2)
    assert b"0123456789" not in stored("out")


def test_a_secret_is_hidden_in_a_printed_dict():
    script = "import json, os\nkey = {'k': os.environ['KEY']}\nprint(key, json.dumps(key), '\\n1')"
    program("command", script, env={"KEY": "first line\nzebra lîne"})
    assert values(*QUICK, "output=out") == [1]
    assert b"zebra" not in stored("out")


def test_a_hidden_value_does_not_change_the_score():
    env = {"PIN": "1234", "METRIC": "val_accuracy"}
    program("command", "print('val_accuracy=0.512345')", env=env, metric="val_accuracy")
    assert values(*QUICK, "output=out") == [0.512345]
    assert Path("out/logs/trial-0.log").read_text() == "${METRIC}=0.5${PIN}5\n"
