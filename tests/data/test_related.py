"""Searches on other tasks are read as ranks, whatever their scale, metric and space."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import bolab
from bolab.cli.main import main
from bolab.core.errors import InputError
from bolab.core.limits import RELATED_SEARCHES
from bolab.core.problem import declared_problem
from bolab.core.related import KEPT, best_settings
from bolab.data.related import RelatedReader, sources

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}
TABLE = pd.DataFrame({"x": [0.1, 0.5, 0.9], "value": [2.0, 1.0, 3.0]})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(given, space=SPACE, **keys):
    return RelatedReader(declared_problem(space, **keys)).read(sources(given))


def order(search):
    return [params["x"] for params in search.settings]


def table(text):
    Path("t.csv").write_text(text)
    return "t.csv"


def finished(folder, direction="minimize", space=SPACE, **keys):
    tuner = bolab.Tuner(space, direction, optimizer="random", directory=folder, **keys)
    for x, value in TABLE.to_numpy().tolist():
        tuner.add({"x": x}, value)
    return tuner


def test_scale_offset_and_form_change_nothing():
    values = np.random.default_rng(0).integers(9, size=20)
    frame = pd.DataFrame({"x": np.linspace(0, 1, 20), "value": values})
    (search,) = read(frame)
    assert search.ranks == pytest.approx(sorted(rankdata(values) / 21), abs=1e-6)
    frame.assign(value=np.exp(values) * 1e-9 + 5).to_csv("june.csv", sep=";", decimal=",")
    (other,) = read("june.csv")
    assert (other.settings, other.ranks) == (search.settings, search.ranks)


def test_a_task_column_makes_several_searches():
    both = pd.concat([TABLE.assign(task="a"), TABLE.assign(task="b", value=-TABLE.value)])
    found = {search.name: order(search) for search in read(both)}
    assert found == {"table 1[a]": [0.5, 0.1, 0.9], "table 1[b]": [0.9, 0.1, 0.5]}


def test_another_metric_is_asked_about_and_then_has_its_own_direction():
    frame = TABLE.rename(columns={"value": "accuracy"})
    frame.to_csv("june.csv", index=False)
    with pytest.raises(InputError, match=r"june\.csv:COLUMN:DIRECTION; it has accuracy"):
        read("june.csv")
    for given in ("june.csv:accuracy:maximize", (frame, "accuracy", "maximize")):
        for today in ("minimize", "maximize"):
            assert order(read(given, direction=today)[0]) == [0.9, 0.1, 0.5]
    assert order(read(frame, metric="accuracy", direction="maximize")[0]) == [0.9, 0.1, 0.5]


def test_a_folder_and_its_table_know_their_direction():
    finished("july", "maximize").trials.to_csv("copy.csv")
    for given in ("july", "copy.csv"):
        assert order(read(given)[0]) == [0.9, 0.1, 0.5]


def test_failures_come_last_and_open_runs_are_left_out():
    rows = "0.1,,FAIL\n0.2,5,COMPLETE\n0.3,,RUNNING\n0.4,1,PRUNED\n0.5,4,COMPLETE"
    assert order(read(table(f"params_x,value,state\n{rows}"))[0]) == [0.5, 0.2, 0.1, 0.4]
    assert order(read(TABLE.assign(value=[np.nan, 1, 0]))[0]) == [0.9, 0.5, 0.1]
    finished("july").add({"x": 0.0}, None)
    assert order(read("july", direction="maximize")[0])[-1] == 0.0


def test_a_stopped_run_ranks_behind_those_that_went_on():
    rows = "0.1,1,9\n0.1,9,3\n0.5,1,0\n0.9,9,2"
    fidelity = {"name": "epoch", "low": 1, "high": 9}
    assert order(read(table(f"x,epoch,value\n{rows}"), fidelity=fidelity)[0]) == [0.9, 0.1, 0.5]


def test_a_result_past_today_s_limit_ranks_behind_the_feasible_ones():
    (search,) = read(TABLE.assign(size=[1, 9, 2]), constraints=["size <= 5"])
    assert order(search) == [0.1, 0.9, 0.5]
    assert search.metric_ranks == [[0.5, 0.75, 0.25], [0.25, 0.5, 0.75]]


def test_a_changed_space_keeps_every_row():
    space = {
        "x": {"type": "float", "low": 0, "high": 0.4},
        "batch": {"type": "ordinal", "choices": [16, 64]},
        "act": {"type": "categorical", "choices": ["relu", "gelu", "new"]},
        "added": {"type": "int", "low": 0, "high": 9, "default": 2},
        "unknown": {"type": "float", "low": 0, "high": 2},
    }
    frame = TABLE.assign(batch=[16, 40, 64], act=["gone", "gelu", "relu"], dropped=[1, 2, 3])
    (search,) = read(frame, space)
    assert search.settings == [
        {"x": 0.5, "batch": 40, "act": "gelu", "added": 2},
        {"x": 0.1, "batch": 16, "added": 2},
        {"x": 0.9, "batch": 64, "act": "relu", "added": 2},
    ]
    space = declared_problem(space).space
    assert search.units(space)[0] == pytest.approx([1.25, 0.5, 0.5, 0.25, np.nan], nan_ok=True)
    (best,) = best_settings([search], space)
    assert best == {"x": 0.4, "batch": 64, "act": "gelu", "added": 2, "unknown": 1.0}


def test_a_long_search_keeps_its_best_results_and_their_ranks_among_all():
    x = np.linspace(0, 1, 2000)
    (search,) = read(pd.DataFrame({"x": x, "value": x}))
    assert len(search.settings) == KEPT and order(search)[: KEPT // 2] == list(x[: KEPT // 2])
    assert search.ranks == pytest.approx(order(search), abs=1e-3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (5, "expected paths or data frames"),
        ("gone.csv", "no file or folder"),
        (TABLE.rename(columns={"x": "y"}), "none of today's parameters"),
        ([TABLE] * (RELATED_SEARCHES + 1), "past the limit"),
        (pd.DataFrame({"x": 0, "value": 0, "task": range(RELATED_SEARCHES + 1)}), "past the limit"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(given, cause):
    with pytest.raises(InputError, match=cause):
        bolab.Tuner(SPACE, optimizer="random", related=given, directory="new")
    assert not Path("new").exists()


def test_the_folder_keeps_what_it_took(capsys):
    finished("july")
    TABLE.assign(value=[0, 1, 2]).to_csv("june.csv")
    Path("p.yaml").write_text(json.dumps({"space": SPACE}))
    ask = ["ask", "a", "objective=./p.yaml", "optimizer=random", "related=june.csv,july"]
    assert main(ask) == 0
    shutil.rmtree("july")
    Path("june.csv").unlink()
    assert main(ask) == main(["ask", "a"]) == 0
    asked = pd.read_json(io.StringIO(capsys.readouterr().out), lines=True, precise_float=True)
    assert [params["x"] for params in asked.params][:2] == [0.1, 0.5]
    tuner = bolab.Tuner(SPACE, directory="a")
    assert [trial.origin for trial in tuner.pending] == ["related", "related", "random"]
    assert tuner.best is None and len(tuner._search.session.history.related) == 2
    assert main(["ask", "a", "related=null"]) == 0
    assert not bolab.Tuner(SPACE, directory="a")._search.session.history.related


def test_each_file_has_its_own_decimal_mark():
    Path("en.csv").write_text("x,value\n1.250,1\n0.5,2\n")
    Path("de.csv").write_text("x;value\n1.250;1\n0,5;2\n")
    assert list(map(order, read(["en.csv", "de.csv"]))) == [[1.25, 0.5], [1250, 0.5]]
