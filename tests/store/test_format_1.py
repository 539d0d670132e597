"""Folders written by the first release. Never regenerate them: every release must open them."""

import json
import math
import shutil
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main
from bolab.core.recipe import locate
from bolab.store.journal import seal
from bolab.store.run import read_run
from bolab.tune.tuning import tune


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


def test_a_stored_study_gives_its_tables(stored):
    results = bolab.load(stored / "study")
    runs = results.runs.set_index("optimizer")
    assert runs.evaluations.to_dict() == {"random": 2, "successive_halving": 19}
    assert set(runs.status) == {"ok"}
    assert runs.quality["random"] == pytest.approx(4.505274076998136)
    assert runs.regret["random"] == pytest.approx(5 - 4.505274076998136)
    # Two workers, and a minute an evaluation.
    assert runs.eval_seconds["random"] == 120
    assert runs.wall_seconds["random"] == pytest.approx(60, abs=1e-3)
    halving = results.trials.query("optimizer == 'successive_halving'")
    assert halving.fidelity.value_counts().to_dict() == {1: 14, 3: 4, 27: 1}
    last = halving.iloc[-1]
    assert last.value == pytest.approx(5 - 12 * (math.log10(last.param_lr) + 2) ** 2)


def test_a_stored_search_keeps_its_earlier_corrected_and_failed_results(stored):
    trials = bolab.load(stored / "search").trials
    assert trials.origin.tolist() == ["history", "random", "random", "random"]
    assert trials.status.tolist() == ["ok", "ok", "failed", "ok"]
    assert trials.value.dropna().tolist() == [0.5, 0.75, 0.25]
    assert trials.best_value.tolist() == [0.5, 0.75, 0.75, 0.75]
    assert trials.param_depth.dropna().map(str).tolist() == ["3"]


def test_a_stored_search_goes_on(stored, capsys):
    folder = str(stored / "search")
    assert main(["tell", folder, "4", "0.9"]) == main(["ask", folder]) == 0
    assert '"id": 5' in capsys.readouterr().out
    best = bolab.load(folder).trials.iloc[-1]
    assert (best.best_value, best.param_lr) == (0.9, 0.9298911565097139)


def journals(folder):
    return {path.name: path.read_bytes() for path in (folder / "journal").glob("*.jsonl")}


@pytest.mark.parametrize("named", [[], ["objective=./problem.yaml", "optimizer=gp_halving"]])
def test_a_stored_project_resumes_with_its_own_script(stored, monkeypatch, named):
    monkeypatch.chdir(stored / "project")
    before = bolab.load("gp_halving").trials
    Path("train.py").write_text("def objective(lr, depth, act, epochs): return {'loss': -7}")
    results = tune([*named, "output=gp_halving", "budget=8"]).session.history.results
    assert [result.outcome.value for result in results[: len(before)]] == list(before.value)
    assert {result.outcome.value for result in results[len(before) :]} == {-7}
    assert "bolab:FunctionObjective" in Path("gp_halving/config.yaml").read_text()


def test_an_upgrade_is_no_change_of_code(stored, capsys):
    args = [f"output={stored / 'project/gp_halving'}"]
    tune(args)
    assert "code changed" not in capsys.readouterr().err
    with (stored / "project/train.py").open("a") as script:
        script.write("# edited")
    tune(args)
    assert "code changed" in capsys.readouterr().err


def test_a_stored_gp_search_goes_on_from_its_pending_trial(stored):
    space = read_run(stored / "project/gp_ei/journal/search.jsonl").header.problem.space.to_dict()
    tuner = bolab.Tuner(space, optimizer="gp_ei", directory=stored / "project/gp_ei")
    tuner.tell(*tuner.pending, 0.1)
    assert tuner.ask().origin == "model"
    assert (stored / "project/gp_ei/best.yaml").read_text().startswith("# trial 9, value 0.1")


