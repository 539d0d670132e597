"""Maximising an acquisition in a few wide calls, since a call costs more than its points do.

A pool of candidates, spread over the space and around the best results, is refined by rounds of
smaller mutations of its leaders. That works alike for every kind of parameter. In many dimensions
mutations seldom improve, so L-BFGS-B then follows the gradient.
"""

import numpy as np
import torch
from scipy.optimize import fmin_l_bfgs_b

from bolab.core.parameters import Array
from bolab.searchers.gp.acquisitions import Acquisition
from bolab.searchers.gp.candidates import Candidates
from bolab.searchers.gp.settings import SearchSettings
from bolab.searchers.gp.surrogate import Surrogate

#: From this many continuous parameters on, gradients pay for their cost.
_MANY = 10
_GRADIENT_STEPS = 8
#: The largest first mutation, in lengthscales. Each round halves it.
_RADIUS = 0.6
_MUTATIONS = 128


def maximize(
    acquisition: Acquisition,
    surrogate: Surrogate,
    leaders: Array,
    candidates: Candidates,
    settings: SearchSettings,
) -> Array:
    """``(m, dim)`` coordinates of settings, the best first. ``leaders`` are searched around."""
    space, features = surrogate.problem.space, surrogate.features
    pool, scores = np.empty((0, space.dim)), np.empty(0)

    def consider(units: Array) -> None:
        nonlocal pool, scores
        if len(units := candidates.new(units)):
            found = acquisition.score(surrogate.inputs(units)).numpy()
            if np.isnan(found).all():
                raise FloatingPointError("the acquisition is NaN everywhere")
            scores = np.append(scores, found)
            order = np.argsort(-scores, kind="stable")
            pool, scores = np.vstack([pool, units])[order], scores[order]

    if settings.grid:
        consider(candidates.grid(settings.grid))
    elif space.rows is not None:
        consider(candidates.rows(leaders[0]))
    else:
        first = [
            candidates.uniform(settings.uniform),
            candidates.near(leaders, settings.local, _RADIUS),
        ]
        if acquisition.optimum is not None:
            first.append(space.snap(features.inverse(acquisition.optimum.numpy())))
        consider(np.vstack(first))
        if acquisition.pointwise and len(pool):
            for turn in range(settings.rounds):
                consider(candidates.near(pool[:4], _MUTATIONS, _RADIUS / 2 ** (turn + 1)))
            steps = settings.gradient_steps
            if steps is None:
                steps = _GRADIENT_STEPS if np.sum(~features.coarse) >= _MANY else 0
            if steps and not features.coarse.all():
                consider(space.snap(_ascend(acquisition, surrogate, pool[:2], candidates, steps)))
    return pool


def _ascend(
    acquisition: Acquisition,
    surrogate: Surrogate,
    starts: Array,
    candidates: Candidates,
    steps: int,
) -> Array:
    """Move the fine coordinates of all ``starts`` together, in units of the lengthscales."""
    columns = np.flatnonzero(~surrogate.features.coarse)
    coordinates = surrogate.features.ordered[columns]
    inputs = surrogate.inputs(starts).numpy()
    unit = np.tile(0.1 * candidates.reach[coordinates], len(starts))

    def loss(scaled: Array) -> tuple[float, Array]:
        inputs[:, columns] = (scaled * unit).reshape(len(starts), -1)
        points = torch.from_numpy(inputs).requires_grad_()
        total = acquisition.score(points).sum()
        if not total.requires_grad:
            return -total.item(), np.zeros_like(scaled)
        (gradient,) = torch.autograd.grad(total, points, materialize_grads=True)
        return -total.item(), -gradient.numpy()[:, columns].ravel() * unit

    box = np.column_stack([candidates.low, candidates.high])[coordinates]
    bounds = (np.tile(box, (len(starts), 1)) / unit[:, None]).tolist()
    with torch.enable_grad():
        found, _, _ = fmin_l_bfgs_b(
            loss, inputs[:, columns].ravel() / unit, bounds=bounds, maxfun=steps - 1, maxls=4
        )
    moved = np.nan_to_num(starts, nan=0.5)
    moved[:, coordinates] = np.nan_to_num(found * unit).reshape(len(starts), -1).clip(0, 1)
    return moved
