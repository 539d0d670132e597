"""Ask and tell for trials that run elsewhere, at any time and from any process."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bolab.core.history import History
from bolab.core.records import Outcome, Trial
from bolab.runtime.session import Session
from bolab.store.run import Ending
from bolab.tune.folder import WAIT, write_best


class ByHand:
    """Holds the journal for one call at a time, and times each trial from its ask to its tell."""

    def __init__(self, session: Session, folder: Path | None) -> None:
        self.session, self._folder = session, folder
        self._lock = threading.RLock()
        self._asked: dict[int, float] = {}

    @contextmanager
    def writing(self) -> Iterator[Session]:
        with self._lock, self.session.exclusive(WAIT):
            before = self.session.history.best
            yield self.session
            if self._folder and self.session.history.best != before:
                write_best(self._folder, self.session.history)

    @contextmanager
    def reading(self) -> Iterator[History]:
        """Up to date without the journal's lock, which ``bolab tune`` may hold for hours."""
        with self._lock:
            if journal := self.session.journal:
                self.session.run.catch_up(journal, journal.read())
            yield self.session.history

    def ask(self) -> Trial | None:
        with self.writing() as session:
            trial = session.ask()
            if trial is None:
                _end(session)
            elif self._folder:
                self._stamp(self._folder, trial.id).parent.mkdir(exist_ok=True)
                self._stamp(self._folder, trial.id).write_text(repr(time.time()))
            else:
                self._asked[trial.id] = time.time()
            return trial

    def tell(self, trial_id: int, outcome: Outcome) -> Outcome | None:
        """Returns the outcome that this one corrects, if any."""
        now = time.time()
        with self.writing() as session:
            history, earlier = session.history, None
            if trial_id in history.pending:
                seconds = max(now - self._asked_at(trial_id, now), 0.0)
            else:
                earlier = next((r.outcome for r in history.results if r.trial.id == trial_id), None)
                seconds = (earlier.seconds or 0.0) if earlier else 0.0
            session.tell(trial_id, replace(outcome, seconds=seconds))
            if session.budget is not None and history.spent >= session.budget:
                session.out_of_budget = True
                _end(session)
            return earlier

    def _asked_at(self, trial_id: int, unknown: float) -> float:
        if self._folder:
            stamp = self._stamp(self._folder, trial_id)
            with suppress(FileNotFoundError, ValueError):
                self._asked[trial_id] = float(stamp.read_text())
                stamp.unlink()
        return self._asked.pop(trial_id, unknown)

    @staticmethod
    def _stamp(folder: Path, trial_id: int) -> Path:
        """Holds the time of an ask, for whichever process is told the value."""
        return folder / "asked" / str(trial_id)


def _end(session: Session) -> None:
    ending = Ending("budget" if session.out_of_budget else "exhausted", session.budget)
    if not session.history.pending and ending != session.run.ending:
        session.record(ending)
