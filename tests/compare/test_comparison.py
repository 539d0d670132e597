import os
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

import bolab
from bolab.compare.job import one_thread
from bolab.core.errors import InputError, StorageError, UnsupportedError
from bolab.store import journal
from bolab.store.manifest import Manifest
from tests.studies import composed, planned

pytestmark = pytest.mark.usefixtures("project")

BRANIN = ["objective=branin", "optimizer=random", "seeds=2", "jobs=1"]
BOWL = ["objective=./bowl.yaml", "optimizer=random", "seeds=1", "budget=4"]


def journals(*args):
    return [entry.journal for entry in planned(*args).entries]


def stored(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("journal/*.jsonl")}


def test_a_larger_budget_continues_and_a_smaller_one_cuts(study, same_tables):
    study(*BRANIN, "budget=6", "output=steps")
    first = stored("steps")
    study(*BRANIN, "budget=20", "output=steps")
    assert all(stored("steps")[name].startswith(records) for name, records in first.items())
    study(*BRANIN, "budget=20", "output=once")
    same_tables("steps", "once")
    longest = stored("steps")
    study(*BRANIN, "budget=3,5", "output=steps")
    assert stored("steps") == longest
    assert list(bolab.load("steps").runs["evaluations"]) == [3, 3, 5, 5]


def test_identity_follows_contents_and_not_places(project, monkeypatch):
    (project / "centre.txt").write_text("0.5")
    (project / "bowl.yaml").write_text("_target_: user_bowl.py:Bowl\ndata: centre.txt\n")
    original = journals(*BOWL)
    assert journals(*BOWL, "budget=9", "jobs=2") == original
    for change in ("workers=2", "max_time=1h", "optimizer.stream=1", "objective.centre=0.1"):
        assert journals(*BOWL, change) != original
    assert journals(*BOWL, "workers=2") != journals(*BOWL, "workers=2", "budget=9")
    assert journals(*BOWL, "optimizer=grid") != journals(*BOWL, "optimizer=grid", "budget=9")
    monkeypatch.chdir(shutil.copytree(project, project.with_name("moved")))
    Path("centre.txt").rename("renamed.txt")
    moved = [*BOWL, "objective.data=renamed.txt"]
    assert journals(*moved) == original
    Path("renamed.txt").write_text("0.75")
    assert (new_data := journals(*moved)) != original
    Path("user_bowl.py").write_text(Path("user_bowl.py").read_text() + "# edited\n")
    assert journals(*moved) not in (original, new_data)


def test_a_changed_objective_is_run_again_with_a_notice(study, capsys):
    study(*BRANIN, "budget=2")
    study(*BRANIN, "budget=2", "objective.noise=0.1")
    assert "branin has changed" in capsys.readouterr().err
    assert len(stored("results/default")) == 4
    assert len(bolab.load("results/default").runs) == 2


WALKER = """
from bolab.core.records import Suggestion
from user_step import STEP

class Walker:
    def propose(self, history, fidelity):
        return Suggestion({"x": STEP * history.next_id}, fidelity)
"""


def test_an_edited_searcher_runs_again_with_its_new_code(study, capsys):
    Path("user_walker.py").write_text(WALKER)
    args = [
        *BOWL,
        "optimizer=sobol",
        "optimizer.searcher={_target_:user_walker.Walker}",
        "output=out",
    ]
    for step in (0.25, 0.125):
        Path("user_step.py").write_text(f"STEP = {step}")
        study(*args)
        assert list(bolab.load("out").trials["param_x"]) == [0, step, 2 * step, 3 * step]
    assert "sobol has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    "override",
    [
        "optimizer.kernel={_target_:gpytorch.kernels.AdditiveKernel,_args_:[{_target_:user_own.K}]}",
        "optimizer.acquisition={_target_:user_own.A}",
        "objective=./wrapped.yaml",
    ],
)
def test_identity_follows_what_a_users_own_code_imports(override):
    Path("wrapped.yaml").write_text(
        "{_target_: bolab.objectives.distorted.Distorted, benchmark: user_own.B}"
    )
    Path("user_own.py").write_text("""
import botorch, gpytorch, user_bowl, user_step
class K(gpytorch.kernels.RBFKernel): pass
class A(botorch.acquisition.PosteriorMean): pass
class B(user_bowl.Bowl): pass
""")
    found = []
    for step in (1, 1, 20):
        Path("user_step.py").write_text(f"STEP = {step}")
        found.append(journals(*BOWL, "optimizer=gp_ei", override))
    assert found[0] == found[1] != found[2]


def test_what_a_notebook_defines_is_never_reused(study, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    for step in (0.25, 0.125):
        exec(WALKER.replace("from user_step import STEP", f"STEP = {step}"), vars(notebook))
        study(
            *BOWL, "optimizer=sobol", "optimizer.searcher={_target_:__main__.Walker}", "output=out"
        )
        assert bolab.load("out").trials["param_x"][1] == step
    assert "__main__.Walker is in no file" in capsys.readouterr().err


def test_runs_of_an_older_library_are_kept_with_a_notice(study, capsys):
    study(*BRANIN, "budget=2", "output=out")
    first, manifest = stored("out"), Manifest.read(Path("out"))
    manifest.versions["numpy"] = "1.0"
    manifest.write(Path("out"))
    study(*BRANIN, "budget=2", "output=out")
    assert "keeping runs made with numpy 1.0 (now 2" in capsys.readouterr().err
    assert stored("out") == first


def test_the_saved_config_reruns_the_study_from_elsewhere(study, same_tables, project, monkeypatch):
    axes = ["objective=branin,./bowl.yaml", "objective.noise=0,1e-4", "optimizer=random,sobol"]
    study(*axes, "seeds=1", "budget=3", "budgets.random=5", "jobs=1", "output=first")
    monkeypatch.chdir(project.parent)
    sys.path.remove(str(project))
    del sys.modules["user_bowl"]
    study("study=project/first/config.yaml", "jobs=1", "output=second")
    same_tables("project/first", "second")
    assert stored("project/first").keys() == stored("second").keys()
    assert composed("study=project/first/config.yaml").folder == Path("project/first")


def test_history_costs_no_budget_and_is_added_once(study):
    Path("runs.csv").write_text("lr,value\n0.0001,-43\n0.1,-7\n1,-43\n")
    args = ["objective=learning_rate", "optimizer=random", "seeds=1", "budget=2", "output=out"]
    study(*args, "history=runs.csv")
    (path,) = Path("out/journal").glob("*.jsonl")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:3]))
    study(*args, "history=runs.csv")
    assert list(bolab.load("out").trials["origin"]) == ["history"] * 3 + ["random"] * 2
    assert journals(*args) != journals(*args, "history=runs.csv")


