"""Who leads on one objective, and how sure that is."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import schema, table
from bolab.analysis.statistics import (
    ALPHA,
    Sample,
    finite,
    gains,
    holm,
    interval,
    median,
    signed_rank_test,
)
from bolab.analysis.traces import Cohort
from bolab.core.parameters import Array

CANNOT_TELL = "cannot tell"

COMPARISONS = schema("""
    objective:str optimizer:str other:str budget seeds:int64 effect effect_low effect_high
    probability_of_improvement p p_holm significant:bool verdict:str
""")


@dataclass(frozen=True)
class Duel:
    optimizer: str
    other: str
    #: On each shared seed, how much better the first was.
    gains: Array
    #: 1 if the first has the better median, -1 if the other has, 0 if nothing parts them.
    lead: int
    p: float
    p_holm: float
    winner: str | None


@dataclass(frozen=True)
class Standing:
    duels: list[Duel]
    #: One more than the number of optimisers ahead.
    ranks: dict[str, int]
    #: None on a tie, or if nobody has a result.
    leader: str | None
    #: The leader beats every other optimiser, after Holm's correction.
    significant: bool


def _lead(first: Sample, second: Sample) -> tuple[Array, int]:
    shared = sorted(first.keys() & second.keys())
    ours, theirs = (np.array([side[s] for s in shared or side]) for side in (first, second))
    paired = gains(ours, theirs) if shared else np.empty(0)
    by_median = gains(median(ours)[None], median(theirs)[None])[0]
    return paired, int(np.sign(by_median or np.sign(paired).sum()))


def standing(samples: Mapping[str, Sample]) -> Standing:
    """The family of Holm's correction is all the pairs on this objective."""
    pairs = list(combinations(samples, 2))
    leads = [_lead(samples[first], samples[second]) for first, second in pairs]
    tests = [signed_rank_test(paired) for paired, _ in leads]
    duels, ranks = [], dict.fromkeys(samples, 1)
    for (first, second), (paired, lead), (p, side), corrected in zip(
        pairs, leads, tests, holm([p for p, _ in tests]), strict=True
    ):
        winner = None if corrected >= ALPHA else first if side > 0 else second
        duels.append(Duel(first, second, paired, lead, p, corrected, winner))
        if lead:
            ranks[second if lead > 0 else first] += 1
    top = [name for name in samples if ranks[name] == 1]
    leader = top[0] if len(top) == 1 and min(samples[top[0]].values()) < np.inf else None
    wins = sum(duel.winner == leader for duel in duels) if leader else 0
    return Standing(duels, ranks, leader, 0 < wins == len(samples) - 1)


def comparisons(standings: Sequence[tuple[Cohort, Standing]]) -> pd.DataFrame:
    return table((row for pair in standings for row in _rows(*pair)), COMPARISONS)


def _rows(cohort: Cohort, found: Standing) -> Iterator[dict[str, Any]]:
    for duel in found.duels:
        row = vars(duel) | {
            "objective": cohort.objective,
            "budget": cohort.budget,
            "seeds": len(duel.gains),
            "significant": duel.winner is not None,
            "verdict": duel.winner or CANNOT_TELL,
        }
        if len(duel.gains):
            row["effect"] = finite(median(duel.gains))
            row["effect_low"], row["effect_high"] = finite(interval(duel.gains))
            row["probability_of_improvement"] = (np.sign(duel.gains).mean() + 1) / 2
        yield row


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


def _verdict(cohort: Cohort, found: Standing, samples: Any, **terms: Any) -> Verdict:
    names = sorted(found.ranks, key=found.ranks.__getitem__)
    medians = [float(finite(cohort.sign * median(list(samples[n].values())))) for n in names]
    quality = {n: None if math.isnan(m) else m for n, m in zip(names, medians, strict=True)}
    shared = [len(duel.gains) for duel in found.duels] or list(map(len, samples.values()))
    sure = found.significant and not terms.get("unobserved")
    return Verdict(cohort.objective, found.leader, sure, quality, min(shared, default=0), **terms)


def at_budget(cohort: Cohort, found: Standing) -> Verdict:
    budget = cohort.budget if cohort.traces else None
    stopped = [trace.end("cost") for trace in cohort.traces if trace.run.stop_reason == "max_time"]
    max_time = any(cost <= cohort.budget for cost in stopped)
    return _verdict(cohort, found, cohort.finals, budget=budget, max_time=max_time)


def at_deadline(cohort: Cohort, eval_time: float | None, deadline: float | None) -> Verdict:
    """Without a time, the recorded ones count; without a deadline, the latest all runs reach."""
    priced = {
        trace: trace.recorded() if eval_time is None else trace.priced(np.array([eval_time]))
        for trace in cohort.traces
    }
    if deadline is None:
        longest = max((run.end[0] for run in priced.values()), default=0.0)
        open_ends = [run.horizon[0] for run in priced.values() if run.horizon[0] < np.inf]
        deadline = float(min(open_ends, default=longest))
    seen = {trace: run.at(np.array([[deadline]])) for trace, run in priced.items()}
    samples = {
        name: {seed: seen[trace][0].item() for seed, trace in seeds.items()}
        for name, seeds in cohort.included.items()
    }
    found = standing(samples)
    unobserved = tuple(
        name
        for name, seeds in cohort.included.items()
        if name != found.leader and not all(seen[trace][1].item() for trace in seeds.values())
    )
    terms = {"eval_seconds": eval_time, "deadline_seconds": deadline, "unobserved": unobserved}
    return _verdict(cohort, found, samples, **terms)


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


def winner_map(cohort: Cohort) -> WinnerMap:
    """By median loss, on the seeds that all optimisers share if there are any."""
    eval_times, deadlines = np.logspace(-5, 4, 73), np.logspace(-4, 6, 81)
    grid = np.broadcast_to(deadlines, (len(eval_times), len(deadlines)))
    shared = set.intersection(*map(set, cohort.included.values()))
    medians, watched = [], []
    for seeds in cohort.included.values():
        found = [seeds[seed].priced(eval_times).at(grid) for seed in shared or seeds]
        medians.append(median(np.stack([losses for losses, _ in found], axis=-1)))
        watched.append(np.all([observed for _, observed in found], axis=0))
    best = np.min(medians, axis=0)
    leads = np.array(medians) == best
    alone = leads.sum(axis=0) == 1
    winners = np.where(np.isinf(best), NOBODY, np.where(alone, leads.argmax(axis=0), TIE))
    observed = np.all(np.array(watched) | (leads & alone), axis=0)
    return WinnerMap(eval_times, deadlines, list(cohort.included), winners, observed)
