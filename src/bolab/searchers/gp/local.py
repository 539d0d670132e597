"""Steps that stay near the best result: closing in on it, and checking it for noise.

One stationary model of the whole space learns the bottom of a valley slowly, and its acquisition
keeps looking elsewhere. So local steps take turns with it (after TREGO, Diouane et al. 2023): they
go on while they improve, and after k failures in a row they sit out k trials.
"""

import numpy as np
import torch

from bolab.core.history import History
from bolab.core.noise import shows_noise
from bolab.core.parameters import Array
from bolab.searchers.gp.surrogate import NOTABLE_NOISE, Surrogate

#: The key of a trial's state that names its kind of step, where that is not the usual one.
STEP = "step"
TRUST_REGION, QUADRATIC, NOISE_CHECK = "trust_region", "quadratic", "noise_check"

#: Local steps begin at this many results, and a quadratic needs this many for each parameter.
_FIRST, _EACH = 8, 2.5
#: In more dimensions a quadratic has far more terms than a search has results.
_MOST = 12
#: Too small a move to change a smooth function, but another setting to a script.
_NUDGE = 1e-9


def local_turn(history: History) -> bool:
    if len(history.results) < _FIRST or _in_flight(history) or shows_noise(history):
        return False
    failures, last = 0, None
    for result, best in zip(reversed(history.results), reversed(history.incumbents), strict=True):
        if STEP in (result.trial.state or ()):
            last = result.trial.id if last is None else last
            if best and best.trial == result.trial.id:
                break
            failures += 1
    return last is None or history.next_id - last > failures


def _in_flight(history: History) -> bool:
    return any(STEP in (trial.state or ()) for trial in history.pending.values())


def quadratic_step(surrogate: Surrogate) -> Array | None:
    """The lowest point of a quadratic near the best result; None where there is none to fit.

    It is fitted to the unwarped losses, so it follows a narrow valley at any angle.
    """
    space, seen = surrogate.problem.space, surrogate.observations
    rows = surrogate.ranking[~np.isnan(seen.losses[surrogate.ranking])]
    smooth = not (surrogate.features.coarse.any() or np.isnan(seen.units).any())
    if not smooth or space.dim > _MOST or len(rows) < _EACH * space.dim + 3:
        return None
    rows = rows[np.lexsort([seen.losses[rows], ~seen.eligible[rows]])][: 12 * space.dim + 30]
    centre, lengths = seen.units[rows[0]], surrogate.model.lengthscales
    unit = np.ones(space.dim) if lengths is None else np.sqrt(lengths)
    offsets, gaps = (
        (seen.units[rows[1:]] - centre) / unit,
        seen.losses[rows[1:]] - seen.losses[rows[0]],
    )
    # Both are measured against the result that is about the 2d-th nearest, or the 2d-th best.
    distances = np.sort(np.linalg.norm(offsets, axis=1))
    span, rise = distances[2 * space.dim], np.sort(np.abs(gaps))[2 * space.dim]
    if not (span and rise):
        return None
    gradient, hessian = _quadratic(offsets / span, (gaps / rise).clip(-1e12, 1e12))
    curvatures, axes = np.linalg.eigh(hessian)
    # The steps (H + λI)⁻¹g of Levenberg and Marquardt, from Newton's to a short one downhill.
    damping = np.geomspace(1e-6, 1e5, 76)[:, None] + max(-curvatures[0], 0.0)
    moves = -(gradient @ axes / (curvatures + damping)) @ axes.T
    points = (centre + moves * span * unit).clip(0, 1)
    moves = (points - centre) / (span * unit)
    changes = moves @ gradient + 0.5 * (moves @ hessian * moves).sum(axis=1)
    changes[np.linalg.norm(moves, axis=1) > 0.8 * distances[space.dim] / span] = 0
    return space.snap(points[[changes.argmin()]])[0] if changes.min() < -1e-9 else None


def _quadratic(offsets: Array, gaps: Array) -> tuple[Array, Array]:
    """g and H of gap ≈ gᵀu + uᵀHu / 2, as a GP with the kernel a (uᵀu′ + (uᵀu′)²).

    A result may miss the quadratic by a share s of its own gap, so poor and distant results count
    for little. Of a few amplitudes a and shares s, the likeliest pair is used.
    """
    products = offsets @ offsets.T
    squares = products.diagonal()
    misses = np.diag(gaps**2 + 0.1 * squares**3 + 1e-3 * squares + 1e-9)
    pairs = np.array([(a, s) for a in (1, 30) for s in (0.003, 0.03, 0.1, 0.3, 1)])
    amplitudes, shares = pairs.T[:, :, None, None]
    factors, failed = torch.linalg.cholesky_ex(
        torch.from_numpy(amplitudes * (products + products**2) + shares**2 * misses)
    )
    white = torch.linalg.solve_triangular(factors, torch.from_numpy(gaps[:, None]), upper=False)
    losses = 0.5 * white.square().sum((1, 2)) + factors.diagonal(dim1=1, dim2=2).log().sum(1)
    best = int(losses.masked_fill(failed > 0, torch.inf).argmin())
    solved = torch.linalg.solve_triangular(factors[best].T, white[best], upper=True)
    weights = pairs[best, 0] * solved.numpy().ravel()
    return weights @ offsets, 2 * (offsets.T * weights) @ offsets


def noise_check(surrogate: Surrogate, history: History) -> tuple[Array, int] | None:
    """The best result's setting moved by a hair, and its trial, once the model suspects noise.

    Whether the two results then differ is evidence that no model can give; see ``core.noise``.
    """
    space, seen = surrogate.problem.space, surrogate.observations
    suspected = seen.noisy is None and surrogate.model.noise > 3 * NOTABLE_NOISE
    if not suspected or len(seen.losses) < 10 or space.is_finite or _in_flight(history):
        return None
    row = int(np.where(np.isfinite(surrogate.worth), seen.losses, np.inf).argmin())
    units = seen.units[row]
    nudges = np.isinf(surrogate.features.sizes) * np.where(units > 0.5, -_NUDGE, _NUDGE)
    moved = units + nudges
    return (moved, seen.trials[row].id) if (moved != units)[~np.isnan(units)].any() else None