@pytest.mark.parametrize("damage", ["torn", "flipped", "header", "doubled"])
def test_a_damaged_journal_ends_as_an_unbroken_one(study, same_tables, damage):
    for folder in ("sound", "hurt"):
        study(*BRANIN, "budget=6", f"output={folder}")
    path = min(Path("hurt/journal").glob("*.jsonl"))
    lines = path.read_bytes().splitlines(keepends=True)
    hurt = {
        "torn": [*lines[:6], lines[6][:20]],
        "flipped": [*lines[:6], lines[6].replace(b"e", b"E", 1), *lines[7:]],
        "header": [b"junk\n", *lines[1:]],
        "doubled": [*lines[:3], *lines[2:]],
    }[damage]
    path.write_bytes(b"".join(hurt))
    assert study(*BRANIN, "budget=6", "output=hurt") == 0
    same_tables("sound", "hurt")
    copies = [copy.read_bytes() for copy in Path("hurt/journal").glob("*.damaged-*")]
    assert copies == ([] if damage == "torn" else [b"".join(hurt)])


def test_a_full_disk_is_a_clear_error_and_the_study_resumes(study, same_tables, monkeypatch):
    class Filling(journal.FileIO):
        def write(self, data):
            if self.tell() > 1500:
                super().write(data[:10])
                raise OSError(28, "No space left on device")
            return super().write(data)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        patch.setattr(journal, "FileIO", Filling)
        study(*BRANIN, "budget=9", "output=full")
    assert 0 < len(bolab.load("full").trials) < 9
    for folder in ("full", "roomy"):
        study(*BRANIN, "budget=9", f"output={folder}")
    same_tables("full", "roomy")


def test_a_run_of_errors_alone_starts_again_once_the_cause_is_gone(study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("FAULTS")
        assert study(*BOWL, "output=out") == 1
    assert study(*BOWL, "output=out") == 0
    assert list(bolab.load("out").trials["status"]) == ["ok"] * 4


def test_an_unsupported_pair_is_skipped(monkeypatch, capsys):
    def refuse(self, problem, seed):
        raise UnsupportedError("it needs something else")

    monkeypatch.setattr("bolab.searchers.sobol.SobolSearcher.__init__", refuse)
    plan = planned(*BOWL, "optimizer=random,sobol")
    assert [entry.optimizer for entry in plan.entries] == ["random"]
    assert [skipped.optimizer for skipped in plan.skipped] == ["sobol"]
    assert "skipping sobol on bowl: it needs something else" in capsys.readouterr().err


def test_an_exhausted_space_is_no_failure(study, capsys):
    Path("t.csv").write_text("a,b,y\nu,u,1\nu,v,2\nv,u,3\nv,v,4\n")
    Path("t.yaml").write_text("table: t.csv\nspace: [a, b]\ntarget: y\ndirection: maximize\n")
    assert study("objective=./t.yaml", "optimizer=random", "seeds=1", "budget=10") == 0
    assert "stopped after 4 trials: the space is exhausted" in capsys.readouterr().err


def test_a_budget_too_small_for_one_trial_is_a_failure(study, capsys):
    assert study(*BOWL, "budget=0.5") == 1
    assert "is the budget too small" in capsys.readouterr().err
    assert list(bolab.load("results/default").runs["status"]) == ["failed"]


def test_a_studys_folder_stands_for_its_config(study):
    study(*BRANIN, "budget=2", "output=out")
    settings, plan = composed("study=./out"), planned("study=./out")
    assert settings.folder == Path("out") and plan.entries == Manifest.read(Path("out")).runs


def test_other_peoples_files_are_not_overwritten(study):
    Path("config.yaml").write_text("mine: true\n")
    Manifest(kind="tune").write(Path("search"))
    for folder in (".", "search", "bowl.yaml"):
        with pytest.raises(InputError, match="choose another"):
            study(*BRANIN, f"output={folder}")
    assert Path("config.yaml").read_text() == "mine: true\n"


def test_one_thread_and_then_the_callers_settings_again(monkeypatch):
    import numpy as np
    import torch
    from threadpoolctl import threadpool_info

    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    before, state = torch.get_num_threads(), np.random.get_state()[1].copy()
    torch.set_num_threads(2)
    try:
        with one_thread():
            np.random.seed(1)
            assert torch.get_num_threads() == 1 and os.environ["OMP_NUM_THREADS"] == "1"
            assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        assert torch.get_num_threads() == 2 and os.environ["OMP_NUM_THREADS"] == "3"
        assert (np.random.get_state()[1] == state).all()
    finally:
        torch.set_num_threads(before)
