"""Who is ahead on one objective, and how sure that is. Every pair is judged on shared seeds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.contest import Contest
from bolab.analysis.schema import schema, table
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


def comparisons(standings: Sequence[tuple[Contest, Standing]]) -> pd.DataFrame:
    return table((row for pair in standings for row in _rows(*pair)), COMPARISONS)


def _rows(contest: Contest, found: Standing) -> Iterator[dict[str, Any]]:
    for duel in found.duels:
        row = vars(duel) | {
            "objective": contest.objective,
            "budget": contest.budget,
            "seeds": len(duel.gains),
            "significant": duel.winner is not None,
            "verdict": duel.winner or CANNOT_TELL,
        }
        if len(duel.gains):
            row["effect"] = finite(median(duel.gains))
            row["effect_low"], row["effect_high"] = finite(interval(duel.gains))
            row["probability_of_improvement"] = (np.sign(duel.gains).mean() + 1) / 2
        yield row
