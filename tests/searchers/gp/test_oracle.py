"""At equal hyperparameters, the dense path agrees with stock BoTorch."""

import copy

import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.models import SingleTaskGP
from gpytorch.mlls import ExactMarginalLogLikelihood

from bolab.config.arguments import BUILT_IN
from bolab.config.compose import optimizer_recipe
from bolab.core.problem import Problem, parse_fidelity
from bolab.core.recipe import build
from bolab.core.records import Outcome
from bolab.core.space import Space
from bolab.runtime.session import Session
from bolab.searchers.gp.dense import DenseGP, log_likelihood
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import Hyperparameters
from bolab.searchers.gp.kernels import build_kernel
from bolab.searchers.gp.protocol import Data
from bolab.store.run import Header

SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}
SPACE["z"] = {"type": "int", "low": 0, "high": 9}
SHIPPED = sorted(path.stem for path in (BUILT_IN / "optimizer/kernel").glob("*.yaml"))
MATERN = {"_target_": "gpytorch.kernels.MaternKernel"}
GAMMA = {"_target_": "gpytorch.priors.GammaPrior", "concentration": 3.0, "rate": 6.0}
OTHERS = {
    "isotropic": MATERN | {"ard": False},
    "fixed": MATERN | {"fixed": {"lengthscale": 0.4}},
    "prior": MATERN | {"lengthscale_prior": GAMMA},
    "some_inputs": MATERN | {"active_dims": [0, 2]},
    "polynomial": {"_target_": "gpytorch.kernels.PolynomialKernel", "power": 2},
    "spectral": {"_target_": "gpytorch.kernels.SpectralMixtureKernel", "num_mixtures": 2},
    "scaled": {"_target_": "gpytorch.kernels.ScaleKernel", "base_kernel": MATERN},
}
HOMOSCEDASTIC = ["optimizer.model.noise=1e-3", "optimizer.model.robust=false"]


def kernel_recipe(name):
    return OTHERS.get(name) or optimizer_recipe("gp_ei", [f"optimizer/kernel={name}"])["kernel"]


def stepped(kernel="matern52", overrides=(), joint=False):
    """A fitted step on 14 results, and the same model built from scratch by BoTorch."""
    fidelity = parse_fidelity({"name": "epochs", "low": 1, "high": 9})
    recipe = optimizer_recipe("gp_ei", [*HOMOSCEDASTIC, *overrides])
    problem = Problem(Space(SPACE), fidelity=fidelity)
    session = Session(Header(problem, recipe | {"kernel": kernel_recipe(kernel)}, 0))
    for index, (x, y, z) in enumerate(np.random.default_rng(0).random((14, 3))):
        epochs = 3 ** (index % 3) if joint else 9
        value = Outcome(np.sin(5 * x) + y * z + 1 / epochs)
        session.add({"x": x, "y": y, "z": int(10 * z)}, value, epochs)
    with torch.no_grad():
        step = session.optimizer.searcher.step(session.history)
    dense = step.surrogate.model.dense
    inputs, targets = dense.train_inputs[0], dense.train_targets
    parts = ("likelihood", "covar_module", "mean_module")
    copies = {part: copy.deepcopy(getattr(dense, part)) for part in parts}
    stock = SingleTaskGP(inputs, targets[:, None], outcome_transform=None, **copies)
    points = step.surrogate.inputs(np.random.default_rng(1).random((9, 3)))
    # Tracking gradients, GPyTorch leaves the root of a rounding error on the diagonal of distances.
    return step, stock.eval().requires_grad_(False), points.requires_grad_(), recipe


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-8)


def assert_same_scores(score, reference, points):
    ours, theirs = score(points), reference(points[:, None])
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(scores.sum(), points) for scores in (ours, theirs)))


