import json

import pandas as pd
import pytest

import bolab
from bolab.cli.main import main
from tests.analysis.scripted import Script, race, write_study


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_study(tmp_path / "A", race(60))


def test_a_time_is_answered_in_two_sentences_and_writes_nothing(study, capsys):
    assert main(["report", "A", "--eval-time", "40min", "--deadline", "10h"]) == 0
    first, second = capsys.readouterr().out.strip().split(". ")
    assert first.startswith("f, at 40 min an evaluation and a deadline of 10 h: model wins")
    assert "on 8 of 8 seeds" in second and "lower is better" in second
    assert {path.name for path in study.iterdir()} == {"journal", "manifest.json"}


@pytest.mark.parametrize(
    ("flags", "leader", "significant"),
    [
        ([], "model", True),
        (["--eval-time", "1h"], "model", True),
        (["--eval-time", "10ms", "--deadline", "0.5s"], "random", True),
        (["--deadline", "5s"], "random", True),
        (["--eval-time", "1h", "--deadline", "1s"], None, False),
    ],
)
def test_json(study, capsys, flags, leader, significant):
    assert main(["report", "A", "--json", *flags]) == 0
    (found,) = json.loads(capsys.readouterr().out)
    assert (found["objective"], found["leader"], found["significant"]) == ("f", leader, significant)


def test_load_expands_the_home_folder(study, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert len(bolab.load(directory="~/A").runs) == 16


def test_merged_studies_go_to_a_folder_of_their_own(study, tmp_path):
    write_study(tmp_path / "B", [Script("sobol", [0.5], budget=10, reason=None)])
    assert main(["report", "A", "B"]) == 0
    summary = pd.read_csv("results/merged/summary.csv")
    assert summary["optimizer"].tolist() == ["model", "random", "sobol"]
    assert summary["unfinished_runs"].tolist() == [0, 0, 1]
    assert not (study / "summary.csv").exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["A", "--eval-time", "1s", "output=A"], "holds a study"),
        (["A", "A/..", "output=./A"], "holds a study"),
        (["A", "--eval-time", "soon"], "--eval-time: expected a time"),
        (["nowhere"], "not a bolab folder"),
        (["A", "--jsno"], "--jsno"),
        (["A", "eval_time=1s"], "did you mean --eval-time"),
        (["A", "output="], "expected a folder"),
        (["A", "output=A/manifest.json"], "is a file"),
        (["output=B"], "name the folder"),
    ],
)
def test_bad_input_gets_one_line(study, capsys, args, message):
    assert main(["report", *args]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
