"""Ax, through its ``Client`` and the generation strategy that it chooses itself."""

from typing import Any

from bolab.core.constraints import Constraint
from bolab.core.errors import UnsupportedError
from bolab.core.parameters import Choice
from bolab.core.problem import Problem
from bolab.core.space import Params
from bolab.optimizers.peers.adapter import (
    Adapter,
    Failures,
    Feedback,
    Job,
    NoSuggestionError,
    Peer,
    quiet,
)
from bolab.optimizers.peers.coding import Coding

with quiet():  # Ax logs as it is imported
    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig
    from ax.exceptions.core import DataRequiredError, OptimizationComplete
    from ax.exceptions.generation_strategy import MaxParallelismReachedException
    from botorch.exceptions.errors import ModelFittingError, OptimizationGradientError
    from linear_operator.utils.errors import NanError, NotPSDError
    from torch.linalg import LinAlgError  # type: ignore[attr-defined]


def full_budget(problem: Problem, seed: int, retries: int) -> Adapter:
    with quiet():
        return Adapter(_Ax(problem, seed), problem, seed, retries)


def _dependents(coding: Coding, parent: str) -> dict[int, list[str]]:
    """Ax's conditions form a tree. A parameter that does not fit in one is always active to it."""
    dependents: dict[int, list[str]] = {}
    for alias in coding.parameters:
        conditions = coding.conditions(alias)
        if list(conditions) == [parent] and len(conditions[parent]) == 1:
            dependents.setdefault(conditions[parent][0], []).append(alias)
    return dependents


def _config(coding: Coding, alias: str) -> Any:
    parameter = coding.parameters[alias]
    if isinstance(parameter, Choice):
        codes, ordered = list(range(len(parameter.choices))), parameter.type == "ordinal"
        return ChoiceParameterConfig(
            alias, codes, "int", ordered, _dependents(coding, alias) or None
        )
    scaling = "log" if parameter.log else "linear"
    bounds = parameter.low, parameter.high
    return RangeParameterConfig(alias, bounds, parameter.type, scaling=scaling)


def _constraint(coding: Coding, constraint: Constraint) -> str:
    form = coding.linear(constraint)
    if form is None or constraint.relation in ("!=", "=="):
        raise UnsupportedError(
            "Ax takes only linear inequalities between ranges on a linear scale that are always "
            f"active, not {constraint.text}"
        )
    weights, constant = form
    terms = " + ".join(f"{weight!r}*{alias}" for alias, weight in weights.items())
    return f"{terms} {constraint.relation[0]}= {-constant!r}"


class _Ax(Peer):
    troubles = (
        *(DataRequiredError, OptimizationComplete, MaxParallelismReachedException),
        *(ModelFittingError, OptimizationGradientError, NanError, NotPSDError, LinAlgError),
    )

    def __init__(self, problem: Problem, seed: int) -> None:
        self._coding = coding = Coding(problem.space)
        self._goals = [f"loss{index}" for index in range(len(problem.goals))]
        self._limits = [f"excess{index}" for index in range(len(problem.limits))]
        on_parameters = problem.space.constraints if problem.space.region else ()
        constraints = [_constraint(coding, constraint) for constraint in on_parameters]
        self._client = Client(random_seed=seed)
        self._configs = {alias: _config(coding, alias) for alias in coding.parameters}
        self._client.configure_experiment(list(self._configs.values()), constraints)
        self._client.configure_optimization(
            ", ".join(f"-{name}" for name in self._goals), [f"{name} <= 0" for name in self._limits]
        )
        self._client.configure_generation_strategy(initialization_random_seed=seed)
        self._failures = Failures()
        #: The settings of trials that failed before any succeeded.
        self._abandoned: dict[int, Params] = {}
        #: For each trial that has data, the trial that holds it.
        self._completed: dict[int, int] = {}

    def ask(self) -> Job:
        try:
            trials = self._client.get_next_trials(1)
        except ValueError as error:
            if "objective_thresholds" not in str(error):
                raise
            raise NoSuggestionError(
                "Ax infers no reference point until a trial is feasible"
            ) from None
        for index, codes in trials.items():
            return Job(self._coding.decode(codes.__getitem__), index)
        raise NoSuggestionError("Ax gave no trial")

    def tell(self, job: Job, feedback: Feedback) -> None:
        news = self._failures.note(job.handle, feedback)
        if not news:  # unlike a failed trial, an abandoned one is never suggested again
            self._client.mark_trial_abandoned(job.handle)
            self._abandoned[job.handle] = job.params
        for index, told in news:
            data = dict(zip(self._goals + self._limits, told.losses + told.excess, strict=True))
            if index in self._completed:
                self._client.attach_data(self._completed[index], data)
                continue
            params = self._abandoned.get(index)
            self._completed[index] = index if params is None else self._attach(params)
            self._client.complete_trial(self._completed[index], data)

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        self.tell(Job(params, self._attach(params)), feedback)

    def _attach(self, params: Params) -> int:
        codes = self._coding.centre() | self._coding.encode(params)
        for parent, config in self._configs.items():
            for code, children in (getattr(config, "dependent_parameters", None) or {}).items():
                if codes.get(parent) != code:
                    codes = {alias: v for alias, v in codes.items() if alias not in children}
        return int(self._client.attach_trial(codes))
