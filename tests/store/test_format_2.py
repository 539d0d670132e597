"""Folders written by release 0.2.0. Never regenerate them: every release must open them."""

import json
import math
import shutil
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main
from bolab.config.compose import keeps_its_settings, optimizer_recipe
from bolab.tune.tuning import tune

TRIALS = {"gp_ei": 8, "gp_halving": 14, "job": 5, "lab": 6, "study": 28}


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "stored"))


def journals(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("journal/*.jsonl")}


def told(folder):
    records = [json.loads(line) for text in journals(folder).values() for line in text.splitlines()]
    return [record["outcome"]["value"] for record in records if record["event"] == "tell"]


@pytest.mark.parametrize("name", TRIALS)
def test_a_stored_folder_opens_whole(name):
    trials = bolab.load(name).trials
    assert len(trials) == TRIALS[name]
    assert sorted(trials.value) == sorted(told(name))


@pytest.mark.parametrize("name", ["gp_halving", "lab", "study"])
def test_a_stored_folder_is_reported(name):
    before = journals(name)
    assert main(["report", name]) == 0
    assert Path(name, "report.html").is_file() and journals(name) == before


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    ("name", "file", "budget"), [("gp_ei", "problem", 9), ("gp_halving", "curve", 5)]
)
def test_a_stored_gp_search_resumes(capsys, name, file, budget, is_named):
    before = told(name)
    named = [f"objective=./{file}.yaml", f"optimizer={name}"] * is_named
    history = tune([*named, f"output={name}", f"budget={budget}"]).session.history
    said = capsys.readouterr().err
    assert "changed" not in said and said.count("new trials are chosen by today's GP") == 1
    assert [result.outcome.value for result in history.results[: len(before)]] == before
    assert budget - 1 < history.spent <= budget + 1e-9
    assert not any(
        trial.advisory or trial.origin == "fallback" for trial in history.trials.values()
    )
    lr, depth = history.best.params.values()
    last_epoch = 1 / 9 if name == "gp_halving" else 0
    truth = (math.log10(lr) + 2) ** 2 + 0.1 * (depth - 3) ** 2 + last_epoch
    assert history.best.value == pytest.approx(truth)


def test_a_stored_gp_search_is_explained(capsys):
    assert main(["explain", "gp_ei", "frames=1"]) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert "bolab 0.2.0 chose" in warning and "today's model on the same results" in warning


def test_a_stored_search_keeps_its_history_and_finds_its_env():
    history = tune(["output=job", "budget=4", "history=runs.csv"]).session.history
    values = [result.outcome.value for result in history.results]
    assert values[:5] == [12, 90, 39, 48, 60] and len(values) == 6
    assert history.trials[1].advisory  # n=30 lies outside the space
    assert Path("job/logs/trial-5.log").read_text().startswith("token ${TOKEN}")


@pytest.mark.parametrize("folder", ["gp_ei", "gp_halving"])
def test_a_stored_search_is_today_s_task_until_its_script_is_edited(folder):
    file = {"gp_ei": "problem", "gp_halving": "curve"}[folder]
    args = [f"objective=./{file}.yaml", "optimizer=random", "budget=1", f"history={folder}"]
    assert not tune([*args, "output=same"]).session.history.trials[0].other_task
    with Path("train.py").open("a") as script:
        script.write("# edited")
    assert tune([*args, "output=edited"]).session.history.trials[0].other_task


def test_a_stored_search_remembers_the_rule_on_its_command_line():
    manifest = json.loads(Path("gp_ei/manifest.json").read_text())
    manifest["command"] += " stop_at=0.5"
    Path("gp_ei/manifest.json").write_text(json.dumps(manifest))
    for _ in range(2):
        assert tune(["output=gp_ei", "budget=20"]).session.run.ending.reason == "stop_at"


def test_a_stored_campaign_takes_its_pending_sheet_and_goes_on():
    header, *rows = Path("week2.csv").read_text().splitlines()
    filled = [f"{row.removesuffix(',,')},{80 + n},{5 + n}" for n, row in enumerate(rows)]
    Path("week2.csv").write_text("\n".join([header, *filled]))
    assert main(["tell", "lab", "sheet=week2.csv"]) == 0
    assert main(["tell", "lab", "sheet=week1.csv"]) == 0
    trials = bolab.load("lab").trials
    assert list(trials.value) == [61, 74, 70, 48, 55, 66, 80, 81, 82]
    assert main(["ask", "lab", "n=2", "sheet=week3.csv"]) == 0
    assert len(Path("week3.csv").read_text().splitlines()) == 3


def test_a_stored_study_reuses_its_runs(capsys, study):
    before = journals("study")
    same = json.loads(Path("study/manifest.json").read_text())["command"].split()[2:]
    for args in (same, ["study=study/config.yaml"]):
        study(*args)
        said = capsys.readouterr().err
        assert "4 of 4 runs are already done" in said and "today's GP" not in said
    assert journals("study") == before
    study(*same, "budget=8")
    assert "gp_ei began under bolab 0.2.0" in capsys.readouterr().err
    after = journals("study")
    assert all(after[name].startswith(old) and after[name] != old for name, old in before.items())
    results = bolab.load("study")
    (warning,) = [text for text in results.warnings if "chosen by bolab" in text]
    assert "gp_ei were chosen by bolab 0.2.0 and 0.3.0" in warning
    assert results.methods.method.str.startswith(
        "The first trials were chosen by bolab 0.2.0"
    ).all()


def test_a_stored_run_does_not_claim_today_s_method():
    (text,) = bolab.load("gp_ei").methods.method
    assert "bolab 0.2.0" in text and "kernel" not in text


def test_a_gp_under_another_scheduler_keeps_its_kernel():
    today = optimizer_recipe("asha", ["optimizer/searcher=gp"])
    stored = optimizer_recipe("asha", ["optimizer/searcher=gp", "optimizer/kernel=matern52"])
    assert keeps_its_settings("optimizer", "asha", ["optimizer/searcher"], stored, today)
    assert not keeps_its_settings("optimizer", "asha", ["optimizer/kernel"], stored, today)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("grid_study", ["run", "study=grid_study/config.yaml"]),
        ("grid_search", ["tune", "output=grid_search"]),
    ],
)
def test_a_table_whose_columns_were_inferred_goes_on_with_them(name, command):
    before = journals(name)
    assert main([*command, "budget=4"]) == 0
    assert journals(name).keys() == before.keys()
    assert sorted(told(name)) == [1, 2, 3, 4]
    assert bolab.load(name).runs["best_value"].tolist() == [4]


def test_variants_that_differed_in_a_removed_setting_keep_their_own_runs(study):
    def listed():
        runs = json.loads(Path("caution/manifest.json").read_text())["runs"]
        return {run["optimizer"]: run["journal"] for run in runs}

    before, stored = listed(), journals("caution")
    study("study=caution/config.yaml")
    assert listed() == before and len(set(before.values())) == 2
    assert journals("caution") == stored
