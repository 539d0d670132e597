"""The stored format of a run: its events as journal records, and the run they add up to."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, TypeVar

from bolab.core.history import History
from bolab.core.names import with_paths
from bolab.core.problem import Problem
from bolab.core.records import (
    CONFIRM,
    ELSEWHERE,
    RUNOFF,
    Outcome,
    Prediction,
    Report,
    Result,
    Score,
    Trial,
)
from bolab.core.related import RelatedSearch
from bolab.core.space import Key
from bolab.store.journal import Journal, Record
from bolab.store.migrations import FORMAT, RELEASES, check_format, forward, forward_header
from bolab.store.sharing import storable

#: Sums of shares such as 1/27 may pass a budget by a rounding error.
COST_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Header:
    """The first record: all that an optimiser needs to take the run up again."""

    problem: Problem
    optimizer: dict[str, Any]
    seed: int
    objective: dict[str, Any] | None = None
    workers: int = 1
    #: Above 1, trials run in rounds of so many, and each round waits for the one before.
    batch: int = 1


@dataclass(frozen=True)
class Ending:
    """Why a run stopped. Any later trial opens it again."""

    reason: Literal["budget", "exhausted", "max_time", "stop_at", "patience"]
    budget: float | None
    #: The trial whose setting the optimiser's model believes best, on a noisy objective.
    recommended: int | None = None


@dataclass(frozen=True)
class Scored:
    trial: int
    score: Score


@dataclass(frozen=True)
class Machine:
    """The hardware that timed the records after this one."""

    description: str


@dataclass(frozen=True)
class Enqueued:
    """A setting that is tried at full fidelity before the optimiser is asked again."""

    params: dict[str, Any]
    origin: str


@dataclass(frozen=True)
class Withdrawn:
    """A pending trial will never run. It leaves the history, and gives its cost back."""

    trial: int


@dataclass(frozen=True)
class Retried:
    """A trial failed by chance. Its result leaves the history, so it is pending again."""

    trial: int


@dataclass(frozen=True)
class Redefined:
    """The problem from here on, as when a search's first trial showed that it needs a metric."""

    problem: dict[str, Any]


@dataclass(frozen=True)
class Task:
    """The task from here on. A result whose code is none of these is another task's."""

    #: New results get the first.
    codes: list[str]


@dataclass(frozen=True)
class Repriced:
    """The search has learnt ``History.startup``. Earlier trials are charged by it too."""

    startup: float


@dataclass(frozen=True)
class Related:
    """The searches on other tasks from here on, each as the fields of a ``RelatedSearch``."""

    searches: list[dict[str, Any]]


@dataclass(frozen=True)
class Upgraded:
    """A run that an older release began goes on under the one that writes ``format``."""

    format: int
    #: The first trial that it chose.
    trial: int


Change = Repriced | Redefined | Related | Task | Enqueued | Withdrawn | Retried
Event = Change | Trial | Report | Result | Scored | Ending | Machine | Upgraded
Stored = TypeVar("Stored")

#: The events whose record is their fields, by the name that they are stored under.
_PLAIN_EVENTS: dict[str, type[Any]] = {
    "report": Report,
    "end": Ending,
    "machine": Machine,
    "upgrade": Upgraded,
    "problem": Redefined,
    "task": Task,
    "related": Related,
    "startup": Repriced,
    "enqueue": Enqueued,
    "withdraw": Withdrawn,
    "retry": Retried,
}
_EVENT_NAMES = {kind: name for name, kind in _PLAIN_EVENTS.items()}


