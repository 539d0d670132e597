"""From one search's trials: what more of them would add, and whether its model paid.

Both are small regressions on what any search shows, so they hold for every optimiser and run none
of its code. Their weights were fitted to searches of 6 to 50 trials on about 80 problems, and
``experiments/advice.py`` checks them on others.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from bolab.analysis.surrogate import MATTERS, ResponseSurface, usable_rows
from bolab.core.clock import format_duration
from bolab.core.errors import InputError
from bolab.core.parameters import Array, Range
from bolab.core.problem import Problem
from bolab.core.records import MODEL_BASED
from bolab.core.space import Params, Space

#: Each term's weight in the log odds of any gain, and in the log of a gain's size. A size is
#: measured in gaps from the best value to the third next.
_WEIGHTS = {
    "constant": (0.21, -1.68),
    "log more": (1.02, 0.35),
    "log spent": (-0.90, 0.10),
    "log parameters": (0.43, 0.92),
    "model-based": (1.91, 0.68),
    "finite space": (-0.99, -0.03),
    "log ties for the best": (-1.33, -0.05),
    "log spent since the best": (-0.27, 0.18),
}
#: How far the log size lies from its forecast, at the quantiles 0, 0.1, ... 0.9.
_MISSES = (-6.0, -2.52, -1.49, -0.89, -0.42, 0.01, 0.38, 0.85, 1.4, 2.05)
#: Words in the name of a metric that ends at zero, and of one that ends at 1 or at 100%.
_ERRORS = {"error", "err", "rmse", "mse", "mae", "mape", "wer"}
_SHARES = {"accuracy", "acc", "auc", "auroc", "f1", "precision", "recall", "iou", "dice", "r2"}
#: A float within this share of its range from a bound lies on it.
_MARGIN = 0.01
#: A gain is negligible below these shares of both the search's progress and the best value.
_OF_PROGRESS, _OF_VALUE = 0.005, 0.001

#: The first results, which stand for a search without a model, and the fewest to judge a model by.
_FIRST, _FEWEST = 5, 8
#: Random search's evaluations are a figure up to this many, and beyond it only a lower bound.
_RESOLVED = 50
#: The truth lies within these factors of such a figure four times in five.
_BELOW, _ABOVE = 4, 8
#: A larger estimate is this much too high one time in ten, and no bound above the last is claimed.
_FAR_BELOW, _MOST_CLAIMED = 10, 500


@dataclass(frozen=True)
class Advice:
    """What ``more`` full evaluations would add to the best value, in the metric's own units."""

    more: int
    #: The median and the 90% quantile. Neither is negative, whichever way is better.
    gain: float
    gain_high: float
    #: The chance of any gain at all.
    chance: float


@dataclass(frozen=True)
class RandomSearch:
    """The full evaluations after which random search, as likely as not, matches the best result."""

    #: None, like ``high``, where the trials support only the lower bound.
    evaluations: float | None
    low: float
    high: float | None
    #: The mean time of a random setting.
    seconds_each: float


