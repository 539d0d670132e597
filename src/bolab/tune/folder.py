"""The folder of one search, which ``bolab tune``, ``ask``, ``tell`` and ``Tuner`` share."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from bolab.config.problem_file import make_importable
from bolab.config.sources import code_files, import_roots, is_installed
from bolab.config.yaml_files import dump_yaml, read_yaml
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Incumbent, Outcome, Trial
from bolab.objectives.program.common import arguments
from bolab.objectives.program.template import spell
from bolab.runtime.session import Session
from bolab.store.atomic import replace_file
from bolab.store.journal import Journal
from bolab.store.manifest import NAME, Entry, Manifest
from bolab.store.provenance import new_manifest
from bolab.store.run import Header, Run, read_run

BEST = "best.yaml"


def setting_line(problem: Problem, of: Trial | Incumbent) -> str:
    given = arguments(problem, of.params, of.fidelity)
    return " ".join(f"{shlex.quote(name)}={shlex.quote(spell(v))}" for name, v in given.items())


def write_best(folder: Path, history: History) -> None:
    """The function's keyword arguments. Replaced in one step, since a script may be reading it."""
    best, path = history.best, folder / BEST
    if best is None:
        path.unlink(missing_ok=True)
        return
    setting = dump_yaml(arguments(history.problem, best.params, best.fidelity))
    draft = folder / f".{BEST}.{os.getpid()}"
    draft.write_text(f"# trial {best.trial}, value {best.value!r}\n{setting}", encoding="utf-8")
    draft.replace(path)


CONFIG = "config.yaml"
JOURNAL = "journal/search.jsonl"
#: Seconds to wait for the journal while other processes ask and tell.
WAIT = 120.0


@dataclass(frozen=True)
class Stored:
    run: Run
    entry: Entry


def stored_search(folder: Path) -> Stored | None:
    """The search in a folder as it stands, if there is one."""
    if not (folder / NAME).exists():
        return None
    manifest = Manifest.read(folder)
    if manifest.kind != "tune":
        raise InputError(
            f"{folder} holds a study of bolab run; give the search a folder of its own"
        )
    run = read_run(folder / JOURNAL)
    return Stored(run, manifest.runs[0]) if run else None


def existing_search(folder: Path) -> Stored:
    if stored := stored_search(folder):
        return stored
    start = shlex.join(["bolab", "ask", str(folder), "objective=./problem.yaml"])
    raise InputError(f"{folder} holds no search; start one with: {start}")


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


@dataclass(frozen=True)
class Search:
    """A search that has been checked, and of which nothing is written yet."""

    header: Header
    entry: Entry

    def session(self, folder: Path | None, code: str | None = None) -> Session:
        journal = Journal(folder / JOURNAL) if folder else None
        return Session(self.header, self.entry.budget, journal, code, self.entry.optimizer)

    def settle(self, session: Session, folder: Path, command: str) -> None:
        """Write the manifest, within ``session.exclusive``."""
        # Another process may have begun a different search here in the meantime.
        refuse_changes(folder, session.run.header, self.header)
        entry = self.entry
        if entry.budget is not None and entry.budget < session.history.spent:
            # Tables stop at the budget, and no finished trial may drop out of them.
            entry = entry.model_copy(update={"budget": session.history.spent})
        manifest = new_manifest("tune", command)
        manifest.runs = [entry]
        manifest.write(folder)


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


def add_earlier(
    session: Session, params: Mapping[str, Any], outcome: Outcome, fidelity: float | None
) -> None:
    """Written at once, and synced with the next trial: thousands of syncs would take seconds."""
    with ExitStack() as undo:
        if session.journal:
            undo.callback(setattr, session.journal, "durable", session.journal.durable)
            session.journal.durable = False
        session.add(params, outcome, fidelity)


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


def write_config(folder: Path, search: Search, **keys: Any) -> None:
    """In the form of a study, so that ``study=DIR/config.yaml`` stands for the whole command.

    What a call has no say in, as ``bolab ask`` has none in ``workers``, stays as it was saved.
    """
    header, entry, saved = search.header, search.entry, saved_config(folder)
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
    # The file's name outlasts a sitting without it, so that a later edit is still a correction.
    keys["history"] = keys.get("history") or saved.get("history")
    replace_file(folder / CONFIG, dump_yaml(saved | keys).encode())
