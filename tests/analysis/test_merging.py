"""Runs that may be pooled only with care: copies that differ, and seeds with their own optimum."""

import pytest

from bolab.core.problem import Problem
from bolab.report import sentences, tables
from bolab.report.results import load
from tests.analysis.scripted import LINE, Script, write_study

ELSEWHERE = [{"x": 0.0}, {"x": 7.0}]


@pytest.mark.parametrize(
    ("second", "pairs"),
    [
        (Script("a", [3, None, 1]), [["f", "a"]]),
        (Script("a", [3, 2]), [["f", "a"], ["f (two)", "a"]]),
        (Script("a", [3, 2], params=ELSEWHERE), [["f", "a"], ["f", "a (two)"]]),
    ],
)
def test_two_folders_that_disagree_on_a_run_are_named(tmp_path, capsys, second, pairs):
    one = write_study(tmp_path / "one", [Script("a", [3, None])])
    runs = load(one, write_study(tmp_path / "two", [second])).runs
    assert runs[["objective", "optimizer"]].to_numpy().tolist() == pairs
    named = "two holds other results for a on f, seed 0, from step 1 on" in capsys.readouterr().err
    assert named == (len(pairs) == 2)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_regret_is_compared_where_the_optimum_differs_by_seed(tmp_path, direction):
    scripts, sign = [], 1 if direction == "minimize" else -1
    for seed, optimum in enumerate([-840, 772, 213, 5, -90, 300, 41, -400]):
        problem = Problem(LINE.space, direction, optimum=optimum)
        for name, regrets in {"good": [9, 1 + seed], "poor": [30, 20 + seed]}.items():
            scripts.append(
                Script(name, [optimum + sign * r for r in regrets], seed, problem=problem)
            )
    results = load(write_study(tmp_path, scripts))
    assert "(median regret 4.5 against 23.5, lower is better)" in sentences.line(
        results.standings[0]
    )
    assert [row["median"] for row in tables.cells(results.summary)] == [
        "4.5 [1, 8]",
        "23.5 [20, 27]",
    ]
    assert results.summary["regret"].tolist() == [4.5, 23.5]
    assert results.summary["reached"].tolist() == [8, 0]
    assert results.runs["quality"][0] == -840 + sign  # a run keeps its own value
