"""A folder holds no secret, and opening it runs no code of its author."""

import json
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
    rewrite_optimizer("lab", {"spread": 0.123})  # as if it were an earlier release's default
    assert bolab.Tuner(SPACE, optimizer="gp_ei", directory="lab").ask()
    assert "keeps the spread" in capsys.readouterr().err
    for override in (f"spread={optimizer_recipe('gp_ei')['spread']}", "initial=2"):
        with pytest.raises(ValueError, match="other settings"):
            bolab.Tuner(SPACE, overrides=[f"optimizer.{override}"], directory="lab")
