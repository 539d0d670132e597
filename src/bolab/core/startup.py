"""What share of a full run's time is its start-up, which stopping the run does not save.

A run takes a start-up, then a steady time a step, and, if it ends by itself, a wrap-up such as a
last evaluation. Its reports show all three. Without reports, a short and a long run of one setting
show the first two. Each part is the median over the latest runs, so a cold first run is outvoted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median, median_low

from bolab.core.history import History
from bolab.core.records import Result, Trial
from bolab.core.space import Key

#: The ``origin`` of a short run's setting that is run in full, so that the two show the start-up.
TIMING = "timing"
#: So many of the latest results count.
WINDOW = 64
#: A measured start-up of fewer seconds counts as none, since timing jitter could be all of it.
_JITTER = 0.2
#: Two runs of a setting are compared if their lengths differ by this share of a full run.
_APART = 0.05
#: Training always costs something, so that a cost still tells how far a trial went.
_MOST = 0.99


@dataclass(frozen=True)
class _Timing:
    """In seconds. ``training`` is that of all steps."""

    startup: float
    training: float
    #: Of a full run: the share of the steps that it ran before it ended by itself, and its wrap-up.
    ending: tuple[float, float] | None = None


def measure_startup(history: History, results: Sequence[Result], workers: int) -> float | None:
    """The share, to two decimals; None if these results do not show it."""
    timed = [result for result in results if _is_timed(history, result, workers)]
    timings = [timing for result in timed if (timing := _from_reports(history, result))]
    if not (timings := timings or list(_from_pairs(history, timed))):
        return None
    startup = median_low(timing.startup for timing in timings)
    if startup <= (0.0 if all(result.outcome.declared for result in timed) else _JITTER):
        return 0.0
    training = max(median(timing.training for timing in timings), 0.0)
    ends = [timing.ending for timing in timings if timing.ending] or [(1.0, 0.0)]
    length, wrap_up = map(median, zip(*ends, strict=True))
    full = startup + training * length + max(wrap_up, 0.0)
    # The share for which ``History.price`` gives a typical short run its true part of a full one.
    shares = (history.problem.share(r.trial.fidelity, r.trial.start) for r in timed)
    short = fmean([share for share in shares if share <= 0.5] or [0.0])
    share = ((startup + training * short) / full - short) / (1 - short)
    return min(max(round(share, 2), 0.0), _MOST)


def trial_to_time(
    history: History, results: Sequence[Result], workers: int, budget: float | None
) -> Trial | None:
    """A short run to repeat in full, so that the pair shows the start-up; None while that can wait.

    It is due once the short runs would have used a third of the budget, were they all start-up.
    """
    timed = [result for result in results if _is_timed(history, result, workers)]
    short = [r for r in timed if history.problem.share(r.trial.fidelity) < 1 - _APART]
    if len(short) < min(max((budget or 0) / 3, 3), WINDOW / 2):
        return None
    if median(result.outcome.seconds or 0.0 for result in short) <= _JITTER:
        return None
    return min(short[1:], key=lambda result: history.problem.losses(result.outcome)[0]).trial


def _is_timed(history: History, result: Result, workers: int) -> bool:
    """A trial that found no free worker may have waited, and its measured time would hold that."""
    trial, outcome = result.trial, result.outcome
    if trial.imported or trial.other_task or outcome.value is None or not outcome.seconds:
        return False
    return outcome.declared or history.asked_beside[trial.id] < workers


def _from_reports(history: History, result: Result) -> _Timing | None:
    trial, outcome, share = result.trial, result.outcome, history.problem.share
    curve, total = history.curves.get(trial.id, []), outcome.seconds or 0.0
    ends = [r for r in curve[:1] + curve[-1:] if r.declared == outcome.declared]
    points = {share(r.step, trial.start): r.seconds for r in ends if r.seconds is not None}
    if len(points) == 1 and outcome.reached:  # the report that ended it is kept as its result
        points.setdefault(share(outcome.reached, trial.start), total)
    if len(points) < 2:
        return None
    (first, began), (last, ended) = points.items()
    training = (ended - began) / (last - first)
    if trial.fidelity == history.problem.full_fidelity:
        length = last + share(trial.start or 0)
        return _Timing(began - training * first, training, (length, total - ended))
    # All that a short run takes beside its training, even after its last report, is not saved.
    return _Timing(total - training * share(trial.fidelity, trial.start), training)


def _from_pairs(history: History, timed: list[Result]) -> Iterator[_Timing]:
    earlier: dict[Key, tuple[float, float]] = {}
    for result in timed:
        trial, seconds = result.trial, result.outcome.seconds or 0.0
        if result is next(iter(history.results), result) and not result.outcome.declared:
            continue  # caches were cold
        progress = history.problem.share(trial.fidelity, trial.start)
        first, took = earlier.setdefault(trial.key, (progress, seconds))
        if abs(progress - first) >= _APART:
            training = (seconds - took) / (progress - first)
            yield _Timing(took - training * first, training)
