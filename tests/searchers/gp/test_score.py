"""Each term of the one score moves the choice its own way, in ``gp_ei`` and in ``gp_halving``."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import bolab
from bolab.searchers.gp.score import Score

LINE = {name: {"type": "float", "low": 0, "high": 1} for name in ("x", "side")}
EPOCHS = {"name": "epoch", "low": 1, "high": 9}
OPTIMIZERS = [{}, {"optimizer": "gp_halving", "fidelity": EPOCHS}]


def sides(value, seconds=lambda params: 1.0, trials=8, **keys):
    """Where the model's new settings lie along ``side``, after an even grid of results."""
    tuner = bolab.Tuner(LINE, **keys)
    for x in (0.1, 0.5, 0.9):
        for side in (0.1, 0.4, 0.6, 0.9):
            params = {"x": x, "side": side}
            outcome = tuner._search.problem.outcome(value(params))
            tuner._search.session.add(
                params, replace(outcome, seconds=seconds(params), declared=True)
            )
    found = []
    while len(found) < trials and (trial := tuner.ask()):
        tuner.tell(trial, value(trial.params), seconds=trial.cost * seconds(trial.params))
        found += [trial.params["side"]] if trial.origin == "model" else []
    return np.array(found)


def level(params):
    return (params["x"] - 0.3) ** 2


@pytest.mark.parametrize("keys", OPTIMIZERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_more_gain_is_preferred(keys, sign):
    found = sides(lambda params: level(params) + sign * params["side"], trials=4, **keys)
    assert np.median(sign * (0.5 - found)) > 0.35


@pytest.mark.parametrize("keys", OPTIMIZERS)
def test_a_likelier_feasible_setting_is_preferred(keys):
    def value(params):
        return {"loss": level(params) - 0.1 * params["side"], "size": params["side"]}

    found = sides(value, goals={"loss": "minimize"}, constraints=["size <= 0.3"], **keys)
    assert np.median(found) < 0.33


@pytest.mark.parametrize("keys", OPTIMIZERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_quicker_setting_is_preferred(keys, sign):
    def seconds(params):
        return 100 * 50 ** (sign * (params["side"] - 0.5))

    assert np.median(sign * (0.5 - sides(level, seconds, max_time=10_000, **keys))) > 0.2


class Timed:
    """Costs under which the first of two settings is likelier to end in time."""

    def __init__(self, chances):
        self.chances = torch.tensor(chances).log()

    def terms(self, inputs):
        return self.chances, torch.zeros(2)


def test_a_setting_likelier_to_end_in_time_is_preferred_and_a_late_one_comes_last():
    inputs, gains = torch.zeros(2, 1), torch.tensor([0.0, 50.0])
    likely = Score(costs=Timed([0.99, 0.9]))(torch.zeros(2), inputs)
    assert likely[0] - likely[1] == pytest.approx(math.log(0.99 / 0.9), abs=1e-6)
    late = Score(costs=Timed([0.9, 0.3]))
    assert late(gains, inputs).argmax() == late.late_last(gains, inputs).argmax() == 0


def test_a_smaller_share_of_a_full_evaluation_is_preferred():
    scores = Score()(torch.zeros(2), torch.zeros(2, 1), torch.tensor([0.25, 1.0]))
    assert scores[0] - scores[1] == pytest.approx(math.log(4))
