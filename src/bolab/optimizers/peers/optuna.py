"""Optuna: any sampler, alone or with a pruner."""

from collections import deque
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.pruners import BasePruner, HyperbandPruner
from optuna.samplers import BaseSampler, GPSampler
from optuna.trial import TrialState

from bolab.core.errors import InputError, whole_setting
from bolab.core.parameters import Choice, Parameter
from bolab.core.problem import Fidelity, Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import Adapter, Feedback, Job, Peer, quiet, require_plain
from bolab.optimizers.peers.coding import Coding
from bolab.optimizers.rungs import require_ladder


def full_budget(
    problem: Problem,
    seed: int,
    sampler: BaseSampler,
    retries: int,
    pruner: BasePruner | None = None,
) -> Adapter:
    """The pruner, by default Optuna's own choice, acts only on trials that report."""
    return Adapter(_Sampling(problem, seed, sampler, pruner), problem, seed, retries)


def hyperband(problem: Problem, seed: int, sampler: BaseSampler, eta: int, retries: int) -> Adapter:
    require_plain(problem, "Optuna's pruning")
    fidelity, eta = require_ladder(problem), whole_setting("eta", eta, 2)
    if not fidelity.reports:
        return Adapter(_Pruning(problem, seed, sampler, eta), problem, seed, retries)
    pruner = HyperbandPruner(_step(fidelity, fidelity.low), _step(fidelity, fidelity.high), eta)
    return full_budget(problem, seed, sampler, retries, pruner)


