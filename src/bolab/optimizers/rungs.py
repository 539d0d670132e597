"""The ladder of fidelities that early stopping climbs."""

from bolab.core.errors import UnsupportedError, whole_setting
from bolab.core.limits import FIDELITY_RATIO
from bolab.core.problem import Fidelity, Problem

#: The ``origin`` of a setting that is taken on to a higher fidelity.
PROMOTED = "promoted"


def require_fidelity(problem: Problem, keeps_limits: bool = False) -> Fidelity:
    if problem.fidelity is None:
        raise UnsupportedError(
            "early stopping needs a fidelity, and this objective has none; add one, as in "
            "fidelity: {name: epochs, low: 1, high: 27}, or choose an optimiser such as gp_ei"
        )
    if problem.other_goals:
        raise UnsupportedError(
            "early stopping ranks trials by one metric, and this objective has several goals; "
            "choose an optimiser such as gp_ei"
        )
    if problem.limits and not keeps_limits:
        raise UnsupportedError(
            "it ranks trials by one metric, and this objective has a limit on a metric too; "
            "choose gp_halving or gp_ei"
        )
    return problem.fidelity


def require_ladder(problem: Problem) -> Fidelity:
    """For a scheduler that starts at ``low``, where one full evaluation pays for many trials."""
    fidelity = require_fidelity(problem)
    if fidelity.high > fidelity.low * FIDELITY_RATIO:
        raise UnsupportedError(
            f"fidelity: high is {fidelity.high / fidelity.low:,.0f} times low, past this "
            f"optimiser's limit of {FIDELITY_RATIO:,}; raise low to the least {fidelity.name} "
            "that says something of a setting, or choose gp_halving"
        )
    return fidelity


def rungs(problem: Problem, eta: int, levels: int | None = None) -> list[float]:
    """``high / eta**s`` for each ``s`` that stays above ``low``, as it can be run, lowest first.

    With ``levels``, as ``gp_halving`` gives, only the highest so many.
    """
    fidelity = require_fidelity(problem, keeps_limits=True) if levels else require_ladder(problem)
    divisors = [1]
    whole_setting("eta", eta, 2)
    # Multiplied, since log(243) / log(3) falls short of 5; with slack, since 0.1 * 3 passes 0.3.
    while fidelity.low * divisors[-1] * eta <= fidelity.high * (1 + 1e-12):
        divisors.append(divisors[-1] * eta)
    return sorted({fidelity.snap(fidelity.high / divisor) for divisor in divisors})[
        -(levels or 0) :
    ]
