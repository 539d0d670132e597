"""Noise, misleading low fidelities and a declared time, around any cheap objective."""

import inspect
import json
import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, validated
from bolab.core.problem import Problem, parse_fidelity
from bolab.core.protocols import execution
from bolab.core.recipe import build, locate
from bolab.core.records import SCORING, Outcome, Score, Trial
from bolab.core.space import Params


class _Amounts(BaseModel):
    noise: FiniteFloat = Field(ge=0)
    mislead: FiniteFloat = Field(ge=0, le=1)
    optimism: FiniteFloat


@cache
def _mean_seconds(recipe: str, key: str) -> float:
    """The mean declared time of a full evaluation, over a fixed random sample of settings."""
    benchmark = build(json.loads(recipe), seed=0)
    space, full = benchmark.problem.space, benchmark.problem.full_fidelity
    rng = np.random.default_rng(0)
    settings = space.rows or [space.decode(units) for units in space.sample(1000, rng)]
    trials = (Trial(0, params, full, space.key(params), SCORING) for params in settings)
    outcomes = (benchmark.problem.outcome(benchmark.evaluate(trial)) for trial in trials)
    if not any(seconds := [outcome.seconds or 0.0 for outcome in outcomes if outcome.declared]):
        raise InputError(f"objective.{key}: this objective records no times; give an eval_time")
    return float(np.mean(seconds))


class Distorted:
    """``benchmark`` names an objective with a ``score``, which receives the other ``settings``.

    Depth d is 0 at the full fidelity and 1 at the lowest, on a log scale. A trial at depth d > 0
    sees the value of a setting that lies mislead · d^(1 − mislead) of the way from its own to an
    unrelated one, made better by optimism · d. So at mislead = 1 no low fidelity says anything of
    the setting, though each still has the values and the learning curves of the benchmark.
    """

    def __init__(
        self,
        benchmark: str,
        seed: int = 0,
        noise: float = 0.0,
        mislead: float = 0.0,
        optimism: float = 0.0,
        eval_time: str | float | None = None,
        mean_time: str | float | None = None,
        startup: str | float | None = None,
        fidelity: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        amounts = {"noise": noise, "mislead": mislead, "optimism": optimism}
        self._amounts, self._seed = validated(_Amounts, amounts, "objective"), seed
        self._seconds = (
            None if eval_time is None else parse_duration(eval_time, "objective.eval_time")
        )
        recipe = {"_target_": benchmark, **settings}
        self._inner, self._pace, training = build(recipe, seed=seed), 1.0, self._seconds
        if mean_time is not None:
            if eval_time is not None:
                raise InputError("objective.mean_time: give either this or eval_time")
            training = parse_duration(mean_time, "objective.mean_time")
            self._pace = training / _mean_seconds(json.dumps(recipe), "mean_time")
        self._startup = parse_duration(startup or 0, "objective.startup")
        if self._startup and training is None:
            training = _mean_seconds(json.dumps(recipe), "startup")
        self.execution = execution(self._inner)
        self.notes: list[str] = getattr(self._inner, "notes", [])
        problem: Problem = self._inner.problem
        if len(problem.metrics) > 1 and not problem.fidelity:
            fidelity = None  # a score is one number, so a short run's limits could not be checked
        if problem.other_goals and self._amounts.noise:
            raise InputError(
                "objective.noise: a front is judged as it was observed; leave this out"
            )
        #: Whether the fidelity is ours, so that the benchmark's times are those of full runs.
        self._added = bool(fidelity) and not problem.fidelity
        if problem.fidelity:
            if set(fidelity or ()) - {"reports", "resumable"}:
                own = problem.fidelity.name
                raise InputError(f"objective.fidelity: it has {own}; set only reports or resumable")
            fidelity = problem.fidelity.model_dump() | (fidelity or {})
        if fidelity and self._startup:
            share = self._startup / (self._startup + (training or 0.0))
            fidelity = fidelity | {"startup_share": share}
        self.problem = replace(
            problem,
            fidelity=parse_fidelity(fidelity),
            noisy=problem.noisy or self._amounts.noise > 0,
            sources=(*problem.sources, Path(inspect.getfile(type(self._inner)))),
        )

    @staticmethod
    def tasks(benchmark: str, **settings: Any) -> list[Any]:
        if not hasattr(locate(benchmark), "tasks"):
            raise InputError("objective.task: this objective has no tasks")
        return list(build({"_target_": f"{benchmark}.tasks"}, **settings))

    def score(self, params: Params) -> Score:
        score: Score = self._inner.score(params)
        return score

    def evaluate(self, trial: Trial) -> Outcome:
        amounts, depth = self._amounts, self._depth(trial.fidelity)
        if depth and amounts.mislead:
            way = amounts.mislead * depth ** (1 - amounts.mislead)
            seen = self._call(replace(trial, params=self._misleading_setting(trial, way)))
            seconds = self._call(trial).seconds if seen.declared else None
        else:
            seen = self._call(trial)
            seconds = seen.seconds
        progress = self.problem.share(trial.fidelity, trial.start)
        if self._seconds is not None:
            seconds = self._startup + self._seconds * progress
        elif seconds is not None:
            seconds = self._startup + seconds * self._pace * (progress if self._added else 1.0)
        value = seen.value
        if value is not None:
            value -= self.problem.sign * amounts.optimism * depth
            if amounts.noise:
                stream = Random(f"{trial.seed(self._seed)} {float(trial.fidelity or 0)}")
                value += stream.gauss(0.0, amounts.noise)
        metrics = dict(seen.metrics)
        if value is not None and self.problem.metric in metrics:
            metrics[self.problem.metric] = value
        return Outcome(value, seen.status, seen.error, seconds, seconds is not None, metrics)

    def _call(self, trial: Trial) -> Outcome:
        return self.problem.outcome(self._inner.evaluate(trial))

    def _depth(self, level: float | None) -> float:
        fidelity = self.problem.fidelity
        if not fidelity or level is None or level >= fidelity.high:
            return 0.0
        return math.log(fidelity.high / level) / math.log(fidelity.high / fidelity.low)

    def _misleading_setting(self, trial: Trial, way: float) -> Params:
        """A share ``way`` towards a random setting, the same for every fidelity and optimiser."""
        space, stream = self.problem.space, Random(repr((self._seed, trial.key)))
        if space.rows is not None:  # there is nothing between two rows, so ``way`` is a chance
            return stream.choice(space.rows) if stream.random() < way else trial.params
        return space.decode(
            stream.random() if math.isnan(unit) else unit + way * (stream.random() - unit)
            for unit in space.encode(trial.params)
        )
