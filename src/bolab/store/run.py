"""The stored format of a run: its events as journal records, and the run they add up to."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, Literal

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Prediction, Result, Score, Trial
from bolab.core.space import Key
from bolab.store.journal import Journal, Record

FORMAT = 1

#: Sums of shares such as 1/27 may pass a budget by a rounding error.
COST_TOLERANCE = 1e-9


def check_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise InputError(
            f"{path} is in format {version}, and this bolab reads format {FORMAT}; upgrade bolab"
        )


@dataclass(frozen=True)
class Header:
    """The first record: all that an optimiser needs to take the run up again."""

    problem: Problem
    optimizer: dict[str, Any]
    seed: int
    objective: dict[str, Any] | None = None
    workers: int = 1


@dataclass(frozen=True)
class Ending:
    """Why a run stopped. Any later trial opens it again."""

    reason: Literal["budget", "exhausted", "max_time"]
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


Event = Trial | Result | Scored | Ending | Machine


@dataclass
class Run:
    header: Header
    history: History
    scores: dict[Key, Score] = field(default_factory=dict)
    machines: list[str] = field(default_factory=list)
    ending: Ending | None = None

    def apply(self, event: Event) -> None:
        if isinstance(event, Trial):
            self.history.add(event)
            self.ending = None
        elif isinstance(event, Result):
            self._tell(event)
        elif isinstance(event, Scored):
            self.scores[self.history.trials[event.trial].key] = event.score
        elif isinstance(event, Machine):
            self.machines.append(event.description)
        elif not self.history.pending:  # otherwise a result was lost, and its trial is to run again
            self.ending = event

    def _tell(self, result: Result) -> None:
        trial = result.trial
        if trial.id not in self.history.trials:  # an earlier result, or its ask was lost
            self.history.add(trial)
        if trial.id in self.history.pending:
            self.history.add(result)
        else:  # a correction takes the place of the first value, in a new history
            self._rebuild(
                result if isinstance(event, Result) and event.trial.id == trial.id else event
                for event in self.history.events
            )

    def _rebuild(self, events: Iterable[Trial | Result]) -> None:
        history = History(self.history.problem)
        for event in events:
            history.add(event)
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
            self._rebuild(
                event
                for event in self.history.events
                if (event if isinstance(event, Trial) else event.trial).id in kept
            )
            self.ending = None if self.history.pending else Ending("budget", budget)

    def catch_up(self, journal: Journal, records: Iterable[Record]) -> None:
        for record in records:
            try:
                self.apply(self._event(record))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = f"the record does not follow from those before it ({error!r})"
                raise journal.damaged(cause) from None

    def _event(self, record: Record) -> Event:
        kind = record.pop("event")
        if kind == "ask":
            if record["id"] in self.history.trials:
                raise ValueError("a trial is asked for twice")
            return self._trial(record)
        if kind == "tell":
            trial = self.history.trials.get(record["trial"]["id"]) or self._trial(record["trial"])
            return Result(trial, Outcome(**record["outcome"]), record.get("code"))
        if kind == "score":
            return Scored(record["trial"], Score(**record["score"]))
        kinds: dict[str, type[Ending | Machine]] = {"end": Ending, "machine": Machine}
        return kinds[kind](**record)

    def _trial(self, fields: Record) -> Trial:
        if "prediction" in fields:
            fields["prediction"] = Prediction(**fields["prediction"])
        return Trial(key=self.history.problem.space.key(fields["params"]), **fields)


def to_record(event: Header | Event) -> Record:
    if isinstance(event, Trial):
        record = {"event": "ask", **_essentials(event), "overhead": event.overhead}
        if event.state:
            record["state"] = event.state
        if event.prediction:
            record["prediction"] = asdict(event.prediction)
        return record
    if isinstance(event, Result):
        outcome = {name: getattr(event.outcome, name) for name in Outcome.__slots__}
        # The setting is written again, so that one damaged line never costs a finished result.
        record = {"event": "tell", "trial": _essentials(event.trial), "outcome": outcome}
        return record | {"code": event.code} if event.code else record
    if isinstance(event, Header):
        return {"event": "run", "format": FORMAT, **vars(event), "problem": event.problem.to_dict()}
    kinds = {Scored: "score", Ending: "end", Machine: "machine"}
    return {"event": kinds[type(event)], **asdict(event)}


def _essentials(trial: Trial) -> Record:
    return {
        "id": trial.id,
        "params": trial.params,
        "fidelity": trial.fidelity,
        "origin": trial.origin,
        "cost": trial.cost,
        "start": trial.start,
        "repeat": trial.repeat,
    }


def load(journal: Journal, problem: Problem | None = None) -> Run | None:
    """The run in an unread journal, or None if it is empty.

    ``problem`` is the live one, which may know more than is stored, such as a table's rows.
    """
    records = journal.read()
    if (first := next(records, None)) is None:
        return None
    if first.pop("event", None) != "run":
        raise journal.damaged("the journal does not start with a run")
    check_format(first.pop("format", None), journal.path)
    try:
        header = Header(Problem.from_dict(first.pop("problem")), **first)
    except (KeyError, TypeError, ValueError) as error:
        raise journal.damaged(f"the run cannot be understood ({error!r})") from None
    run = Run(header, History(problem or header.problem))
    run.catch_up(journal, records)
    return run


def read_run(path: Path) -> Run | None:
    """The run at ``path`` as it stands, even while another process is writing it."""
    return load(Journal(path))


def read_asks(path: Path, header: Header) -> Iterator[tuple[History, Trial]]:
    """Each trial of a run that opens, with the history that its optimiser had when it chose it.

    The history grows in place, and is a new one after a corrected value.
    """
    run = Run(header, History(header.problem))
    for record in islice(Journal(path).read(), 1, None):
        if isinstance(event := run._event(record), Trial):
            yield run.history, event
        run.apply(event)
