import importlib.util
import math
import random
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bolab.core.problem import Problem
from bolab.core.records import Outcome, Result, Trial
from bolab.report import tables
from bolab.report.results import load
from tests.analysis.scripted import LINE, Script, write_study
from tests.studies import run_study

SKILL = {"good": 3.0, "fair": 1.5, "random": 1.0}
HIGHER = Problem(LINE.space, "maximize", metric="score", optimum=5.0)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Each run's regrets by trial, and the study of them. One run fails, and one is exact."""
    rng, regrets = np.random.default_rng(0), {}
    for objective, scale in {"f": 1.0, "g": 100.0, "up": 0.1}.items():
        for name, skill in SKILL.items():
            for seed in range(4 if name == "fair" else 6):
                regrets[objective, name, seed] = (scale * rng.random(8) ** skill).tolist()
    regrets["f", "good", 0][5] = 0.0
    regrets["g", "good", 1] = [None] * 8
    scripts = [
        Script(name, [5 - r for r in values], seed, objective, HIGHER)
        if objective == "up"
        else Script(name, values, seed, objective)
        for (objective, name, seed), values in regrets.items()
    ]
    return regrets, load(write_study(tmp_path_factory.mktemp("study"), scripts))


def log_ratios(regrets, first, other, cost, share=1e-3):
    """By objective, straight from the definition."""
    found = []
    for objective in ("f", "g", "up"):
        own = {key[1:]: values for key, values in regrets.items() if key[0] == objective}
        worst = max(values[0] for values in own.values() if values[0] is not None)
        best = {key: worst if v[0] is None else min(v[:cost]) for key, v in own.items()}
        floor = share * statistics.median(best["random", seed] for seed in range(6))
        seeds = [seed for seed in range(6) if (first, seed) in best and (other, seed) in best]
        found.append(
            [math.log(max(best[first, s], floor) / max(best[other, s], floor)) for s in seeds]
        )
    return found


def test_ratios_and_intervals_equal_an_independent_computation(study):
    regrets, results = study
    assert list(results.ratios)[:6] == ["optimizer", "other", "cost", "ratio", "low", "high"]
    assert results.ratios["cost"].tolist() == [2] * 6 + [4] * 6 + [8] * 6
    draw = random.Random(1).choices
    for row in results.ratios.itertuples():
        logs = log_ratios(regrets, row.optimizer, row.other, int(row.cost))
        flat = [gap for gaps in logs for gap in gaps]
        assert row.ratio == pytest.approx(math.exp(statistics.fmean(flat)))
        assert row.median_ratio == pytest.approx(math.exp(statistics.median(flat)))
        assert (row.runs, row.wins) == (len(flat), sum(gap < 0 for gap in flat))
        means = [
            statistics.fmean([gap for gaps in draw(logs, k=3) for gap in draw(gaps, k=len(gaps))])
            for _ in range(4000)
        ]
        low, *_, high = statistics.quantiles(means, n=40)
        # The two bootstraps draw other resamples, so they agree to a share of the width.
        assert np.log([row.low, row.high]) == pytest.approx([low, high], abs=0.06 * (high - low))


def test_the_ratio_moves_with_the_floor(study):
    regrets, results = study
    rows = results.floors.query("optimizer == 'good' and other == 'random'")
    assert rows["ratio"].nunique() == 5
    for floor, ratio in zip(rows["floor"], rows["ratio"], strict=True):
        assert ratio == pytest.approx(
            np.exp(np.mean(log_ratios(regrets, "good", "random", 8, floor)))
        )


def test_the_runners_give_the_same_ratios(study):
    path = Path(__file__).parents[2] / "experiments" / "reference.py"
    spec = importlib.util.spec_from_file_location("reference", path)
    spec.loader.exec_module(runners := importlib.util.module_from_spec(spec))
    theirs = runners.ratios(runners.regrets(study[1], [8]), "good", {"none": "^$"})
    ours = study[1].ratios.query("optimizer == 'good' and cost == 8")
    assert theirs["over"].tolist() == ours["other"].tolist()
    assert theirs[["regret", "low"]].values == pytest.approx(ours[["ratio", "low"]].values)


