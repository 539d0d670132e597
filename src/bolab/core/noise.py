"""Whether a run's results are noisy, by direct evidence alone.

A model cannot tell noise from a rough landscape, but a setting that was run twice can.
"""

import numpy as np

from bolab.core.history import History
from bolab.core.records import STANDARD_ERROR

#: The key of a trial's state that holds the id of the trial whose setting it all but repeats.
REPEATS = "repeats"
#: Two results differ if by more than this share of the median distance from the median result.
_TOLERANCE = 1e-4


def may_be_lucky(history: History) -> bool:
    """Whether noise may flatter the incumbent. Until there is evidence, ``noisy`` is believed."""
    evidence = shows_noise(history)
    return history.problem.noisy if evidence is None else evidence


def shows_noise(history: History) -> bool | None:
    """True if repeats differed or a result states its error; False if all agreed; else None."""
    own = (result for result in history.results if not result.trial.other_task)
    if any(result.outcome.metrics.get(STANDARD_ERROR) for result in own):
        return True
    gaps, firsts = compare_repeats(history)
    if not gaps:
        return None
    values = np.array(firsts)
    return bool(max(gaps) > _TOLERANCE * np.median(np.abs(values - np.median(values))))


def compare_repeats(history: History) -> tuple[list[float], list[float]]:
    """How far each repeat lies from its setting's first value, and those first values."""
    # Another task's value for the same setting differs without any noise.
    results = [result for result in history.results if not result.trial.other_task]
    if not any(r.trial.repeat or REPEATS in (r.trial.state or ()) for r in results):
        return [], []
    first: dict[object, float] = {}
    differences = []
    for result in results:
        trial, value = result.trial, result.outcome.value
        if value is None:
            continue
        original = history.trials.get((trial.state or {}).get(REPEATS, trial.id), trial)
        setting = original.key, trial.fidelity
        if setting in first:
            differences.append(abs(value - first[setting]))
        first.setdefault(setting, value)
    return differences, list(first.values())
