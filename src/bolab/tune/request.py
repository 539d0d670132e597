"""What a caller wants of a search, and the command lines of ``bolab tune`` and ``bolab ask``."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from bolab.core.errors import InputError, whole_number
from bolab.core.problem import Problem
from bolab.store.manifest import command_line

#: The keys that a single search has and a study has not.
_OWN_KEYS = ("stop_at", "patience", "enqueue", "retry", "confirm")
#: What ends a search besides its budget.
_RULES = ("max_time", "stop_at", "patience")
_ONLY_TUNE = ("output", "max_time", "engine", "jobs", "stop_at", "patience", "enqueue", "retry")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a caller wants of a search. None stands for the folder's own setting, or the default."""

    #: ``run`` evaluates the objective, ``ask`` needs the optimiser, and ``tell`` needs neither.
    purpose: Literal["run", "ask", "tell"] = "ask"
    #: Without one, the search lives in memory.
    folder: Path | None = None
    #: For the manifest. Without one, the folder's settings stay as they are.
    command: str | None = None
    #: Either a problem that the caller declares, or the recipe of an objective.
    problem: Problem | None = None
    objective: dict[str, Any] | None = None
    objective_name: str | None = None
    #: The version of a declared problem's task, where the caller can tell it.
    code: str | None = None
    #: The recipe, where the caller has composed it from the name and the overrides already.
    optimizer: dict[str, Any] | None = None
    optimizer_name: str | None = None
    overrides: Sequence[str] = ()
    #: Of a new search; by default ``gp_halving`` with a fidelity, and otherwise ``gp_ei``.
    default_optimizer: str | None = None
    seed: int | None = None
    budget: float | None = None
    max_time: float | None = None
    stop_at: float | None = None
    patience: int | None = None
    #: The folder's rules that are given up, as with ``patience=null``.
    lifted: Collection[str] = ()
    history: Path | None = None
    #: Searches on other tasks, as ``Tuner`` takes them. They replace the folder's.
    related: Any = None
    #: For ``run``: settings to try first, and the failed trials to run again, or ``all``.
    enqueue: Sequence[Mapping[str, Any]] = ()
    retry: Sequence[int | str] = ()
    #: How many runs the answer's confirmation is to have in all.
    confirm: int | None = None
    workers: int = 1
    #: The recipe of the engine that runs the trials; None for this machine.
    engine: dict[str, Any] | None = None
    #: Whether code that only the folder names may run. To ``run`` a folder is to trust it.
    trusted: bool = False

    @property
    def rules(self) -> dict[str, Any]:
        given = {key: getattr(self, key) for key in _RULES}
        kinds = {"patience": int}
        return {key: kinds.get(key, float)(v) for key, v in given.items() if v is not None}

    def with_rules(self, stored: Mapping[str, Any]) -> "Request":
        """With the folder's ``stored`` rules, except those that this request gives or lifts."""
        kept = {key: stored[key] for key in _RULES if key in stored and key not in self.lifted}
        return replace(self, **(kept | self.rules))

    def __post_init__(self) -> None:
        seed, budget, stop_at = self.seed, self.budget, self.stop_at
        if seed is not None and whole_number("seed", seed, 0) >= 2**32:
            raise InputError(f"seed: expected a whole number from 0 to 2**32 - 1, got {seed!r}")
        if budget is not None and not (isinstance(budget, float | Real) and 0 < budget < math.inf):
            raise InputError(f"budget: expected a number above 0, got {budget!r}")
        if stop_at is not None and not (isinstance(stop_at, Real) and math.isfinite(stop_at)):
            raise InputError(f"stop_at: expected a number, got {stop_at!r}")
        if self.patience is not None:
            whole_number("patience", self.patience)
        if not all(isinstance(params, Mapping) for params in self.enqueue):
            raise InputError("enqueue: expected settings, as in 'enqueue=[{a:1,b:2},{a:3,b:4}]'")
        if not all(type(number) is int or number == "all" for number in self.retry):
            raise InputError("retry: expected trials' ids, as in retry=3,5, or retry=all")
        texts = isinstance(self.overrides, list | tuple)
        if not (texts and all(isinstance(text, str) for text in self.overrides)):
            example = "['optimizer/kernel=rbf']"
            raise InputError(
                f"overrides: expected a list such as {example}, got {self.overrides!r}"
            )


def parse_request(args: list[str], asked_in: Path | None = None, trusted: bool = False) -> Request:
    """``asked_in`` is the folder of ``bolab ask``; ``bolab tune`` names its own among ``args``."""
    from bolab.config.compose import single  # Hydra would slow every bolab tell
    from bolab.config.overrides import parse_arguments
    from bolab.engines.local import is_local

    overrides = parse_arguments(args).overrides
    typed = {override.kind for override in overrides}
    if asked_in and (foreign := [key for key in _ONLY_TUNE if key in typed]):
        raise InputError(f"{foreign[0]}= belongs to bolab tune; leave it out")
    own = [override for override in overrides if override.key in _OWN_KEYS]
    config = single([arg for arg in args if arg not in {override.text for override in own}])
    if not (asked_in or config["output"] or config["objective"]):
        raise InputError("name what to tune, as in: bolab tune objective=./problem.yaml budget=15")
    words = ["ask", str(asked_in), *args] if asked_in else ["tune", *args]
    output = config["output"] or f"results/{config['objective_name']}"

    def one(key: str) -> Any:
        given = [override.values for override in own if override.key == key]
        if given and len(given[-1]) > 1:
            raise InputError(f"{key}: expected one value")
        return given[-1][0] if given else None

    def every(key: str) -> list[Any]:
        given = [value for override in own if override.key == key for value in override.values]
        return [item for value in given for item in (value if isinstance(value, list) else [value])]

    return Request(
        purpose="ask" if asked_in else "run",
        folder=asked_in or Path(output).expanduser(),
        command=command_line(words[0], words[1:]),
        objective=config["objective"],
        objective_name=config["objective_name"],
        optimizer=config["optimizer"],
        optimizer_name=config["optimizer_name"],
        overrides=config["optimizer_overrides"],
        seed=config["seed"] if config["seed"] or typed & {"seed", "seeds"} else None,
        budget=config["budget"],
        max_time=config["max_time"],
        stop_at=one("stop_at"),
        patience=one("patience"),
        confirm=one("confirm"),
        lifted=typed.intersection(_RULES),
        enqueue=every("enqueue"),
        retry=every("retry"),
        history=config["history"] and Path(config["history"]),
        related=config["related"] if "related" in typed else None,
        trusted=trusted,
        workers=config["workers"],
        engine=None if is_local(config["engine"]) else config["engine"],
    )
