"""What an answer that has not been confirmed is worth, where noise may flatter it.

A model that sees the answer's own results takes part of their luck for real. So it is fitted to the
other results alone. Where those are few and far away, the estimate errs on the poor side.
"""

from dataclasses import replace

import numpy as np

from bolab.core.confirmation import Z95
from bolab.core.history import History
from bolab.core.noise import compare_repeats
from bolab.core.records import Incumbent, Prediction
from bolab.insight.samples import with_results
from bolab.searchers.gp.belief import fit_belief

#: The model needs so many other results.
_FEWEST = 4
#: On a rough landscape the other results say little, but luck is within so many times the largest
#: gap between two runs of a setting.
_GAPS = 10


def with_estimate(history: History, answer: Incumbent) -> Incumbent:
    """With its ``estimate``, and a ``standard_error`` that covers the luck in its value."""
    problem, key = history.problem, history.trials[answer.trial].key
    rest = (r for r in history.results if r.trial.key != key and not r.trial.other_task)
    others = with_results(replace(problem, noisy=True), rest)
    is_full = answer.fidelity == problem.full_fidelity
    if not (is_full and len(others.results) >= _FEWEST and (belief := fit_belief(others))):
        return answer
    (mean,), (std,) = belief.mean_and_std(np.array([problem.space.encode(answer.params)]))
    targets = mean + Z95 * np.array([0, -std, np.sqrt(std**2 + belief.noise)])
    # As gaps above the answer's own loss. The estimate is never better than the best result.
    least = problem.sign * ((history.best or answer).value - answer.value)
    most = _GAPS * max(compare_repeats(history)[0], default=0.0) or np.inf
    gaps = (problem.sign * (belief.to_values(targets) - answer.value)).clip(-most, most)
    luck, better, worse = max(gaps[0], least), min(gaps[1], 0.0), max(gaps[2], 0.0)
    low, high = sorted(float(answer.value + problem.sign * gap) for gap in (better, worse))
    estimate = Prediction(float(answer.value + problem.sign * luck), low, high)
    return replace(answer, estimate=estimate, standard_error=float(max(worse, -better) / Z95))