@pytest.mark.parametrize(
    ("kernel", "joint"), [*((name, False) for name in [*SHIPPED, *OTHERS]), ("matern_trend", True)]
)
def test_posterior_and_expected_improvement_of_every_kernel(kernel, joint):
    step, stock, points, _ = stepped(kernel, joint=joint)
    dense = step.surrogate.model.dense
    assert isinstance(dense, SingleTaskGP) and step.surrogate.joint == joint
    ours, theirs = dense.posterior(points[:, None]), stock.posterior(points[:, None])
    assert_close((ours.mean, ours.variance), (theirs.mean, theirs.variance))
    reference = LogExpectedImprovement(stock, points.new_tensor(step.surrogate.best))
    assert_same_scores(step.acquisition.score, reference, points)


@pytest.mark.parametrize("name", ["ei", "pi", "ucb", "posterior_mean"])
def test_analytic_acquisitions(name):
    step, stock, points, recipe = stepped(overrides=[f"optimizer/acquisition={name}"])
    best = points.new_tensor(step.surrogate.best)
    reference = build(recipe["acquisition"], model=stock, best_f=best)
    assert_same_scores(step.acquisition.score, reference, points)


@pytest.mark.parametrize("kernel", ["matern52", "sum", "polynomial"])
def test_pending_trials_count_as_nearly_exact_results(kernel):
    step, stock, points, _ = stepped(kernel)
    model, pending = step.surrogate.model, points.detach()[:3]
    guesses = pending.sum(1)
    with torch.no_grad():
        model.add_fantasies(pending, guesses)
    noises = pending.new_tensor([1e-3] * 14 + [1e-4] * 3)
    together = SingleTaskGP(
        torch.cat([stock.train_inputs[0], pending]),
        torch.cat([stock.train_targets, guesses])[:, None],
        noises[:, None],
        covar_module=stock.covar_module,
        mean_module=stock.mean_module,
        outcome_transform=None,
    )
    theirs = together.eval().posterior(points[3:])
    ours = model.marginals(points[3:])
    torch.testing.assert_close(ours, (theirs.mean[:, 0], theirs.variance[:, 0]), rtol=0, atol=1e-5)


def test_a_joint_posterior_falls_through_to_botorch():
    step, stock, points, _ = stepped()
    for options in ({}, {"observation_noise": True}):
        ours, theirs = (m.posterior(points, **options) for m in (step.surrogate.model.dense, stock))
        assert_close(ours.distribution.covariance_matrix, theirs.distribution.covariance_matrix)


@pytest.mark.parametrize("kernel", [*SHIPPED, *OTHERS])
def test_likelihood_and_its_gradient(kernel):
    rng = np.random.default_rng(2)
    inputs, targets = torch.from_numpy(rng.random((12, 3))), torch.from_numpy(rng.normal(size=12))
    dense = DenseGP(build_kernel(kernel_recipe(kernel), Features(Space(SPACE))), 3)
    hyperparameters = Hyperparameters(dense, {})
    # The default priors are flat at their medians, so there the gradients can be compared.
    loss, gradient = hyperparameters.loss(hyperparameters.start, Data(inputs, targets), 0.0)
    with torch.no_grad():
        dense.factorize(inputs)
        dense.condition(targets, 0.0)
    stock = dense.stock().train()
    mll = 12 * ExactMarginalLogLikelihood(stock.likelihood, stock)(stock(inputs), targets)
    free = [parameter for parameter in dense.parameters() if parameter.requires_grad]
    expected = torch.cat([part.ravel() for part in torch.autograd.grad(-mll, free)])
    assert loss == pytest.approx(-mll.item(), abs=1e-8)
    assert_close(torch.from_numpy(gradient), expected)


def test_the_fitted_mean_is_the_likeliest():
    dense = stepped()[0].surrogate.model.dense
    inputs, targets = dense.train_inputs[0], dense.train_targets
    gram, mean = dense.gram(inputs).detach(), float(dense.mean_module.constant)
    below, at, above = (log_likelihood(gram, targets, mean + step)[0] for step in (-0.01, 0, 0.01))
    assert below < at > above
