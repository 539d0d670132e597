"""The 24 noiseless BBOB functions (Hansen et al. 2009), through ``ioh``."""

import ioh
from pydantic import BaseModel, Field

from bolab.core.errors import validated
from bolab.core.limits import PARAMETERS
from bolab.core.problem import Problem
from bolab.core.protocols import SIMULATED
from bolab.core.records import Score, Trial
from bolab.core.space import Params, Space
from bolab.objectives.suites import pick

#: ioh seeds an instance with 10,000 times its number, in 32 bits.
_INSTANCES = 200_000


class _Instance(BaseModel):
    dim: int = Field(ge=2, le=PARAMETERS)
    instance: int = Field(ge=1, le=_INSTANCES)


class Bbob:
    """Each instance has its own rotation, optimum and offset; by default it follows the seed."""

    execution = SIMULATED

    def __init__(self, task: int, dim: int, instance: int | None = None, seed: int = 0) -> None:
        given = {"dim": dim, "instance": seed % _INSTANCES + 1 if instance is None else instance}
        shape = validated(_Instance, given, "objective")
        task = pick("task", task, self.tasks())
        self._function = ioh.get_problem(task, shape.instance, shape.dim)
        axis = {"type": "float", "low": -5, "high": 5}
        space = Space({f"x{i}": axis for i in range(1, shape.dim + 1)})
        self.problem = Problem(space, optimum=float(self._function.optimum.y))

    @staticmethod
    def tasks() -> list[int]:
        return list(range(1, 25))

    def evaluate(self, trial: Trial) -> float | None:
        return self.score(trial.params).quality

    def score(self, params: Params) -> Score:
        return Score(self._function([params[name] for name in self.problem.space.names]))
