"""A space as ConfigSpace, which SMAC and DEHB both read."""

from typing import Any

from ConfigSpace import AndConjunction, Categorical, ConfigurationSpace, Float, InCondition, Integer

from bolab.core.parameters import Choice, Parameter
from bolab.optimizers.peers.adapter import Coding


def _hyperparameter(alias: str, parameter: Parameter) -> Any:
    if isinstance(parameter, Choice):
        codes = list(range(len(parameter.choices)))
        return Categorical(alias, codes, ordered=parameter.type == "ordinal")
    if parameter.type == "int":
        return Integer(alias, (int(parameter.low), int(parameter.high)), log=parameter.log)
    return Float(alias, (parameter.low, parameter.high), log=parameter.log)


def configuration_space(coding: Coding, seed: int) -> Any:
    space = ConfigurationSpace(seed=seed)
    space.add([_hyperparameter(alias, p) for alias, p in coding.parameters.items()])
    for alias in coding.parameters:
        conditions = [
            InCondition(space[alias], space[parent], codes)
            for parent, codes in coding.conditions(alias).items()
        ]
        if conditions:
            space.add(AndConjunction(*conditions) if len(conditions) > 1 else conditions[0])
    return space
