"""COBYQA (Ragonneau and Zhang): a trust-region method on quadratic models, with restarts.

This is the solver behind SciPy's ``method="COBYQA"``, from its authors' own package. SciPy holds
one lock around every solve, so there a waiting solver would block every other in the process.
"""

import numpy as np
from cobyqa import minimize

from bolab.core.errors import InputError
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.optimizers.peers.adapter import Adapter, require_plain
from bolab.optimizers.peers.coding import require_ordered
from bolab.optimizers.peers.solver import Earlier, Loss, Solver


def full_budget(problem: Problem, seed: int, radius: float, retries: int) -> Adapter:
    require_plain(problem, "COBYQA")
    require_ordered(problem.space, "COBYQA")
    if not 0 < radius <= 0.5:
        raise InputError(f"optimizer.radius: expected a number in (0, 0.5], got {radius!r}")

    def solve(start: Array, earlier: Earlier, loss: Loss) -> None:
        minimize(loss, start, bounds=[(0, 1)] * len(start), options={"radius_init": radius})

    peer = Solver(problem.space, np.random.default_rng(seed), solve)
    return Adapter(peer, problem, seed, retries)
