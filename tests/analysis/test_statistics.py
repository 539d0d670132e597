import numpy as np
import pytest
from scipy import stats

from bolab.analysis import statistics
from bolab.analysis.ranking import judge
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.records import Prediction
from bolab.report import tables
from bolab.report.results import load, rebuild
from bolab.report.sentences import across, answer
from tests.analysis.scripted import LINE, Script, write_study


def findings(studies):
    """Of ``(studies, optimisers, seeds)`` losses."""
    return judge([f"o{i}" for i in range(studies.shape[1])], studies).findings()


@pytest.mark.parametrize(
    "gains",
    [
        [1, 2, -3, 4, 5, 6.5],
        [1, 1, -1, 2, 0, 3, 3],
        range(-5, 30),
        np.arange(-9.3, 30),
        np.arange(-20.3, 40),
    ],
)
def test_p_is_scipys(gains):
    gains = np.array(gains, dtype=float)
    assert statistics.signed_rank_test(gains[None])[0][0] == pytest.approx(
        stats.wilcoxon(gains).pvalue
    )


@pytest.mark.parametrize("seeds", [6, 7, 8, 9, 10, 16, 17, 30, 200])
def test_the_interval_is_scipys_and_covers_the_median(seeds):
    rng = np.random.default_rng(seeds)
    skewed = rng.lognormal(sigma=3, size=(4000, seeds))
    expected = stats.quantile_test(skewed[0]).confidence_interval(0.95)
    assert statistics.interval(skewed[0]) == expected
    failing = np.where(skewed > 20, np.inf, skewed)
    for values in (skewed, failing, skewed.round(), rng.uniform(0, 2, skewed.shape)):
        low, high = statistics.interval(values)
        assert np.mean((low <= 1) & (high >= 1)) > 0.94  # 0.95, less three standard errors


def test_five_seeds_give_no_interval_and_the_table_says_so(tmp_path):
    seeds = {"few": 5, "enough": 6}
    scripts = [Script(name, [seed], seed) for name in seeds for seed in range(seeds[name])]
    results = load(write_study(tmp_path, scripts))
    shown = {row["optimiser"]: row["median"] for row in tables.cells(results.summary)}
    assert shown == {"few": "2", "enough": "2.5 [0, 5]"}
    assert results.comparisons[["effect_low", "effect_high"]].isna().all(axis=None)
    assert "Fewer than 6 seeds cannot give a 95% interval" in tables.legend(results.summary)


def test_tied_values_share_their_places_as_in_scipy():
    values = np.random.default_rng(0).integers(4, size=(6, 5)).astype(float)
    values[values == 3] = np.inf
    assert statistics.mid_ranks(values).tolist() == stats.rankdata(values, axis=1).tolist()


def test_the_censored_median_is_scipys():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 12, 60):
        times, reached = rng.integers(1, 6, size).astype(float), rng.random(size) < 0.7
        curve = stats.ecdf(stats.CensoredData.right_censored(times, ~reached)).cdf
        expected = [*curve.quantiles[curve.probabilities >= 0.5 - 1e-12], np.nan][0]
        np.testing.assert_equal(statistics.censored_median(times, reached), expected)


def test_holm():
    assert statistics.holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )


@pytest.mark.parametrize(("optimizers", "seed_effect"), [(2, 0), (2, 100), (3, 0)])
def test_equal_searches_seldom_yield_a_winner(optimizers, seed_effect):
    rng = np.random.default_rng(0)
    best = (rng.random((1000, optimizers, 8, 30)) ** 2).min(axis=-1)
    studies = best + seed_effect * rng.random((1000, 1, 8))
    winners = judge("abc"[:optimizers], studies).beats.any(axis=(1, 2))
    assert 0.01 < np.mean(winners) < 0.055


def test_a_large_difference_is_found_with_eight_seeds():
    rng = np.random.default_rng(0)
    studies = rng.lognormal(size=(200, 3, 8)) * np.array([0.01, 1, 1])[:, None]
    found = findings(studies)
    assert np.mean([s.significant and s.leader == "o0" for s in found]) > 0.95


