import math

import numpy as np
import pytest

from bolab import Tuner
from bolab.analysis.advice import Adviser
from bolab.report.output import write
from bolab.tune.status import conclusion

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def tuned(count, value=bowl, space=SPACE, seconds=60, **keys):
    tuner = Tuner(space, budget=count, **{"optimizer": "random"} | keys)
    while trial := tuner.ask():
        tuner.tell(trial, value(trial.params), seconds=seconds * trial.cost)
    return tuner


def test_gains_are_positive_amounts_in_the_users_units():
    plain = tuned(8).advice()
    scaled = tuned(8, lambda params: 7 - 100 * bowl(params), direction="maximize").advice()
    assert 0 < plain.gain < plain.gain_high < tuned(8).advice(more=60).gain_high
    assert (scaled.gain, scaled.gain_high) == pytest.approx(
        (100 * plain.gain, 100 * plain.gain_high)
    )


def test_the_quantiles_hold_for_random_search_on_a_bowl():
    below, above, within = [], [], []
    for seed in range(40):
        tuner = tuned(27, seed=seed)
        trials = tuner.trials
        advice = Adviser(tuner._search.problem, trials[:12]).advice(15)
        real = trials["value"][:12].min() - trials["value"].min()
        below.append(real < advice.gain)
        above.append(real > advice.gain)
        within.append(real <= advice.gain_high)
    assert max(np.mean(below), np.mean(above)) < 0.7 and np.mean(within) >= 0.8


def test_only_feasible_results_count():
    def value(params):
        return {"loss": bowl(params) - 1e6 * params["x"] * (params["x"] > 0.5), "x2": params["x"]}

    tuner = tuned(12, value, goals={"loss": "minimize"}, constraints=["x2 <= 0.5"])
    assert 0 < tuner.advice().gain_high < 1


def test_nothing_is_left_to_gain_in_a_space_that_is_used_up():
    space = {"x": {"type": "int", "low": 1, "high": 6}}
    assert tuned(9, lambda params: params["x"], space).advice().gain_high == 0


@pytest.mark.parametrize("count, value", [(1, bowl), (4, lambda params: math.nan)])
def test_advice_needs_results(count, value):
    with pytest.raises(ValueError, match="needs two results"):
        tuned(count, value).advice()
    with pytest.raises(ValueError, match="needs two results"):
        Tuner(SPACE, optimizer="random").advice()


@pytest.mark.parametrize("more", [0, 2.5, "15", True])
def test_more_is_a_count(more):
    with pytest.raises(ValueError, match="whole number"):
        tuned(3).advice(more)


def test_equal_results_give_no_advice_to_stop():
    *_, last = conclusion(tuned(6, lambda params: 1.0)._search)
    assert last == "Cannot tell what more trials would add: all results are the same."


def test_the_model_pays_on_slow_trials_but_not_on_instant_ones(tmp_path):
    tuner = tuned(20, optimizer="gp_ei", directory=tmp_path)
    *_, ahead, paid = conclusion(tuner._search)
    assert ahead.startswith("15 more trials (about 15 min)") and paid.startswith("The model paid")
    # A random setting matches the best with the chance π · best, the area of that disc.
    adviser = Adviser(tuner._search.problem, tuner.trials)
    assert 20 < adviser.random_search.low < math.log(2) / (math.pi * tuner.best.value)
    instant = Adviser(tuner._search.problem, tuner.trials.assign(eval_seconds=1e-9))
    assert not instant.sentences(None)[1].startswith("The model paid")
    write(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert ahead in page and paid in page


@pytest.mark.parametrize(("metric", "sign"), [("val_acc", -1), ("RMSE", 1), ("reward", -1)])
def test_no_gain_passes_the_limit_of_a_known_metric(metric, sign):
    values = iter([0.02, 0.5, 0.6, 0.7, 0.8] if sign > 0 else [0.98, 0.5, 0.4, 0.3, 0.2])
    goals = {metric: "minimize" if sign > 0 else "maximize"}
    high = tuned(5, lambda _: next(values), goals=goals).advice().gain_high
    assert high > 0.1 if metric == "reward" else high == pytest.approx(0.02)
