"""What the config names is what runs."""

import math

import numpy as np
import pytest
import torch
from botorch.acquisition import AnalyticAcquisitionFunction
from gpytorch.kernels import Kernel, RBFKernel, ScaleKernel

import bolab
from bolab.config.compose import optimizer_recipe
from bolab.core.errors import InputError
from bolab.searchers.gp.gaussian_process import ModelSettings
from bolab.searchers.gp.surrogate import DEFAULT_KERNEL, DEFAULT_MODEL

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
COARSE = SPACE | {"n": {"type": "int", "low": 1, "high": 4}}


class Placebo(AnalyticAcquisitionFunction):
    """It peaks at one point, whatever the results."""

    def forward(self, X):
        return -(X[:, 0] - X.new_tensor([0.85, 0.15])).square().sum(-1)


class Spy(AnalyticAcquisitionFunction):
    def __init__(self, model, best_f):
        super().__init__(model)
        self.model.seen_best = float(best_f)

    def forward(self, X):
        return self.model.posterior(X).mean.view(-1)


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def searched(acquisition, space=SPACE, trials=30, overrides=(), **keys):
    named = f"optimizer.acquisition._target_='{__file__}:{acquisition}'"
    tuner = bolab.Tuner(space, overrides=[named, *overrides], budget=trials, **keys)
    while trial := tuner.ask():
        tuner.tell(trial, bowl(trial.params))
    return tuner


@pytest.mark.parametrize("optimizer", ["gp_ei", "gp_plain"])
def test_a_placebo_acquisition_gains_nothing(optimizer):
    trials = searched("Placebo", optimizer=optimizer).trials
    later = trials[5:]
    assert set(later.origin) == {"model"}
    assert np.hypot(later.param_x - 0.85, later.param_y - 0.15).max() < 0.03
    assert trials.value.min() == trials.value[:5].min()


def test_what_gp_local_gains_beside_a_placebo_is_labelled():
    trials = searched("Placebo", optimizer="gp_local").trials
    own = trials[trials.origin == "model"]
    assert np.hypot(own.param_x - 0.85, own.param_y - 0.15).max() < 0.03
    assert trials.origin[trials.value.idxmin()] == "local"


@pytest.mark.parametrize("optimizer", ["gp_ei", "gp_plain"])
def test_nothing_is_added_to_a_kernel_or_an_acquisition(optimizer):
    tuner = searched("Spy", COARSE, 8, ["optimizer/kernel=rbf"], optimizer=optimizer)
    session = tuner._search.session
    with torch.no_grad():
        surrogate = session.optimizer.searcher.step(session.history).surrogate
    model = surrogate.model.dense
    kernels = [type(part) for part in model.modules() if isinstance(part, Kernel)]
    assert kernels == [ScaleKernel, RBFKernel]
    assert model.train_targets.std(correction=0).item() == pytest.approx(1)
    assert model.seen_best == model.train_targets.max().item()


def test_gp_plain_models_the_standardised_values_of_a_sobol_design():
    tuner = bolab.Tuner(SPACE, optimizer="gp_plain", overrides=["optimizer.initial=8"])
    for _ in range(8):
        trial = tuner.ask()
        tuner.tell(trial, math.exp(20 * trial.params["x"]))
    session, trials = tuner._search.session, tuner.trials
    with torch.no_grad():
        model = session.optimizer.searcher.step(session.history).surrogate.model.dense
    values = trials.value.to_numpy()
    assert model.train_targets.numpy() == pytest.approx((values.mean() - values) / values.std())
    assert sorted((8 * trials.param_x).astype(int)) == [*range(8)]
    assert model.mean_module.constant.item() == 0 and model.variances is None


def test_the_page_uses_the_parts_of_gp_ei():
    recipe = optimizer_recipe("gp_ei")
    assert (recipe["kernel"], ModelSettings(**recipe["model"])) == (DEFAULT_KERNEL, DEFAULT_MODEL)


@pytest.mark.parametrize(
    ("override", "step"),
    [
        ("optimizer.search.trust_region=null", "optimizer=gp_local"),
        ("+optimizer.model.outliers=3", "optimizer.model.robust"),
        ("optimizer.model={caution: 1}", "leave it out"),
        ("optimizer.cover=0", "optimizer=gp_plain"),
        ("optimizer.spread=0.6", "the whole of each range"),
    ],
)
def test_a_removed_setting_names_the_upgrade_step(override, step):
    with pytest.raises(InputError, match=f"was removed in bolab 0.3.0; .*{step}"):
        bolab.Tuner(SPACE, overrides=[override])