@dataclass
class Run:
    """What a journal's records add up to. ``apply`` takes each event, read or new."""

    header: Header
    history: History
    scores: dict[Key, Score] = field(default_factory=dict)
    machines: list[str] = field(default_factory=list)
    ending: Ending | None = None
    queue: deque[Enqueued] = field(default_factory=deque)
    #: In order, so the last is today's.
    tasks: list[Task] = field(default_factory=list)
    #: Each start-up that it has learnt, in order.
    startups: list[float] = field(default_factory=list)
    #: The format that the journal began in.
    version: int = FORMAT
    upgrades: list[Upgraded] = field(default_factory=list)
    #: By trial, what its source gave for a result that has since been corrected by hand.
    as_read: dict[int, Result] = field(default_factory=dict)
    _corrections: dict[int, Result] = field(default_factory=dict)
    _gathering: bool = False
    #: The task that each trial was asked for under, for a result that is told by hand.
    _asked_under: dict[int, Task] = field(default_factory=dict)

    def apply(self, event: Event) -> None:
        if isinstance(event, Trial):
            self.history.add(event)
            self.ending = None
            if self.tasks:
                self._asked_under[event.id] = self.tasks[-1]
            if self.queue and self.queue[0].origin == event.origin:
                self.queue.popleft()
        elif isinstance(event, Enqueued):
            self.queue.append(event)
            if event.origin in (RUNOFF, CONFIRM):  # these need no budget, so they go first
                order = {RUNOFF: 0, CONFIRM: 1}
                self.queue = deque(sorted(self.queue, key=lambda each: order.get(each.origin, 2)))
        elif isinstance(event, Withdrawn | Retried):
            self._take_back(event)
        elif isinstance(event, Report):
            self.history.add(event)
        elif isinstance(event, Result):
            self._tell(event)
        elif isinstance(event, Scored):
            self._apply_corrections()  # its trial may have another setting by now
            self.scores[self.history.trials[event.trial].key] = event.score
        elif isinstance(event, Redefined):
            self.header = replace(self.header, problem=Problem.from_dict(event.problem))
            if self.history.problem.to_dict() != event.problem:
                self.history.problem = self.header.problem
                self._rebuild(self.history.log)
        elif isinstance(event, Task):
            self._change_task(event)
        elif isinstance(event, Repriced):
            self._apply_corrections()
            self.startups.append(event.startup)
            self._rebuild(self.history.log)
        elif isinstance(event, Related):
            self._relate(event)
        elif isinstance(event, Machine):
            self.machines.append(event.description)
        elif isinstance(event, Upgraded):
            self.upgrades.append(event)
        elif not self.history.pending:  # otherwise a result was lost, and its trial is to run again
            self.ending = event

    def format_at(self, trial: int) -> int:
        """The format of the release that chose a trial."""
        return max([self.version, *(u.format for u in self.upgrades if u.trial <= trial)])

    @property
    def releases(self) -> list[str]:
        """The releases of bolab that chose its trials, the oldest first."""
        own = (trial.id for trial in self.history.trials.values() if not trial.imported)
        formats = set(map(self.format_at, own)) if self.upgrades else set()
        return [RELEASES[version] for version in sorted(formats or [self.version])]

    def _relate(self, event: Related) -> None:
        """The searches go into a new history, so that the optimiser is built again."""
        self._apply_corrections()
        self._rebuild(self.history.log)
        from_json = self.history.problem.space.from_json
        self.history.handed = [
            _from_keys(RelatedSearch, keys | {"settings": list(map(from_json, keys["settings"]))})
            for keys in event.searches
        ]

    def _change_task(self, task: Task) -> None:
        self._apply_corrections()
        results = self.history.results
        # A result from before any version was recorded goes with the first.
        first = next((r.code for r in results if r.code and not r.trial.imported), task.codes[0])
        self.tasks.append(task)
        if any(not r.code or self._is_other(r.code) != r.trial.other_task for r in results):
            before = [result.trial.other_task for result in results]
            self._rebuild(
                replace(event, code=event.code or first) if isinstance(event, Result) else event
                for event in self.history.log
            )
            if before != [result.trial.other_task for result in self.history.results]:
                self.scores, self.ending = {}, None

    def _is_other(self, code: str | None) -> bool:
        if code and self.tasks:
            return code not in self.tasks[-1].codes
        return bool(code and code.startswith(ELSEWHERE))

    def _with_task(self, result: Result) -> Result:
        """With the version that measured it, which a correction does not change."""
        trial, code = result.trial, result.code
        if first := self.history.told.get(trial.id):
            code = first.code
        elif self.tasks and not code:
            code = self._asked_under.get(trial.id, self.tasks[-1]).codes[0]
        trial = _marked(trial, self._is_other(code))
        is_same = trial is result.trial and code == result.code
        return result if is_same else replace(result, trial=trial, code=code)

    def _tell(self, result: Result) -> None:
        result = self._with_task(result)
        trial = result.trial
        if trial.id not in self.history.trials:  # an earlier result, or its ask was lost
            self.history.add(trial)
        if trial.id in self.history.pending:
            self.history.add(result)
            return
        old = self._corrections.get(trial.id) or self.history.told[trial.id]
        if result.outcome.source:
            self.as_read.pop(trial.id, None)
        elif source := old.outcome.source:
            self.as_read.setdefault(trial.id, old)
            result = replace(result, outcome=replace(result.outcome, source=source))
        with self.correcting():
            self._corrections[trial.id] = result

    @contextmanager
    def correcting(self) -> Iterator[None]:
        """Corrections take effect when the outermost of these ends, so many cost as much as one."""
        outer, self._gathering = self._gathering, True
        try:
            yield
        finally:
            self._gathering = outer
            if not outer:
                self._apply_corrections()

    def _apply_corrections(self) -> None:
        """Each takes the place of its trial's first result, in a new history."""
        if corrections := self._corrections:
            self._corrections = {}
            self._rebuild(
                corrections.get(event.trial.id, event) if isinstance(event, Result) else event
                for event in self.history.log
            )

    def _take_back(self, event: Withdrawn | Retried) -> None:
        self._apply_corrections()
        self._asked_under.pop(event.trial, None)
        kind = Trial if isinstance(event, Withdrawn) else Result
        self._rebuild(
            earlier
            for earlier in self.history.log
            if not (isinstance(earlier, kind | Report) and _trial_id(earlier) == event.trial)
        )
        self.ending = None

    def _rebuild(self, events: Iterable[Trial | Report | Result]) -> None:
        """Replace the history by a new one, with each trial priced and marked as it is today."""
        before, log = self.history.startup, list(events)
        history = History(self.history.problem, self.startups[-1] if self.startups else None)
        others = {e.trial.id for e in log if isinstance(e, Result) and self._is_other(e.code)}
        for event in log:
            if not isinstance(event, Report):
                old = event.trial if isinstance(event, Result) else event
                new = _marked(_repriced(old, before, history.startup), old.id in others)
                if new is not old:
                    event = replace(event, trial=new) if isinstance(event, Result) else new
            history.add(event)
        history.handed = self.history.handed
        history.next_id = self.history.next_id  # the id of a withdrawn trial is not used again
        self.history = history

    def cut(self, budget: float) -> None:
        """Forget what was spent beyond ``budget``, for a study that asks for less."""
        trials = self.history.trials
        spent = accumulate(trial.cost for trial in trials.values())
        kept = {
            id_
            for id_, total in zip(trials, spent, strict=True)
            if total <= budget + COST_TOLERANCE
        }
        if len(kept) < len(trials):
            # With several workers, a trial within the budget may end after one beyond it began.
            self._rebuild(event for event in self.history.log if _trial_id(event) in kept)
            self.history.next_id = max(kept, default=-1) + 1
            self.ending = None if self.history.pending else Ending("budget", budget)

    def catch_up(self, journal: Journal, records: Iterable[Record]) -> None:
        with self.correcting():
            for record in records:
                try:
                    self.apply(self._event(record))
                except (KeyError, TypeError, ValueError, AttributeError) as error:
                    cause = f"the record does not follow from those before it ({error!r})"
                    raise journal.damaged(cause) from None

    def _event(self, record: Record) -> Event:
        record = forward(record, self.version, self.history.problem.space)
        kind = record["event"]
        if kind == "ask":
            if record["id"] in self.history.trials:
                raise ValueError("a trial is asked for twice")
            return self._trial(record)
        if kind == "tell":
            trial = self._told_trial(record["trial"])
            outcome = _from_keys(Outcome, record["outcome"])
            return _from_keys(Result, record | {"trial": trial, "outcome": outcome})
        if kind == "score":
            return Scored(record["trial"], _from_keys(Score, record["score"]))
        event: Event = _from_keys(_PLAIN_EVENTS[kind], record)
        return event

    def _told_trial(self, keys: Record) -> Trial:
        """With the optimiser's notes, which only the record of the ask holds."""
        asked = self.history.trials.get(keys["id"])
        if asked is None:
            return self._trial(keys)
        # Nearly every trial ran as asked, and is not built again. Types tell 1 from 1.0 and True.
        types = list(map(type, keys["params"].values()))
        if keys == _essentials(asked) and types == list(map(type, asked.params.values())):
            return asked
        notes = ("overhead", "overhead_cpu", "state", "prediction")
        return replace(self._trial(keys), **{key: getattr(asked, key) for key in notes})

    def _trial(self, keys: Record) -> Trial:
        if "prediction" in keys:
            keys["prediction"] = _from_keys(Prediction, keys["prediction"])
        space = self.history.problem.space
        params = space.from_json(keys["params"])
        return _from_keys(Trial, keys | {"params": params, "key": space.key(params)})


