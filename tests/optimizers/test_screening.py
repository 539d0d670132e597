import numpy as np
import pytest
import torch
from scipy.stats import norm

from bolab.optimizers.screening import Forecast
from bolab.searchers.gp.isolation import isolated


def cost(gain, explained, first, rest):
    forecast = Forecast(*(torch.tensor([[number]]).double() for number in (gain, 1.0, explained)))
    return forecast.staged_cost(np.array(first), np.array(rest)).item()


@pytest.mark.parametrize(("gain", "explained"), [(-1.5, 0.9), (-0.5, 0.4), (1.0, 0.6)])
def test_the_index_is_the_gain_for_cost_of_the_best_threshold(gain, explained):
    looks, rest = np.random.default_rng(0).standard_normal((2, 400_000))
    gains = (gain + explained**0.5 * looks + (1 - explained) ** 0.5 * rest).clip(0)
    plans = [(gains * (looks > t)).mean() / (0.1 + 0.9 * norm.sf(t)) for t in np.arange(-4, 3, 0.1)]
    assert gains.mean() / cost(gain, explained, 0.1, 0.9) == pytest.approx(max(plans), rel=0.03)


def test_a_look_that_explains_nothing_only_adds_its_cost():
    assert cost(-1.0, 0.0, 0.25, 1.0) == pytest.approx(1.25)


def test_what_a_rung_explains_is_what_botorch_loses_in_variance_on_seeing_it(search_with):
    def function(p, epochs):
        return (p["x"] - 0.3) ** 2 + p["y"] / epochs

    session = search_with("gp_halving", 3, function=function, fidelity=(1, 9)).run()
    settings = [{"x": 0.9, "y": 0.1}, {"x": 0.05, "y": 0.95}]
    with isolated(0):
        step = session.optimizer.searcher.step(session.history)
        surrogate = step.surrogate
        found = Forecast.of(surrogate, step.inputs(settings), [1, 3])
        stock = surrogate.model.botorch(marginal=False)
        is_fixed = surrogate.model.dense.variances is not None
        for row, params in enumerate(settings):
            for level, depth in enumerate([1.0, 0.5]):
                units = np.array([list(params.values())])
                full, low = surrogate.inputs(units), surrogate.inputs(units, depth)
                before = stock.posterior(full).variance.item()
                zero = torch.zeros(1, 1).double()
                noise = {"noise": zero + surrogate.model.noise} if is_fixed else {}
                told = stock.condition_on_observations(low, zero, **noise)
                lost = before - told.posterior(full).variance.item()
                assert found.explained[row, level].item() == pytest.approx(lost, rel=1e-2)
