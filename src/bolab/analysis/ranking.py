"""Who leads on one objective, and how sure that is.

Every verdict, table and figure that ranks optimisers comes from ``rank`` and ``judge``. Both take
``(m, optimisers, seeds)`` losses: one layer for each of ``m`` budgets or deadlines, with NaN for a
seed that an optimiser did not run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import schema, table
from bolab.analysis.statistics import (
    ALPHA,
    finite,
    gains,
    holm,
    interval,
    lead,
    median,
    signed_rank_test,
)
from bolab.analysis.traces import Cohort, Trace
from bolab.core.parameters import Array

CANNOT_TELL = "cannot tell"

COMPARISONS = schema("""
    objective:str optimizer:str other:str budget deadline_seconds seeds:int64
    effect effect_low effect_high probability_of_improvement p p_holm significant:bool verdict:str
""")


def distinct(layers: Array) -> tuple[Array, Any]:
    """Without repeats of the layer before; and for each layer, its index in that shorter array."""
    same = (layers[1:] == layers[:-1]) | np.isnan(layers[1:])
    new = np.append(True, ~same.all(axis=tuple(range(1, layers.ndim))))
    return layers[new], new.cumsum() - 1


def _paired(losses: Array, first: int, second: int) -> Array:
    """The first's ``(m, shared seeds)`` gains."""
    shared = ~np.isnan(losses[0, [first, second]]).any(axis=0)
    return gains(losses[:, first, shared], losses[:, second, shared])


def _leads(losses: Array) -> Any:
    """``(m, k, k)``: 1 where the optimiser of the row is ahead of that of the column."""
    moments, count, _ = losses.shape
    leads = np.zeros((moments, count, count), np.int8)
    for i, j in combinations(range(count), 2):
        if not (gained := _paired(losses, i, j)).size:  # no shared seed: compare the medians
            sides = (median(losses[:, k, ~np.isnan(losses[0, k])]) for k in (i, j))
            gained = gains(*sides)[:, None]
        gained, places = distinct(gained)
        leads[:, i, j] = lead(gained)[places]
    return leads - leads.swapaxes(1, 2)


def _ranks(leads: Any) -> Any:
    """One more than the number of optimisers ahead, directly or through a chain of others.

    Optimisers that are ahead of each other in a circle share a rank. So the order of the ranks
    never runs against that of a pair.
    """
    ahead = leads > 0
    for via in range(ahead.shape[1]):
        ahead |= ahead[:, :, via, None] & ahead[:, None, via, :]
    return 1 + (ahead & ~ahead.swapaxes(1, 2)).sum(axis=1)


def rank(losses: Array) -> Any:
    """The ``(m, optimisers)`` ranks."""
    return _ranks(_leads(losses))


@dataclass(frozen=True)
class Finding:
    """Who leads at one budget or deadline, and whom it beats."""

    #: The optimisers of the first rank; empty while nobody has a result.
    first: tuple[str, ...]
    #: One optimiser is first, and beats every other after Holm's correction.
    significant: bool
    #: The reference, or else the leader; and its rivals, by the outcome of their tests.
    subject: str | None
    beaten: tuple[str, ...]
    better: tuple[str, ...]
    undecided: tuple[str, ...]
    #: Those beside the leader whose budget ran out before the deadline; they might have caught up.
    unobserved: tuple[str, ...]

    @property
    def leader(self) -> str | None:
        return self.first[0] if len(self.first) == 1 else None


@dataclass(frozen=True)
class Judgement:
    """The ranks and the tests of ``k`` optimisers, at each of ``m`` budgets or deadlines."""

    names: list[str]
    reference: int | None
    #: ``(m, k)``: each optimiser's rank, and whether all its runs were observed.
    ranks: Any
    observed: Any
    #: ``(m,)``: whether any run has a result.
    started: Any
    #: The pairs that were tested, and their ``(m, pairs)`` p before and after Holm's correction.
    pairs: list[tuple[int, int]]
    p: Array
    p_holm: Array
    #: ``(m, k, k)``: the optimiser of the row is significantly better than that of the column.
    beats: Any

    def findings(self) -> list[Finding]:
        first = (self.ranks == 1) & self.started[:, None]
        subjects = first.argmax(axis=1) if self.reference is None else self.reference
        layers = np.arange(len(first))
        beaten, better = self.beats[layers, subjects], self.beats[layers, :, subjects]
        wins = self.beats[layers, first.argmax(axis=1)].sum(axis=1)
        sure = np.broadcast_to((wins == len(self.names) - 1)[:, None], first.shape)
        states = np.stack([first, beaten, better, ~self.observed, sure], axis=1)
        keys = [state.tobytes() for state in states]
        found = {
            key: self._finding(*state)
            for key, state in dict(zip(keys, states, strict=True)).items()
        }
        return [found[key] for key in keys]

    def _finding(self, first: Any, beaten: Any, better: Any, unobserved: Any, sure: Any) -> Finding:
        def named(chosen: Any) -> tuple[str, ...]:
            return tuple(self.names[place] for place in np.flatnonzero(chosen))

        alone = first.sum() == 1
        unseen = named(unobserved & ~(first & alone))
        if self.reference is None and not alone:
            return Finding(named(first), False, None, (), (), (), unseen)
        subject = first.argmax() if self.reference is None else self.reference
        undecided = ~(beaten | better) & (np.arange(len(first)) != subject)
        rivals = named(beaten), named(better), named(undecided)
        significant = bool(sure[0]) and len(first) > 1
        return Finding(named(first), significant, self.names[subject], *rivals, unseen)


