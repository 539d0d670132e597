"""One search, opened in one way for ``bolab tune``, ``ask``, ``tell``, ``Tuner`` and integrations.

Hydra and pandas are imported only where a request needs them, so that ``bolab tell`` is quick.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bolab.config.task import is_by_hand, todays_task
from bolab.core import confirmation
from bolab.core.clock import Clock
from bolab.core.errors import InputError, StorageError, notify
from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.recipe import build
from bolab.core.records import Incumbent, Trial
from bolab.core.related import RelatedSearch
from bolab.objectives.manual import BY_HAND, ManualObjective
from bolab.runtime.session import Session
from bolab.store import ownership
from bolab.store.journal import Journal
from bolab.store.manifest import Entry
from bolab.store.migrations import with_former_space, withhold_former_secrets
from bolab.store.run import Header, Redefined, Task
from bolab.store.sharing import ForeignCodeError, refuse_foreign_code
from bolab.tune.changes import (
    has_same_code,
    is_score_open,
    refuse_another_problem,
    refuse_changes,
    rerun_leaders,
)
from bolab.tune.folder import (
    BEST,
    JOURNAL,
    StoredSearch,
    find_own_code,
    is_best_stale,
    no_search,
    saved_config,
    stored_search,
    write_best,
    write_settings,
)
from bolab.tune.request import Request

if TYPE_CHECKING:
    from bolab.data.history import Earlier

#: Of ``bolab tune``, where nothing else would end it.
DEFAULT_BUDGET = 15
#: Seconds to wait for the journal while other processes ask and tell.
WAIT = 120.0
CHANGED = "the results so far inform the model, and the best of them is run again, budget allowing"


class Search:
    """An open search. Its journal is held for one ``writing`` block at a time."""

    def __init__(self, request: Request, session: Session, entry: Entry) -> None:
        self.request, self.session, self.entry = request, session, entry
        self.folder, self.problem = request.folder, session.header.problem
        #: The objective, where it had to be built, and the folder's search as it was found.
        self.objective: Any = None
        self.stored: StoredSearch | None = None
        #: Today's task, where its files were looked at, and whether the folder was on another.
        self.task: Task | None = None
        self.code_changed = False
        #: Whether its files changed after the last trial of this command began.
        self.is_edited = False
        #: What the first ``writing`` block has to record.
        self.earlier: Earlier | None = None
        self.related: list[RelatedSearch] | None = None
        self._unsaved = bool(self.folder and request.command)
        self._claimed = self._is_writing = False
        self._lock = threading.RLock()
        #: Three caches, each with the history and the point in it that it was made for.
        self._clock = session.history, Clock(), 0
        self._best_written: tuple[History, int, bool, bool] | None = None
        self._estimated: tuple[tuple[History, int], Incumbent] | None = None
        self._best_is_behind = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "objective": None, "stored": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    @contextmanager
    def writing(self, wait: float = WAIT, importing: bool = False) -> Iterator[Session]:
        """Be the only writer, having read what others wrote. Afterwards best.yaml is up to date.

        With ``importing``, and before any trial, best.yaml holds the best value seen: the model's
        pick would cost a fit for each earlier result. A block within another is part of that one.
        """
        with self._lock:
            if self._is_writing:
                yield self.session
                return
            self.claim_folder()
            with self.session.exclusive(wait):
                self._save_request()
                self._is_writing = True
                try:
                    yield self.session
                finally:
                    self._is_writing = False
                self.update_best(by_model=not importing or bool(self.session.history.spent))

    def claim_folder(self) -> None:
        """Before the first file is written, so that bolab knows it for its own."""
        if self.folder and not self._claimed:
            ownership.claim(self.folder, _outputs(self.request, self.stored))
            if self._unsaved:
                withhold_former_secrets(self.folder, ownership.replace_file, WAIT)
        self._claimed = True

    @contextmanager
    def reading(self) -> Iterator[History]:
        """Up to date without the journal's lock, which ``bolab tune`` may hold for hours."""
        with self._lock:
            if journal := self.session.journal:
                self.session.run.catch_up(journal, journal.read())
            yield self.session.history

    def _save_request(self) -> None:
        """Once: record the request's task, earlier results, related searches and settings."""
        request, session, folder = self.request, self.session, self.folder
        source = request.history and str(request.history)
        if folder and self._unsaved:
            # Another process may have begun a different search here in the meantime.
            score_is_open = is_score_open(request, session.run, self.objective)
            refuse_changes(request, session.run, session.header, score_is_open)
            if (problem := self.problem.to_dict()) != session.run.header.problem.to_dict():
                session.record(Redefined(problem))
        if self.task:
            self.record_task(self.task)
        if self.earlier:
            from bolab.tune.merging import add_history, add_pending

            seen_before = bool(folder and saved_config(folder).get("history") == source)
            add_history(session, self.earlier, seen_before, self.task)
            # Only once, since a trial may have been withdrawn here, or run with another setting.
            if request.purpose == "ask" and not seen_before:
                add_pending(session, self.earlier, folder)
        if self.earlier or self.task:
            rerun_leaders(session)
        if self.related is not None:
            session.relate(self.related)
        if folder and self._unsaved:
            keys: dict[str, Any] = {"history": source} if source else {}
            if request.purpose == "run":
                keys |= {"max_time": request.max_time, "workers": request.workers}
            named = [recipe for recipe in (session.header.optimizer, request.objective) if recipe]
            write_settings(request, session, self.entry, keys, named)
        self.earlier, self.related, self._unsaved = None, None, False

    def record_task(self, task: Task) -> None:
        """From here on, only the results of this task can be the answer."""
        self.task = task
        if self.session.run.tasks[-1:] != [task]:
            self.session.record(task)

    def recommended(self, estimated: bool = False) -> Incumbent | None:
        """The answer. One that may be lucky gets the model's estimate once the search has ended.

        Before that it gets one only if ``estimated``, since each costs a fit.
        """
        history = self.session.history
        if self._estimated and self._estimated[0] == (history, len(history.results)):
            return self._estimated[1]
        answer = confirmation.answer_of(history, self.pick())
        is_due = estimated or self.session.run.ending
        if answer and is_due and confirmation.is_needed(history, answer):
            from bolab.insight.estimate import with_estimate  # it loads PyTorch

            answer = with_estimate(history, answer)
            self._estimated = (history, len(history.results)), answer
        return answer

    def pick(self) -> Trial | None:
        """The model's recommendation, where there is one. Only then does ``tell`` load a model."""
        session = self.session
        try:
            return session.recommended() if session.history.best else None
        except ForeignCodeError:  # the model is the user's own code, which tell does not run
            return None

    def update_best(self, by_model: bool = True) -> None:
        """The file is only derived, so a failure to write it waits for the next call."""
        history = self.session.history
        state = history, len(history.results), by_model, bool(self.session.run.ending)
        if not self.folder or self._best_written == state:
            return
        answer = self.recommended() if by_model else history.best
        try:
            write_best(self.folder, self.problem, answer)
            self._best_written, self._best_is_behind = state, False
        except OSError as error:  # as on Windows, while another process has it open
            if not self._best_is_behind:
                notify(f"{BEST} is out of date until it can be written ({error})")
            self._best_is_behind = True

    def elapsed(self) -> float:
        """Seconds on the search's clock: evaluations and overhead, but no time between commands."""
        history = self.session.history
        _, clock, read = self._clock if self._clock[0] is history else (history, Clock(), 0)
        clock.replay(history.events[read:])
        self._clock = history, clock, len(history.events)
        return clock.now


