"""The command lines of ``bolab tune`` and ``bolab ask``, as requests for a search."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bolab.config.compose import single
from bolab.config.overrides import Override, parse_arguments
from bolab.core.errors import InputError
from bolab.engines.local import is_local
from bolab.store.provenance import command_line
from bolab.tune.search import Request

#: The keys that a single search has and a study has not.
_OWN_KEYS = ("stop_at", "patience", "enqueue", "retry")
_ONLY_TUNE = ("output", "max_time", "engine", "jobs", *_OWN_KEYS)


def parse_request(args: list[str], asked_in: Path | None = None, trusted: bool = False) -> Request:
    """``asked_in`` is the folder of ``bolab ask``; ``bolab tune`` names its own among ``args``."""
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
        stop_at=_one(own, "stop_at"),
        patience=_one(own, "patience"),
        enqueue=_all(
            own, "enqueue", _is_setting, "settings, as in 'enqueue=[{a:1,b:2},{a:3,b:4}]'"
        ),
        retry=_all(own, "retry", _is_trial, "trials' ids, as in retry=3,5, or retry=all"),
        history=config["history"] and Path(config["history"]),
        trusted=trusted,
        workers=config["workers"],
        engine=None if is_local(config["engine"]) else config["engine"],
    )


def _one(overrides: list[Override], key: str) -> Any:
    given = [override.values for override in overrides if override.key == key]
    if given and len(given[-1]) > 1:
        raise InputError(f"{key}: expected one value")
    return given[-1][0] if given else None


def _all(overrides: list[Override], key: str, fits: Callable[[Any], bool], what: str) -> list[Any]:
    given = [value for override in overrides if override.key == key for value in override.values]
    values = [item for value in given for item in (value if isinstance(value, list) else [value])]
    if not all(map(fits, values)):
        raise InputError(f"{key}: expected {what}")
    return values


def _is_setting(value: object) -> bool:
    return isinstance(value, dict)


def _is_trial(value: object) -> bool:
    return type(value) is int or value == "all"
