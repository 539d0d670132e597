"""How the ranking depends on the evaluation time: the break-even, the map, and the page's fields.

At evaluation time T the model-based run of a seed ends at W(T), and is compared with the baseline's
run of that seed at that time. The break-even is the least T from which the model stays ahead, by
the rule that ranks optimisers everywhere.

A study lets baselines run on where that is cheap. One that stopped before W(T) is censored.
Holding its last loss gives a lower bound on the break-even; granting it a perfect result gives an
upper bound. Where they meet, it is measured.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import schema, table
from bolab.analysis.ranking import Finding, Race, Standing
from bolab.analysis.statistics import SEEDS_FOR_AN_INTERVAL, gains, interval, lead
from bolab.analysis.traces import ROUND_TIMES, Cohort, Trace
from bolab.core.parameters import Array

BREAK_EVEN = schema("""
    objective:str optimizer:str baseline:str budget baseline_budget seeds:int64 outcome:str
    break_even_seconds low_seconds high_seconds at_least_seconds at_most_seconds
    needed_budget setting:str verdict:str
""")

#: From a microsecond to eleven days, in steps of 6%.
EVAL_TIMES = np.logspace(-6, 6, 481)


def break_even(standings: Sequence[Standing]) -> pd.DataFrame:
    """``standings`` are at the common budget, and give each pair its verdict."""
    rows = []
    for standing in standings:
        cohort = standing.cohort.timed
        for model, baseline in _pairs(cohort):
            ours, theirs = cohort.included[model], cohort.included[baseline]
            seeds = sorted(ours.keys() & theirs.keys())
            models, baselines = [ours[s] for s in seeds], [theirs[s].longer for s in seeds]
            if any(t.end("cost") for t in models) and any(t.end("cost") for t in baselines):
                labels = {"objective": cohort.objective, "optimizer": model, "baseline": baseline}
                verdict = {"verdict": standing.winner(model, baseline)}
                rows.append(labels | verdict | _measure(models, baselines))
    return table(rows, BREAK_EVEN)


def _pairs(cohort: Cohort) -> list[tuple[str, str]]:
    """Each model-based optimiser, with each baseline that had as many workers."""
    workers = {
        name: trace.run.workers
        for name, seeds in ({} if cohort.is_provisional else cohort.included).items()
        for trace in seeds.values()
        if trace.end("cost")
    }
    models = [name for name in workers if cohort.is_model_based(name)]
    return [(m, b) for m in models for b in workers if b not in models and workers[b] == workers[m]]


def _measure(models: list[Trace], baselines: list[Trace]) -> dict[str, Any]:
    finals = np.array([trace.losses[-1] for trace in models])
    deadlines = [trace.priced(EVAL_TIMES).end[:, None] for trace in models]
    found = [b.priced(EVAL_TIMES).at(d) for b, d in zip(baselines, deadlines, strict=True)]
    held, observed = (np.hstack(part) for part in zip(*found, strict=True))
    # The model's gain on each seed, at best and at worst: they differ where a baseline had stopped.
    best, worst = gains(finals, held), gains(finals, np.where(observed, held, -np.inf))
    least, most = _ahead_from(lead(best) > 0), _ahead_from(lead(worst) > 0)
    row: dict[str, Any] = {
        "budget": max(trace.end("cost") for trace in models),
        "baseline_budget": max(trace.end("cost") for trace in baselines),
        "seeds": len(finals),
        "at_least_seconds": least,
        "at_most_seconds": most,
    }
    if len(finals) >= SEEDS_FOR_AN_INTERVAL:
        # From when the interval of the median gain reaches above zero, and from when all of it is.
        row["low_seconds"] = min(_ahead_from(interval(best)[1] > 0), least)
        row["high_seconds"] = _ahead_from(interval(worst)[0] > 0)
    if least == most:
        outcome = {0.0: "always", math.inf: "never"}.get(most, "above")
        return row | {"outcome": outcome, "break_even_seconds": most}
    needed = _needed_budget(models, baselines, max(least, EVAL_TIMES[0]))
    setting = f"budgets.{baselines[0].run.optimizer.partition('[')[0]}={needed}"
    return row | {"outcome": "bound", "needed_budget": needed, "setting": setting}


def _ahead_from(ahead: Any) -> float:
    """The least of ``EVAL_TIMES`` from which ``ahead`` stays true: 0 if always, inf if never."""
    behind = np.flatnonzero(~ahead)
    return float(np.append(EVAL_TIMES, np.inf)[behind[-1] + 1]) if len(behind) else 0.0


def _needed_budget(models: list[Trace], baselines: list[Trace], eval_time: float) -> int:
    """Enough for the baseline to last as long as the model, with a quarter to spare."""
    price = np.array([eval_time])
    needed = 1.25 * max(
        baseline.end("cost") * max(model.priced(price).end[0] / baseline.priced(price).end[0], 1)
        for model, baseline in zip(models, baselines, strict=True)
        if baseline.end("cost")
    )
    step = 10 ** max(math.floor(math.log10(needed)) - 1, 0)
    return int(math.ceil(needed / step) * step)


NOBODY, TIE = -1, -2


@dataclass(frozen=True)
class LeaderMap:
    """Who leads on a grid of evaluation times and deadlines."""

    eval_times: Array
    deadlines: Array
    optimizers: list[str]
    #: ``(eval_times, deadlines)`` places in ``optimizers``; NOBODY or TIE where there is none.
    leaders: Any
    significant: Any


def leader_map(cohort: Cohort) -> LeaderMap:
    eval_times, deadlines = np.logspace(-5, 4, 73), np.logspace(-4, 6, 81)
    shape, names = (len(eval_times), len(deadlines)), list(cohort.included)
    found = Race(cohort, eval_times).findings(np.broadcast_to(deadlines, shape))
    leaders = [names.index(f.leader) if f.leader else TIE if f.first else NOBODY for f in found]
    significant = np.reshape([finding.significant for finding in found], shape)
    return LeaderMap(eval_times, deadlines, names, np.reshape(leaders, shape), significant)


@dataclass(frozen=True)
class Timeline:
    """The finding for every deadline, at one evaluation time (None for the recorded ones)."""

    eval_time: float | None
    #: Each finding holds from its deadline until the next.
    deadlines: list[float]
    findings: list[Finding]
    #: The deadline that is taken when none is given.
    known_until: float
    #: Results come in the same order here as in the next timeline. So every evaluation time
    #: between the two has these findings, at deadlines that move in a straight line.
    reaches_next: bool


def _events(race: Race) -> Array:
    """Every deadline at which a finding can change, for each of the race's evaluation times."""
    events = np.hstack([run.events for run in race.runs])
    return np.pad(events[:, np.isfinite(events[0])], [(0, 0), (1, 0)])


