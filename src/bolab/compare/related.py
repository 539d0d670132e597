"""``related=5`` in a study: searches on other tasks of an objective's family.

They are random searches, so that no optimiser of the study has a hand in what all are given.
"""

import json
import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from bolab.config.compose import optimizer_recipe
from bolab.config.variants import tasks_of
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.protocols import execution
from bolab.core.recipe import build
from bolab.core.related import RelatedSearch, ranked
from bolab.data.related import RelatedReader
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Header

#: The trials of each earlier search.
TRIALS = 40


def other_tasks(recipe: dict[str, Any], count: int, seed: int) -> list[Any]:
    """Drawn by the seed. A larger count adds to the tasks of a smaller one."""
    if "task" not in recipe:
        raise InputError("related: this objective has no other tasks; name a table or a folder")
    own = str(recipe["task"])
    others = [task for task in tasks_of(recipe) if str(task).lower() != own.lower()]
    if len(others) < count:
        raise InputError(f"related: its family has only {len(others)} other tasks; ask for fewer")
    order = np.random.default_rng([seed, zlib.crc32(own.encode())]).permutation(len(others))
    return [others[place] for place in order[:count]]


def family_searches(
    recipe: dict[str, Any], problem: Problem, count: int, seed: int
) -> list[RelatedSearch]:
    """What every optimiser is handed on the objective of this recipe and seed."""
    reader, found = RelatedReader(problem), []
    for task in other_tasks(recipe, count, seed):
        history = _searched(json.dumps(recipe | {"task": task}), seed)
        old = history.problem
        measured = [reader.measurement(result, old, old.goals[0]) for result in history.results]
        if not any(each.params for each in measured):
            raise InputError(f"related: task {task} has none of this task's parameters")
        found.append(ranked(f"task {task}", measured, problem))
    return list(filter(None, found))


@lru_cache(maxsize=1024)
def _searched(as_json: str, seed: int) -> History:
    recipe = json.loads(as_json)
    objective = build(recipe, seed=seed, folder=None)
    if execution(objective).isolated:
        raise InputError("related: a count would run your program; name earlier searches instead")
    # Each task has a seed of its own, or all would try the same settings.
    own_seed = zlib.crc32(f"{recipe['task']} {seed}".encode())
    session = Session(Header(objective.problem, optimizer_recipe("random"), own_seed), TRIALS)
    search(session, SimulatedWorkers(objective, session.history, seed))
    return session.history
