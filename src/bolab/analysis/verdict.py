"""Who leads at a given evaluation time and deadline, and the map of that over both."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bolab.analysis.comparisons import Standing, standing
from bolab.analysis.contest import Contest
from bolab.analysis.statistics import finite, median
from bolab.core.parameters import Array


@dataclass(frozen=True)
class Verdict:
    objective: str
    #: None on a tie, or when nobody has a result.
    leader: str | None
    significant: bool
    #: Each optimiser's median quality, best first; None where most runs have no result.
    quality: dict[str, float | None]
    #: The fewest seeds that a pair of optimisers shares.
    seeds: int
    #: The common budget, where that and not a deadline is what the optimisers were given.
    budget: float | None = None
    #: Whether ``max_time`` stopped a run before that budget.
    max_time: bool = False
    eval_seconds: float | None = None
    deadline_seconds: float | None = None
    #: The leader's rivals whose budget ran out before the deadline; they might have caught up.
    unobserved: tuple[str, ...] = ()


def _verdict(contest: Contest, found: Standing, samples: Any, **terms: Any) -> Verdict:
    names = sorted(found.ranks, key=found.ranks.__getitem__)
    medians = [float(finite(contest.sign * median(list(samples[n].values())))) for n in names]
    quality = {n: None if math.isnan(m) else m for n, m in zip(names, medians, strict=True)}
    shared = [len(duel.gains) for duel in found.duels] or list(map(len, samples.values()))
    sure = found.significant and not terms.get("unobserved")
    return Verdict(contest.objective, found.leader, sure, quality, min(shared, default=0), **terms)


def at_budget(contest: Contest, found: Standing) -> Verdict:
    budget = contest.budget if contest.traces else None
    stopped = [trace.end("cost") for trace in contest.traces if trace.run.stop_reason == "max_time"]
    max_time = any(cost <= contest.budget for cost in stopped)
    return _verdict(contest, found, contest.finals, budget=budget, max_time=max_time)


def at_deadline(contest: Contest, eval_time: float | None, deadline: float | None) -> Verdict:
    """Without a time, the recorded ones count; without a deadline, the latest all runs reach."""
    priced = {
        trace: trace.recorded() if eval_time is None else trace.priced(np.array([eval_time]))
        for trace in contest.traces
    }
    if deadline is None:
        longest = max((run.end[0] for run in priced.values()), default=0.0)
        open_ends = [run.horizon[0] for run in priced.values() if run.horizon[0] < np.inf]
        deadline = float(min(open_ends, default=longest))
    seen = {trace: run.at(np.array([[deadline]])) for trace, run in priced.items()}
    samples = {
        name: {seed: seen[trace][0].item() for seed, trace in seeds.items()}
        for name, seeds in contest.entrants.items()
    }
    found = standing(samples)
    unobserved = tuple(
        name
        for name, seeds in contest.entrants.items()
        if name != found.leader and not all(seen[trace][1].item() for trace in seeds.values())
    )
    terms = {"eval_seconds": eval_time, "deadline_seconds": deadline, "unobserved": unobserved}
    return _verdict(contest, found, samples, **terms)


@dataclass(frozen=True)
class WinnerMap:
    eval_times: Array
    deadlines: Array
    optimizers: list[str]
    #: ``(eval_times, deadlines)`` places in ``optimizers``; NOBODY or TIE where there is none.
    winners: Any
    #: Whether every rival of the winner was observed up to the deadline.
    observed: Any


NOBODY, TIE = -1, -2


def winner_map(contest: Contest) -> WinnerMap:
    """By median loss, on the seeds that all optimisers share if there are any."""
    eval_times, deadlines = np.logspace(-5, 4, 73), np.logspace(-4, 6, 81)
    grid = np.broadcast_to(deadlines, (len(eval_times), len(deadlines)))
    shared = set.intersection(*map(set, contest.entrants.values()))
    medians, watched = [], []
    for seeds in contest.entrants.values():
        found = [seeds[seed].priced(eval_times).at(grid) for seed in shared or seeds]
        medians.append(median(np.stack([losses for losses, _ in found], axis=-1)))
        watched.append(np.all([observed for _, observed in found], axis=0))
    best = np.min(medians, axis=0)
    leads = np.array(medians) == best
    alone = leads.sum(axis=0) == 1
    winners = np.where(np.isinf(best), NOBODY, np.where(alone, leads.argmax(axis=0), TIE))
    observed = np.all(np.array(watched) | (leads & alone), axis=0)
    return WinnerMap(eval_times, deadlines, list(contest.entrants), winners, observed)
