"""The evidence on a low fidelity, against SciPy's densities."""

import math

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome, Trial
from bolab.core.space import Space
from bolab.optimizers.trust import Trust, weigh
from bolab.searchers.gp.observations import Observation

SPACE = Space({"x": {"type": "int", "low": 0, "high": 99}})


def weighed(design, full, direction="minimize"):
    """From the losses at one epoch, and at nine for the settings whose numbers are in ``full``."""
    problem, seen = Problem(SPACE, direction, Fidelity(name="epochs", low=1, high=9)), []
    rows = [(x, 1, loss) for x, loss in enumerate(design)]
    for x, epochs, loss in rows + [(x, 9, loss) for x, loss in full.items()]:
        trial = Trial(len(seen), {"x": x}, epochs, SPACE.key({"x": x}), "initial")
        outcome = Outcome(None if loss is None else problem.sign * loss)
        seen.append(Observation(trial, epochs, outcome))
    return weigh(problem, seen, 1)


def density(z, f, rho):
    total = 0.0
    for log_b in np.linspace(-1, 1, 9):
        b = math.exp(log_b)
        for weight, mean, deviation in ((2 / 3, -0.3, 0.5), (1 / 3, -1.0, 2.5)):
            covariance = b**2 * (1 - rho**2) * np.eye(len(z)) + deviation**2
            normal = multivariate_normal(mean + b * rho * z, covariance)
            total += norm.pdf(log_b, scale=0.5) * weight * normal.pdf(f)
    return total


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize(
    ("full", "useful"),
    [({0: 0.5, 3: 3.2, 11: 11.0}, True), ({0: 9.0, 3: 4.0, 11: 1.0}, False), ({0: 0.9}, True)],
)
def test_agreement_is_the_bayes_factor_of_the_stated_model(full, useful, direction):
    lows = np.arange(1.0, 13.0)
    best = min(1.0, *full.values())
    typical = np.append(lows[:10], [1.0, min(lows[list(full)].min(), *full.values())])
    gaps = np.sort(typical[typical > best] - best)

    def warp(losses):
        return np.log1p((losses - best) / (0.6 * gaps[(len(gaps) - 1) // 2]))

    z, f = (
        (warp(losses) - warp(lows[:10]).mean()) / warp(lows).std()
        for losses in (lows[list(full)], np.array(list(full.values())))
    )
    odds = (density(z, f, 0.8) + density(z, f, 0.95)) / 2 / density(z, f, 0.0)
    trust = weighed(lows, full=full, direction=direction)
    assert trust == Trust(pytest.approx(math.log(odds)), len(full))
    assert (trust.evidence > 0) == useful


def test_a_constant_rung_is_useless_and_too_few_results_say_nothing():
    assert weighed([1, 1, 1], full={0: 0.3}).evidence == -math.inf
    assert weighed([1, 2, None], full={0: 5.0, 1: None, 7: 1.0}) == Trust(0.0, 1)
