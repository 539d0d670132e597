"""PyBADS (Singh and Acerbi 2024): a mesh search that a local GP guides, with restarts."""

import math

import numpy as np
from pybads import BADS

from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.optimizers.peers.adapter import Adapter, require_plain
from bolab.optimizers.peers.coding import require_ordered
from bolab.optimizers.peers.solver import Earlier, Loss, Solver


def full_budget(problem: Problem, seed: int, budget: float | None, retries: int) -> Adapter:
    """Told whether there is noise, it spends no evaluation on finding that out."""
    require_plain(problem, "PyBADS")
    require_ordered(problem.space, "PyBADS")
    rng = np.random.default_rng(seed)
    options = {"uncertainty_handling": problem.noisy, "display": "off", "show_tips": False}
    options |= {"max_fun_evals": math.ceil(budget)} if budget else {}

    def solve(start: Array, earlier: Earlier, loss: Loss) -> None:
        # Without noise, it refuses two values at one point.
        known = (
            earlier if problem.noisy else list({x.tobytes(): (x, y) for x, y in earlier}.values())
        )
        given = tuple(map(np.array, zip(*known, strict=True))) or None
        seeded = options | {"random_seed": int(rng.integers(2**32))}
        BADS(loss, start, 0, 1, 0, 1, options=seeded, precomputed_evaluations=given).optimize()

    return Adapter(Solver(problem.space, rng, solve), problem, seed, retries)
