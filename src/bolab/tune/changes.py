"""What may change when a search is resumed, and what makes it another search."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bolab.config.sources import objective_files, problem_file, recipe_contents
from bolab.core.errors import InputError
from bolab.core.recipe import differences
from bolab.objectives.program.base import Program
from bolab.store.migrations import former_runs
from bolab.store.run import Header, Run
from bolab.tune.folder import StoredSearch
from bolab.tune.request import Request

#: The keys of a problem file that say what gives the values.
_PROGRAM = ("function", "command", "table", "estimator")
#: The keys that say which of its numbers is the score, besides those that a problem holds.
_SCORE = ("pattern",)
#: The keys that a problem holds, and those that change how it runs but not what its values mean.
_NOT_ITS_IDENTITY = (
    *("space", "direction", "fidelity", "noisy", "metric", "goals", "constraints"),
    *("base", "data_dir", "env", "timeout", "sources", "eval_time"),
)


def refuse_changes(folder: Path, stored: Run, wanted: Header, score_is_open: bool) -> None:
    """Refuse another space, goal, optimiser or seed than the stored search has.

    The goals may still change if ``score_is_open``; see ``is_score_open``.
    """
    before, after = (_definition(header, score_is_open) for header in (stored.header, wanted))
    changes: list[str] = []
    for key in before | after:
        if key not in before or key not in after:
            changes.append(f"{key} was {'added' if key in after else 'removed'}")
        else:
            changes += _described({key: before[key]}, {key: after[key]})
    if changes:
        place, sequel = shlex.quote(str(folder)), shlex.quote(f"{folder}-2")
        raise InputError(
            f"{folder} holds a search with other settings ({'; '.join(changes)}); undo the change, "
            f"or carry its results over to a new folder with: history={place} output={sequel}"
        )


def _definition(header: Header, score_is_open: bool) -> dict[str, Any]:
    problem = header.problem.to_dict()
    space = {f"space.{name}": entry for name, entry in problem.pop("space").items()}
    score = {
        key: problem.pop(key, None) for key in ("metric", "direction", "other_goals", "limits")
    }
    rest = {key: value for key, value in problem.items() if key not in ("noisy", "optimum")}
    search = {"optimizer": header.optimizer, "seed": header.seed}
    return space | ({} if score_is_open else score) | rest | search


def _described(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for path, *values in differences(before, after):
        old, new = (json.dumps(value, ensure_ascii=False, default=repr) for value in values)
        yield f"{'.'.join(path)} was {old} and is now {new}"


def refuse_another_problem(
    folder: Path,
    stored: tuple[str, Mapping[str, Any]],
    wanted: tuple[str, Mapping[str, Any]],
    same_code: bool,
    score_is_open: bool,
) -> None:
    """Refuse a problem that is no edit of the folder's own. Each is a name and a recipe."""
    (old_name, old), (new_name, new) = stored, wanted
    if any(key in old for key in ("function", "command")):
        keys = () if score_is_open else _SCORE
        changes = list(_described({k: old.get(k) for k in keys}, {k: new.get(k) for k in keys}))
    elif old["_target_"] == new["_target_"]:  # a later release may have added a key
        shared = [key for key in old if key in new and key not in (*_NOT_ITS_IDENTITY, "table")]
        changes = list(_described({k: old[k] for k in shared}, {k: new[k] for k in shared}))
    else:
        changes = []
    # Trials that were run by hand may get a program, and the reverse.
    by_hand = any(recipe["_target_"].endswith(".ManualObjective") for recipe in (old, new))
    if not (by_hand or same_code or _is_an_edit(old_name, old, new_name, new)):
        origins = [
            problem_file(name, recipe.get("base")) or name for name, recipe in (stored, wanted)
        ]
        changes.insert(0, f"it is of {origins[0]}, and this is {origins[1]}")
    if changes:
        raise InputError(
            f"{folder} holds the search of another problem ({'; '.join(changes)}); "
            f"give this one a folder of its own, as with output={shlex.quote(f'{folder}-2')}"
        )


def _is_an_edit(
    old_name: str, old: Mapping[str, Any], new_name: str, new: Mapping[str, Any]
) -> bool:
    same_place = old.get("base") == new.get("base")
    if same_place and old_name == new_name:
        return True
    same_program = all(old.get(key) == new.get(key) for key in ("_target_", *_PROGRAM))
    has_moved = "base" in old and not Path(old["base"]).exists()
    return same_program and (same_place or has_moved)


def has_same_code(stored: StoredSearch, header: Header, code: str) -> bool | None:
    """Whether the last trial that recorded a version of the code had this one; None if none did."""
    last = next((r.code for r in reversed(stored.run.history.results) if r.code), None)
    if last is None or last == code:
        return True if last else None
    recipe = header.objective or {}
    contents = recipe_contents(recipe, objective_files(recipe, header.problem))
    return any(runs.has_code(last, contents) for runs in former_runs(stored.folder))


def is_score_open(request: Request, run: Run, objective: Any) -> bool:
    """Whether the search may still be told which of a trial's numbers is the score.

    It may if no trial has given a value yet, or if the new ``metric`` names the values given.
    """
    valued = [result for result in run.history.results if result.outcome.value is not None]
    own, before = [result for result in valued if not result.trial.imported], run.header.problem
    if request.problem and before.metric == "value" != request.problem.metric:
        return not valued  # as when a sweep stopped because its application returns several numbers
    if request.purpose != "run" or (valued and before.metric != "value"):
        return False
    if not (own and request.folder and isinstance(objective, Program) and objective.metric):
        return not own
    now = objective.problem
    same_aim = now.direction == before.direction and now.limits == before.limits
    return same_aim and all(objective.confirms(result, request.folder) for result in own)
