"""Maximising an acquisition in a few wide calls, since each call costs more than its points do."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import fmin_l_bfgs_b

from bolab.core.parameters import Array
from bolab.searchers.gp.hyperparameters import K
from bolab.searchers.gp.surrogate import Surrogate

Acquisition = Callable[[torch.Tensor], torch.Tensor]


def neighbours(surrogate, centres, count, low, high, rng, reach):
    features = surrogate.features
    dim = len(features.sizes)
    origin = centres[np.arange(count) % len(centres)]
    origin = np.where(np.isnan(origin), rng.random(origin.shape), origin)
    radius = low * (high / low) ** rng.random((count, 1))
    steps = radius * reach * rng.standard_normal((count, dim))
    chance = dim ** -rng.random((count, 1)) if K.get("sparse", 1) else 1
    moved = rng.random((count, dim)) < chance
    moved[np.arange(count), rng.integers(dim, size=count)] = True
    finite = features.sizes < 30
    if finite.any():
        steps += np.sign(steps) * np.where(finite, 0.5 / features.sizes, 0) * (rng.random((count, dim)) < (1 if finite.all() else 0.3))
    points = (origin + steps * moved).clip(0, 1)
    if len(features.unordered):
        u = features.unordered
        redraw = moved[:, u] & (rng.random((count, len(u))) < (0.7 if finite.all() else 0.3))
        points[:, u] = np.where(redraw, rng.random((count, len(u))), origin[:, u])
    return points


def maximize(acquisition: Acquisition, surrogate: Surrogate, history, fidelity, rng) -> Array:
    """Candidates, best first."""
    space, features = surrogate.problem.space, surrogate.features
    dim = space.dim

    def score(units):
        return acquisition(surrogate.inputs(units)[:, None]).numpy()

    if space.rows is not None:
        return space.row_units[np.argsort(-score(space.row_units), kind="stable")]
    obs = surrogate.observations
    order = np.argsort(-surrogate.targets, kind="stable")
    leaders = obs.units[order[: K.get("lead", 3)]]
    reach = np.ones(dim)
    kern = surrogate.model.covar_module
    kern = kern.kernels[0] if K.get("extra") else kern
    ls = kern.base_kernel.lengthscale.numpy().ravel()
    reach[features.ordered] = np.minimum(ls[: len(features.ordered)], K.get("maxreach", 1.0))
    lo, hi = np.zeros(dim), np.ones(dim)
    if K.get("tr") and history.next_id % K.get("trevery", 1000) != 0:
        c = np.nan_to_num(leaders[0], nan=0.5)
        half = K["tr"] * reach / np.exp(np.log(reach).mean()) if K.get("trls") else np.full(dim, K["tr"])
        half = np.where(features.sizes < 30, 1, half)
        lo, hi = (c - half).clip(0, 1), (c + half).clip(0, 1)
    if K.get("edge"):
        e = np.where(features.sizes < 30, 0, K["edge"]); c = np.nan_to_num(leaders[0], nan=0.5)
        lo, hi = np.maximum(lo, np.minimum(e, c - e).clip(0, 1)), np.minimum(hi, np.maximum(1 - e, c + e).clip(0, 1))
    pool = np.vstack([lo + (hi - lo) * rng.random((K.get("nu", 128), dim)), neighbours(surrogate, leaders, K.get("nl", 256), K.get("r0", 0.01), K.get("r1", 0.6), rng, reach).clip(lo, hi)])
    pool = space.snap(pool)
    seen = {row.tobytes() for row in obs.units} if space.is_finite and not surrogate.problem.noisy else None

    def fresh(p):
        if seen is None:
            return p
        keep = []
        for i, row in enumerate(p):
            b = row.tobytes()
            if b not in seen:
                seen.add(b); keep.append(i)
        return p[keep]

    pool = fresh(pool)
    if not len(pool):
        return pool
    values = score(pool)
    cont = np.flatnonzero(features.sizes[features.ordered] >= 30)
    for r in range(K.get("rounds", 1) if len(cont) else K.get("drounds", 2)):
        top = pool[np.argsort(-values)[: K.get("top", 4)]]
        f = K.get("shrink", 0.5) ** r
        new = fresh(space.snap(neighbours(surrogate, top, K.get("nr", 128), 0.01 * f, 0.3 * f, rng, reach).clip(lo, hi)))
        if len(new):
            pool, values = np.vstack([pool, new]), np.append(values, score(new))
    if len(cont) and K.get("grad", 5):
        top = pool[np.argsort(-values)[: K.get("starts", 2)]]
        x = features(top)
        cols = features.ordered[cont]
        unit = reach[cols] * K.get("unit", 0.1)

        def f(z):
            x[:, cont] = z.reshape(len(x), -1) * unit
            t = torch.from_numpy(x).requires_grad_()
            with torch.enable_grad():
                v = acquisition(t[:, None]).sum()
                (g,) = torch.autograd.grad(v, t)
            return -v.item(), -(g.numpy()[:, cont] * unit).ravel()

        b = np.column_stack([np.tile(lo[cols] / unit, len(x)), np.tile(hi[cols] / unit, len(x))])
        z, _, _ = fmin_l_bfgs_b(f, (x[:, cont] / unit).ravel(), bounds=b, maxfun=K.get("grad", 5) - 1, maxls=4, pgtol=1e-3)
        top = np.nan_to_num(top, nan=0.5)
        top[:, cols] = (z.reshape(len(x), -1) * unit).clip(0, 1)
        new = space.snap(top)
        pool, values = np.vstack([pool, new]), np.append(values, score(new))
    return pool[np.argsort(-values, kind="stable")]
