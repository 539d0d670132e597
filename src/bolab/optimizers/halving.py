"""The synchronous schedulers, each a rule for the shape of its brackets."""

import math

from bolab.core.errors import whole_setting
from bolab.core.problem import Problem
from bolab.core.protocols import Searcher
from bolab.optimizers.brackets import Brackets, Rule
from bolab.optimizers.rungs import require_ladder, rungs


def successive_halving(
    problem: Problem, searcher: Searcher, budget: float | None, eta: int = 3
) -> Brackets:
    """``eta**s`` settings start ``s`` rungs below the top (Jamieson and Talwalkar, 2016)."""
    fidelities = rungs(problem, eta)
    widths = [eta**s for s in reversed(range(len(fidelities)))]
    return Brackets(problem, searcher, budget, Rule(fidelities, widths, lambda n, _: n // eta))


def hyperband(problem: Problem, searcher: Searcher, budget: float | None, eta: int = 3) -> Brackets:
    """Brackets of ``ceil((s_max + 1) eta**s / (s + 1))`` settings in turn (Li et al., 2018)."""
    fidelities = rungs(problem, eta)
    count = len(fidelities)
    widths = [(count * eta**s + s) // (s + 1) for s in reversed(range(count))]
    rule = Rule(fidelities, widths, lambda n, _: n // eta, rotate=True)
    return Brackets(problem, searcher, budget, rule)


def top_k(problem: Problem, searcher: Searcher, budget: float | None, k: int = 3) -> Brackets:
    """Screen at the lowest fidelity with all that is left once the best ``k`` are paid for."""
    fidelity = require_ladder(problem)
    whole_setting("k", k, 1)
    fidelities = sorted({fidelity.snap(fidelity.low), fidelity.snap(fidelity.high)})
    # With no budget it goes in rounds, whose screening costs as much as their finalists.
    width = math.ceil((budget or k) / problem.share(fidelities[0]))

    def finalists(screened: int, left: float) -> int:
        """Fewer than ``k`` where they would leave less than one evaluation to screen with."""
        return int(min(k, screened, left - 1))

    return Brackets(problem, searcher, budget, Rule(fidelities, [width, 1], finalists))