def _marked(trial: Trial, other_task: bool) -> Trial:
    return trial if trial.other_task == other_task else replace(trial, other_task=other_task)


def _repriced(trial: Trial, old: float, new: float) -> Trial:
    """With its cost under the start-up share ``new``, in place of ``old``."""
    if old == new or trial.imported:
        return trial
    return replace(trial, cost=1 - (1 - trial.cost) * (1 - new) / (1 - old))


def _trial_id(event: Trial | Report | Result) -> int:
    if isinstance(event, Report):
        return event.trial
    return event.id if isinstance(event, Trial) else event.trial.id


def _from_keys(kind: type[Stored], keys: Record) -> Stored:
    """Keys that this release does not know are passed over, so a later one may add some."""
    known = kind.__dataclass_fields__  # type: ignore[attr-defined]
    return kind(**{name: value for name, value in keys.items() if name in known})


def to_record(event: Header | Event) -> Record:
    if isinstance(event, Trial):
        record = {"event": "ask", **_essentials(event), "overhead": event.overhead}
        if event.overhead_cpu is not None:
            record["overhead_cpu"] = event.overhead_cpu
        record |= _if_set(event, "state")
        if event.prediction:
            record["prediction"] = asdict(event.prediction)
        return record
    if isinstance(event, Result):
        outcome = {name: getattr(event.outcome, name) for name in Outcome.__slots__}
        # The setting is written again, so that one damaged line never costs a finished result.
        record = {"event": "tell", "trial": _essentials(event.trial), "outcome": outcome}
        return record | _if_set(event, "code", "overhead", "overhead_cpu")
    if isinstance(event, Header):
        recipes = {"optimizer": storable(event.optimizer), "objective": storable(event.objective)}
        problem = event.problem.to_dict()
        return {"event": "run", "format": FORMAT, **vars(event), "problem": problem, **recipes}
    if isinstance(event, Report):
        record = {"event": "report", "trial": event.trial, "step": event.step, "value": event.value}
        return record | _if_set(event, "metrics", "seconds", "declared")
    if isinstance(event, Scored):
        return {"event": "score", **asdict(event)}
    return {"event": _EVENT_NAMES[type(event)], **vars(event)}


