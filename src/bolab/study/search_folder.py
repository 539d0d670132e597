"""The folder of one search, which ``bolab tune``, ``ask``, ``tell`` and ``Tuner`` share."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError
from bolab.core.records import Outcome
from bolab.runtime.session import Session
from bolab.store.journal import Journal
from bolab.store.manifest import NAME, Entry, Manifest
from bolab.store.run import Header, Run, read_run
from bolab.study.best import BEST
from bolab.study.provenance import new_manifest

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
    from bolab.analysis.results import TABLES  # pandas would slow every bolab tell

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
        return Session(self.header, self.entry.budget, journal, code)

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
