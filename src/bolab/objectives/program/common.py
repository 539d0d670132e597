"""What a user's function and a user's command have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bolab.core.clock import parse_duration
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.records import Trial
from bolab.core.space import Params
from bolab.objectives.manual import Declared
from bolab.objectives.program.imports import with_local_imports


@dataclass(kw_only=True)
class Program(Declared, ABC):
    """The keys of a function and of a command. Building one runs none of the user's code."""

    timeout: str | float | None = None
    env: Mapping[str, Any] | None = None
    sources: str | Sequence[str] = ()
    seed: int = 0
    folder: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._base, self._folder = Path(self.base).resolve(), Path(self.folder or "").resolve()
        seconds = None if self.timeout is None else parse_duration(self.timeout, "timeout")
        if seconds == 0:
            raise InputError("timeout: must be above 0; leave it out for no limit")
        listed = self.sources if isinstance(self.sources, list | tuple) else [self.sources]
        further = [(self._base / str(name)).resolve() for name in listed]
        for path in further:
            if not path.is_file():
                raise InputError(f"sources: {path}: no such file")
        self._variables = slot_environment(self.env, 0)
        files = with_local_imports([*self._scripts(), *further], self._base)
        self.problem = replace(self.problem, isolated=True, timeout=seconds, sources=files)

    @abstractmethod
    def _scripts(self) -> Iterable[Path]:
        """The files that a trial runs."""


def arguments(problem: Problem, params: Params, fidelity: float | None) -> Params:
    """The active parameters and the fidelity, by name."""
    return params | ({problem.fidelity.name: fidelity} if problem.fidelity else {})


def trial_environment(trial: Trial, seed: int, checkpoint: Path | None) -> dict[str, str]:
    variables = {"BOLAB_TRIAL": str(trial.id), "BOLAB_SEED": str(trial.seed(seed))}
    return variables | ({"BOLAB_CHECKPOINT_DIR": str(checkpoint)} if checkpoint else {})


def slot_environment(env: Mapping[str, Any] | None, slot: int) -> dict[str, str]:
    """A worker's variables: a list has one entry a worker, and ``{slot}`` is its number."""
    if not isinstance(env, Mapping | None):
        raise InputError(f"env: expected names and values, as in {{NAME: value}}, got {env!r}")
    variables = {"BOLAB_SLOT": str(slot)}
    for name, value in (env or {}).items():
        if isinstance(value, list):
            if slot >= len(value):
                advice = "list one for each worker, or use fewer workers"
                raise InputError(f"env.{name}: has no entry for worker {slot + 1}; {advice}")
            value = value[slot]
        if not isinstance(value, str | int | float) or "=" in str(name):
            advice = 'give text or a number, and put "{slot}" in quotes'
            raise InputError(f"env.{name}: cannot be set to {value!r}; {advice}")
        variables[str(name)] = str(value).replace("{slot}", str(slot))
    return variables