def _tests(losses: Array, pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
    """Wilcoxon's ``(m, pairs)`` p and sides, from one call on every distinct row of gains."""
    if not (pairs and losses.size):
        return np.ones((len(losses), len(pairs))), np.ones((len(losses), len(pairs)))
    found = [distinct(gains(losses[:, i], losses[:, j])) for i, j in pairs]
    gained = np.concatenate([rows for rows, _ in found])
    starts = np.cumsum([0, *(len(rows) for rows, _ in found[:-1])])
    places = starts + np.column_stack([places for _, places in found])
    # The test leaves out a gain of zero, as it must a seed that the pair does not share.
    p, sides = signed_rank_test(np.where(np.isnan(gained), 0.0, gained))
    return p[places], sides[places]


def judge(
    names: Sequence[str], losses: Array, observed: Any = None, reference: str | None = None
) -> Judgement:
    """Rank the optimisers, and test each pair, or only the pairs that hold ``reference``.

    One beats another if it is ahead, Wilcoxon's test agrees after Holm's correction over the
    tested pairs, and the other was ``observed`` up to that moment.
    """
    names, (moments, count, _) = list(names), losses.shape
    observed = np.ones((moments, count), bool) if observed is None else observed
    anchor = names.index(reference) if reference in names else None
    pairs = list(combinations(range(count), 2))
    if anchor is not None:
        pairs = [(anchor, other) for other in range(count) if other != anchor]
    p, sides = _tests(losses, pairs)
    leads, p_holm = _leads(losses), holm(p)
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    sure = np.zeros(leads.shape, bool)
    sure[:, rows, columns] = (p_holm < ALPHA) & (sides == leads[:, rows, columns])
    beats = (sure | sure.swapaxes(1, 2)) & (leads > 0) & observed[:, None, :]
    started = np.isfinite(losses).any(axis=(1, 2))
    return Judgement(names, anchor, _ranks(leads), observed, started, pairs, p, p_holm, beats)


def at_costs(cohort: Cohort, costs: Array) -> Array:
    losses: Array = cohort.arrange([trace.at("cost", costs) for trace in cohort.traces])
    return losses


class Race:
    """An objective's runs on the clock, at some evaluation times or else at the recorded ones.

    A baseline that ran on past its budget takes part with what it found in that time.
    """

    def __init__(self, cohort: Cohort, eval_times: Any) -> None:
        prices = None if eval_times is None else np.atleast_1d(eval_times).astype(float)
        self.cohort, self.runs = cohort, [trace.longer.priced(prices) for trace in cohort.traces]

    @property
    def known_until(self) -> float:
        """The latest time up to which every run is known, at the first evaluation time."""
        longest = max((run.end[0] for run in self.runs), default=0.0)
        horizons = [run.horizon[0] for run in self.runs if run.horizon[0] < math.inf]
        return float(min(horizons, default=longest))

    def at(self, deadlines: Array) -> tuple[Array, Any]:
        """A layer of losses for each of the ``(eval_times, n)`` deadlines, and who was observed."""
        found = [run.at(deadlines) for run in self.runs]
        observed = self.cohort.arrange([seen for _, seen in found], True).all(axis=2)
        return self.cohort.arrange([losses for losses, _ in found]), observed

    def findings(self, deadlines: Array) -> list[Finding]:
        losses, observed = self.at(deadlines)
        layers, places = distinct(np.dstack([losses, observed]))
        cohort, losses, observed = self.cohort, layers[..., :-1], layers[..., -1] > 0
        found = judge(list(cohort.included), losses, observed, cohort.reference).findings()
        return [found[place] for place in places]


@dataclass(frozen=True)
class Verdict:
    """One objective's entry in ``bolab report --json``."""

    objective: str
    metric: str
    direction: str
    #: None on a tie, or when nobody has a result.
    leader: str | None
    significant: bool
    #: Each optimiser's median quality, in the order of rank; None where most runs have no result.
    quality: dict[str, float | None]
    #: The fewest seeds that a tested pair shares.
    seeds: int
    #: The common budget, unless the comparison is at a deadline.
    budget: float | None
    #: Whether ``max_time`` stopped a run before that budget.
    max_time: bool
    eval_seconds: float | None
    deadline_seconds: float | None
    unobserved: tuple[str, ...]
    reference: str | None


class Standing:
    """One objective's comparison: by the clock if either time is given, else at the common budget.

    Without ``eval_time`` the recorded times count. Without ``deadline`` it is the latest time up
    to which every run is known.
    """

    def __init__(
        self, cohort: Cohort, eval_time: float | None = None, deadline: float | None = None
    ) -> None:
        if eval_time is None and deadline is None:
            losses, observed = at_costs(cohort, np.array([cohort.budget])), None
        else:
            race = Race(cohort := cohort.timed, eval_time)
            deadline = race.known_until if deadline is None else deadline
            losses, observed = race.at(np.array([[deadline]]))
        self.cohort, self.eval_time, self.deadline = cohort, eval_time, deadline
        self._names, self.losses = list(cohort.included), losses[0]
        self.judgement = judge(self._names, losses, observed, cohort.reference)

    @cached_property
    def finding(self) -> Finding:
        nobody = Finding((), False, None, (), (), (), ())
        return self.judgement.findings()[0] if self._names else nobody

    @cached_property
    def samples(self) -> dict[str, Array]:
        """Each optimiser's losses, in the order of its runs."""
        places = self.cohort.seed_places
        runs = zip(self.cohort.included.items(), self.losses, strict=True)
        return {name: losses[[places[seed] for seed in seeds]] for (name, seeds), losses in runs}

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Best first, and within a rank by the median."""
        ranks = zip(self._names, self.judgement.ranks[0].tolist(), strict=True)
        return dict(sorted(ranks, key=lambda pair: (pair[1], median(self.samples[pair[0]]))))

    def count(self, trace: Trace) -> int:
        """How many of a run's results the comparison includes."""
        if self.deadline is None:
            return int(trace.count("cost", self.cohort.budget))
        return int(trace.count("wall_seconds", self.deadline))

    def compared(self, trace: Trace) -> Trace:
        """A run up to the budget or the deadline, with what a baseline ran on to find by then."""
        trace = trace if self.deadline is None else trace.longer
        return trace.head(self.count(trace))

    def gains(self, first: str, second: str) -> Array:
        """On each seed that they share, how much better the first was."""
        gained: Array = _paired(self.losses[None], *map(self._names.index, (first, second)))[0]
        return gained

    def winner(self, first: str, second: str) -> str | None:
        """The significantly better of a pair, or "cannot tell"; None if it was not tested."""
        i, j = self._names.index(first), self._names.index(second)
        if self.judgement.reference not in (None, i, j):
            return None
        beats = self.judgement.beats[0]
        return first if beats[i, j] else second if beats[j, i] else CANNOT_TELL

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(self._names[i], self._names[j]) for i, j in self.judgement.pairs]

    @cached_property
    def verdict(self) -> Verdict:
        cohort, at_budget = self.cohort, self.deadline is None
        medians = {n: float(finite(cohort.sign * median(self.samples[n]))) for n in self.ranks}
        shared = [self.gains(*pair) for pair in self.pairs] or self.samples.values()
        cut_short = (t.end("cost") for t in cohort.traces if t.run.stop_reason == "max_time")
        return Verdict(
            objective=cohort.objective,
            metric="regret" if cohort.by_regret else cohort.metric,
            direction="minimize" if cohort.sign > 0 else "maximize",
            leader=self.finding.leader,
            significant=self.finding.significant,
            quality={name: None if math.isnan(m) else m for name, m in medians.items()},
            seeds=min(map(len, shared), default=0),
            budget=cohort.budget if at_budget and cohort.traces else None,
            max_time=at_budget and any(cost <= cohort.budget for cost in cut_short),
            eval_seconds=self.eval_time,
            deadline_seconds=self.deadline,
            unobserved=self.finding.unobserved,
            reference=cohort.reference if cohort.reference in self._names else None,
        )


def comparisons(standings: Sequence[Standing]) -> pd.DataFrame:
    return table((row for standing in standings for row in _pair_rows(standing)), COMPARISONS)


def _pair_rows(standing: Standing) -> Iterator[dict[str, Any]]:
    tests, verdict = standing.judgement, standing.verdict
    terms = {name: getattr(verdict, name) for name in ("objective", "budget", "deadline_seconds")}
    for (first, second), p, p_holm in zip(standing.pairs, tests.p[0], tests.p_holm[0], strict=True):
        gained, winner = standing.gains(first, second), standing.winner(first, second)
        row = terms | {"optimizer": first, "other": second, "seeds": len(gained)}
        row |= {"p": p, "p_holm": p_holm, "significant": winner != CANNOT_TELL, "verdict": winner}
        if len(gained):
            row["effect"] = finite(median(gained))
            row["effect_low"], row["effect_high"] = finite(interval(gained))
            row["probability_of_improvement"] = (np.sign(gained).mean() + 1) / 2
        yield row
