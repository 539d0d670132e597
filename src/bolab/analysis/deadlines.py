"""The ranking over all evaluation times and deadlines: for the map, and for the page's fields."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bolab.analysis.ranking import Finding, Race
from bolab.analysis.traces import ROUND_TIMES, Cohort
from bolab.core.parameters import Array

NOBODY, TIE = -1, -2


@dataclass(frozen=True)
class LeaderMap:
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
    for time, (deadlines, _), (before, after) in zip(
        ROUND_TIMES.tolist(), orders, pairwise(same), strict=True
    ):
        if before and after and straight:
            continue
        race = Race(cohort, time)
        if not before:
            places, findings = _changes(race, deadlines)
        found.append(Timeline(time, deadlines[places].tolist(), findings, race.known_until, after))
    return found


def timeline_work(cohort: Cohort) -> int:
    """Roughly how many comparisons one timeline takes."""
    events, count = _events(Race(cohort, None)).size, len(cohort.included)
    return events * count * (count * count + len(cohort.seed_places))
