"""What the model expects of its hyperparameters before any result, in standardised units."""

import math

import numpy as np

from bolab.core.problem import Problem
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.hyperparameters import LogNormal
from bolab.searchers.gp.settings import ModelSettings

#: The median and the log spread of the noise variance, by whether the results are known as noisy.
NOISE = {False: (1e-4, 3.0), True: (0.1, 2.0)}


def default_priors(
    problem: Problem, features: Features, settings: ModelSettings, joint: bool
) -> dict[str, LogNormal]:
    """By the end of a hyperparameter's name."""
    # Distances in the cube grow as the root of its dimension (Hvarfner et al. 2024).
    root = math.sqrt(problem.space.dim)
    median = settings.joint_lengthscale if joint else settings.lengthscale
    lengths = np.where(features.coarse, 2.0, 1.0) * median * root
    # A choice is seen a few times at most. Fitted freely, its length and the amplitude would
    # write it off after one poor result.
    choices = np.arange(features.width) >= len(features.ordered)
    lengths[choices] = 2.5 * settings.lengthscale * root
    priors: dict[str, LogNormal] = {
        "lengthscale": (lengths, np.where(choices, 0.25, 1.0 if joint else 0.7), 5e-3, 1e3),
        "outputscale": (4.0, 0.3, 1e-3, 1e4) if choices.any() else (2.0, 1.5, 1e-3, 1e4),
        "noise": (*NOISE[False], 1e-8, 10.0),
    }
    if joint:
        terms = "covar_module.base_kernel.kernels"  # the two of ``across_fidelities``
        priors[f"{terms}.0.kernels.1.lengthscale"] = (2.0, 1.0, 0.02, 1e2)
        priors[f"{terms}.1.kernels.0.variance"] = (1e-4, 3.0, 1e-8, 1e2)
    return priors
