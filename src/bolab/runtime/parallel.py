"""Real workers: each slot evaluates by itself, and takes its next trial as soon as it is free."""

import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar

from bolab.core.errors import UnclearScoreError, notify
from bolab.core.protocols import Reporter
from bolab.core.records import Outcome, Progress, Trial
from bolab.runtime.system import stop_signals

#: A batch system signals every process of a job, in no set order. A trial that it ended waits this
#: many seconds for bolab's own signal, and is then run again later instead of counted as failed.
_SIGNAL_RACE = 0.5

_News = Progress | Outcome | UnclearScoreError
Message = TypeVar("Message")


def _next(queue: SimpleQueue[Message]) -> Message:
    """On Windows, a wait without a time limit would not notice Ctrl-C."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)


def relay(
    running: Generator[Progress | Outcome, bool | None, None], ask: Callable[[Progress], bool]
) -> Progress | Outcome:
    """Have each report of a trial answered. Gives its outcome, or the report that ended it."""
    with closing(running):
        news = next(running)
        while isinstance(news, Progress) and not news.is_ended_by(go_on := ask(news)):
            news = running.send(go_on)
        return news


class Slot(Reporter, AbstractContextManager[object], Protocol):
    """Runs one trial at a time, from when it is entered until it is left."""

    def interrupt(self) -> None:
        """From any thread: end the trial in flight."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


class ParallelWorkers:
    """A thread waits on each slot. Use it within ``running``."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = len(slots)
        self._slots = slots
        self._inboxes: list[SimpleQueue[Trial | None]] = [SimpleQueue() for _ in slots]
        self._free = list(range(self.slots))
        self._ready: SimpleQueue[BaseException | None] = SimpleQueue()
        self._done: SimpleQueue[tuple[int, Trial, _News] | BaseException] = SimpleQueue()
        self._answers: list[SimpleQueue[bool]] = [SimpleQueue() for _ in slots]
        #: The slot whose news ``collect`` gave last.
        self._asking = 0
        self._asked: Progress | None = None
        self._unclear: UnclearScoreError | None = None
        self._stopping = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start every slot, so that an objective that cannot be imported costs no trial."""
        threads = [
            threading.Thread(target=self._serve, args=(index,), daemon=True)
            for index in range(self.slots)
        ]
        with self._signals():
            for thread in threads:
                thread.start()
            try:
                for _ in threads:
                    if error := _next(self._ready):
                        raise error
                yield
            except BaseException:
                for slot in self._slots:
                    slot.interrupt()
                raise
            finally:
                for inbox, answers in zip(self._inboxes, self._answers, strict=True):
                    inbox.put(None)
                    answers.put(False)
                for thread in threads:
                    thread.join()

    @contextmanager
    def _signals(self) -> Iterator[None]:
        """A signal queues up behind the finished trials, so those are recorded first."""

        def stop(number: int, _: object) -> None:
            self._stopping = True
            self._ready.put(Interrupted(number))
            self._done.put(Interrupted(number))

        in_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, stop) for number in stop_signals() if in_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _serve(self, index: int) -> None:
        slot = self._slots[index]
        try:
            with slot:
                self._ready.put(None)
                while trial := self._inboxes[index].get():
                    self._run(index, trial)
        except BaseException as error:
            self._ready.put(error)
            self._done.put(error)

    def _run(self, index: int, trial: Trial) -> None:
        def ask(progress: Progress) -> bool:
            self._done.put((index, trial, progress))
            return self._answers[index].get()

        try:
            if isinstance(news := relay(self._slots[index].stream_reports(trial), ask), Outcome):
                if "SIGTERM" in (news.error or ""):
                    time.sleep(_SIGNAL_RACE)
                self._done.put((index, trial, news))
        except UnclearScoreError as error:
            self._done.put((index, trial, error))

    def submit(self, trial: Trial) -> None:
        if not self._stopping:
            self._inboxes[self._free.pop(0)].put(trial)

    def collect(self) -> tuple[Trial, Progress | Outcome]:
        """After an unclear score no trial starts, and those in flight end before it is raised."""
        while not (self._unclear and len(self._free) == self.slots):
            done = _next(self._done)
            if isinstance(done, BaseException):
                raise done
            self._asking, trial, news = done
            if isinstance(news, Progress):
                self._asked = news
            else:
                self._free.append(self._asking)
            if not isinstance(news, UnclearScoreError):
                return trial, news
            if not self._unclear and len(self._free) < self.slots:
                notify(f"{news} First, the trials in flight are left to end.")
            self._stopping, self._unclear = True, self._unclear or news
        raise self._unclear

    def answer(self, trial: Trial, go_on: bool) -> None:
        self._answers[self._asking].put(go_on)
        if self._asked and self._asked.is_ended_by(go_on):
            self._free.append(self._asking)
