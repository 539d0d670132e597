"""Real workers: each slot evaluates by itself, and takes its next trial as soon as it is free."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Protocol

from bolab.core.records import Outcome, Trial

#: A batch system signals every process of a job, in no set order. A trial that it ended waits this
#: many seconds for bolab's own signal, and is then run again later instead of counted as failed.
_SIGNAL_RACE = 0.5


class Slot(Protocol):
    def __enter__(self) -> object: ...

    def __exit__(self, kind: type[BaseException] | None, /, *details: object) -> None: ...

    def evaluate(self, trial: Trial) -> Outcome: ...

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
        self._done: SimpleQueue[tuple[int, Trial, Outcome] | BaseException] = SimpleQueue()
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
                    if error := self._ready.get():
                        raise error
                yield
            except BaseException:
                for slot in self._slots:
                    slot.interrupt()
                raise
            finally:
                for inbox in self._inboxes:
                    inbox.put(None)
                for thread in threads:
                    thread.join()

    @contextmanager
    def _signals(self) -> Iterator[None]:
        """A signal queues up behind the finished trials, so those are recorded first."""

        def stop(number: int, _: object) -> None:
            self._stopping = True
            self._ready.put(Interrupted(number))
            self._done.put(Interrupted(number))

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as nohup leaves it
            numbers.append(signal.SIGHUP)
        in_main = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, stop) for number in numbers if in_main}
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
                    outcome = slot.evaluate(trial)
                    if "SIGTERM" in (outcome.error or ""):
                        time.sleep(_SIGNAL_RACE)
                    self._done.put((index, trial, outcome))
        except BaseException as error:
            self._ready.put(error)
            self._done.put(error)

    def submit(self, trial: Trial) -> None:
        if not self._stopping:
            self._inboxes[self._free.pop(0)].put(trial)

    def collect(self) -> tuple[Trial, Outcome]:
        done = self._done.get()
        if isinstance(done, BaseException):
            raise done
        index, trial, outcome = done
        self._free.append(index)
        return trial, outcome

    def answer(self, trial: Trial, go_on: bool) -> None:
        raise NotImplementedError("a slot delivers no reports")
