"""Running the leading settings again on fresh seeds, for a value that is free of luck.

The best of many noisy results is better than its setting deserves. So the runs that choose a
setting never measure it: a third of the runs are a runoff between the leaders, and the winner's
value is the mean of the other runs alone.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from statistics import stdev

from bolab.core.errors import InputError, whole_number
from bolab.core.history import History
from bolab.core.incumbent import Leaderboard
from bolab.core.limits import check_limit
from bolab.core.noise import may_be_lucky, shows_noise
from bolab.core.problem import Problem
from bolab.core.records import CONFIRM, RUNOFF, Incumbent, Prediction, Trial

#: The runs that bolab proposes, and the most that it takes.
USUAL_RUNS, _MOST_RUNS = 9, 1_000
#: The most settings in a runoff.
_LEADERS = 4
#: A 95% interval reaches so many standard errors to each side.
Z95 = 1.96


def check_runs(runs: object, problem: Problem) -> int:
    count = whole_number("confirm", runs)
    check_limit(count, _MOST_RUNS, "confirming runs", "ask for fewer")
    if problem.other_goals:
        raise InputError("confirm: a search with several goals has a front, and no one winner")
    return count


def is_needed(history: History, answer: Incumbent) -> bool:
    """Whether the answer's value may be partly luck, and could be confirmed."""
    return not (answer.confirmed or history.problem.other_goals) and may_be_lucky(history)


def runoff(history: History, answer: Incumbent, runs: int) -> list[Incumbent]:
    """The leaders to run, each as often as it is listed, out of so many ``runs`` in all."""
    rivals = [entry for entry in history.leaderboard.ranking if entry.trial != answer.trial]
    leaders = [answer, *rivals][: min(runs // 3, _LEADERS)]
    return leaders * (runs // 3 // len(leaders)) if len(leaders) > 1 else []


def latest(history: History) -> list[Trial]:
    """The confirmation's trials since the search's last ordinary trial, the newest first."""
    back = _back_from(history, history.next_id)
    return list(takewhile(lambda t: t.origin in (RUNOFF, CONFIRM) and not t.other_task, back))


def _back_from(history: History, number: int) -> Iterator[Trial]:
    trials = (history.trials.get(earlier) for earlier in range(number, -1, -1))
    return (trial for trial in trials if trial and not trial.imported)


def winner(history: History, recommended: Callable[[], Trial | None]) -> Incumbent | None:
    """The setting to measure: a model's pick if it was in the runoff, or else the best there.

    Once its first run is asked for it stays the winner, unless it turns out to break a limit.
    """
    board, trials = history.leaderboard, latest(history)
    if trials and trials[0].origin == CONFIRM:
        keys = {trials[0].key}
    else:
        keys = {trial.key for trial in takewhile(lambda trial: trial.origin == RUNOFF, trials)}
    feasible = [e for key in keys if (e := board.entry(key)) and history.problem.is_feasible(e)]
    if len(feasible) == 1:
        return feasible[0]
    picked = (pick := recommended()) and board.entry(pick.key)
    if not feasible or picked in feasible:
        return picked or board.best
    return min(feasible, key=lambda entry: (history.problem.losses(entry), entry.trial))


def confirmed(history: History) -> Incumbent | None:
    """The latest winner, with the mean of the runs that had no say in choosing it."""
    if history.last_confirming is None:
        return None
    last, fresh = history.trials[history.last_confirming], Leaderboard(history.problem)
    trials = takewhile(lambda trial: trial.origin == CONFIRM, _back_from(history, last.id))
    told = (history.told.get(trial.id) for trial in trials if trial.key == last.key)
    results = [r for r in told if r and r.outcome.value is not None and not r.trial.advisory]
    for result in reversed(results):
        fresh.add(result)
    entry, mean = history.leaderboard.entry(last.key), fresh.best
    if not (entry and mean and mean.fidelity == entry.fidelity):
        return None
    if not history.problem.is_feasible(entry):
        return None
    mean = replace(mean, trial=entry.trial, confirmed=True)
    values = [result.outcome.value or 0.0 for result in results]
    if len(set(values)) < 2:  # no spread among them, so take that of all the setting's runs
        same = (r for r in history.results if r.trial.key == last.key and not r.trial.advisory)
        given = (r.outcome.value for r in same if r.trial.fidelity == entry.fidelity)
        values = [value for value in given if value is not None]
    if len(values) < 2 or not shows_noise(history):
        return mean
    from scipy.special import stdtrit  # it would slow every bolab tell

    # The spread of a few runs is itself uncertain, so Student's t widens the error.
    reach = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / math.sqrt(mean.runs)
    estimate = Prediction(mean.value, mean.value - reach, mean.value + reach)
    return replace(mean, standard_error=reach / Z95, estimate=estimate)


def answer_of(history: History, pick: Trial | None) -> Incumbent | None:
    """The confirmed winner, unless a setting that was found later leads.

    Otherwise it is a model's ``pick``, or else the best setting.
    """
    leader = (pick and history.leaderboard.entry(pick.key)) or history.best
    is_newer = leader and leader.trial > (history.last_confirming or 0)
    return leader if is_newer else confirmed(history) or leader
