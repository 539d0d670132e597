"""Maximising an acquisition in a few wide calls, since a call costs more than its points do.

A pool of candidates, spread over the space and around the best results, is refined by rounds of
smaller mutations of its leaders. That works alike for every kind of parameter. In many dimensions
mutations seldom improve, so steps along the gradient take their place.
"""

import numpy as np
import torch

from bolab.core.parameters import Array
from bolab.searchers.gp.acquisitions import Acquisition
from bolab.searchers.gp.candidates import Candidates
from bolab.searchers.gp.settings import SearchSettings
from bolab.searchers.gp.surrogate import Surrogate

#: From this many continuous parameters on, gradients pay for their cost.
_MANY = 15
_GRADIENT_STEPS = 3
#: The lengths that are tried along a gradient, in lengthscales.
_LENGTHS = np.append(0, np.geomspace(0.004, 2, 10))
#: The largest first mutation, in lengthscales, and how many times smaller the last round's is.
_RADIUS, _SHRINK = 0.6, 8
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
            steps = settings.gradient_steps
            if steps is None:
                steps = _GRADIENT_STEPS if np.sum(~features.coarse) >= _MANY else 0
            rounds = min(settings.rounds, max(space.dim - 2, 2))
            if steps and settings.gradient_steps is None:  # mutations are left the coarse ones
                rounds = min(rounds, int(features.coarse.any()))
            for turn in range(rounds):
                radius = _RADIUS / _SHRINK ** ((turn + 1) / rounds)
                consider(candidates.near(pool[:4], _MUTATIONS, radius))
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
    """Steepest ascent in the fine coordinates. One call tries all the lengths of a step."""
    columns = np.flatnonzero(~surrogate.features.coarse)
    coordinates = surrogate.features.ordered[columns]
    reach, low, high = (v[coordinates] for v in (candidates.reach, candidates.low, candidates.high))
    lines, each = surrogate.inputs(starts).numpy()[:, None], np.arange(len(starts))
    for _ in range(steps):
        points = torch.from_numpy(lines).requires_grad_()
        with torch.enable_grad():
            scores = acquisition.score(points.flatten(0, 1))
            if not scores.requires_grad:
                return starts
            (slopes,) = torch.autograd.grad(scores.sum(), points, materialize_grads=True)
        best = scores.detach().nan_to_num(-torch.inf).view(len(starts), -1).argmax(1).numpy()
        origins = lines[each, best]
        here, uphill = origins[:, columns], np.nan_to_num(slopes.numpy()[each, best][:, columns])
        uphill *= reach * np.where(uphill > 0, here < high, here > low)
        uphill *= reach / np.linalg.norm(uphill, axis=1, keepdims=True).clip(1e-300)
        lines = np.repeat(origins[:, None], len(_LENGTHS), axis=1)
        lines[..., columns] = (here[:, None] + _LENGTHS[:, None] * uphill[:, None]).clip(low, high)
    moved = np.repeat(np.nan_to_num(starts, nan=0.5), len(_LENGTHS), axis=0)
    moved[:, coordinates] = lines[..., columns].reshape(len(moved), -1)
    return moved