@pytest.mark.parametrize("name", ["gp_ei", "gp_halving", "gp_study"])
def test_a_stored_model_is_explained_by_today_s(stored, capsys, name):
    assert main(["explain", str(stored / "project" / name), "frames=1"]) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert "bolab 0.1.0 chose" in warning and "today's model on the same results" in warning


def test_a_stored_study_reuses_its_runs(stored, monkeypatch, capsys, study):
    monkeypatch.chdir(stored / "project")
    before = journals(Path("gp_study"))
    same = json.loads(Path("gp_study/manifest.json").read_text())["command"].split()[2:]
    for args in (same, ["study=gp_study/config.yaml"], same):
        study(*args)
        assert "4 of 4 runs are already done" in capsys.readouterr().err
    assert journals(Path("gp_study")) == before
    study(*same, "budget=9")
    after = journals(Path("gp_study"))
    assert all(after[name].startswith(old) and after[name] != old for name, old in before.items())
    study(*same, "objective.noise=1")
    assert "already done" not in capsys.readouterr().err


def test_only_the_released_files_of_a_stored_folder_are_replaced(stored, capsys):
    folder = stored / "project/gp_study"
    (folder / "trials.csv").write_text("objective,optimizer\nmine,mine\n")
    assert main(["report", str(folder)]) == 2
    assert "trials.csv that would be lost" in capsys.readouterr().err
    (folder / "trials.csv").unlink()
    assert main(["report", str(folder)]) == 0


def test_a_copy_of_a_released_config_is_told_the_new_name():
    with pytest.raises(ValueError, match=r"it is bolab\.engines\.local\.LocalEngine now"):
        locate("bolab.study.local.LocalEngine")


def test_a_stored_study_with_named_inputs_reuses_its_runs_until_one_changes(
    stored, monkeypatch, capsys, study
):
    monkeypatch.chdir(stored / "inputs")
    monkeypatch.setenv("PLACE", "here")
    same = json.loads(Path("study/manifest.json").read_text())["command"].split()[2:]
    study(*same)
    assert "2 of 2 runs are already done" in capsys.readouterr().err
    Path("rows.txt").write_text("4")
    study(*same)
    assert "1 of 2 runs are already done" in capsys.readouterr().err


def with_env(folder, secret):
    """As the first release left a folder whose problem had ``env``, and whose trial printed it."""
    for path in folder.glob("journal/*.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        records[0]["objective"]["env"] = {"KEY": secret}
        next(r for r in records if "outcome" in r)["outcome"]["error"] = f"bad key {secret}"
        path.write_bytes(b"".join(seal({k: r[k] for k in r if k != "crc"}) for r in records))
    is_search = (folder / "journal/search.jsonl").exists()
    log = folder / ("logs" if is_search else f"work/{path.stem}/logs") / "trial-0.log"
    log.parent.mkdir(parents=True)
    log.write_text(f"key {secret}")
    return log


@pytest.mark.parametrize("name", ["gp_halving", "gp_study"])
def test_the_values_of_env_are_removed_as_a_folder_goes_on(stored, monkeypatch, study, name):
    monkeypatch.chdir(stored / "project")
    log, paths = with_env(Path(name), "sk-0123456789"), list(Path(name).glob("journal/*.jsonl"))

    def values():
        return [[r.outcome.value for r in read_run(path).history.results] for path in paths]

    before = values()
    if name == "gp_study":
        study("study=gp_study/config.yaml")
    else:
        tune(["output=gp_halving"])
    files = [path for path in Path(name).rglob("*") if path.is_file()]
    assert not [path for path in files if b"0123456789" in path.read_bytes()]
    assert log.read_text() == "key ${KEY}"
    assert values() == before


def test_a_stored_search_of_a_table_keeps_its_columns(stored, monkeypatch):
    monkeypatch.chdir(stored / "inputs")
    results = tune(["output=search", "budget=4"]).session.history.results
    assert sorted(result.outcome.value for result in results) == [1, 2, 3, 5]
