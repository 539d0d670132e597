"""``gp_local``: GP-EI in turn with local steps, which close in on the best result.

One stationary model of the whole space learns the bottom of a valley slowly, and its acquisition
keeps looking elsewhere. So local steps take turns with it (after TREGO, Diouane et al. 2023): they
go on while they improve, and after k failures in a row they sit out k trials.
"""

import numpy as np
import torch

from bolab.core.errors import UnsupportedError
from bolab.core.history import History
from bolab.core.noise import shows_noise
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.records import Suggestion
from bolab.optimizers.full_budget import FullBudget
from bolab.searchers.gp.isolation import model_step
from bolab.searchers.gp.searcher import GPSearcher
from bolab.searchers.gp.surrogate import Surrogate

#: The ``origin`` of a local step.
LOCAL = "local"
#: Local steps begin at this many results, and a quadratic needs this many for each parameter.
_FIRST, _EACH = 8, 2.5
#: In more dimensions a quadratic has far more terms than a search has results.
_MOST = 12
#: Without a quadratic, a step stays within this many lengthscales of the best result.
_TRUST_REGION = 0.3


class GPLocal(FullBudget):
    searcher: GPSearcher

    def __init__(self, problem: Problem, seed: int, searcher: GPSearcher) -> None:
        if len(problem.metrics) > 1:
            raise UnsupportedError(
                "local steps follow one metric, and this objective has several goals or a limit "
                "on a metric; choose gp_ei"
            )
        super().__init__(searcher)
        self._seed, self._space, self._full = seed, problem.space, problem.full_fidelity

    def suggest(self, history: History) -> Suggestion | None:
        local = None
        if self._space.rows is None and self.searcher.design.is_done(history) and _is_due(history):
            local = model_step(
                lambda rng: self._step(history, rng), history, self._seed, self._full
            )
        return local or super().suggest(history)

    def _step(self, history: History, rng: np.random.Generator) -> Suggestion | None:
        step, space = self.searcher.step(history), self._space
        surrogate, features = step.surrogate, step.surrogate.features
        if surrogate.joint or features.coarse.all() or not np.isfinite(surrogate.worth).any():
            return None
        if (units := quadratic_step(surrogate)) is not None:
            params = space.decode(units)
        else:
            radius, lengths = np.full(space.dim, np.inf), surrogate.model.lengthscales
            fine = np.flatnonzero(~features.coarse)
            reach = 1.0 if lengths is None else lengths[fine].clip(max=1)
            radius[features.ordered[fine]] = _TRUST_REGION * reach
            centre = step.leaders[0]
            box = np.fmax(centre - radius, 0), np.fmin(centre + radius, 1)
            params = self.searcher.best_new(step, history, self._full, rng, box=box) or {}
        if not params or history.tried(space.key(params)) or space.broken(params):
            return None
        return None if step.is_late(params) else step.suggestion(params, self._full, LOCAL)


def _is_due(history: History) -> bool:
    in_flight = any(trial.origin == LOCAL for trial in history.pending.values())
    if len(history.results) < _FIRST or in_flight or shows_noise(history):
        return False
    failures, last = 0, None
    for result, best in zip(reversed(history.results), reversed(history.incumbents), strict=True):
        if result.trial.origin == LOCAL:
            last = result.trial.id if last is None else last
            if best and best.trial == result.trial.id:
                break
            failures += 1
    return last is None or history.next_id - last > failures


def quadratic_step(surrogate: Surrogate) -> Array | None:
    """The lowest point of a quadratic near the best result; None where there is none to fit.

    It is fitted to the unwarped losses, so it follows a narrow valley at any angle.
    """
    space, units, losses = surrogate.problem.space, surrogate.units, surrogate.losses
    rows = surrogate.ranking[~np.isnan(losses[surrogate.ranking])]
    smooth = not (surrogate.features.coarse.any() or np.isnan(units).any())
    if not smooth or space.dim > _MOST or len(rows) < _EACH * space.dim + 3:
        return None
    rows = rows[np.lexsort([losses[rows], np.isinf(surrogate.worth[rows])])][: 12 * space.dim + 30]
    centre, lengths = units[rows[0]], surrogate.model.lengthscales
    unit = np.ones(space.dim) if lengths is None else np.sqrt(lengths)
    offsets, gaps = (
        (units[rows[1:]] - centre) / unit,
        losses[rows[1:]] - losses[rows[0]],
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