def open_search(request: Request) -> Search:
    """Check a request against the folder's search and the defaults, and make one search of them.

    Bad input is refused here. Nothing is recorded until the first ``Search.writing`` block.
    """
    folder = request.folder
    stored = stored_search(folder) if folder else None
    if stored:
        request = request.with_rules(stored.rules)
    trusted = request.trusted or request.purpose == "run"
    recipe = request.objective or (
        stored.objective if stored and request.purpose != "tell" else None
    )
    if folder and recipe:
        recipe = with_former_space(recipe, folder)
    if folder and trusted:
        find_own_code(folder)
    entry = _entry(request, stored)
    objective = _objective(request, recipe, entry.seed)
    problem = objective.problem if objective else _declared_problem(request, stored)
    if request.confirm is not None:
        confirmation.check_runs(request.confirm, problem)
    stops_early = problem.fidelity and not problem.other_goals
    entry.optimizer = entry.optimizer or ("gp_halving" if stops_early else "gp_ei")
    optimizer = _optimizer(request, entry.optimizer, stored)
    header = Header(problem, optimizer, entry.seed, recipe, request.workers)
    task = Task([request.code]) if request.code else None
    if folder and objective and not is_by_hand(recipe):
        task = todays_task(header, folder, stored.run if stored else None)
    same_code = has_same_code(stored.run, task) if stored and task else None
    if folder and stored:
        score_is_open = is_score_open(request, stored.run, objective)
        if request.objective and (own := stored.objective):
            problems = (stored.entry.objective, own), (entry.objective, request.objective)
            refuse_another_problem(request, *problems, bool(same_code), score_is_open)
        refuse_changes(request, stored.run, header, score_is_open)
    if folder and request.purpose != "tell":
        inputs = [*problem.sources, *filter(None, [request.history])]
        ownership.check(folder, _outputs(request, stored), inputs)
    journal = Journal(folder / JOURNAL) if folder else None
    session = Session(
        header, entry.budget, journal, None, entry.optimizer, request.max_time, repeatable=False
    )
    session.stop_at, session.patience = request.stop_at, request.patience
    if folder and stored and not (trusted or _names_optimizer(request)):
        advice = "name the optimiser again, as when the search began, or give bolab ask --trust"
        session.check_optimizer = partial(
            refuse_foreign_code, folder, optimizer, "optimizer", advice
        )
    if request.purpose != "tell":
        _ = session.optimizer  # refuses bad settings, and imports its model before others wait
    search = Search(request, session, entry)
    search.objective, search.stored = objective, stored
    search.task, search.code_changed = task, same_code is False
    if search.code_changed:
        notify(f"the code changed since the last trial, or an input did; {CHANGED}")
    target = getattr(objective, "target", (recipe or {}).get("target"))
    if request.history:
        search.earlier = _read_history(request.history, problem, target, folder)
    if request.related is not None:
        search.related = _read_related(request, problem, target, stored)
    return search


