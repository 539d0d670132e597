"""The ladder of fidelities that early stopping climbs."""

from bolab.core.errors import UnsupportedError, whole_setting
from bolab.core.problem import Fidelity, Problem

#: The ``origin`` of a setting that is taken on to a higher fidelity.
PROMOTED = "promoted"


def require_fidelity(problem: Problem) -> Fidelity:
    if problem.fidelity is None:
        raise UnsupportedError(
            "early stopping needs a fidelity, and this objective has none; add one, as in "
            "fidelity: {name: epochs, low: 1, high: 27}, or choose an optimiser such as gp_ei"
        )
    return problem.fidelity


def rungs(problem: Problem, eta: int) -> list[float]:
    """``high / eta**s`` for each ``s`` that stays above ``low``, as it can be run, lowest first."""
    fidelity, divisors = require_fidelity(problem), [1]
    whole_setting("eta", eta, 2)
    # Multiplied, since log(243) / log(3) falls short of 5; with slack, since 0.1 * 3 passes 0.3.
    while fidelity.low * divisors[-1] * eta <= fidelity.high * (1 + 1e-12):
        divisors.append(divisors[-1] * eta)
    return sorted({fidelity.snap(fidelity.high / divisor) for divisor in divisors})
