"""``bolab tune``: the one loop over real workers, in a folder that holds one search."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from bolab.config.compose import single
from bolab.config.sources import objective_digest
from bolab.core.errors import InputError, notify
from bolab.core.problem import Problem
from bolab.core.protocols import Scorer
from bolab.core.records import Result, Trial
from bolab.data.merging import add_history
from bolab.objectives.manual import BY_HAND, ManualObjective
from bolab.objectives.program.common import slot_environment
from bolab.runtime.evaluation import score
from bolab.runtime.isolated import Isolated
from bolab.runtime.loop import search
from bolab.runtime.parallel import ParallelWorkers
from bolab.runtime.session import Session
from bolab.store.journal import Journal
from bolab.store.provenance import command_line
from bolab.tune.folder import (
    JOURNAL,
    Stored,
    saved_config,
    set_aside,
    stored_search,
    write_best,
    write_config,
)
from bolab.tune.setup import (
    build_objective,
    inherit,
    plan_from,
    read_history,
)
from bolab.tune.status import Status

DEFAULT_BUDGET = 15


def tune(args: list[str]) -> tuple[Path, Session]:
    """Run or resume a search, and give its folder and what it holds."""
    config, folder, stored = _locate(args)
    objective = build_objective(config)
    if isinstance(objective, ManualObjective):
        raise InputError(BY_HAND)
    if names := ", ".join(f"{{{name}}}" for name in getattr(objective, "unused", [])):
        notify(f"command: has no {names}, so the program never sees those values")
    planned = plan_from(config, objective.problem, folder, stored)
    if planned.entry.budget is None and config["max_time"] is None:
        notify(f"no budget= was given, so it is {DEFAULT_BUDGET}")
        planned.entry.budget = DEFAULT_BUDGET
    code = objective_digest(config["objective"], objective.problem)
    session = planned.session(folder, code)
    _ = session.optimizer  # so that bad settings are refused before anything is written
    earlier = read_history(config, objective, folder)
    with Journal(folder / JOURNAL).locked():  # a busy folder is refused before any worker starts
        pass
    with _workers(config, objective.problem, folder) as workers:
        carried = _take_up(stored, folder, planned.entry.budget, code) if stored else []
        with session.exclusive():
            planned.settle(session, folder, command_line("tune", args))
            for old in carried:
                session.add(old.trial.params, old.outcome, old.trial.fidelity)
            if earlier:
                add_history(
                    session, earlier, saved_config(folder).get("history") == config["history"]
                )
            keys = {key: config[key] for key in ("max_time", "workers", "history")}
            write_config(folder, planned, **keys)
            _search(session, workers, objective, folder, config["max_time"])
    return folder, session


def _locate(args: list[str]) -> tuple[dict[str, Any], Path, Stored | None]:
    config = single(args)
    if config["output"] or config["objective"]:
        folder = Path(config["output"] or f"results/{config['objective_name']}").expanduser()
        stored = stored_search(folder)
        config = inherit(config, args, folder, stored)
        if config["objective"]:
            return config, folder, stored
    raise InputError("name what to tune, as in: bolab tune objective=./problem.yaml budget=15")


def _take_up(stored: Stored, folder: Path, budget: float | None, code: str) -> list[Result]:
    """Say what changed. Returns the earlier results to add again, if the search starts anew."""
    results, ending = stored.run.history.results, stored.run.ending
    own = [result for result in results if not result.trial.imported]
    changed = next((result.code for result in reversed(own) if result.code), code) != code
    if changed:
        notify("the code changed since the last trial; each trial records its version")
    # A broken script spends the budget, and teaches the model nothing but its bug.
    if not own or any(result.outcome.value is not None or not result.code for result in own):
        return []
    # The fix may lie outside the code, as with a missing package; but timeouts are dear to repeat.
    retry = changed or (ending and all(result.outcome.status == "failed" for result in own))
    goes_on = (budget or 0) > (stored.entry.budget or 0)
    if not retry or (goes_on and not (ending and ending.reason == "exhausted")):
        return []
    notify(
        f"every trial so far failed, so the search starts again; they are in {set_aside(folder)}"
    )
    return [result for result in results if result.trial.imported]


@contextmanager
def _workers(config: dict[str, Any], problem: Problem, folder: Path) -> Iterator[ParallelWorkers]:
    recipe, seed = config["objective"], config["seed"]
    envs = [slot_environment(recipe.get("env"), slot) for slot in range(config["workers"])]
    if config["engine_name"] == "local":
        workers = ParallelWorkers([Isolated(recipe, seed, folder, env) for env in envs])
        with workers.running():
            yield workers
        return
    from bolab.engines.remote_trials import remote_slots

    with remote_slots(config, problem, folder, envs) as slots:
        workers = ParallelWorkers(slots)
        with workers.running():
            yield workers


def _search(
    session: Session, workers: ParallelWorkers, objective: Any, folder: Path, max_time: float | None
) -> None:
    history = session.history
    write_best(folder, history)
    status = Status(session, folder, workers.slots, max_time)

    def on_event(event: Trial | Result) -> None:
        status.update(event)
        if isinstance(event, Result) and [history.best] != history.incumbents[-2:-1]:
            write_best(folder, history)

    # A user's own evaluations are too costly to repeat for a score.
    scoring = partial(score, objective, session.header.seed)
    with status.shown():
        free = not objective.problem.isolated and isinstance(objective, Scorer)
        search(session, workers, scoring if free else lambda trial: None, max_time, on_event)
