"""What a user asked for, the folder's own settings and the defaults, made into one search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from bolab.config.compose import optimizer_recipe
from bolab.core.errors import InputError, notify
from bolab.core.problem import Problem
from bolab.core.recipe import build
from bolab.data.history import Earlier, read_earlier
from bolab.store.manifest import Entry
from bolab.store.run import Header
from bolab.tune.folder import (
    JOURNAL,
    Search,
    Stored,
    find_own_code,
    is_output,
    refuse_changes,
    refuse_occupied,
    saved_objective,
)


@dataclass(frozen=True)
class Request:
    """None stands for the folder's own setting or, in a new search, the default."""

    problem: Problem
    optimizer_name: str | None = None
    optimizer: dict[str, Any] | None = None
    overrides: Sequence[str] = ()
    seed: int | None = None
    budget: float | None = None
    objective_name: str | None = None
    objective: dict[str, Any] | None = None
    workers: int = 1

    def __post_init__(self) -> None:
        seed, budget = self.seed, self.budget
        if seed is not None and not (isinstance(seed, int | Integral) and 0 <= seed < 2**32):
            raise InputError(f"seed: expected a whole number from 0 to 2**32 - 1, got {seed!r}")
        if budget is not None and not (isinstance(budget, float | Real) and 0 < budget < math.inf):
            raise InputError(f"budget: expected a number above 0, got {budget!r}")
        texts = isinstance(self.overrides, list | tuple)
        if not (texts and all(isinstance(text, str) for text in self.overrides)):
            example = "['optimizer/kernel=rbf']"
            raise InputError(
                f"overrides: expected a list such as {example}, got {self.overrides!r}"
            )


def plan(request: Request, default: str, folder: Path | None, stored: Stored | None) -> Search:
    """``default`` names the optimiser of a new search."""
    own = (
        stored.entry
        if stored
        else Entry(journal=JOURNAL, objective="objective", optimizer=default, seed=0, budget=None)
    )
    entry = Entry(
        journal=JOURNAL,
        objective=request.objective_name or own.objective,
        optimizer=request.optimizer_name or own.optimizer,
        seed=own.seed if request.seed is None else int(request.seed),
        budget=own.budget if request.budget is None else float(request.budget),
    )
    changed = any(not text.startswith("--") for text in request.overrides)
    if stored and not (request.optimizer_name or changed):
        recipe = stored.run.header.optimizer
    else:
        recipe = request.optimizer or optimizer_recipe(entry.optimizer, request.overrides)
    header = Header(request.problem, recipe, entry.seed, request.objective, request.workers)
    if folder and stored:
        refuse_changes(folder, stored.run.header, header)
    elif folder:
        refuse_occupied(folder)
    return Search(header, entry)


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
