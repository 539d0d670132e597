"""The one loop. Comparisons and real tuning differ only in their workers."""

from collections import deque
from collections.abc import Callable

from bolab.core.clock import Clock
from bolab.core.protocols import Workers
from bolab.core.records import Outcome, Result, Score, Trial
from bolab.runtime.session import Session
from bolab.store.manifest import this_machine
from bolab.store.run import Ending, Machine, Scored

#: Scores a trial's setting off the clock; None where its observed value has to do.
Scoring = Callable[[Trial], Score | None]


def search(
    session: Session,
    workers: Workers,
    score: Scoring = lambda trial: None,
    on_event: Callable[[Trial | Result], None] = lambda event: None,
) -> Ending:
    """Run until the budget, the space or ``max_time`` is used up, inside ``session.exclusive``."""
    clock = Clock()
    clock.replay(session.history.events)
    interrupted = deque(session.history.pending.values())
    if session.run.machines[-1:] != [this_machine()]:
        session.record(Machine(this_machine()))

    def in_time() -> bool:
        return session.max_time is None or clock.now < session.max_time

    def next_trial() -> Trial | None:
        if interrupted:
            return interrupted.popleft()
        wanted = _room(session)
        trial = session.ask(wanted) if wanted and (in_time() or session.is_confirming) else None
        if trial:
            clock.advance(trial)
        return trial

    in_flight = 0
    while True:
        if best := session.history.best:
            _score_once(session, session.history.trials[best.trial], score)
        while in_flight < workers.slots and (trial := next_trial()):
            workers.submit(trial)
            in_flight += 1
            on_event(trial)
        if not in_flight:
            return _end(session, score, in_time())
        _await_result(session, workers)
        in_flight -= 1
        clock.advance(session.history.results[-1])
        on_event(session.history.results[-1])


def _room(session: Session) -> int:
    """How many trials to ask for at once. In rounds, none until the last round has ended."""
    history, batch = session.history, session.header.batch
    if batch == 1:
        return 1
    asking = not history.pending or isinstance(history.events[-1], Trial)
    return batch - len(history.pending) if asking else 0


def _await_result(session: Session, workers: Workers) -> None:
    """Answer reports until a trial ends, by itself or because it is stopped."""
    while True:
        trial, news = workers.collect()
        if isinstance(news, Outcome):
            return session.tell(trial.id, news)
        go_on = session.report(trial.id, news, ends_itself=True)
        workers.answer(trial, go_on)
        if trial.id not in session.history.pending:
            return None


def _score_once(session: Session, trial: Trial, score: Scoring) -> None:
    if trial.key not in session.run.scores and (found := score(trial)):
        session.record(Scored(trial.id, found))


def _end(session: Session, score: Scoring, in_time: bool) -> Ending:
    if recommended := session.recommended():
        _score_once(session, recommended, score)
    return session.end(in_time, recommended)
