"""Ax, through its ``Client`` and the generation strategy that it chooses itself."""

from typing import Any

from bolab.core.parameters import Choice
from bolab.core.problem import Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import Adapter, Job, quiet
from bolab.optimizers.peers.coding import Coding

with quiet():  # Ax logs as it is imported
    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig


def full_budget(problem: Problem, seed: int, retries: int) -> Adapter:
    with quiet():
        return Adapter(_Ax(problem.space, seed), problem, seed, retries)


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


class _Ax:
    def __init__(self, space: Space, seed: int) -> None:
        self._coding = coding = Coding(space)
        self._client = Client(random_seed=seed)
        self._configs = {alias: _config(coding, alias) for alias in coding.parameters}
        self._client.configure_experiment(list(self._configs.values()))
        self._client.configure_optimization("-loss")
        self._client.configure_generation_strategy(initialization_random_seed=seed)

    def ask(self) -> Job:
        [(index, codes)] = self._client.get_next_trials(1).items()
        return Job(self._coding.decode(codes.__getitem__), index)

    def tell(self, job: Job, loss: float | None) -> None:
        if loss is None:
            self._client.mark_trial_failed(job.handle)
        else:
            self._client.complete_trial(job.handle, {"loss": loss})

    def add(self, params: Params, fidelity: float | None, loss: float) -> None:
        codes = self._coding.centre() | self._coding.encode(params)
        for parent, config in self._configs.items():
            for code, children in (getattr(config, "dependent_parameters", None) or {}).items():
                if codes.get(parent) != code:
                    codes = {alias: v for alias, v in codes.items() if alias not in children}
        self.tell(Job(params, self._client.attach_trial(codes)), loss)