def population_size(budget: float | None) -> int:
    """Small enough for five generations, since the first generation is only random search."""
    return min(max(int(budget // 5), 4), 50) if budget else 50


def _step(fidelity: Fidelity, reached: float) -> int:
    """Optuna counts in whole steps, so a fractional fidelity counts in its lowest value."""
    return round(reached if isinstance(fidelity.low, int) else reached / fidelity.low)


def _distribution(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice):
        count = len(parameter.choices)
        ordered = parameter.type == "ordinal"
        return IntDistribution(0, count - 1) if ordered else CategoricalDistribution(range(count))
    if parameter.type == "int":
        return IntDistribution(int(parameter.low), int(parameter.high), parameter.log)
    return FloatDistribution(parameter.low, parameter.high, parameter.log)


def _constraints(space: Space, params: Params, feedback: Feedback) -> dict[str, float]:
    """Optuna learns a constraint on parameters as it does a limit: from a value for each trial.

    It is told no equation, which none of its draws would keep.
    """
    excess = list(feedback.excess)
    for constraint in space.constraints if space.region else ():
        if opposite := {"<": ">", ">": "<"}.get(constraint.relation[0]):
            values = {
                name: np.array([params.get(name, np.nan)], float) for name in constraint.names
            }
            room = replace(constraint, relation=opposite).gap(values)
            excess.append(float(constraint.gap(values)[0] - room[0]))
    return {f"c{index}": value for index, value in enumerate(excess)}


@cache
def _warm_up_gp() -> tuple[type[Exception], ...]:
    """``GPSampler`` imports torch in its first model step, which would count as overhead.

    Gives the error of a matrix that cannot be factorised.
    """
    from torch.linalg import LinAlgError  # type: ignore[attr-defined]

    study = optuna.create_study(sampler=GPSampler(seed=0, n_startup_trials=2))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
    return (LinAlgError,)


class _Sampling(Peer):
    """Samplers ignore ``FAIL``, so a failure is infinity, which the GP clips to the worst."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        sampler: BaseSampler,
        pruner: BasePruner | None = None,
    ) -> None:
        if not hasattr(optuna.Trial, "set_constraint"):
            raise InputError(f"as a peer, Optuna must be 5 or later, not {optuna.__version__}")
        #: Optuna prunes on one goal only.
        self._fidelity = problem.fidelity if len(problem.metrics) == 1 else None
        self._space, self._coding = problem.space, Coding(problem.space)
        self._distributions = {a: _distribution(p) for a, p in self._coding.parameters.items()}
        with quiet():
            if isinstance(sampler, GPSampler):
                self.troubles = _warm_up_gp()
            # The pruner deals trials into brackets by a hash of the study's name.
            self.study = optuna.create_study(
                study_name=f"{seed}",
                sampler=sampler,
                pruner=pruner,
                directions=["minimize"] * len(problem.goals),
            )

    def ask(self) -> Job:
        trial = self.study.ask()
        return Job(self._coding.decode(lambda alias: self._suggest(trial, alias)), trial)

    def _suggest(self, trial: optuna.Trial, alias: str) -> Any:
        match self._distributions[alias]:
            case FloatDistribution(low=low, high=high, log=log):
                return trial.suggest_float(alias, low, high, log=log)
            case IntDistribution(low=first, high=last, log=log):
                return trial.suggest_int(alias, first, last, log=log)
        return trial.suggest_categorical(alias, range(int(self._coding.parameters[alias].size)))

    def prunes(self, job: Job, step: float, loss: float) -> bool:
        if self._fidelity is None:
            return False
        job.handle.report(loss, _step(self._fidelity, step))
        return bool(job.handle.should_prune())

    def tell(self, job: Job, feedback: Feedback) -> None:
        for name, excess in _constraints(self._space, job.params, feedback).items():
            job.handle.set_constraint(name, excess)
        if feedback.stopped and self._fidelity:
            # A repeat of a stopped setting has made no report of its own.
            job.handle.report(feedback.loss, _step(self._fidelity, feedback.stopped))
            self.study.tell(job.handle, state=TrialState.PRUNED)
            return
        self.study.tell(job.handle, feedback.losses)

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        codes = self._coding.encode(params)
        distributions = {alias: self._distributions[alias] for alias in codes}
        trial = optuna.trial.create_trial(
            params=codes,
            distributions=distributions,
            values=feedback.losses,
            constraints=_constraints(self._space, params, feedback),
        )
        self.study.add_trial(trial)


class _Pruning(Peer):
    """A trial trains on until it is pruned. It is evaluated only where the pruner would look.

    Optuna counts in whole steps, so a step is the lowest fidelity.
    """

    def __init__(self, problem: Problem, seed: int, sampler: BaseSampler, eta: int) -> None:
        self._fidelity: Fidelity = require_ladder(problem)
        self._eta = eta
        self._pruner = HyperbandPruner(1, round(self._fidelity.high / self._fidelity.low), eta)
        self._sampling = _Sampling(problem, seed, sampler, self._pruner)
        self.troubles = self._sampling.troubles
        self._pruner._try_initialization(self._sampling.study)
        self._going_on: deque[Job] = deque()

    def ask(self) -> Job:
        if self._going_on:
            return self._going_on.popleft()
        job, study = self._sampling.ask(), self._sampling.study
        frozen = study.get_trials(deepcopy=False)[job.handle.number]
        # Only this private method tells which rungs a trial may skip, and so need not pay for.
        return self._at(job.params, job.handle, self._pruner._get_bracket_id(study, frozen))

    def _at(self, params: Params, trial: optuna.Trial, rung: int) -> Job:
        return Job(params, (trial, rung), self._fidelity.low * self._eta**rung)

    def tell(self, job: Job, feedback: Feedback) -> None:
        (trial, rung), snap = job.handle, self._fidelity.snap
        if feedback.failed or snap(job.fidelity or 0) == snap(self._fidelity.high):
            self._sampling.tell(Job(job.params, trial), feedback)
            return
        trial.report(feedback.loss, self._eta**rung)
        if trial.should_prune():
            self._sampling.study.tell(trial, state=TrialState.PRUNED)
        else:
            self._going_on.append(self._at(job.params, trial, rung + 1))

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        self._sampling.add(params, fidelity, feedback)
