"""What the trials say of the objective: whether predictions held, and which parameters matter.

Importance comes from a small Gaussian process that is fitted here to the finished trials. It is
the same for every optimiser, and needs neither PyTorch nor any code that a folder names.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize, special
from threadpoolctl import ThreadpoolController

from bolab.analysis.columns import PAIR, PARAM, schema, spell, table
from bolab.analysis.ranking import CANNOT_TELL, Standing
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.space import Params, Space

CALIBRATION = schema("""
    objective:str optimizer:str predictions:int64 coverage overconfident:bool
""")
IMPORTANCE = schema("objective:str parameter:str importance verdict:str trials:int64")

MATTERS, LITTLE = "matters", "little effect"

#: A 95% band that holds less than this, beyond what chance explains, is confidently wrong.
_POOR_COVERAGE = 0.8
#: The trials that are fitted: the fewest, and the most for one search and for a study's objective.
_FEWEST, _MOST, _MOST_IN_A_STUDY = 5, 300, 80
#: Past this many parameters, so few trials could not single any out.
_MOST_PARAMETERS = 50
#: By how much the log likelihood must fall, for the trials to rule a model out.
_EVIDENCE = 2.5
#: A part of a mixture needs this many times the evidence, as the other parts can stand in for it.
_IF_TIED = 1.5
#: The rate of an exponential prior on each inverse length scale, which favours few parameters.
_PRIOR = 0.5
#: The greatest log weight, which is a length scale of a tenth of a range, and log noise.
_MOST_WEIGHT, _MOST_NOISE = 4.5, 0.5
#: A parameter with less than this share of the variation has little effect.
_SMALL = 0.05
#: That is said only once the trials span this share of its range.
_SPANNED = 0.75


def predictions(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that have both a prediction and a value to hold against it."""
    columns = [*PAIR, "value", "predicted", "predicted_low", "predicted_high"]
    made = trials.loc[trials["predicted"].notna() & (trials["status"] == "ok"), columns]
    return made.assign(inside=made["value"].between(made["predicted_low"], made["predicted_high"]))


def calibration(trials: pd.DataFrame) -> pd.DataFrame:
    inside = predictions(trials).groupby(PAIR, sort=False)["inside"]
    found = inside.agg(predictions="size", coverage="mean", hits="sum").reset_index()
    by_chance = special.bdtr(found["hits"].to_numpy(int), found["predictions"].to_numpy(int), 0.95)
    found["overconfident"] = (found["coverage"] < _POOR_COVERAGE) & (by_chance < 0.01)
    return found[list(CALIBRATION)].astype(CALIBRATION)


def settings(problem: Problem, trials: pd.DataFrame) -> list[Params]:
    """The parameters of rows of ``trials``, as the objective got them."""
    space, found = problem.space, []
    for row in zip(*(trials[PARAM + name].tolist() for name in space.parameters), strict=True):
        params: Params = {}
        for name, value in zip(space.parameters, row, strict=True):
            if space.is_active(name, params):
                if isinstance(value, list | dict):  # a stored table has lost tuples and keys' types
                    choices = space.parameters[name].values()
                    value = next((c for c in choices if spell(c) == spell(value)), value)
                params[name] = value
        found.append(params)
    return found


