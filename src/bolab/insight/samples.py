"""The results that the GP is fitted to."""

from collections.abc import Iterable

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Result

#: Importance takes a fit for each parameter, so a long search is read from so many results.
_MOST = 500


def with_results(problem: Problem, results: Iterable[Result]) -> History:
    history = History(problem)
    for result in results:
        history.add(result.trial)
        history.add(result)
    return history


def sample(history: History) -> History:
    """Of a long search, the last results to take the lead, and an even spread of the rest."""
    if len(results := history.results) <= _MOST:
        return history
    leaders = list(dict.fromkeys(best.trial for best in history.incumbents if best))[-_MOST // 5 :]
    count = _MOST - len(leaders)
    kept = {*leaders, *(results[n * len(results) // count].trial.id for n in range(count))}
    return with_results(history.problem, (r for r in results if r.trial.id in kept))
