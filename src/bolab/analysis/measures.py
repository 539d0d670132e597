"""The measures that papers give across objectives, all at equal cost.

They are the regret ratio, the share of targets reached (as in COCO; Hansen et al. 2021), and
performance profiles (Dolan and Moré 2002; Moré and Wild 2009).
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import schema, table
from bolab.analysis.ranking import at_costs
from bolab.analysis.statistics import ALPHA, SEEDS_FOR_AN_INTERVAL
from bolab.analysis.traces import Cohort
from bolab.core.parameters import Array

_ESTIMATES = "ratio low high median_ratio objectives:int64 runs:int64 wins:int64 losses:int64"
RATIOS = schema(f"optimizer:str other:str cost {_ESTIMATES}")
FLOORS = schema(f"optimizer:str other:str floor {_ESTIMATES}")
ECDF = schema("optimizer:str share cost reached objectives:Int64")
PROFILE = schema("optimizer:str factor solved objectives:Int64")

#: A smaller regret is raised to this share of random search's, or one exact hit would decide a
#: mean of logarithms. The other floors show how much that choice matters.
FLOOR, _FLOORS = 1e-3, (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
_RESAMPLES = 2000
#: As shares of the first trials' median regret, five to a decade.
_TARGETS = np.logspace(0, -5, 26)
#: A run solves its problem once this share is left of the way from the first trials to the best.
_TOLERANCE = 0.1


def _measurable(cohorts: Iterable[Cohort]) -> list[Cohort]:
    """Those on which some run has a result within the common budget."""
    begun = (cohort for cohort in cohorts if cohort.budget > 0)
    return [c for c in begun if any(t.at("cost", c.budget) < np.inf for t in c.traces)]


def _regrets(cohort: Cohort, losses: Array) -> Array:
    """Of ``(..., optimisers, seeds)`` losses. The best run stands in for an unknown optimum."""
    if cohort.has_optimum:
        optima = [0.0 if t.by_regret else t.sign * t.run.optimum for t in cohort.traces]
        best = cohort.arrange(optima)[0]
    else:
        best = min(t.losses[: t.count("cost", cohort.budget) + 1].min() for t in cohort.traces)
    return np.where(np.isinf(losses), np.inf, np.maximum(losses - best, 0.0))


def regrets_at(cohort: Cohort, axis: str, x: float) -> pd.DataFrame:
    """A row for each objective and seed, and a column for each optimiser.

    A run with nothing to show by ``x`` is not left out: it gets the objective's worst regret.
    """
    worst = [max(t.losses[np.isfinite(t.losses)], default=np.nan) for t in cohort.traces]
    found = _regrets(cohort, cohort.arrange([t.at(axis, x) for t in cohort.traces])[0])
    found = np.minimum(found, np.nanmax(_regrets(cohort, cohort.arrange(worst))))
    rows = [(cohort.objective, seed) for seed in cohort.seed_places]
    index = pd.MultiIndex.from_tuples(rows, names=["objective", "seed"])
    return pd.DataFrame(found.T, index, list(cohort.included))


def floor_of(regrets: pd.DataFrame, share: float = FLOOR, average: str = "median") -> Any:
    """For each row, a share of random search's median regret on that objective.

    Without random search, the worst optimiser's counts. Where that is zero, the worst run's does.
    """
    objectives: Any = regrets.groupby(list(regrets.index.names[:-1]))
    usual = objectives.transform(average)
    scale = usual.max(axis=1)
    if "random" in usual:
        scale = usual["random"].fillna(scale)
    scale = scale.where(scale > 0, objectives.transform("max").max(axis=1))
    return share * scale.where(scale > 0, 1.0)


def regret_ratios(
    regrets: pd.DataFrame, floor: Any, pairs: Iterable[tuple[str, str]]
) -> Iterator[dict[str, Any]]:
    """For each pair, the geometric mean of the first's regret over the other's, on shared seeds."""
    logs: Any = np.log(regrets.clip(lower=floor, axis=0))
    tables = {name: logs[name].unstack("seed").to_numpy() for name in logs}
    for first, other in pairs:
        gaps = tables[first] - tables[other]
        shared = ~np.isnan(gaps)
        if not len(runs := gaps[shared]):
            continue
        gaps = gaps[np.ix_(shared.any(axis=1), shared.any(axis=0))]
        low, high = np.exp(_bootstrap(gaps) if len(runs) >= SEEDS_FOR_AN_INTERVAL else [np.nan] * 2)
        yield {
            "optimizer": first,
            "other": other,
            "ratio": np.exp(runs.mean()),
            "low": low,
            "high": high,
            "median_ratio": np.exp(np.median(runs)),
            "objectives": len(gaps),
            "runs": len(runs),
            "wins": (runs < 0).sum(),
            "losses": (runs > 0).sum(),
        }


def _bootstrap(gaps: Array) -> Any:
    """The 95% percentile interval of the mean of ``(objectives, seeds)`` gaps, which may be NaN."""
    counts, known = _resamples(*gaps.shape), ~np.isnan(gaps.ravel())
    sums, sizes = (counts @ np.column_stack([np.where(known, gaps.ravel(), 0.0), known])).T
    return np.quantile(sums[sizes > 0] / sizes[sizes > 0], [ALPHA / 2, 1 - ALPHA / 2])


@lru_cache(maxsize=4)
def _resamples(objectives: int, seeds: int) -> Array:
    """How often each run is drawn, when objectives are resampled and then the seeds of each."""
    rng, size = np.random.default_rng(0), objectives * seeds
    cells = seeds * rng.integers(objectives, size=(_RESAMPLES, objectives, 1))
    cells = cells + rng.integers(seeds, size=(_RESAMPLES, objectives, seeds))
    return np.array([np.bincount(row.ravel(), minlength=size) for row in cells], float)


def _ratios_at(cohorts: Sequence[Cohort], share: float, floors: Sequence[float]) -> Iterator[Any]:
    if not (cohorts := _measurable(cohorts)):
        return
    regrets = pd.concat([regrets_at(c, "cost", share * c.budget) for c in cohorts])
    reference, pairs = cohorts[0].reference, list(permutations(regrets.columns, 2))
    pairs = [pair for pair in pairs if reference in pair or reference not in regrets]
    cost = share * np.mean([cohort.budget for cohort in cohorts])
    for floor in floors if cost >= 1 or share == 1 else ():
        for row in regret_ratios(regrets, floor_of(regrets, floor), pairs):
            yield row | {"cost": cost, "floor": floor}


def ratios(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """At a quarter, a half and the whole of each objective's common budget."""
    return table((row for s in (0.25, 0.5, 1) for row in _ratios_at(cohorts, s, [FLOOR])), RATIOS)