def usable_rows(trials: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a value and may be the answer, which an advisory one may not."""
    advisory = trials["advisory"].fillna(False) if "advisory" in trials else False
    return trials[trials["value"].notna() & np.logical_not(advisory)]


def tied_parameters(problem: Problem) -> list[list[str]]:
    """Those of each equation, such as the parts of a mixture: none can move by itself."""
    return [each.names for each in problem.space.constraints if each.relation == "=="]


@dataclass(frozen=True)
class Effect:
    """One row of ``importance``."""

    parameter: str
    #: ``MATTERS``, ``LITTLE`` or ``CANNOT_TELL``; with the last, the share is NaN.
    verdict: str
    importance: float


def _without_cliffs(gaps: Array, above: float) -> Array:
    """Sorted gaps, of which none past ``above`` is over three times the one before.

    A smooth model cannot follow a jump to diverged trials, and would blame idle parameters for it.
    """
    start = int(np.searchsorted(gaps, above, side="right"))
    steps = np.diff(np.log(gaps[start - 1 :])).clip(max=math.log(3))
    return np.append(gaps[:start], gaps[start - 1] * np.exp(steps.cumsum()))


_thread_pools = cache(ThreadpoolController)


@contextmanager
def _one_thread() -> Iterator[None]:
    """On matrices this small, NumPy's and SciPy's threads mostly wait for each other."""
    with _thread_pools().limit(limits=1):
        yield


class ResponseSurface:
    """A Matérn-5/2 GP with a weight for each parameter, one for the fidelity, and noise.

    It models log(loss - best + offset). The likeliest of three offsets is taken: a small one tames
    diverged trials, and a large one leaves the losses as they are. Hyperparameters
    are logarithms: the weights, the amplitude and the noise.
    """

    @_one_thread()
    def __init__(self, problem: Problem, trials: pd.DataFrame) -> None:
        space, self.problem, self.trials = problem.space, problem, trials
        self._unordered = np.array([p.type == "categorical" for p in space.free.values()] + [False])
        shares = (
            np.array([problem.share(f) for f in trials["fidelity"].tolist()])
            if problem.fidelity
            else np.ones(len(trials))
        )
        depths = np.log(shares) / (np.log(shares.min()) or 1.0)
        units = np.array([space.encode(params) for params in settings(problem, trials)])
        self._x = np.column_stack([units, depths])
        self._squares = self._distances(self._x)
        losses = problem.sign * trials["value"].to_numpy().clip(-1e150, 1e150)
        gaps = losses - losses.min()
        # Most trials of a search lie near its best, so the median gap alone would be too small.
        middle, high = np.quantile(gaps[gaps > 0], [0.5, 0.8])
        self._gaps, places = np.unique(gaps, return_inverse=True)
        self._tamed = _without_cliffs(self._gaps, high)
        gaps = self._tamed[places]
        sharp, straight = max(middle, high / 4), 3 * gaps.max()
        offsets = sharp, math.sqrt(sharp) * math.sqrt(straight), straight
        _, offset, self._cost, self._fit = min(
            (self._try(gaps, o) for o in offsets), key=itemgetter(0)
        )
        self._best, self._offset = losses.min(), offset
        self._warp(gaps + offset)

    def _warp(self, gaps: Array) -> float:
        """Set the values to model. Gives the log Jacobian, by which warps can be compared."""
        logs = np.log(gaps)
        self._centre, self._scale = logs.mean(), logs.std() or 1.0
        self._y = (logs - self._centre) / self._scale
        return float(-(logs + np.log(self._scale)).sum())

    def _try(self, gaps: Array, offset: float) -> tuple[float, float, float, Array]:
        jacobian, count = self._warp(gaps + offset), len(self._squares)
        starts = [np.log([*[weight] * count, 1.0, 0.1]) for weight in (1 / count, 12 / count)]
        cost, fit = min(map(self._optimum, starts), key=itemgetter(0))
        return cost - jacobian, offset, cost, fit

    @classmethod
    def of(
        cls, problem: Problem, trials: pd.DataFrame, most: int = _MOST
    ) -> "ResponseSurface | None":
        """From rows of ``trials``; None if they are too few, or all alike."""
        rows = usable_rows(trials)
        rows = rows.sample(most, random_state=0) if len(rows) > most else rows
        enough = len(rows) >= _FEWEST and rows["value"].clip(-1e150, 1e150).nunique() > 1
        return cls(problem, rows) if enough and 0 < problem.space.dim <= _MOST_PARAMETERS else None

    def _distances(self, x: Array) -> Array:
        """The ``(inputs, m, n)`` squared distances from ``m`` points to the trials."""
        ours, theirs = x.T[:, :, None], self._x.T[:, None, :]
        # An inactive parameter stands at its centre; its parent already tells that it is inactive.
        squares = (np.nan_to_num(ours, nan=0.5) - np.nan_to_num(theirs, nan=0.5)) ** 2
        squares[self._unordered] = np.sign(squares[self._unordered]) / 4
        return np.ascontiguousarray(squares)

    def _kernel(self, logs: Array, squares: Array) -> tuple[Array, Array]:
        """The covariance, and its derivative by the weighted squared distance."""
        r = np.sqrt(5 * (np.exp(logs[:-2]) @ squares.reshape(len(squares), -1))).reshape(
            squares.shape[1:]
        )
        decay = np.exp(logs[-2] - r)
        return (1 + r + r * r / 3) * decay, -5 / 6 * (1 + r) * decay

    def _precision(self, logs: Array, covariance: Array | None = None) -> tuple[Array, float]:
        """The inverse covariance of the trials, and half the logarithm of its determinant."""
        if covariance is None:
            covariance = self._kernel(logs, self._squares)[0]
        noisy = covariance + np.exp(logs[-1]) * np.eye(len(covariance))
        factor = linalg.cholesky(noisy, lower=True, check_finite=False)
        half = linalg.lapack.dtrtri(factor, lower=True)[0]
        return half.T @ half, np.log(factor.diagonal()).sum()

    def _misfit(self, logs: Array) -> tuple[float, Array]:
        """The negative log posterior and its gradient (Rasmussen and Williams 2006, eq. 5.9)."""
        covariance, slope = self._kernel(logs, self._squares)
        precision, log_root = self._precision(logs, covariance)
        weights = precision @ self._y
        excess = (precision - np.outer(weights, weights)) / 2
        by_weight = self._squares.reshape(len(logs) - 2, -1) @ (excess * slope).ravel()
        by_weight *= np.exp(logs[:-2])
        gradient = [*by_weight, (excess * covariance).sum(), excess.trace() * np.exp(logs[-1])]
        roughness = np.append(_PRIOR * np.exp(logs[:-2] / 2), [0, 0])
        return weights @ self._y / 2 + log_root + roughness.sum(), gradient + roughness / 2

    def _optimum(self, start: Array, fixed: dict[int, float] | None = None) -> tuple[float, Array]:
        bounds = [(-10.0, _MOST_WEIGHT)] * (len(start) - 2) + [(-3.0, 3.0), (-7.0, _MOST_NOISE)]
        for place, value in (fixed or {}).items():
            bounds[place] = value, value
        start = start.clip(*np.transpose(bounds))
        options: Any = {"maxiter": 40, "ftol": 1e-4}
        found = optimize.minimize(self._misfit, start, jac=True, bounds=bounds, options=options)
        return float(found.fun), found.x

    def _rules_out(self, place: int, log_weight: float, evidence: float) -> bool:
        """Whether the trials fit much worse with this weight, however the rest adapts to it."""
        logs = self._fit.copy()
        logs[place] = log_weight
        if (loss := self._misfit(logs)[0] - self._cost) < evidence:
            return False
        if log_weight > self._fit[place] and loss > 5 * evidence:
            return True  # too much variation, which no refit of the other weights would remove
        # The best fit without a parameter may lie far from that with it, so start afresh too.
        starts = [logs, np.append(np.zeros(len(logs) - 1), -1.0)]
        for partner in self._partners(place):  # another part of a mixture may take its place
            starts.append(logs.copy())
            starts[-1][partner] = max(self._fit[[place, partner]])
        costs = (self._optimum(start, {place: log_weight})[0] for start in starts)
        return all(cost - self._cost >= evidence for cost in costs)

    def _partners(self, place: int) -> list[int]:
        """The parameters that share an equation with this one."""
        names = list(self.problem.space.free)
        tied = {
            n for group in tied_parameters(self.problem) if names[place] in group for n in group
        }
        return [other for other, name in enumerate(names) if name in tied and other != place]

    def _cross(self, units: Array, logs: Array) -> Array:
        """The covariance of settings at the full fidelity with the trials."""
        return self._kernel(logs, self._distances(np.pad(units, [(0, 0), (0, 1)])))[0]

    def _posterior(self, units: Array, logs: Array) -> tuple[Array, Array]:
        """The ``(m,)`` mean and variance, in the model's own units."""
        precision = self._precision(logs)[0]
        cross = self._cross(units, logs)
        reach = cross @ precision
        return reach @ self._y, (np.exp(logs[-2]) - (reach * cross).sum(axis=1)).clip(0)

    def chance_to_match(self, units: Array, loss: float) -> Array:
        """For each of ``m`` settings, the chance of a result as good as one of the best losses."""
        mean, variance = self._posterior(units, self._fit)
        level = (math.log(max(loss - self._best, 0) + self._offset) - self._centre) / self._scale
        return np.asarray(special.ndtr((level - mean) / np.sqrt(variance + np.exp(self._fit[-1]))))

    def band(self, units: Array) -> Array:
        """The ``(3, m)`` median and 95% band of the noiseless value, in the user's units."""
        mean, variance = self._posterior(units, self._fit)
        return self._values(mean + np.outer([0, -1.96, 1.96], np.sqrt(variance)))

    @_one_thread()
    def band_along(self, name: str, units: Array) -> Array:
        """``band`` for settings that differ in one parameter, allowing for doubt about the fit.

        On few trials the best fit often leaves out a parameter, or the noise, and is too sure. So
        the band also holds those of the greatest weight and the most noise that the trials allow.
        """
        place = list(self.problem.space.free).index(name)
        fits = self._fit, self._raised(place, _MOST_WEIGHT), self._noisiest
        means, variances = np.swapaxes([self._posterior(units, logs) for logs in fits], 0, 1)
        # Student's t, with a degree of freedom for each trial beyond the number of parameters.
        spare = max(len(self._y) - self.problem.space.dim, 3)
        reach = special.stdtrit(spare, 0.975) * np.sqrt(variances)
        ends = (means - reach).min(axis=0), (means + reach).max(axis=0)
        return self._values(np.array([means[0], *ends]))

    @cached_property
    def _noisiest(self) -> Array:
        return self._raised(-1, _MOST_NOISE)

    def _raised(self, place: int, most: float) -> Array:
        """The fit, with one hyperparameter as high as the trials allow."""
        allowed = self._fit
        for value in np.arange(max(allowed[place] + 1, -6), most):
            logs = allowed.copy()
            logs[place] = value
            if self._misfit(logs)[0] - self._cost > _EVIDENCE:
                break
            allowed = logs
        return allowed

    def _values(self, modelled: Array) -> Array:
        """From the model's units to the user's."""
        gaps = np.exp((self._centre + self._scale * modelled).clip(max=350)) - self._offset
        removed = np.interp(gaps, self._tamed, self._gaps - self._tamed)
        return np.asarray(self.problem.sign * (self._best + gaps + removed))

    def _shares(self) -> Array:
        """Sobol's total effects (Jansen 1999) on the rank of the GP's mean, summing to one."""
        space, weights = self.problem.space, self._precision(self._fit)[0] @ self._y
        rng = np.random.default_rng(0)
        draws = space.sample(512, rng)
        base, other = np.split(np.where(np.isnan(draws), rng.random(draws.shape), draws), 2)
        # One parameter moves at a time. Keeping a constraint would move others, and blame this one.
        snap = Space(space.to_dict()).snap
        mean, effects = self._cross(snap(base), self._fit) @ weights, []
        for axis in np.eye(space.dim, dtype=bool):
            moved = self._cross(snap(np.where(axis, other, base)), self._fit) @ weights
            ranks = np.searchsorted(np.sort(mean), [moved, mean])
            effects.append(np.mean(np.diff(ranks, axis=0) ** 2))
        return np.asarray(np.array(effects) / (sum(effects) or 1.0))

    def _is_spanned(self, place: int) -> bool:
        """A parameter may be flat near the best setting, and steep where no trial has been."""
        parameter, column = list(self.problem.space.free.values())[place], self._x[:, place]
        tried = np.unique(column[~np.isnan(column)])
        if len(tried) >= parameter.size:
            return True
        return not self._unordered[place] and len(tried) > 1 and bool(np.ptp(tried) >= _SPANNED)

    @cached_property
    @_one_thread()
    def effects(self) -> list[Effect]:
        """The most important first.

        A parameter matters if the trials rule out a model without it. It has little effect if they
        span its range, and rule out one that gives it even a small share.
        """
        names, shares = list(self.problem.space.free), self._shares()
        # The more parameters are tried, the better the luckiest idle one fits.
        evidence = _EVIDENCE + math.log(len(names)) / 2
        matter = [
            self._rules_out(place, -20.0, evidence * (_IF_TIED if self._partners(place) else 1))
            for place in range(len(names))
        ]
        small = math.log(_SMALL * np.exp(self._fit[:-3])[matter].sum() or 1.0)
        found = []
        for place, (name, share) in enumerate(zip(names, shares.tolist(), strict=True)):
            could_be_small = any(matter) and share < _SMALL and self._is_spanned(place)
            if matter[place] and share >= _SMALL:
                found.append(Effect(name, MATTERS, share))
            elif could_be_small and (
                matter[place]
                or (self._fit[place] < small and self._rules_out(place, small, _EVIDENCE))
            ):
                found.append(Effect(name, LITTLE, share))
            else:
                found.append(Effect(name, CANNOT_TELL, math.nan))
        return sorted(found, key=lambda effect: -np.nan_to_num(effect.importance, nan=_SMALL))


def surface(standing: Standing, trials: pd.DataFrame) -> ResponseSurface | None:
    """From the compared trials of an objective's first seed: another seed may shift the problem."""
    if not (problem := standing.cohort.problem):
        return None
    runs = [trace for trace in standing.cohort.traces if trace.problem]
    seed = min(trace.run.seed for trace in runs)
    rows = [t.rows.start + np.arange(standing.count(t)) for t in runs if t.run.seed == seed]
    most = _MOST if len(runs) == 1 else _MOST_IN_A_STUDY
    return ResponseSurface.of(problem, trials.iloc[np.concatenate(rows)], most)


def importance(surfaces: Mapping[str, ResponseSurface | None]) -> pd.DataFrame:
    rows = (
        vars(effect) | {"objective": objective, "trials": len(fitted.trials)}
        for objective, fitted in surfaces.items()
        if fitted
        for effect in fitted.effects
    )
    return table(rows, IMPORTANCE)
