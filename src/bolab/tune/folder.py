"""The folder of one search, which ``bolab tune``, ``ask``, ``tell`` and ``Tuner`` share."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from bolab.config.sources import (
    CONFIG,
    code_files,
    dump_config,
    import_roots,
    is_installed,
    read_config,
)
from bolab.config.yaml_files import dump_yaml
from bolab.core.confirmation import USUAL_RUNS
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.recipe import allow_imports
from bolab.core.records import Incumbent
from bolab.objectives.program.base import arguments
from bolab.report.words import worth
from bolab.runtime.session import Session
from bolab.store.journal import Journal
from bolab.store.manifest import NAME, Entry, Manifest, new_manifest
from bolab.store.migrations import former_rules
from bolab.store.ownership import TRIAL_OUTPUT, check, remove, replace_file, working_files
from bolab.store.run import Run, read_run
from bolab.tune.request import Request

BEST = "best.yaml"
JOURNAL = "journal/search.jsonl"


def write_best(folder: Path, problem: Problem, best: Incumbent | None) -> None:
    """The function's keyword arguments. Replaced in one step, since a script may be reading it."""
    if best is None:
        remove([folder / BEST])
    elif is_best_stale(folder, problem, best):
        replace_file(folder / BEST, _best_file(problem, best))


def is_best_stale(folder: Path, problem: Problem, best: Incumbent | None) -> bool:
    found = (folder / BEST).read_bytes() if (folder / BEST).exists() else None
    return found != (best and _best_file(problem, best))


def _best_file(problem: Problem, best: Incumbent) -> bytes:
    setting = dump_yaml(arguments(problem, best.params, best.fidelity))
    notes = [f"trial {best.trial}, value {best.value!r}"]
    if best.confirmed:
        notes.append(f"confirmed: {worth(best)}")
    elif best.runs > 1:
        notes.append(f"the value is the mean of {best.runs} runs")
    if best.estimate and not best.confirmed:
        notes.append(f"that value is partly luck, so expect {worth(best)}")
        notes.append(f"confirm={USUAL_RUNS} measures it on fresh seeds")
    return ("".join(f"# {note}\n" for note in notes) + setting).encode()


@dataclass(frozen=True)
class StoredSearch:
    run: Run
    entry: Entry
    folder: Path
    #: Those of its manifest.
    rules: dict[str, Any]

    @cached_property
    def objective(self) -> dict[str, Any] | None:
        """The latest recipe. The journal has the first, whose script may have changed since."""
        match saved_config(self.folder):
            case {"objective": [{"recipe": {"_target_": str()} as recipe}]}:
                return dict(recipe)
        return self.run.header.objective


def stored_search(folder: Path) -> StoredSearch | None:
    """The search in a folder as it stands, if there is one."""
    if not (folder / NAME).exists():
        return None
    check(folder, [NAME])
    manifest = Manifest.read(folder)
    if manifest.kind != "tune":
        raise InputError(
            f"{folder} holds a study of bolab run; give the search a folder of its own"
        )
    run = read_run(folder / JOURNAL)
    rules = manifest.rules or former_rules(manifest.format, manifest.command)
    return StoredSearch(run, manifest.runs[0], folder, rules) if run else None


def no_search(folder: Path) -> InputError:
    start = shlex.join(["bolab", "ask", str(folder), "objective=./problem.yaml"])
    return InputError(f"{folder} holds no search; start one with: {start}")


def set_aside(folder: Path) -> Path:
    """Move a search's journal and logs into a subfolder, to make way for a new start."""
    aside = next(path for n in count(1) if not (path := folder / f"failed-{n}").exists())
    with Journal(folder / JOURNAL).locked():
        aside.mkdir()
        for kind in TRIAL_OUTPUT:
            for path in working_files(folder, kind):
                (aside / kind).mkdir(exist_ok=True)
                path.rename(aside / kind / path.name)
        (folder / JOURNAL).rename(aside / Path(JOURNAL).name)
    return aside


def saved_config(folder: Path) -> dict[str, Any]:
    return read_config(folder / CONFIG) if (folder / CONFIG).exists() else {}


def _imports(config: dict[str, Any]) -> list[str]:
    listed = config.get("imports") or []
    return list(map(str, listed if isinstance(listed, list) else [listed]))


def find_own_code(folder: Path) -> None:
    """A user's kernel, optimiser or objective is imported from where it was found before.

    Only for a folder that the user trusts, since any import may then run its author's code.
    """
    allow_imports(*map(Path, _imports(saved_config(folder))), Path.cwd())


def write_settings(
    request: Request,
    session: Session,
    entry: Entry,
    keys: dict[str, Any],
    named: list[dict[str, Any]],
) -> None:
    """The manifest, and a config.yaml in the form of a study, which stands for the whole command.

    What a call has no say in, as ``bolab ask`` has none in ``workers``, stays as it was saved.
    The folders that the ``named`` recipes import from are added to those that it lists.
    """
    folder, manifest = request.folder, new_manifest("tune", request.command or "")
    assert folder
    manifest.rules = request.rules
    # Tables stop at the budget, and no finished trial may drop out of them.
    reach = entry.budget and max(entry.budget, session.history.spent)
    manifest.runs = [entry.model_copy(update={"budget": reach})]
    manifest.write(folder)
    header, saved = session.header, saved_config(folder)
    files = [file for recipe in named for file in code_files(recipe)]
    roots = map(str, import_roots([file for file in files if not is_installed(file)]))
    saved |= {
        "objective": [{"name": entry.objective, "recipe": header.objective}],
        "optimizer": [{"name": entry.optimizer, "recipe": header.optimizer}],
        "seeds": [entry.seed],
        "budget": entry.budget,
        "imports": list(dict.fromkeys([*roots, *_imports(saved)])),
    }
    replace_file(folder / CONFIG, dump_config(saved | keys, folder).encode())
