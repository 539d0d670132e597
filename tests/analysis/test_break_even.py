import numpy as np
import pytest

from bolab.analysis.break_even import leader_map
from bolab.analysis.ranking import Standing
from bolab.core.records import Outcome, Result, Trial
from bolab.report.results import load
from bolab.report.sentences import break_evens
from bolab.store.manifest import RunOn
from tests.analysis.scripted import Script, race, write_study

TRUTH = 3 / 31


def measured(folder, scripts):
    return load(write_study(folder, scripts)).break_even.iloc[0]


def test_the_break_even_is_the_closed_form(tmp_path):
    row = measured(tmp_path, race(60))
    assert row[["optimizer", "baseline", "outcome"]].tolist() == ["model", "random", "above"]
    assert TRUTH <= row["break_even_seconds"] <= 1.06 * TRUTH
    assert row["low_seconds"] == row["break_even_seconds"] == row["high_seconds"]


def test_a_short_baseline_gives_a_bound_that_the_named_budget_closes(tmp_path):
    row = measured(tmp_path / "short", race(10, seeds=2, overhead=0.01))
    # The baseline's eleventh result could have come once 11 T + 0.1 s <= 10 T + 3 s.
    assert row["outcome"] == "bound" and np.isnan(row["break_even_seconds"])
    assert row["at_most_seconds"] == pytest.approx(2.9, rel=0.06)
    assert row["setting"] == f"budgets.random={row['needed_budget']:.0f}"
    closed = measured(tmp_path / "long", race(int(row["needed_budget"]), seeds=2, overhead=0.01))
    assert closed["break_even_seconds"] == pytest.approx((3 - 0.41) / 31, rel=0.06)


def test_always_and_never(tmp_path):
    assert measured(tmp_path / "a", race(10, reason="exhausted"))["outcome"] == "always"
    scripts = [Script("model", [2, 1], origin="model", overhead=1), Script("random", [2, 1])]
    assert measured(tmp_path / "b", scripts)["outcome"] == "never"


def test_the_interval_widens_with_the_spread_of_seeds(tmp_path):
    scripts = race(100)
    for script in scripts[::2]:
        script.values = [1.0] * 9 + [1 / (20.5 + 6 * script.seed)]
    row = measured(tmp_path, scripts)
    # Of eight seeds the interval is their range: the baseline needs from 21 to 63 trials.
    assert row[["low_seconds", "high_seconds"]].tolist() == pytest.approx(
        [3 / 53, 3 / 11], rel=0.06
    )
    assert row["low_seconds"] < row["break_even_seconds"] < row["high_seconds"]
    assert np.isnan(measured(tmp_path / "few", scripts[:10])["high_seconds"])


@pytest.mark.parametrize(("factor", "leader"), [(1 / 3, "random"), (3, "model")])
def test_the_leader_flips_about_the_break_even(tmp_path, factor, leader):
    price = factor * TRUTH
    results = load(write_study(tmp_path, race(200)), eval_time=price, deadline=3.001 + 10 * price)
    (verdict,) = results.verdicts
    assert (verdict.leader, verdict.significant) == (leader, True)


def test_a_deadline_past_a_rivals_budget_is_not_significant(tmp_path):
    (verdict,) = load(write_study(tmp_path, race(10)), eval_time=1, deadline=1000).verdicts
    assert (verdict.leader, verdict.significant, verdict.unobserved) == (
        "model",
        False,
        ("random",),
    )


def test_the_map_agrees_with_single_verdicts(tmp_path):
    found = leader_map(load(write_study(tmp_path, race(60, seeds=1))).cohorts[0])
    seen, (cohort,) = set(), load(tmp_path).cohorts
    for i in range(1, len(found.eval_times), 11):
        for j, deadline in enumerate(found.deadlines * (1 + 1e-9)):
            verdict = Standing(cohort, found.eval_times[i], deadline).verdict
            winner = found.leaders[i, j]
            assert verdict.leader == (found.optimizers[winner] if winner >= 0 else None)
            seen.add(verdict.leader)
    assert seen == {"model", "random", None}


def test_overhead_hides_behind_other_workers(tmp_path):
    a, b = (Trial(n, {"x": n}, None, (), "model", overhead=1) for n in range(2))
    events = [a, b, Result(a, Outcome(2.0)), Result(b, Outcome(1.0))]
    write_study(tmp_path, [Script("a", [], events=events, budget=2, workers=2)])
    prices = np.array([0.003, 0.7, 5000])
    assert load(tmp_path).cohorts[0].traces[0].priced(prices).end == pytest.approx(2 + prices)


def test_a_model_is_not_raced_against_more_workers(tmp_path):
    assert load(write_study(tmp_path, race(60, workers=4))).break_even.empty


def test_too_few_seeds_cannot_tell(tmp_path):
    rows = [measured(tmp_path / str(seeds), race(60, seeds=seeds)) for seeds in (8, 3)]
    more, few = break_evens(rows)
    assert more.startswith("model is worth") and few.startswith("Cannot tell")


def test_a_deadline_counts_what_a_baseline_found_as_it_ran_on(tmp_path):
    run_on = RunOn(
        steps=[(40, 0, 40, 0.001, 0.002), (50, 0, 50, 0.001, 0.002)], target=(100, 0, 100)
    )
    write_study(tmp_path, race(10, entry={"run_on": run_on}))
    assert load(tmp_path).verdicts[0].leader == "model"
    timed = load(tmp_path, eval_time=0.05, deadline=3.5)
    assert (timed.verdicts[0].leader, timed.verdicts[0].significant) == ("random", True)
    assert timed.summary[["quality", "test_quality"]].iloc[0].tolist() == [0.001, 0.002]
