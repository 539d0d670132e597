"""What a task is, and which results are of today's.

A task is what gives a setting its value: the command or function, with the versions of its code,
its input files and its environment. How it is searched, as with what space or timeout, is no part
of it. Only a result of today's task can be the answer; any other informs the model.

A result's ``code`` is a digest of its task together with how that was searched. So today's task
measured it if today's files, searched as they were then, give the same digest.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bolab.config.sources import CONFIG, objective_digest, read_config, recipe_contents
from bolab.config.yaml_files import BY_HAND
from bolab.core.recipe import Recipe, takes
from bolab.core.records import ELSEWHERE
from bolab.objectives.program.logs import SCORES, ScoreFolder
from bolab.store.migrations import Contents, former_codes
from bolab.store.run import Header, Run, Task

if TYPE_CHECKING:
    from bolab.data.history import Earlier, Row

#: The keys of a recipe that say how a task is searched. All others say which task it is.
_OF_THE_SEARCH = (
    *("space", "constraints", "fidelity", "noisy", "timeout", "eval_time"),
    *("metric", "direction", "goals"),
)
#: Keys of a task that may be spelt otherwise, or are not stored, so that only its digest tells.
_BY_DIGEST = ("base", "data_dir", "env", "sources")


def _search_keys(recipe: Recipe) -> tuple[str, ...]:
    """A program's ``target`` only names a column of its history."""
    is_program = recipe.keys() & {"function", "command"}
    return (*_OF_THE_SEARCH, "target") if is_program else _OF_THE_SEARCH


def differences_of_task(old: Recipe, new: Recipe) -> list[str]:
    """The keys that show two recipes to be of different tasks. A later release may add a key."""
    ignored = (*_search_keys(new), *_BY_DIGEST)
    return [key for key in old if key in new and key not in ignored and old[key] != new[key]]


def has_versions(recipe: Recipe | None) -> bool:
    """Whether there are files to look at, as there are not by hand or for a built-in objective."""
    return bool(recipe and not is_by_hand(recipe) and "benchmark" not in recipe)


def is_by_hand(recipe: Recipe | None) -> bool:
    return not recipe or recipe.get("_target_") == BY_HAND


def todays_task(today: Header, folder: Path, run: Run | None) -> Task:
    """Today's task, with every code that it has had in the ``run`` of a folder."""
    recipe, scores = today.objective or {}, ScoreFolder(folder / SCORES)
    codes = [objective_digest(recipe, today.problem, scores)]
    if run is None:
        return Task(codes)
    for then in _searched_as(recipe, folder, run):
        codes.append(objective_digest(recipe, today.problem, scores, (then, run.header.problem)))
        codes += former_codes(folder, run.version, partial(_contents, today, then))
    known = [code for task in run.tasks if set(task.codes) & set(codes) for code in task.codes]
    used = {result.code for result in run.history.results}
    return Task(list(dict.fromkeys([*known, *filter(used.__contains__, codes), *codes])))


def _searched_as(recipe: Recipe, folder: Path, run: Run) -> Iterator[dict[str, Any]]:
    """Today's recipe as the folder first searched it, and last did. These are never built."""
    saved = read_config(folder / CONFIG) if (folder / CONFIG).exists() else {}
    latest = [choice.get("recipe") for choice in saved.get("objective") or []]
    for old in (run.header.objective, *latest):
        if isinstance(old, Mapping):
            yield _with_search_of(recipe, old)


def _with_search_of(recipe: Recipe, old: Recipe) -> dict[str, Any]:
    keys = _search_keys(recipe)
    task = {key: value for key, value in recipe.items() if key not in keys}
    return task | {key: old[key] for key in keys if key in old}


def _contents(today: Header, then: Recipe) -> Contents:
    recipe, files = recipe_contents(today.objective or {}, today.problem)
    return _with_search_of(recipe, then), files


def rows_for_run(
    earlier: "Earlier",
    today: Header,
    own_seed: bool = False,
    examine: bool = True,
    code: str | None = None,
) -> tuple[list["Row"], str | None]:
    """The rows that one run starts from, and a note if any are another task's.

    Those have a ``code`` that begins with ``ELSEWHERE``, and the rest have none. With ``own_seed``,
    a run whose seed is among the earlier ones takes that seed's rows alone. Unless it may
    ``examine`` the objective's files, no version of them is taken for today's. A task without a
    recipe may have a ``code`` of its own, as a Hydra application does.
    """
    seeded, run = _depends_on_seed(today), earlier.run
    old, new = run.header.objective if run else None, today.objective
    cause = None
    if today.seed in earlier.by_seed and (seeded or own_seed):
        rows = earlier.by_seed[today.seed]
    else:
        rows = earlier.rows
        cause = "another seed" if seeded and earlier.by_seed.keys() - {None} else None
    if run and (dropped := _dropped(run.header, today)):
        cause = f"it was given {dropped[0]}, which is not in the space"

    # Without files of its own to go by, today's task is the one that the folder ended on.
    codes = run.tasks[-1].codes if run and run.tasks else None
    changed = []
    if code and any(row.code for row in rows):
        codes = [code]
    elif run and old and new and not (is_by_hand(old) or is_by_hand(new)):
        changed = [f"its {key} was {old[key]}" for key in differences_of_task(old, new)]
        if has_versions(new) and any(row.code for row in rows):
            codes = todays_task(today, earlier.folder, run).codes if examine else []
        elif changed or ("benchmark" in old) != ("benchmark" in new):
            cause = changed[0] if changed else "only one of the two is a built-in objective"

    def marked(row: "Row") -> "Row":
        then = row.code or ""
        if then.startswith(ELSEWHERE):
            return row
        is_other = cause or (codes is not None and then not in codes)
        return row._replace(code=f"{ELSEWHERE}{then}" if is_other else None)

    rows = list(map(marked, rows))
    if not (count := sum(bool(row.code) for row in rows)):
        return rows, None
    cause = cause or (changed[0] if changed else "other code, input files or environment")
    which = "its rows" if count == len(rows) else f"{count:,} of its rows"
    return rows, (
        f"{earlier.path}: {which} are from another task ({cause}); they count as a related search, "
        "and are never the answer until they are run again"
    )


def _dropped(old: Header, today: Header) -> list[str]:
    """Parameters that varied then, and are not passed today."""
    problem = today.problem
    passed = [*problem.space.names, problem.fidelity and problem.fidelity.name]
    return [name for name in old.problem.space.free if name not in passed]


def _depends_on_seed(header: Header) -> bool:
    """Whether each seed has its own instance or data split, as a table and a script do not."""
    recipe, problem = header.objective or {}, header.problem
    if "shift" in recipe or "benchmark" not in recipe:
        return bool(recipe.get("shift")) or "estimator" in recipe
    # A table takes the seed only to draw its replicates.
    return not problem.space.is_finite and takes({"_target_": recipe["benchmark"]}, "seed")