def test_without_an_optimum_regret_is_to_the_best_run(tmp_path):
    problem = replace(HIGHER, optimum=None)
    values = {"a": [10.0, 9.0], "b": [6.0, 8.0]}
    scripts = [Script(n, [v[s]], s, problem=problem) for n, v in values.items() for s in (0, 1)]
    row = load(write_study(tmp_path, scripts)).ratios.iloc[0]
    # b's median regret is 3, so the floor is 0.003.
    assert row.ratio == pytest.approx(math.sqrt(0.003 / 4 * 1 / 2)) and math.isnan(row.low)


def test_targets_and_profiles_of_a_study_worked_by_hand(tmp_path):
    values = {
        ("a", 0): [1, 0.011, 0.011, 0.011],
        ("b", 0): [1, 1, 1, 0.0],
        ("a", 1): [1, 1, 0.5, 0.5],
        ("b", 1): [1, 0.11, 0.11, 0.11],
        ("a", 2): [1, 0, 0, 0],  # b did not run this seed, so it is left out
    }
    results = load(write_study(tmp_path, [Script(n, v, seed) for (n, seed), v in values.items()]))
    reached = results.ecdf.pivot(index="cost", columns="optimizer", values="reached") * 52
    assert reached["a"].tolist() == pytest.approx([2, 11, 12, 12])
    assert reached["b"].tolist() == pytest.approx([2, 6, 6, 31])
    solved = results.profile.pivot(index="factor", columns="optimizer", values="solved")
    assert solved.to_dict() == {"a": {1: 0.5, 2: 0.5}, "b": {1: 0.5, 2: 1.0}}


def test_the_table_of_problems_marks_the_best_and_significance(tmp_path):
    scripts = [
        script
        for seed in range(7)
        for name, low, high in (("a_1", 1, 1), ("b", 2, 3 + (-1) ** seed), ("c", 3, 3))
        for script in (
            Script(name, [low], seed),
            Script(name, [high], seed, "up", replace(HIGHER, optimum=None)),
        )
    ]
    results = load(write_study(tmp_path, scripts))
    lines = tables.problems_by_methods(results.summary, results.standings).splitlines()
    star, dagger = r"\rlap{$^{*}$}", r"\rlap{$^{\dagger}$}"
    assert [line for line in lines if "&" in line] == [
        r"problem & measure & a\_1 & b & c \\",
        rf"f & regret $\downarrow$ & \textbf{{1}}{star} & 2{dagger} & 3{dagger} \\",
        rf"up & score $\uparrow$ & 1{dagger} & \textbf{{4}} & 3 \\",
    ]


@pytest.mark.parametrize(("cpu", "flagged"), [(2.0, True), (3.9, False), (None, False)])
def test_a_clock_that_load_disturbed_is_flagged(tmp_path, cpu, flagged):
    trial = Trial(0, {"x": 1.0}, None, (), "model", overhead=4.0, overhead_cpu=cpu)
    script = Script("slow", [], events=[trial, Result(trial, Outcome(1.0))], budget=1)
    results = load(write_study(tmp_path, [script]))
    assert any("disturbed by load" in line for line in results.warnings) == flagged


def test_processor_time_leaves_out_waiting(tmp_path, monkeypatch):
    from bolab.optimizers.full_budget import FullBudget

    suggest = FullBudget.suggest
    monkeypatch.setattr(FullBudget, "suggest", lambda *a: time.sleep(0.02) or suggest(*a))
    run_study("objective=branin", "optimizer=random", "seeds=1", "budget=3", f"output={tmp_path}")
    run = load(tmp_path).runs.iloc[0]
    assert 0 <= run.overhead_cpu_seconds < 0.06 <= run.overhead_seconds
