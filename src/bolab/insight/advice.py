"""What more trials would add, from joint draws of the GP over candidate settings.

Each draw is one function that could lie behind the results. The coming trials are a batch of
candidates, and the gain on a draw is how far the best of that batch beats today's best.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bolab.core.constraints import Limit
from bolab.core.history import History
from bolab.core.noise import may_be_lucky
from bolab.core.parameters import Array
from bolab.core.problem import Goal
from bolab.core.records import Incumbent
from bolab.core.space import Space
from bolab.insight.samples import sample, with_results
from bolab.searchers.gp.belief import Belief, fit_belief

_DRAWS, _CANDIDATES = 1000, 500
#: A fitted GP is too sure of what it has not seen, so the draws are of a Student-t process
#: with so many degrees of freedom.
_FREEDOM = 3
#: Half of a model's candidates lie around the answer, at steps between these shares of a range.
_STEPS = 0.01, 0.3
#: Where scores tend to end: an error at 0, and an accuracy at 1 or at 100.
_ROUND_ENDS = 0.0, 1.0, 100.0


@dataclass(frozen=True)
class Advice:
    """What ``more`` full evaluations would add to the best value, in the metric's own units."""

    more: int
    #: The median and the 90% quantile. Neither is negative, whichever way is better.
    gain: float = 0.0
    gain_high: float = 0.0
    #: The chance of any gain at all.
    chance: float = 0.0


def forecast(history: History, belief: Belief, answer: Incumbent, more: int) -> Advice:
    """``belief`` is that of the first goal."""
    problem, rng = history.problem, np.random.default_rng(0)
    centre = np.array([problem.space.encode(answer.params)])
    # An optimiser without a model is taken to search at random.
    is_guided = history.is_model_based or not history.own_results
    candidates = _candidates(history, centre if is_guided else None, rng)
    if not len(candidates):
        return Advice(more)
    if may_be_lucky(history):  # a luckier draw of the noise is no gain
        draws = _draws(belief, np.vstack([centre, candidates]), 0.0, rng)
        gains = problem.sign * (draws[:, :1] - draws[:, 1:])
    else:
        gains = problem.sign * (answer.value - _draws(belief, candidates, belief.noise, rng))
    for limit in problem.limits:
        if limited := _belief_of(history, limit):
            values = _draws(limited, candidates, limited.noise, rng)
            gains[limit.sign * (values - limit.bound) > 0] = 0.0
    gains = gains.clip(0, _room(history, answer))
    if is_guided:
        best = _greedy_batch(gains, more)
    else:
        best = rng.permuted(gains, axis=1)[:, :more].max(axis=1)
    median, high = np.quantile(best, [0.5, 0.9]).tolist()
    return Advice(more, median, high, float(np.mean(best > 0)))


def _belief_of(history: History, limit: Limit) -> Belief | None:
    """A limited metric is modelled as if it were a goal."""
    goal = Goal(limit.metric, "minimize" if limit.sign > 0 else "maximize")
    as_goal = replace(history.problem, other_goals=(goal,))
    return fit_belief(with_results(as_goal, sample(history).results), limit.metric)


def _candidates(history: History, centre: Array | None, rng: np.random.Generator) -> Array:
    """``(m, dim)`` settings that the search could still try."""
    space = history.problem.space
    points = space.sample(_CANDIDATES, rng)
    if space.rows:
        points = rng.permutation(space.row_units)[:_CANDIDATES]
    elif centre is not None:
        points[::2] = _around(space, centre, len(points[::2]), rng)
    fresh = {space.key(space.decode(point)): point for point in points}
    if not history.problem.noisy:
        fresh = {key: point for key, point in fresh.items() if not history.tried(key)}
    return np.array(list(fresh.values()))


def _around(space: Space, centre: Array, count: int, rng: np.random.Generator) -> Array:
    steps = np.geomspace(*_STEPS, count)[:, None] * rng.normal(size=(count, space.dim))
    return space.snap((np.nan_to_num(centre, nan=0.5) + steps).clip(0, 1))


def _draws(belief: Belief, points: Array, noise: float, rng: np.random.Generator) -> Array:
    """``(draws, m)`` values at ``m`` points, in the metric's units."""
    covariance = belief.covariance(points) + noise * np.eye(len(points))
    mean, _ = belief.mean_and_std(points)
    normal = rng.multivariate_normal(
        np.zeros(len(mean)), covariance, _DRAWS, "ignore", method="eigh"
    )
    scales = np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (_DRAWS, 1)))
    return belief.to_values(mean + scales * normal)


def _greedy_batch(gains: Array, size: int) -> Array:
    """Each draw's gain from a batch that grows by the candidate of most expected improvement."""
    best = np.zeros(len(gains))
    for _ in range(min(size, gains.shape[1])):
        with_each = np.maximum(gains, best[:, None])
        best = with_each[:, with_each.mean(axis=0).argmax()]
    return best


def _room(history: History, answer: Incumbent) -> float:
    """The most gain that is promised: up to a round end that no feasible result has passed."""
    problem, sign = history.problem, history.problem.sign
    outcomes = (result.outcome for result in history.results)
    losses = [sign * o.value for o in outcomes if o.value is not None and problem.is_feasible(o)]
    losses.append(sign * answer.value)
    # Only zero ends a score that is minimised, and one that is or has been negative.
    ends = _ROUND_ENDS if sign < 0 and max(losses) <= 0 else _ROUND_ENDS[:1]
    ahead = [sign * end for end in ends if sign * end <= min(losses)]
    return sign * answer.value - max(ahead, default=-math.inf)
