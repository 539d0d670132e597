import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bolab.analysis.columns import write_table
from bolab.core.errors import InputError
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome, Result, Score, Trial
from bolab.core.space import Space
from bolab.report.results import TABLES, load
from bolab.store.run import Ending, Scored
from tests.analysis.scripted import LINE, Script, write_study


def stored(results, folder, names=TABLES):
    for name in names:
        write_table(getattr(results, name), folder, name)
    return folder


def test_trials_follow_the_incumbent_and_the_clock(tmp_path):
    problem = Problem(LINE.space, "maximize", optimum=10)
    script = Script("a", [3, None, 7, 5], problem=problem, overhead=0.5, seconds=2)
    results = load(write_study(tmp_path, [script]))
    assert results.trials["status"].tolist() == ["ok", "failed", "ok", "ok"]
    assert results.trials["quality"].tolist() == [3, 3, 7, 7]
    assert results.trials["regret"].tolist() == [7, 7, 3, 3]
    assert results.trials["wall_seconds"].tolist() == [2.5, 5, 7.5, 10]
    run = results.runs.iloc[0]
    assert run[["status", "stop_reason", "evaluations", "failures"]].tolist() == [
        "ok",
        "budget",
        4,
        1,
    ]
    assert run[["eval_seconds", "overhead_seconds", "param_x"]].tolist() == [8, 2, 2]
    assert load(tmp_path, eval_time=60).trials["wall_seconds"].tolist() == [60.5, 121, 181.5, 242]


def test_quality_is_the_score_and_never_a_low_fidelity_value(tmp_path):
    problem = Problem(LINE.space, fidelity=Fidelity(name="epochs", low=1, high=4), optimum=0)
    events = []
    for number, (fidelity, value) in enumerate([(1, -9), (1, -10), (4, 3), (4, 2)]):
        trial = Trial(number, {"x": number}, fidelity, (), "random", fidelity / 4)
        events += [trial, Result(trial, Outcome(value, seconds=1))]
    events += [Scored(1, Score(6, 7)), Scored(2, Score(1.5)), Ending("budget", 2.5, recommended=2)]
    script = Script("a", [], problem=problem, events=events, budget=2.5, reason=None)
    results = load(write_study(tmp_path, [script]))
    np.testing.assert_equal(results.trials["quality"].to_numpy(), [np.nan, 6, 1.5, 2])
    assert results.trials["test_quality"][1] == 7
    assert results.summary[["quality", "recommended_quality"]].iloc[0].tolist() == [2, 1.5]


def test_workers_overlap_when_re_priced(tmp_path):
    a, b, c = (Trial(n, {"x": n}, None, (), "random", overhead=1) for n in range(3))
    told = [Result(trial, Outcome(1.0, seconds=5)) for trial in (a, b, c)]
    events = [a, b, told[0], c, told[1], told[2]]
    write_study(tmp_path, [Script("a", [], events=events, budget=3, workers=2)])
    assert load(tmp_path).trials["wall_seconds"].tolist() == [6, 7, 12]
    assert load(tmp_path, eval_time=100).trials["wall_seconds"].tolist() == [101, 102, 202]


def test_every_state_of_a_run_is_counted(tmp_path):
    scripts = [
        Script("done", [1, 2, 0.5], entry={"budget": 2}),
        Script("extended", [1, 2], entry={"budget": 5}),
        Script("unended", [1], budget=2, reason=None),
        Script("waiting", [1], entry={"journal": "journal/none.jsonl"}),
        Script("crashed", [1], budget=2, reason=None, entry={"error": "boom"}),
        Script("hopeless", [None, None]),
        Script("damaged", [1, 2], machine="spoil"),
    ]
    for path in (write_study(tmp_path, scripts) / "journal").iterdir():
        path.write_bytes(path.read_bytes().replace(b"spoil", b"spoilt"))
    runs = load(tmp_path).runs
    assert runs["status"].tolist() == ["ok", "running", "running", "pending", *["failed"] * 3]
    assert runs["quality"][0] == 1
    assert "damaged" in runs["error"][6]


CHOICES = [
    [None, 3, 8],
    ["sqrt", 0.5, 1, 1.0, True, "1", "null", "", [1, 2]],
    ["NA", "None", "=1+1", "<script>", "$"],
    [-1, "-x", 2**70],
    [2**53 + 1, 2],
    [True, False],
]


@pytest.mark.parametrize("choices", CHOICES, ids=repr)
def test_choices_come_back_as_they_were(tmp_path, choices):
    space = {
        "on": {"type": "int", "low": 0, "high": 1},
        "c": {"type": "categorical", "choices": choices, "when": {"on": [1]}},
    }
    params = [{"on": 1, "c": choice} for choice in choices] + [{"on": 0}]
    script = Script("a", list(range(len(params))), problem=Problem(Space(space)), params=params)
    fresh = load(write_study(tmp_path / "study", [script]))
    for results in (fresh, load(stored(fresh, tmp_path / "tables", ["trials"]))):
        *active, inactive = results.trials["param_c"].tolist()
        assert repr(active) == repr(choices)
        assert inactive is not None and pd.isna(inactive)