def floors(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """The ratios at the whole budget, under each of several floors."""
    return table(_ratios_at(cohorts, 1, _FLOORS), FLOORS)


def _progress(cohorts: Sequence[Cohort], costs: Any) -> Iterator[tuple[Array, float]]:
    """For each objective, the regrets at its ``costs`` and the median regret of the first results.

    The regrets are ``(costs, optimisers, seeds)``, on the seeds that every optimiser ran.
    """
    names = list(cohorts[0].included) if cohorts else []
    for cohort, own in zip(cohorts, costs, strict=True):
        firsts = [next(iter(t.losses[np.isfinite(t.losses)]), np.nan) for t in cohort.traces]
        regrets = _regrets(cohort, at_costs(cohort, own))
        regrets = regrets[:, [list(cohort.included).index(name) for name in names]]
        start = float(np.nanmedian(_regrets(cohort, cohort.arrange(firsts))))
        yield regrets[..., ~np.isnan(regrets[0]).any(axis=0)], start


def _run_by_all(cohorts: Sequence[Cohort]) -> list[Cohort]:
    """The objectives with a seed that every optimiser ran."""
    names = {name for cohort in cohorts for name in cohort.included}
    return [
        cohort
        for cohort in _measurable(cohorts)
        if set.intersection(*(set(cohort.included.get(name, ())) for name in names))
    ]


def ecdf(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """The share of all (objective, seed, target) triples that each optimiser has reached."""
    if not (cohorts := _run_by_all(cohorts)):
        return table([], ECDF)
    budgets = np.array([cohort.budget for cohort in cohorts])
    costs = np.geomspace(1, longest := max(budgets.max(), 1), 80).round().clip(max=longest)
    shares = np.union1d(costs / longest, [1])
    reached = [
        (regrets[..., None] <= start * _TARGETS).mean(axis=-1)
        for regrets, start in _progress(cohorts, np.outer(budgets, shares))
    ]
    curves = np.concatenate(reached, axis=-1).mean(axis=-1).T
    rows = (
        {"optimizer": name, "share": share, "cost": round(share * budgets.mean(), 9), "reached": y}
        for name, curve in zip(cohorts[0].included, curves, strict=True)
        for share, y in zip(shares, curve, strict=True)
    )
    return table(rows, ECDF).assign(objectives=len(cohorts))


def profile(cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """The share of (objective, seed) problems solved within a factor of the least cost of any."""
    if not (cohorts := _run_by_all(cohorts)):
        return table([], PROFILE)
    costs, needed = list(map(_costs_of_change, cohorts)), []
    for own, (regrets, start) in zip(costs, _progress(cohorts, costs), strict=True):
        best = regrets.min(axis=(0, 1))
        solved = np.isfinite(regrets) & (regrets <= best + _TOLERANCE * (start - best).clip(0))
        needed.append(np.where(solved.any(axis=0), own[solved.argmax(axis=0)], np.nan))
    factors = (spent := np.hstack(needed)) / np.fmin.reduce(spent)
    steps = np.union1d(factors[~np.isnan(factors)], [1])
    rows = (
        {"optimizer": name, "factor": step, "solved": count / len(own)}
        for name, own in zip(cohorts[0].included, np.sort(factors), strict=True)
        for step, count in zip(steps, np.searchsorted(own, steps, side="right"), strict=True)
    )
    return table(rows, PROFILE).assign(objectives=len(cohorts))


def _costs_of_change(cohort: Cohort) -> Array:
    """The costs at which any run's incumbent changes, up to the budget.

    Earlier results are free, yet a ratio of costs needs a positive one: they count from the first
    trial.
    """
    changes = [t.along("cost")[t.losses[1:] != t.losses[:-1]] for t in cohort.traces]
    first = [t.along("cost")[t.along("cost") > 0][:1] for t in cohort.traces]
    costs = np.unique(np.concatenate([*changes, *first, [cohort.budget]]))
    return np.asarray(costs[(costs > 0) & (costs <= cohort.budget)])
