import math

import numpy as np
import pytest

from bolab import Tuner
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


def closing_lines(tuner):
    return list(conclusion(tuner._search))


def test_gains_are_positive_amounts_in_the_users_units():
    plain = tuned(8).advice()
    scaled = tuned(8, lambda params: -100 * bowl(params), direction="maximize").advice()
    assert 0 < plain.gain < plain.gain_high
    assert plain.gain < tuned(8).advice(more=60).gain
    assert (scaled.gain, scaled.gain_high) == pytest.approx(
        (100 * plain.gain, 100 * plain.gain_high), rel=0.01
    )


def test_the_quantiles_hold_for_random_search_on_a_bowl():
    below, above, within = [], [], []
    for seed in range(40):
        advice, trials = tuned(12, seed=seed).advice(15), tuned(27, seed=seed).trials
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
    *_, last = closing_lines(tuned(6, lambda params: 1.0))
    assert last == "Cannot tell what more trials would add: all results are the same."


def test_the_page_repeats_the_closing_advice(tmp_path):
    *_, ahead = closing_lines(tuned(8, directory=tmp_path))
    assert ahead.startswith("15 more trials (about 15 min)")
    write(tmp_path)
    assert ahead in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("end", "sign"), [(0, 1), (1, -1), (100, -1), (0, -1)])
def test_no_gain_passes_a_round_end_whatever_the_metric_is_called(end, sign):
    # The trend runs on past the end, but the results stay clear of it.
    tuner = Tuner(SPACE, optimizer="random", direction="minimize" if sign > 0 else "maximize")
    for x, y in zip(np.linspace(0.3, 1, 8), np.tile([0.2, 0.8], 4), strict=True):
        tuner.add({"x": x, "y": y}, end + sign * (end or 1) * (x - 0.29))
    assert tuner.advice().gain_high == pytest.approx(0.01 * (end or 1))


def test_the_sentence_is_not_rounded_past_the_end():
    tuner = Tuner(SPACE, optimizer="random", goals={"score": "maximize"})
    for x, y in zip(np.linspace(0.3, 1, 8), np.tile([0.2, 0.8], 4), strict=True):
        tuner.add({"x": x, "y": y}, 1.2871 - x)
    assert "by about 0.012." in closing_lines(tuner)[-1]  # 0.0129 is left


def test_a_long_search_is_read_from_a_sample():
    tuner = tuned(1200)
    assert 0 <= tuner.advice().gain_high <= tuner.best.value


def test_pure_noise_gets_the_advice_to_stop_and_a_bowl_does_not():
    stops = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        noise = tuned(20, lambda _, rng=rng: rng.normal(), seed=seed)
        stops += "You can stop" in closing_lines(noise)[-1] and noise.advice().gain_high == 0
        assert "noise" not in closing_lines(tuned(20, seed=seed))[-1]
    assert stops >= 8
