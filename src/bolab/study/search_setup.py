"""From the command line of ``bolab tune`` or ``bolab ask`` to a search in a folder."""

from collections import Counter
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.recipe import build
from bolab.core.records import HISTORY, Result
from bolab.objectives.earlier import Earlier, read_earlier
from bolab.runtime.session import Session
from bolab.study.notices import notify
from bolab.study.search_config import find_own_code, saved_config, saved_objective
from bolab.study.search_folder import Search, Stored, add_earlier, is_output
from bolab.study.search_plan import Request, plan

_NOTES_SHOWN = 20


def build_objective(config: dict[str, Any]) -> Any:
    """For its problem. A user's own code is not run by this."""
    objective = build(config["objective"], seed=config["seed"], folder=None)
    for note in getattr(objective, "notes", []) if config["objective_name"] else []:
        notify(note)
    return objective


def plan_from(
    config: dict[str, Any], problem: Problem, folder: Path, stored: Stored | None
) -> Search:
    request = Request(
        problem,
        config["optimizer_name"],
        config["optimizer"],
        config["optimizer_overrides"],
        config["seed"],
        config["budget"],
        config["objective_name"],
        config["objective"],
        config["workers"],
    )
    return plan(request, "gp_halving" if problem.fidelity else "gp_ei", folder, stored)


def inherit(
    config: dict[str, Any], args: list[str], folder: Path, stored: Stored | None
) -> dict[str, Any]:
    """The folder's own objective and seed, where the command line names none."""
    if stored is None:
        return config
    find_own_code(folder)
    seeded = any(arg.startswith(("seed=", "seeds=")) for arg in args)
    return config | {
        "seed": config["seed"] if seeded else stored.entry.seed,
        "objective": config["objective"] or saved_objective(folder) or stored.run.header.objective,
    }


def read_history(config: dict[str, Any], objective: Any, folder: Path) -> Earlier | None:
    if config["history"] is None:
        return None
    path = Path(config["history"])
    if path.resolve() == folder.resolve():
        raise InputError(f"history: {path} is this search's own folder; give another output=")
    if path.resolve().parent == folder.resolve() and is_output(path.name):
        raise InputError(f"history: the search would write over {path}; rename or move that file")
    earlier = read_earlier(path, objective.problem, getattr(objective, "target", None))
    for note in earlier.notes[:_NOTES_SHOWN]:
        notify(f"history: {note}")
    if len(earlier.notes) > _NOTES_SHOWN:
        notify(f"history: and {len(earlier.notes) - _NOTES_SHOWN:,} more such notes")
    return earlier


def add_history(session: Session, earlier: Earlier, source: str, folder: Path) -> None:
    """Add the rows that the search lacks. A value edited in the same file is a correction."""
    problem = session.header.problem
    known = [result for result in session.history.results if result.trial.origin == HISTORY]
    unmatched = Counter((r.trial.key, r.trial.fidelity, r.outcome.value) for r in known)
    new = []
    for params, outcome, fidelity in earlier.rows:
        place = problem.space.key(problem.space.check(params)), fidelity or problem.full_fidelity
        if unmatched[*place, outcome.value] > 0:
            unmatched[*place, outcome.value] -= 1
        else:
            new.append((place, params, outcome))
    edited: dict[Any, Result] = {}
    if saved_config(folder).get("history") == source:
        for result in known:
            if unmatched[result.trial.key, result.trial.fidelity, result.outcome.value] > 0:
                edited[result.trial.key, result.trial.fidelity] = result
    added = 0
    for place, params, outcome in new:
        if old := edited.pop(place, None):
            session.tell(old.trial.id, outcome)
            change = f"from {old.outcome.value} to {outcome.value}"
            notify(f"history: trial {old.trial.id} is corrected {change}")
        else:
            add_earlier(session, params, outcome, place[1])
            added += 1
    notify(f"history: {added:,} added, {len(earlier.rows) - added:,} already in the search")
