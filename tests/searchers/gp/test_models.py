"""Models, designs and acquisitions other than the default ones."""

import numpy as np
import pytest
import torch
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior

import bolab
from bolab.cli.main import main
from bolab.config.compose import optimizer_recipe
from bolab.core.errors import InputError
from bolab.core.space import Space
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.forest import Forest
from bolab.searchers.gp.kernels import build_kernel, with_botorch_priors

SQUARE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
MIXED = SQUARE | {"kind": {"type": "categorical", "choices": list("abc")}}


MODELS = {name: [f"optimizer/model={name}"] for name in ("saas", "input_warp", "forest")}


def run(tuner, trials, in_flight=1):
    for _ in range(trials):
        while len(tuner.pending) < in_flight:
            tuner.ask()
        trial = tuner.pending[0]
        tuner.tell(trial, (trial.params["x"] - 0.1) ** 2 + (trial.params["y"] - 0.8) ** 2)
    return tuner.trials


@pytest.mark.parametrize("model", MODELS)
def test_a_model_finds_a_bowl_resumes_exactly_and_is_explained(model, tmp_path):
    picks = 20 if model == "forest" else 7  # trees know nothing of smoothness
    only_picks = [*MODELS[model], "optimizer.check_noise=false"]
    whole = run(bolab.Tuner(SQUARE, overrides=only_picks), 5 + picks)
    assert list(whole.origin) == 5 * ["initial"] + picks * ["model"]
    assert whole.value.min() < whole.value[:5].min() / 2
    run(bolab.Tuner(SQUARE, overrides=MODELS[model], directory=tmp_path), 7)
    resumed = run(bolab.Tuner(SQUARE, directory=tmp_path), 1)
    assert resumed.iloc[7][["param_x", "predicted"]].equals(whole.iloc[7][["param_x", "predicted"]])
    if model == "forest":
        assert main(["explain", str(tmp_path), "frames=1"]) == 0


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("optimizer", "part"),
    [("gp_halving", "optimizer/warp=yeo_johnson"), ("gp_ei", "optimizer/acquisition=jes")],
)
def test_a_model_works_with_the_other_parts(model, optimizer, part):
    overrides = [*MODELS[model], part, "optimizer.initial=3", "optimizer.model.cap=null"]
    fidelity = {"name": "epochs", "low": 1, "high": 9}
    tuner = bolab.Tuner(MIXED, optimizer=optimizer, overrides=overrides, fidelity=fidelity)
    trials = run(tuner, 5, in_flight=2)
    assert trials.predicted.notna().any() and "fallback" not in set(trials.origin)


@pytest.mark.parametrize(
    "name",
    ["SingleTaskGP", "EnsembleMapSaasSingleTaskGP", "SingleTaskVariationalGP"],
)
def test_any_botorch_model_by_target(name):
    overrides = [f"optimizer.model._target_=botorch.models.{name}"]
    trials = run(bolab.Tuner(MIXED, overrides=overrides), 6, in_flight=2)
    last = trials.iloc[-1]
    assert last.origin == "model" and last.predicted_low < last.predicted < last.predicted_high


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer.model._target_=sklearn.svm.SVR", "must take train_X and train_Y"),
        ("optimizer.model=forest", "write optimizer/model=forest"),
    ],
)
def test_what_is_no_model_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        bolab.Tuner(SQUARE, overrides=[override])


def test_a_kernel_is_a_setting_only_of_the_models_that_use_it():
    recipe = optimizer_recipe("gp_ei", ["optimizer/kernel=rbf", "optimizer/model=input_warp"])
    assert recipe["kernel"]["_target_"].endswith("RBFKernel")
    with pytest.raises(InputError, match="optimizer/kernel is not a setting"):
        optimizer_recipe("gp_ei", ["optimizer/kernel=rbf", "optimizer/model=forest"])


def test_the_forest_predicts_its_trees_mean_and_doubts_between_results():
    rng = np.random.default_rng(0)
    inputs, points = torch.from_numpy(rng.random((20, 2))), torch.from_numpy(rng.random((9, 2)))
    with torch.random.fork_rng(), torch.no_grad():
        forest = Forest(inputs, (inputs[:, :1] > 0.5).double() - 0.5)
        seen, new = forest.posterior(inputs), forest.posterior(points)
    each = np.array([tree.predict(points.numpy()) for tree in forest._trees])
    assert new.mean.ravel().numpy() == pytest.approx(each.mean(0))
    assert (new.variance.ravel().numpy() > each.var(0)).all() and seen.variance.max() < 2e-3


def first_points(*overrides):
    tuner = bolab.Tuner(SQUARE, overrides=["optimizer.initial=8", *overrides])
    return np.array([list(tuner.ask().params.values()) for _ in range(8)])


@pytest.mark.parametrize("design", ["latin_hypercube", "sobol"])
def test_a_stratified_design_fills_each_eighth_of_each_range(design):
    slices = np.sort(np.floor(8 * first_points(f"optimizer/design={design}")), axis=0)
    assert (np.arange(8) == slices.T).all()


def test_any_design_can_start_at_the_centre():
    points = first_points("optimizer/design=random", "optimizer.centre=true")
    assert (points[0] == 0.5).all()
    assert (points[1:] == first_points("optimizer/design=random")[1:]).all()


def test_the_stock_kernel_is_botorchs_default():
    features = Features(Space(SQUARE | {"z": SQUARE["x"]}))
    ours = with_botorch_priors(build_kernel(optimizer_recipe("botorch_stock")["kernel"], features))
    theirs = get_covar_module_with_dim_scaled_prior(3).double()
    assert type(ours) is type(theirs)
    torch.testing.assert_close(dict(ours.state_dict()), dict(theirs.state_dict()))


def test_the_stock_loop_follows_its_kernel_and_acquisition():
    overrides = ["optimizer/kernel=linear", "optimizer/acquisition=posterior_mean"]
    last = run(bolab.Tuner(SQUARE, optimizer="botorch_stock", overrides=overrides), 6).iloc[-1]
    assert {last.param_x, last.param_y} <= {0, 1}  # a plane is highest in a corner


@pytest.mark.parametrize(
    "target",
    [
        "qNegIntegratedPosteriorVariance",
        "qLowerBoundMaxValueEntropy",
        "qUpperConfidenceBound, beta: 2",
        "predictive_entropy_search.qPredictiveEntropySearch",
        "thompson_sampling.PathwiseThompsonSampling",
    ],
)
def test_botorchs_acquisitions_are_offered_what_they_need(target):
    few = "optimizer.search.grid=5"
    recipe = f"optimizer.acquisition={{_target_: botorch.acquisition.{target}}}"
    assert run(bolab.Tuner(SQUARE, overrides=[recipe, few]), 6).origin.iloc[-1] == "model"