def _changes(race: Race, deadlines: Array) -> tuple[list[int], list[Finding]]:
    found = race.findings(deadlines[None])
    places = [0, *(place for place, (a, b) in enumerate(pairwise(found), 1) if a != b)]
    return places, [found[place] for place in places]


def timelines(cohort: Cohort) -> list[Timeline]:
    """First at the recorded evaluation times, then at those of ``ROUND_TIMES`` that differ."""
    race = Race(cohort, None)
    deadlines = np.unique(_events(race))
    places, findings = _changes(race, deadlines)
    found = [Timeline(None, deadlines[places].tolist(), findings, race.known_until, False)]
    orders = [np.unique(row, return_inverse=True) for row in _events(Race(cohort, ROUND_TIMES))]
    same = [False, *(np.array_equal(a[1], b[1]) for a, b in pairwise(orders)), False]
    straight = all(trace.run.workers == 1 for trace in cohort.traces)
    for place, (before, after) in enumerate(pairwise(same)):
        if before and after and straight:
            continue
        time, deadlines = float(ROUND_TIMES[place]), orders[place][0]
        race = Race(cohort, time)
        if not before:
            places, findings = _changes(race, deadlines)
        found.append(Timeline(time, deadlines[places].tolist(), findings, race.known_until, after))
    return found


def timeline_work(cohort: Cohort) -> int:
    """Roughly how many comparisons one timeline takes."""
    events, count = _events(Race(cohort, None)).size, len(cohort.included)
    return events * count * (count * count + len(cohort.seed_places))
