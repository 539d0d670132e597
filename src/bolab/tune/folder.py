"""The folder of one search, which ``bolab tune``, ``ask``, ``tell`` and ``Tuner`` share."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from bolab.config.problem_file import make_importable
from bolab.config.sources import code_files, import_roots, is_installed
from bolab.config.yaml_files import dump_yaml, read_yaml
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.records import Incumbent
from bolab.objectives.program.common import arguments
from bolab.runtime.session import Session
from bolab.store.atomic import replace_file
from bolab.store.journal import Journal
from bolab.store.manifest import NAME, Entry, Manifest
from bolab.store.provenance import new_manifest
from bolab.store.run import Header, Run, read_run

BEST = "best.yaml"
CONFIG = "config.yaml"
JOURNAL = "journal/search.jsonl"


def write_best(folder: Path, problem: Problem, best: Incumbent | None) -> None:
    """The function's keyword arguments. Replaced in one step, since a script may be reading it."""
    path = folder / BEST
    if best is None:
        path.unlink(missing_ok=True)
        return
    setting = dump_yaml(arguments(problem, best.params, best.fidelity))
    contents = f"# trial {best.trial}, value {best.value!r}\n{setting}".encode()
    if not path.exists() or path.read_bytes() != contents:
        replace_file(path, contents)


@dataclass(frozen=True)
class StoredSearch:
    run: Run
    entry: Entry


def stored_search(folder: Path) -> StoredSearch | None:
    """The search in a folder as it stands, if there is one."""
    if not (folder / NAME).exists():
        return None
    manifest = Manifest.read(folder)
    if manifest.kind != "tune":
        raise InputError(
            f"{folder} holds a study of bolab run; give the search a folder of its own"
        )
    run = read_run(folder / JOURNAL)
    return StoredSearch(run, manifest.runs[0]) if run else None


def no_search(folder: Path) -> InputError:
    start = shlex.join(["bolab", "ask", str(folder), "objective=./problem.yaml"])
    return InputError(f"{folder} holds no search; start one with: {start}")


def is_output(name: str) -> bool:
    """Whether a search, or its report, writes a file of this name in its folder."""
    if not name.endswith((".csv", ".parquet")):
        return name in (CONFIG, BEST, "report.html", "summary.md", "summary.tex")
    from bolab.report.results import TABLES  # pandas would slow every bolab tell

    return Path(name).stem in TABLES


def refuse_occupied(folder: Path) -> None:
    """A new search writes over no file of the user's."""
    advice = "give the search a folder of its own"
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; {advice}")
    lost = sorted(path.name for path in folder.glob("*") if is_output(path.name))
    # Looked for last: another process that is starting this search makes it before any other file.
    if lost and not (folder / JOURNAL).parent.is_dir():
        raise InputError(f"{folder} has a {lost[0]} that would be lost; {advice}")


def refuse_changes(folder: Path, stored: Header, wanted: Header) -> None:
    if changes := list(_changes(stored, wanted)):
        place, sequel = shlex.quote(str(folder)), shlex.quote(f"{folder}-2")
        raise InputError(
            f"{folder} holds a search with other settings ({'; '.join(changes)}); undo the change, "
            f"or carry its results over to a new folder with: history={place} output={sequel}"
        )


def _changes(stored: Header, wanted: Header) -> Iterator[str]:
    before, after = _definition(stored), _definition(wanted)
    for key in before | after:
        if key not in before or key not in after:
            yield f"{key} was {'added' if key in after else 'removed'}"
        else:
            yield from _differences(key, before[key], after[key])


def _definition(header: Header) -> dict[str, Any]:
    problem = header.problem.to_dict()
    return {f"space.{name}": entry for name, entry in problem["space"].items()} | {
        "direction": problem["direction"],
        "fidelity": problem["fidelity"],
        "optimizer": header.optimizer,
        "seed": header.seed,
    }


def _differences(key: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        targets = before.get("_target_"), after.get("_target_")
        for name in before | after if targets[0] == targets[1] else ["_target_"]:
            yield from _differences(f"{key}.{name}", before.get(name), after.get(name))
        return
    # As JSON, because Python holds True and 1 to be equal.
    old, new = (json.dumps(value, ensure_ascii=False) for value in (before, after))
    if old != new:
        yield f"{key} was {old} and is now {new}"


def set_aside(folder: Path) -> Path:
    """Move a search's journal and logs into a subfolder, to make way for a new start."""
    aside = next(path for n in count(1) if not (path := folder / f"failed-{n}").exists())
    with Journal(folder / JOURNAL).locked():
        aside.mkdir()
        for path in (folder / "logs", folder / "checkpoints", folder / JOURNAL):
            if path.exists():
                path.rename(aside / path.name)
    return aside


def saved_config(folder: Path) -> dict[str, Any]:
    return read_yaml(folder / CONFIG) if (folder / CONFIG).exists() else {}


def saved_objective(folder: Path) -> dict[str, Any] | None:
    """The journal's header has the first recipe, whose timeout or script may have changed since."""
    match saved_config(folder):
        case {"objective": [{"recipe": dict(recipe)}]}:
            return recipe
    return None


def find_own_code(folder: Path) -> None:
    """A user's kernel, optimiser or objective is imported from where it was found before."""
    for place in (*saved_config(folder).get("imports", []), Path.cwd()):
        make_importable(Path(place))


def write_settings(
    folder: Path, session: Session, entry: Entry, command: str, keys: dict[str, Any]
) -> None:
    """The manifest, and a config.yaml in the form of a study, which stands for the whole command.

    What a call has no say in, as ``bolab ask`` has none in ``workers``, stays as it was saved.
    """
    manifest = new_manifest("tune", command)
    # Tables stop at the budget, and no finished trial may drop out of them.
    reach = entry.budget and max(entry.budget, session.history.spent)
    manifest.runs = [entry.model_copy(update={"budget": reach})]
    manifest.write(folder)
    header, saved = session.header, saved_config(folder)
    objective, files = saved_objective(folder), code_files(header.optimizer)
    if header.objective and header.objective != objective:  # asking needs none of its code
        objective, files = header.objective, files + code_files(header.objective)
    roots = map(str, import_roots([file for file in files if not is_installed(file)]))
    saved |= {
        "objective": [{"name": entry.objective, "recipe": objective}],
        "optimizer": [{"name": entry.optimizer, "recipe": header.optimizer}],
        "seeds": [entry.seed],
        "budget": entry.budget,
        "imports": list(dict.fromkeys([*roots, *saved.get("imports", [])])),
    }
    replace_file(folder / CONFIG, dump_yaml(saved | keys).encode())
