"""Earlier results merged into a search, so that each experiment counts once."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from bolab.core.errors import notify
from bolab.core.history import History
from bolab.core.records import Outcome, Result
from bolab.data.history import Earlier
from bolab.store.journal import Journal
from bolab.store.run import Header


class Search(Protocol):
    """What this layer needs of a ``Session``."""

    header: Header
    journal: Journal | None

    @property
    def history(self) -> History: ...

    def tell(
        self, trial_id: int, outcome: Outcome, params: Mapping[str, Any] | None = None
    ) -> None: ...

    def add(
        self,
        params: Mapping[str, Any],
        outcome: Outcome,
        fidelity: float | None = None,
        advisory: bool = False,
    ) -> None: ...


def add_history(session: Search, earlier: Earlier, seen_before: bool) -> None:
    """Add the rows that the search lacks.

    If this file was ``seen_before``, as the search's last history, an edited value is a correction.
    """
    with _unsynced(session.journal):
        _merge(session, earlier, seen_before)


@contextmanager
def _unsynced(journal: Journal | None) -> Iterator[None]:
    """Written at once, and synced with the next trial: thousands of syncs would take seconds."""
    with ExitStack() as undo:
        if journal:
            undo.callback(setattr, journal, "durable", journal.durable)
            journal.durable = False
        yield


def _merge(session: Search, earlier: Earlier, seen_before: bool) -> None:
    problem = session.header.problem
    known = [result for result in session.history.results if result.trial.imported]
    unmatched = Counter((r.trial.key, r.trial.fidelity, r.outcome.value) for r in known)
    new = []
    for params, outcome, fidelity in earlier.rows:
        place = problem.space.key(problem.space.check(params)), fidelity or problem.full_fidelity
        if unmatched[*place, outcome.value] > 0:
            unmatched[*place, outcome.value] -= 1
        else:
            new.append((place, params, outcome))
    edited: dict[Any, Result] = {}
    if seen_before:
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
            session.add(params, outcome, place[1])
            added += 1
    notify(f"history: {added:,} added, {len(earlier.rows) - added:,} already in the search")
