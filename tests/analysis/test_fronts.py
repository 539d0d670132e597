"""Several goals, and limits."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bolab.core.problem import declared_problem
from bolab.report.output import write
from bolab.report.results import load
from bolab.report.sentences import answer
from bolab.store.run import read_run
from tests.analysis.scripted import LINE, Script, write_study

SPACE = LINE.space.to_dict()
TWO = declared_problem(SPACE, goals={"gain": "maximize", "size": "minimize"})
LIMITED = declared_problem(SPACE, metric="loss", constraints=["size <= 5"])


def points(*pairs, first="gain"):
    return [{first: a, "size": b} for a, b in pairs]


def test_hypervolume_is_the_area_up_to_the_objectives_own_point(tmp_path):
    problem = replace(TWO, reference_point=(0.0, 10.0), optimum=50.0)
    script = Script("a", [None, *points((2, 4), (5, 8), (1, 9), (9, 11))], problem=problem)
    results = load(write_study(tmp_path, [script]))
    np.testing.assert_equal(results.trials["quality"].to_numpy(), [np.nan, 12, 18, 18, 18])
    row = results.summary.iloc[0]
    assert row[["metric", "direction", "regret"]].tolist() == ["hypervolume", "maximize", 32]
    assert results.front["trial"].tolist() == [4, 2, 1]


def test_optimisers_share_one_derived_point_also_after_a_merge(tmp_path):
    good = [Script("good", points((4, 1), (6, 2)), seed, problem=TWO) for seed in range(6)]
    poor = [Script("poor", points((1, 3), (2, 11)), seed, problem=TWO) for seed in range(6)]
    write(write_study(tmp_path / "A", good))
    for path in (tmp_path / "A" / "journal").iterdir():
        path.unlink()
    (tmp_path / "A" / "journal").rmdir()
    results = load(tmp_path / "A", write_study(tmp_path / "B", poor))
    (point,) = set(results.runs["reference_point"])
    assert json.loads(point) == {"gain": 0.5, "size": 12}
    assert results.summary["quality"].tolist() == [3.5 * 11 + 2 * 10, 0.5 * 9 + 1]
    assert results.verdicts[0].significant
    assert len(pd.read_csv(tmp_path / "A" / "front.csv")) == 12
    assert (tmp_path / "A" / "plots" / "f.front.pdf").exists()


@pytest.mark.parametrize("seed", range(5))
def test_the_front_is_that_of_the_search_with_repeats_and_limits(tmp_path, seed):
    rng = np.random.default_rng(seed)
    problem = replace(TWO, limits=LIMITED.limits, noisy=True)
    params = [{"x": float(x)} for x in rng.integers(12, size=40)]
    script = Script("a", points(*rng.integers(9, size=(40, 2)).tolist()), 0, "f", problem, params)
    results = load(write_study(tmp_path, [script]))
    (journal,) = (tmp_path / "journal").iterdir()
    wanted = {
        (e.trial, e.value, e.metrics["size"]) for e in read_run(journal).history.leaderboard.front
    }
    assert set(results.front[["trial", "goal_gain", "goal_size"]].itertuples(False)) == wanted


def test_a_run_without_a_feasible_trial_ranks_last_and_its_miss_is_named(tmp_path):
    scripts = [
        Script("greedy", points((0, 9), (1, 5.5), first="loss"), problem=LIMITED),
        Script("careful", points((0, 9), (7, 5), first="loss"), problem=LIMITED),
    ]
    results = load(write_study(tmp_path, scripts))
    assert results.summary["optimizer"].tolist() == ["careful", "greedy"]
    assert results.summary["infeasible_runs"].tolist() == [0, 1]
    assert results.summary["quality"][0] == 7 and results.runs["status"].eq("ok").all()
    assert "greedy on seed 0: trial 1, with 5.5 for size <= 5." in answer(results.standings[0])