def open_to_tell(folder: Path) -> Search:
    """A folder's search, with its history so far. This builds no optimiser, and takes no lock."""
    search = open_search(Request(purpose="tell", folder=folder))
    assert search.stored
    search.session.run = search.stored.run
    return search


def mend_best(folder: Path) -> None:
    """Bring a search's best.yaml up to date, in case a command was killed before it could."""
    with suppress(InputError, StorageError):  # it holds a study, is in use or is read-only
        if not (folder / JOURNAL).exists():
            return
        search = open_to_tell(folder)
        # A look first, so that nothing is written in a folder that needs no mending.
        if is_best_stale(folder, search.problem, search.recommended()):
            with search.writing(wait=0):
                pass


def _outputs(request: Request, stored: StoredSearch | None) -> tuple[str, ...]:
    if request.purpose == "run":
        return *ownership.SEARCH, *ownership.TRIAL_OUTPUT, *ownership.REPORT
    # A new search should not begin where its report could never be written.
    return ownership.SEARCH if stored else (*ownership.SEARCH, *ownership.REPORT)


def _entry(request: Request, stored: StoredSearch | None) -> Entry:
    default = request.default_optimizer or ""
    new = Entry(journal=JOURNAL, objective="objective", optimizer=default, seed=0, budget=None)
    own = stored.entry if stored else new
    budget = own.budget if request.budget is None else float(request.budget)
    if request.purpose == "run" and not (budget or request.max_time or request.patience):
        notify(f"no budget= was given, so it is {DEFAULT_BUDGET}")
        budget = DEFAULT_BUDGET
    return Entry(
        journal=JOURNAL,
        objective=request.objective_name or own.objective,
        optimizer=request.optimizer_name or own.optimizer,
        seed=own.seed if request.seed is None else int(request.seed),
        budget=budget,
    )


def _objective(request: Request, recipe: dict[str, Any] | None, seed: int) -> Any:
    """Built only where it is needed, since a script may have moved. This runs no user's script."""
    if recipe is None:
        if request.purpose == "run":
            raise InputError("name what to tune, as in: bolab tune objective=./problem.yaml")
        return None
    # The journal knows all of a problem but a table's rows.
    is_asked = request.purpose == "ask" and request.problem is None
    needs_rows = is_asked and recipe.keys() & {"table", "benchmark"}
    if not (request.objective or request.purpose == "run" or needs_rows):
        return None
    if request.folder and not (request.objective or request.trusted or request.purpose == "run"):
        advice = "name the problem again with objective="
        refuse_foreign_code(request.folder, recipe, "objective", advice)
    objective = build(recipe, seed=seed, folder=None)
    for note in getattr(objective, "notes", []) if request.objective else []:
        notify(note)
    if request.purpose == "run" and isinstance(objective, ManualObjective):
        raise InputError(BY_HAND)
    return objective


def _declared_problem(request: Request, stored: StoredSearch | None) -> Problem:
    if stored is None:
        if request.problem is None:
            raise no_search(request.folder or Path())
        return request.problem
    own = stored.run.header.problem
    if request.problem is None:
        return own
    # A caller that names no metric, or does not mention the noise, means the folder's.
    metric = own.metric if request.problem.metric == "value" else request.problem.metric
    return replace(request.problem, metric=metric, noisy=request.problem.noisy or own.noisy)


def _names_optimizer(request: Request) -> bool:
    overridden = any(not text.startswith("--") for text in request.overrides)
    return bool(request.optimizer_name or overridden)


def _optimizer(request: Request, name: str, stored: StoredSearch | None) -> dict[str, Any]:
    own = stored.run.header.optimizer if stored else None
    if own and not _names_optimizer(request):
        return own
    from bolab.config.compose import keeps_its_settings, optimizer_recipe

    wanted = request.optimizer or optimizer_recipe(name, request.overrides)
    if not (own and stored and stored.entry.optimizer == name) or own == wanted:
        return wanted
    typed = [text.partition("=")[0] for text in request.overrides]
    return own if keeps_its_settings("optimizer", name, typed, own, wanted) else wanted


def _read_related(
    request: Request, problem: Problem, target: str | None, stored: StoredSearch | None
) -> list[RelatedSearch]:
    from bolab.data.related import RelatedReader, sources

    reader, known = RelatedReader(problem, target), stored.run.history.handed if stored else []
    searches = reader.read(sources(request.related), known, request.folder)
    for note in reader.notes if searches != known else ():
        notify(f"related: {note}")
    return searches


def _read_history(
    path: Path, problem: Problem, target: str | None, folder: Path | None
) -> "Earlier":
    from bolab.data.history import read_earlier

    if folder and path.resolve() == folder.resolve():
        raise InputError(f"history: {path} is this search's own folder; give another output=")
    earlier = read_earlier(path, problem, target)
    for note in earlier.notes:
        notify(f"history: {note}")
    return earlier
