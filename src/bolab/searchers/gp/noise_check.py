"""One repeat of the best setting, once the model suspects noise.

A model cannot tell noise from a rough landscape. Whether two results of one setting differ can.
"""

import numpy as np

from bolab.core.history import History
from bolab.core.noise import REPEATS, shows_noise
from bolab.core.records import Suggestion
from bolab.searchers.gp.surrogate import NOTABLE_NOISE, Surrogate

#: The ``origin`` of the repeat.
NOISE_CHECK = "noise_check"
#: Noise is suspected from so many results on.
_FIRST = 10
#: With so many results for each parameter, an exact function would leave less than this variance.
_DENSE, _SLIGHT = 5, 0.003
#: Too small a move to change a smooth function, but another setting to a script that caches.
_NUDGE = 1e-9


def noise_check(surrogate: Surrogate, history: History) -> Suggestion | None:
    """The best setting again, with any floats moved by a hair. A table's rows have no noise."""
    space, best = history.problem.space, history.best
    if not best or len(surrogate.losses) < _FIRST or surrogate.joint or space.rows is not None:
        return None
    checked = any(trial.origin == NOISE_CHECK for trial in history.trials.values())
    if checked or shows_noise(history) is not None:
        return None
    # The model may pass off noise as outliers, so its misses of the results count too.
    targets = surrogate.data.targets  # in the model, pending trials follow them
    misses = (targets - surrogate.model.smoothed()[: len(targets)]).square().mean()
    is_dense = len(surrogate.losses) >= _DENSE * space.dim
    if max(float(misses), surrogate.model.noise) <= (_SLIGHT if is_dense else NOTABLE_NOISE):
        return None
    units = np.nan_to_num(space.encode(best.params))
    nudges = np.isinf(surrogate.features.sizes) * np.where(units > 0.5, -_NUDGE, _NUDGE)
    moved = space.decode(units + nudges)
    params = best.params if space.broken(moved) else moved
    return Suggestion(params, best.fidelity, NOISE_CHECK, {REPEATS: best.trial})