class Adviser:
    """``trials`` are one run's rows of that table, in order. Of several goals, the first counts.

    ``surface`` is their model, if it has been fitted already.
    """

    def __init__(
        self, problem: Problem, trials: pd.DataFrame, surface: ResponseSurface | None = None
    ) -> None:
        self._problem, self._trials, self._given = problem, trials.reset_index(drop=True), surface
        self._own = own = self._trials[~self._trials["imported"]]
        self._has_model = bool(own["origin"].isin(MODEL_BASED).any() | own["predicted"].count())
        rows = usable_rows(self._trials)
        rows = rows[rows["feasible"].fillna(False)] if problem.limits and len(rows) else rows
        #: The results that can be the answer, and their losses.
        self._rows = rows[rows["fidelity"] == rows["fidelity"].max()] if problem.fidelity else rows
        self._losses: Array = problem.sign * self._rows["value"].to_numpy().clip(-1e150, 1e150)
        #: From the best loss to each other one, the nearest first.
        self._gaps = np.unique(self._losses)[1:] - self._losses.min(initial=math.inf)

    def advice(self, more: int = 15) -> Advice:
        problem, losses, space = self._problem, self._losses, self._problem.space
        if len(losses) < 2:
            which = "feasible " if problem.limits else ""
            raise InputError(f"advice: it needs two {which}results at the highest fidelity so far")
        if not (len(self._gaps) and (useful := min(more, self._untried))):
            return Advice(more, 0.0, 0.0, 0.0)
        # An earlier result cost nothing here, but has taught the search as much as any.
        shares = [problem.share(f) for f in self._trials["fidelity"].fillna(0).tolist()]
        spent = self._trials["cost"].mask(self._trials["imported"], pd.Series(shares)).cumsum()
        terms = [
            1.0,
            math.log(useful / 15),
            math.log(spent.iloc[-1] / 20),
            math.log(max(space.dim, 1) / 5),
            self._has_model or self._own.empty,
            space.is_finite,
            math.log(self._ties),
            math.log(1 + spent.iloc[-1] - spent[self._rows.index[int(losses.argmin())]]),
        ]
        odds, size = np.array(terms) @ np.array([*_WEIGHTS.values()])
        chance = float(expit(odds))

        def quantile(level: float) -> float:
            among_gains = 1 - (1 - level) / chance
            miss = np.interp(among_gains, np.arange(len(_MISSES)) / 10, _MISSES)
            gain = self._spacing * math.exp(size + miss) if among_gains > 0 else 0.0
            return min(gain, self._room)

        return Advice(more, quantile(0.5), quantile(0.9), chance)

    @cached_property
    def _surface(self) -> ResponseSurface | None:
        return self._given or ResponseSurface.of(self._problem, self._trials)

    @property
    def _room(self) -> float:
        """The most that can be gained, where the metric's name tells its limit."""
        problem, values = self._problem, self._rows["value"]
        words = set(re.findall("[a-z]+[12]?", problem.metric.lower()))
        if values.min() < 0 or words & {"log", "neg"}:
            return math.inf
        if problem.sign > 0:
            return float(values.min()) if words & _ERRORS else math.inf
        top = 1.0 if values.max() <= 1 else 100.0
        return float(top - values.max()) if words & _SHARES and values.max() <= top else math.inf

    @property
    def _spacing(self) -> float:
        return float(self._gaps[:3][-1])

    @property
    def _ties(self) -> int:
        return int((self._losses == self._losses.min()).sum())

    @property
    def _settings(self) -> float:
        """At most so many different results can be had."""
        space = self._problem.space
        size = len(space.rows) if space.rows else math.prod(p.size for p in space.free.values())
        return math.inf if self._problem.noisy else size

    @property
    def _untried(self) -> float:
        problem = self._problem
        done = self._trials[self._trials["fidelity"] == problem.full_fidelity]
        tried = len(done if problem.fidelity else self._own)
        return max(self._settings - tried, 0)

    @cached_property
    def random_search(self) -> RandomSearch | None:
        """None where the trials cannot tell.

        It rests on the share of the space that a GP of the trials expects to match their third
        best result, and on how far the best lies beyond the first few.
        """
        problem, losses, space = self._problem, self._losses, self._problem.space
        if len(problem.metrics) > 1 or len(losses) < _FEWEST or len(self._gaps) < 3:
            return None
        if not (surface := self._surface):
            return None
        rng = np.random.default_rng(0)
        units = rng.choice(space.row_units, 1000) if space.rows else space.sample(1000, rng)
        share = surface.chance_to_match(units, float(np.sort(losses)[2])).mean() + 2e-4
        progress = min(math.log1p((losses[:_FIRST].min() - losses.min()) / self._spacing), 8)
        estimate = max(4.6 * share**-0.71 * math.exp(0.6 * progress) * self._ties**-0.41, 1.0)
        estimate, each = min(estimate, self._settings / 2), self._seconds_each(units)
        if estimate > _RESOLVED:
            low = min(max(estimate / _FAR_BELOW, _RESOLVED / _BELOW), _MOST_CLAIMED)
            return RandomSearch(None, low, None, each)
        low, high = max(estimate / _BELOW, 1.0), min(estimate * _ABOVE, self._settings)
        return RandomSearch(estimate, low, high, each)

    def _seconds_each(self, units: Array) -> float:
        """Where times vary, a search's own trials are no fair sample of them, so a GP is asked."""
        timed, sign = usable_rows(self._own).query("cost > 0"), self._problem.sign
        paces = timed["eval_seconds"] / timed["cost"]
        varies = paces.max() > 2 * paces.min()
        if varies and (
            model := ResponseSurface.of(self._problem, timed.assign(value=sign * paces))
        ):
            return float((sign * model.band(units)[0]).clip(paces.min(), 3 * paces.max()).mean())
        return float(paces.mean())

    def sentences(self, stop_reason: str | None) -> list[str]:
        """Whether to go on, and whether the model paid. A front has no one gain to speak of."""
        if self._problem.other_goals:
            return []
        ahead = [] if stop_reason == "exhausted" else self._whether_to_go_on()
        return [text for parts in (ahead, self._whether_it_paid()) if (text := " ".join(parts))]

    def on_bounds(self, best: Params) -> Iterator[str]:
        """Which ranges to widen. An idle parameter often ends on a bound too, and is left out."""
        space = self._problem.space
        if self._problem.other_goals or not (notes := dict(_on_bounds(space, best))):
            return
        for effect in self._surface.effects if self._surface else ():
            if effect.verdict == MATTERS and effect.parameter in notes:
                yield f"{notes[effect.parameter]}; a wider range may do better."
        if not self._surface and space.dim == 1:
            yield from (f"{note}; cannot tell yet if it matters." for note in notes.values())

    def _whether_to_go_on(self) -> Iterator[str]:
        if not (more := int(min(15, self._untried))):
            return
        if len(self._losses) < 3 or not len(self._gaps):
            why = "all results are the same" if len(self._losses) > 2 else "too few results"
            yield f"Cannot tell what more trials would add: {why}."
            return
        found, best, own = self.advice(more), self._losses.min(), self._own
        trials = f"{more} more {'full evaluations' if self._problem.fidelity else 'trials'}"
        if seconds := own["eval_seconds"].sum() + own["overhead_seconds"].sum():
            trials += f" (about {_duration(more * seconds / own['cost'].sum())})"
        metric, gain, high = self._problem.metric, _figure(found.gain), _figure(found.gain_high)
        if not found.gain_high:
            yield f"{trials} would very probably not improve {metric}: you can stop."
            return
        likely = f"improve {metric} by about {gain}" if found.gain else f"not improve {metric}"
        rarely = "and one time in ten by" if found.gain else "but one time in ten would gain"
        yield f"{trials} would probably {likely}, {rarely} {high} or more."
        progress = np.median(self._losses[:_FIRST]) - best
        if found.gain_high < min(_OF_PROGRESS * progress, _OF_VALUE * abs(best)):
            yield "That is little beside what the search has gained: you can stop."
        elif found.gain:
            yield f"Go on if a gain of {gain} is worth that to you."
        else:
            yield "Stop, unless that chance is worth it to you."

    def _whether_it_paid(self) -> Iterator[str]:
        """Nothing for a search without a model. Times are sums, as on one worker."""
        if not self._has_model:
            return
        own, other = self._own, self.random_search
        if other is None or self._rows["imported"].iloc[self._losses.argmin()]:
            yield "Cannot tell from these trials whether the model paid."
            return
        each, took = other.seconds_each, own["eval_seconds"].sum() + own["overhead_seconds"].sum()

        def time(evaluations: float) -> str:
            return _duration(evaluations * each)

        verdict = "Cannot tell whether the model paid"
        if other.low * each > took:
            verdict = "The model paid"
        elif other.high and other.high * each < took:
            verdict = "The model did not pay"
        needed = f"more than {time(other.low)} ({_figure(other.low)} evaluations)"
        if other.evaluations and other.high:
            needed = (
                f"about {time(other.evaluations)} ({_figure(other.evaluations)} evaluations; "
                f"80% interval {time(other.low)} to {time(other.high)})"
            )
        yield (
            f"{verdict}: this search took {format_duration(took)}, and for the same result "
            f"random search would probably have needed {needed}."
        )


def _on_bounds(space: Space, best: Params) -> Iterator[tuple[str, str]]:
    for name, parameter in space.free.items():
        if name not in best or parameter.type == "categorical" or parameter.size <= 2:
            continue
        value, low, high = best[name], parameter.decode(0.0), parameter.decode(1.0)
        unit, near = parameter.encode(value), isinstance(parameter, Range)
        for side, bound, gap in (("lower", low, unit), ("upper", high, 1 - unit)):
            if value == bound or (near and gap <= _MARGIN):
                yield name, f"The best {name} lies on its {side} bound, {bound}"


def _figure(number: float) -> str:
    return f"{float(f'{number:.2g}'):g}"


def _duration(seconds: float) -> str:
    number, unit = format_duration(seconds).split()
    return f"{_figure(float(number))} {unit}"