def _if_set(event: object, *names: str) -> Record:
    return {name: value for name in names if (value := getattr(event, name))}


def _essentials(trial: Trial) -> Record:
    return {
        "id": trial.id,
        "params": trial.params,
        "fidelity": trial.fidelity,
        "origin": trial.origin,
        "cost": trial.cost,
        "start": trial.start,
        "repeat": trial.repeat,
    } | _if_set(trial, "imported", "outside")


def load(journal: Journal, problem: Problem | None = None) -> Run | None:
    """The run in an unread journal, or None if it is empty.

    ``problem`` is the live one, which may know more than is stored, such as a table's rows.
    """
    records = journal.read()
    if (first := next(records, None)) is None:
        return None
    if first.get("event") != "run":
        raise journal.damaged("the journal does not start with a run")
    version = check_format(first.get("format"), journal.path)
    try:
        first = forward_header(first, version)
        first |= {key: with_paths(first.get(key)) for key in ("optimizer", "objective")}
        header = _from_keys(Header, first | {"problem": Problem.from_dict(first["problem"])})
    except (KeyError, TypeError, ValueError) as error:
        raise journal.damaged(f"the run cannot be understood ({error!r})") from None
    run = Run(header, History(problem or header.problem), version=version)
    run.catch_up(journal, records)
    return run


def read_run(path: Path, problem: Problem | None = None) -> Run | None:
    """The run at ``path`` as it stands, even while another process is writing it."""
    return load(Journal(path), problem)


def read_asks(path: Path, header: Header) -> Iterator[tuple[History, Trial]]:
    """Each trial of a run that opens, with the history that its optimiser had when it chose it.

    The history grows in place, and is a new one after a corrected value.
    """
    records = Journal(path).read()
    run = Run(header, History(header.problem), version=next(records)["format"])
    with run.correcting():
        for record in records:
            if isinstance(event := run._event(record), Trial):
                run._apply_corrections()
                yield run.history, event
            run.apply(event)