def test_one_name_keeps_its_type_in_each_objective(tmp_path):
    ints = Problem(Space({"x": {"type": "int", "low": 0, "high": 9}}))
    scripts = [Script("a", [1]), Script("a", [1], objective="g", problem=ints, params=[{"x": 3}])]
    together = load(write_study(tmp_path / "both", scripts))
    merged = load(*(write_study(tmp_path / s.objective, [s]) for s in scripts))
    assert repr(together.trials["param_x"].tolist()) == "[0.0, 3]"
    assert repr(merged.trials["param_x"].tolist()) == "[0.0, 3]"


def test_a_spreadsheet_runs_nothing_and_keeps_numbers(tmp_path):
    choices = ["=1+1", "@a", -2.5, None, "a\rb"]
    problem = Problem(Space({"c": {"type": "categorical", "choices": choices}}))
    script = Script("+a", [-1.5] * 5, problem=problem, params=[{"c": c} for c in choices])
    stored(load(write_study(tmp_path, [script])), tmp_path, ["trials"])
    with (tmp_path / "trials.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["param_c"] for row in rows] == ["'=1+1", "'@a", "-2.5", "null", "a\nb"]
    assert (rows[0]["optimizer"], rows[0]["value"]) == ("'+a", "-1.5")


def test_swept_settings_are_columns(tmp_path):
    swept = [{"kernel": "rbf", "cost": 2, "workers": 1}, {}]
    scripts = [Script(f"a{i}", [1], entry={"settings": s}) for i, s in enumerate(swept)]
    results = load(write_study(tmp_path, scripts))
    for table in (results.trials, results.runs, results.summary):
        assert table[["kernel", "setting_cost", "workers"]].iloc[0].tolist() == ["rbf", 2, 1]
        assert pd.isna(table["kernel"][1])
    assert results.trials["cost"].tolist() == [1, 1]


def test_tables_open_without_journals(tmp_path):
    scripts = [Script(name, [3, seed], seed) for name in "ab" for seed in range(3)]
    fresh = load(write_study(tmp_path / "study", scripts))
    whole = load(stored(fresh, tmp_path / "whole"))
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(whole, name), getattr(fresh, name))
    assert load(tmp_path / "whole", eval_time=5).runs["wall_seconds"].eq(10).all()
    part = load(stored(fresh, tmp_path / "part", ["runs", "summary"]))
    assert part.summary.equals(fresh.summary) and part.comparisons.empty
    with pytest.raises(InputError, match=r"trials\.parquet"):
        load(tmp_path / "part", eval_time=5)
    (tmp_path / "part" / "runs.parquet").write_text("spoilt")
    with pytest.raises(InputError, match=r"runs\.parquet cannot be read"):
        load(tmp_path / "part")


def test_merging_pools_only_the_same_experiment(tmp_path):
    first = write_study(tmp_path / "A", [Script("a", [5]), Script("b", [4])])
    more = write_study(tmp_path / "B", [Script("a", [5, 1]), Script("a", [2], seed=1)])
    other = write_study(tmp_path / "C", [Script("a", [9], seed=2, recipe={"noise": 1})])
    results = load(first, more, other, first)
    assert results.runs[["objective", "optimizer", "seed", "quality"]].to_numpy().tolist() == [
        ["f", "b", 0, 4],
        ["f", "a", 0, 1],
        ["f", "a", 1, 2],
        ["f (C)", "a", 2, 9],
    ]
    assert results.trials["value"].tolist() == [4, 5, 1, 2, 9]


def test_an_earlier_result_is_told_by_its_field_and_not_by_its_cost(tmp_path):
    events = []
    for number, (origin, seconds) in enumerate([("history", 100.0), ("random", 7.0)]):
        trial = Trial(number, {"x": number}, None, (), origin, cost=0.0)
        events += [
            trial,
            Result(replace(trial, imported=not number), Outcome(1.0, seconds=seconds)),
        ]
    results = load(write_study(tmp_path / "a", [Script("a", [], events=events, budget=1)]))
    assert results.trials["imported"].tolist() == [True, False]
    assert results.runs["eval_seconds"].item() == results.summary["eval_seconds"].item() == 7
    # Tables that were stored before the column existed.
    write_table(results.trials.drop(columns="imported"), tmp_path / "b", "trials")
    write_table(results.runs, tmp_path / "b", "runs")
    assert load(tmp_path / "b").trials["imported"].tolist() == [True, False]
