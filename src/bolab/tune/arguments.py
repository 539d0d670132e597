"""The command lines of ``bolab tune`` and ``bolab ask``, as requests for a search."""

from pathlib import Path

from bolab.config.compose import single
from bolab.config.overrides import parse_arguments
from bolab.core.errors import InputError
from bolab.engines.local import is_local
from bolab.store.provenance import command_line
from bolab.tune.search import Request

_ONLY_TUNE = ("output", "max_time", "engine", "jobs")


def parse_request(args: list[str], asked_in: Path | None = None) -> Request:
    """``asked_in`` is the folder of ``bolab ask``; ``bolab tune`` names its own among ``args``."""
    typed = {override.kind for override in parse_arguments(args).overrides}
    if asked_in and (foreign := [key for key in _ONLY_TUNE if key in typed]):
        raise InputError(f"{foreign[0]}= belongs to bolab tune; leave it out")
    config = single(args)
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
        history=config["history"] and Path(config["history"]),
        workers=config["workers"],
        engine=None if is_local(config["engine"]) else config["engine"],
    )
