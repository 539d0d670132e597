"""What may change when a search is resumed, and what makes it another search."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from bolab.config.sources import problem_file
from bolab.config.task import differences_of_task, is_by_hand
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.incumbent import Leaderboard
from bolab.core.recipe import differences
from bolab.core.records import RERUN, Incumbent
from bolab.objectives.program.base import Program
from bolab.runtime.session import Session
from bolab.store.run import Header, Run, Task
from bolab.tune.request import Request

#: The keys of a problem file that say what gives the values.
_PROGRAM = ("function", "command", "table", "estimator")
#: An objective's name and its recipe.
Named = tuple[str, Mapping[str, Any]]


def refuse_changes(request: Request, stored: Run, wanted: Header, score_is_open: bool) -> None:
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
        new = [name for name in wanted.problem.space.free if f"space.{name}" not in before]
        lacking = " and ".join(name for name in new if name not in wanted.problem.space.defaults)
        first = f"give {lacking} a `default`, the value that it had so far, and " * bool(lacking)
        raise InputError(
            f"{request.folder} holds a search with other settings ({'; '.join(changes)}); undo the "
            f"change, or {first}carry its results over to a new folder with: {_sequel(request)}"
        )


def _unused_name(folder: Path) -> str:
    folder = folder if folder.name not in ("", "..") else folder.resolve()
    return next(name for n in count(2) if not Path(name := f"{folder}-{n}").exists())


def _sequel(request: Request) -> str:
    """What starts a new search from this one's results, in the words of the request's caller."""
    assert request.folder
    old, new = str(request.folder), _unused_name(request.folder)
    match shlex.split(request.command or ""):
        case ["bolab", "ask", _, *args]:
            args = [arg for arg in args if not arg.startswith("history=")]
            named = any(arg.startswith("objective=") for arg in args)
            objective = [] if named else ["objective=PROBLEM_FILE"]
            return shlex.join(["bolab", "ask", new, *objective, *args, f"history={old}"])
        case ["bolab.Tuner"]:
            return f"history={old!r}, directory={new!r}"
        case ["bolab", "tune", *_]:
            return f"history={shlex.quote(old)} output={shlex.quote(new)}"
    return shlex.join([f"hydra.sweeper.history={old}", f"hydra.sweep.dir={new}"])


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
    request: Request, stored: Named, wanted: Named, same_code: bool, score_is_open: bool
) -> None:
    """Refuse a problem that is no edit of the folder's own."""
    old, new = stored[1], wanted[1]
    fixed = []  # the keys that an edit may not change
    if old.keys() & {"function", "command"}:
        fixed = [] if score_is_open else ["pattern"]
    elif old["_target_"] == new["_target_"]:
        fixed = [key for key in differences_of_task(old, new) if key != "table"]
    changes = list(_described({k: old.get(k) for k in fixed}, {k: new.get(k) for k in fixed}))
    # Trials that were run by hand may get a program, and the reverse.
    if not (is_by_hand(old) or is_by_hand(new) or same_code or _is_an_edit(stored, wanted)):
        origins = [
            problem_file(name, recipe.get("base")) or name for name, recipe in (stored, wanted)
        ]
        changes.insert(0, f"it is of {origins[0]}, and this is {origins[1]}")
    if changes:
        assert request.folder
        other = shlex.quote(_unused_name(request.folder))
        example = f"output={other}" if request.purpose == "run" else f"bolab ask {other}"
        raise InputError(
            f"{request.folder} holds the search of another problem ({'; '.join(changes)}); "
            f"give this one a folder of its own, as with {example}"
        )


def _is_an_edit(stored: Named, wanted: Named) -> bool:
    """Whether it is the same problem file, or the same program in the same or a moved project."""
    (old_name, old), (new_name, new) = stored, wanted
    same_place = old.get("base") == new.get("base")
    if same_place and old_name == new_name:
        return True
    same_program = all(old.get(key) == new.get(key) for key in ("_target_", *_PROGRAM))
    has_moved = "base" in old and not Path(old["base"]).exists()
    return same_program and (same_place or has_moved)


def has_same_code(run: Run, task: Task) -> bool | None:
    """Whether the search was last on this task; None if it recorded no version."""
    last = next((r.code for r in reversed(run.history.own_results) if r.code), None)
    last = run.tasks[-1].codes[0] if run.tasks else last
    return None if last is None else last in task.codes


def former_leaders(history: History) -> list[Incumbent]:
    """What would be the answer of the latest other task: its best setting, or its front."""
    others = [r for r in history.results if r.trial.other_task and r.outcome.value is not None]
    board = Leaderboard(history.problem)
    for result in others:
        if result.code == others[-1].code:
            board.add(replace(result, trial=replace(result.trial, other_task=False)))
    return board.front if history.problem.other_goals else list(filter(None, [board.best]))


def rerun_leaders(session: Session) -> None:
    for entry in former_leaders(session.history):
        if not session.is_planned(entry.params):
            session.enqueue(entry.params, RERUN)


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