@pytest.mark.parametrize("optimizers", [2, 3, 5, 7])
def test_the_seeds_needed_are_just_enough(optimizers):
    needed = statistics.seeds_needed(optimizers * (optimizers - 1) // 2)
    losses = np.arange(optimizers)[:, None] * np.arange(1.0, needed + 1)
    assert findings(losses[None])[0].significant
    assert not findings(losses[None, :, 1:])[0].significant


@pytest.mark.parametrize("loss", [1.0, np.inf])
def test_a_tie_has_no_leader(loss):
    tests = judge("ab", np.full((1, 2, 8), loss))
    (found,) = tests.findings()
    assert (found.leader, found.significant, tests.p[0, 0]) == (None, False, 1)


def test_ranks_use_the_common_budget_and_shared_seeds(tmp_path):
    # "long" ends better, and has easy seeds of its own; neither may count.
    scripts = [Script("short", [9, 2], seed) for seed in range(2)]
    scripts += [Script("long", [9, 3 if seed < 2 else 1, 0], seed) for seed in range(5)]
    results = load(write_study(tmp_path, scripts))
    assert results.summary["optimizer"].tolist() == ["short", "long"]
    pair = results.comparisons.iloc[0]
    assert pair[["budget", "seeds", "effect", "probability_of_improvement"]].tolist() == [
        2,
        2,
        1,
        1,
    ]
    assert pair["verdict"] == "cannot tell"


def test_failed_runs_count_as_the_worst(tmp_path):
    up = Problem(LINE.space, "maximize")
    scripts = [Script("steady", [5 + seed], seed, problem=up) for seed in range(3)]
    scripts += [Script("brittle", [v], s, problem=up) for s, v in enumerate([99, None, None])]
    summary = load(write_study(tmp_path, scripts)).summary
    assert summary["optimizer"].tolist() == ["steady", "brittle"]
    assert summary["failed_runs"].tolist() == [0, 2]
    assert summary["quality"][0] == 6


def test_runs_that_miss_the_target_are_censored(tmp_path):
    values = {"a": [[1, 1, 1], [9, 9, 1], [9, 9, 9]], "b": [[1, 1, 1], [9, 9, 9], [9, 9, 9]]}
    scripts = [Script(n, v, s, seconds=2) for n in values for s, v in enumerate(values[n])]
    summary = load(write_study(tmp_path, scripts)).summary
    assert summary["reached"].tolist() == [2, 1]
    np.testing.assert_equal(summary["time_to_target_seconds"].to_numpy(), [6, np.nan])


def test_curves_align_seeds_and_stop_with_the_first(tmp_path):
    scripts = [Script("a", [8, 4, 2, 1], s, seconds=t) for s, t in enumerate([1, 2, 2])]
    curves = load(write_study(tmp_path, scripts)).curves
    wall = curves[curves["axis"] == "wall_seconds"].set_index("x")
    assert (wall.index.min(), wall.index.max()) == (2, 4)
    assert wall["median"][[2.0, 4.0]].tolist() == [8, 4]
    cost = curves[curves["axis"] == "cost"].set_index("x")
    assert cost["median"][[1.0, 2.0, 3.0, 4.0]].tolist() == [8, 4, 2, 1]


def test_one_slow_seed_does_not_hide_the_curve(tmp_path):
    scripts = [Script("a", [8, 4, 2, 1], s, seconds=t) for s, t in enumerate([1, 1, 1, 1, 100])]
    wall = load(write_study(tmp_path, scripts)).curves.query("axis == 'wall_seconds'")
    assert wall[["x", "median", "high"]].iloc[[0, -1]].to_numpy().tolist() == [[1, 8, 8], [4, 1, 1]]


def test_overall_ranks_leave_out_what_not_all_ran(tmp_path):
    scripts = [Script(n, [v], objective=o) for o in "fghi" for v, n in enumerate("abc")]
    scripts += [Script("c", [0], objective="j"), Script("a", [1], objective="j")]
    results = load(write_study(tmp_path, scripts))
    assert results.overall["mean_rank"].tolist() == [1, 2, 3]
    assert results.overall["normalised_regret"].tolist() == [0, 0.5, 1]
    # Demšar (2006), table 5: q is 2.343 for three methods.
    assert results.overall["critical_difference"][0] == pytest.approx(2.343 * 0.5**0.5, abs=1e-3)
    assert results.overall["friedman_p"][0] == pytest.approx(np.exp(-4))  # χ² = 8, on 2 degrees
    assert across(results.overall) == (
        "Across 4 objectives, a has the best mean rank. "
        "Its lead over c is significant; over the rest it could be chance."
    )
    assert results.ranks.query("share == 1")["mean_rank"].tolist() == [1, 2, 3] * 2


@pytest.mark.parametrize(("wins", "claim"), [(4, "could be chance"), (6, "is significant")])
def test_two_optimisers_need_more_wins_than_a_coin_would_give(tmp_path, wins, claim):
    scripts = [Script(n, [v], objective=f"f{o}") for o in range(wins) for v, n in enumerate("ab")]
    scripts += [Script(name, [0], objective="tied") for name in "ab"]
    overall = load(write_study(tmp_path, scripts)).overall
    assert overall["friedman_p"][0] == pytest.approx(2 / 2**wins)
    assert claim in across(overall)


def test_a_narrow_band_is_called_overconfident(tmp_path):
    values = stats.norm.ppf(np.linspace(0.005, 0.995, 100)).tolist()
    scripts = [
        Script(name, values, predictions=[Prediction(0, -width, width)] * 100)
        for name, width in (("honest", 1.97), ("bold", 0.675))
    ]
    found = load(write_study(tmp_path, scripts)).calibration
    assert found["coverage"].tolist() == pytest.approx([0.95, 0.5], abs=0.011)
    assert found["overconfident"].tolist() == [False, True]


def test_the_paired_seeds_decide_and_not_the_medians():
    (found,) = findings(np.array([[[0, 10, 21, 30, 40], [1, 11, 20, 31, 41]]], float))
    assert found.leader == "o0"


def test_optimisers_that_beat_each_other_in_a_circle_share_a_rank():
    losses = np.array([[[1, 2, 3], [2, 3, 1], [3, 1, 2], [4, 4, 4]]], float)
    assert judge("abcd", losses).ranks.tolist() == [[1, 1, 1, 4]]
    assert findings(losses)[0].leader is None


def test_a_test_that_points_against_the_lead_names_no_winner():
    gains = np.concatenate([np.linspace(0.1, 0.2, 26), -np.linspace(5, 6, 24)])
    tests = judge("ab", np.array([[0 * gains, gains]]))
    assert tests.p_holm.item() < 0.05 and tests.ranks.tolist() == [[1, 2]]
    assert not tests.beats.any()


def test_a_reference_is_corrected_for_its_own_pairs_alone(tmp_path):
    scripts = [Script(n, [v * (1 + s)], s) for v, n in enumerate("abcd") for s in range(7)]
    every, one = (rebuild([write_study(tmp_path, scripts)], reference=r) for r in (None, "b"))
    assert every.comparisons["p_holm"].tolist() == pytest.approx([6 / 64] * 6)
    assert one.comparisons["p_holm"].tolist() == pytest.approx([3 / 64] * 3)
    assert one.comparisons[["optimizer", "verdict"]].to_numpy().tolist() == [
        ["b", "a"],
        ["b", "b"],
        ["b", "b"],
    ]
    assert answer(one.standings[0]).startswith("No winner: a is ahead. The reference, b, beats c")
    assert rebuild([tmp_path], reference="a").verdicts[0].significant
    with pytest.raises(InputError, match="unknown optimiser 'z'"):
        rebuild([tmp_path], reference="z")
