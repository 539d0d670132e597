"""Ask and tell, for trials that the caller runs: at any time, and from any thread or process."""

import html
import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from bolab.core.clock import parse_duration
from bolab.core.confirmation import USUAL_RUNS, check_runs
from bolab.core.errors import InputError, whole_number
from bolab.core.limits import WORKERS, check_limit
from bolab.core.problem import declared_problem
from bolab.core.records import Incumbent, Outcome, Prediction, Progress, Trial, as_number
from bolab.store.ownership import replace_file
from bolab.tune.request import Request
from bolab.tune.search import Search, open_search
from bolab.tune.status import overview

if TYPE_CHECKING:
    import pandas as pd

    from bolab.insight.advice import Advice

Record = TypeVar("Record", Trial, Incumbent)


class Tuner:
    """One search, whose trials the caller runs.

    Args:
        space: The parameters, as in a problem file.
        direction: ``"minimize"`` (the default) or ``"maximize"``.
        seed: By default 0.
        goals: In place of ``direction``, a direction for each of up to four metrics.
        constraints: On parameters or on metrics, as in ``["size_mb <= 50"]``.
        optimizer: A name from ``bolab list``; by default ``gp_ei``, or ``gp_halving`` where
            trials report as they go.
        overrides: The optimiser's settings, as in ``["optimizer/kernel=rbf"]``.
        fidelity: As in a problem file.
        budget: The cost to spend, in full evaluations; by default there is no limit.
        max_time: Seconds, or a text such as ``"10h"``, after which no trial starts. The GP
            then also learns how long settings take, and aims at the best result by that time.
        stop_at: No trial starts once the best value is at least this good.
        patience: No trial starts after this many full evaluations without a better result.
        history: A table or a bolab folder of earlier results, which cost none of the budget.
        related: Searches on other tasks to learn from: bolab folders, and files or data frames
            with the parameters and ``value``. A ``task`` column makes several searches of one
            table. Give another metric as ``(table, "accuracy", "maximize")``.
        directory: Journals every call there, safely beside other threads, other processes,
            ``bolab ask`` and ``bolab tell``. A search that it holds already goes on, with its
            own seed, optimiser and budget as the defaults.
        noisy: Whether repeats of a setting give different values.
        take: ``"best"`` scores a trial that reports by its best step, and not by its last.

    Example:
        >>> tuner = Tuner({"x": {"type": "float", "low": -5, "high": 5}}, budget=12)
        >>> while trial := tuner.ask():
        ...     tuner.tell(trial, (trial.params["x"] - 1) ** 2)
        >>> round(tuner.recommended.params["x"])
        1
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        direction: str | None = None,
        seed: int | None = None,
        *,
        goals: Mapping[str, str] | None = None,
        constraints: Sequence[str] | None = None,
        optimizer: str | None = None,
        overrides: Sequence[str] = (),
        fidelity: Mapping[str, Any] | None = None,
        budget: float | None = None,
        max_time: float | str | None = None,
        stop_at: float | None = None,
        patience: int | None = None,
        history: str | os.PathLike[str] | None = None,
        related: Any = None,
        directory: str | os.PathLike[str] | None = None,
        noisy: bool = False,
        take: str = "last",
    ) -> None:
        problem = declared_problem(
            space, direction, fidelity, noisy, None, goals, constraints, take=take
        )
        reports = problem.fidelity and problem.fidelity.reports
        request = Request(
            folder=_path(directory, "directory"),
            command="bolab.Tuner",
            problem=problem,
            optimizer_name=optimizer,
            overrides=overrides,
            default_optimizer=None if reports else "gp_ei",
            seed=seed,
            budget=budget,
            max_time=None if max_time is None else parse_duration(max_time, "max_time"),
            stop_at=stop_at,
            patience=patience,
            history=_path(history, "history"),
            related=related,
        )
        self._start(open_search(request))

    @classmethod
    def _of(cls, search: Search) -> Self:
        """For bolab's commands and integrations, which make their own ``Request``."""
        tuner = cls.__new__(cls)
        tuner._start(search)
        return tuner

    def _start(self, search: Search) -> None:
        self._search = search
        #: When each pending trial was asked for.
        self._asked_at: dict[int, float] = {}
        if search.request.command:
            with search.writing():
                pass

    def add(self, params: Mapping[str, Any], value: Any, fidelity: float | None = None) -> None:
        """Record an earlier result. It costs none of the budget.

        Args:
            params: Its setting, which must lie in the space.
            value: As for ``tell``.
            fidelity: How long it was trained; by default in full.

        Example:
            >>> tuner.add({"x": 2.0}, 1.0)
        """
        outcome, allowed = self._search.problem.outcome(value), self._search.problem.fidelity
        if fidelity is not None:
            if allowed is None:
                raise InputError("fidelity: this search has none; leave it out")
            fidelity = allowed.check(fidelity)
        with self._search.writing(importing=True) as session:
            session.add(params, outcome, fidelity)

    def ask(self) -> Trial | None:
        """The next trial, with ``id``, ``params`` and ``fidelity``; None once the search is over.

        An optimiser with rungs also gives None while it waits for the values of ``pending``.

        Example:
            >>> while trial := tuner.ask():
            ...     tuner.tell(trial, train(**trial.params))
        """
        return next(iter(self.ask_batch(1)), None)

    def ask_batch(self, n: int) -> list[Trial]:
        """Trials to run side by side, chosen so that they do not all try the same thing.

        Args:
            n: How many. There are fewer where ``ask`` would give None, as at the budget's end.

        Example:
            >>> while trials := tuner.ask_batch(8):
            ...     for trial, value in zip(trials, pool.map(train, [t.params for t in trials])):
            ...         tuner.tell(trial, value)
        """
        n = whole_number("ask_batch", n)
        check_limit(n, WORKERS, "trials in a batch", "ask for fewer at a time")
        trials = []
        with self._search.writing() as session:
            for wanted in range(n, 0, -1):
                may_start = session.is_confirming or self._in_time()
                if (trial := session.ask(wanted) if may_start else None) is None:
                    self._end()
                    break
                trials.append(_own_copy(trial))
            for trial in trials:
                self._start_timing(trial.id)
        return trials

    def predict(self, params: Mapping[str, Any], metric: str | None = None) -> Prediction:
        """What the optimiser's model expects of a setting, run at the full fidelity.

        Args:
            params: Any setting of the space.
            metric: A goal or a limited metric; by default the first goal.

        Returns:
            The ``median`` of the result and the ``low`` and ``high`` ends of its 95% band.

        Example:
            >>> tuner.predict({"x": 1.5}).median
        """
        with self._search.reading():
            return self._search.session.predict(params, metric)

    def tell(
        self,
        trial: Trial | int,
        value: Any,
        seconds: float | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """Record what a trial gave. Telling it again corrects it.

        Args:
            trial: A trial from ``ask``, or its id.
            value: A number, or a dict of metrics. None, NaN or an infinity marks it failed.
            seconds: How long it took; by default the time since its ``ask``.
            params: The whole setting that was really run, if it is not the one asked for.

        Example:
            >>> tuner.tell(trial, {"accuracy": 0.91, "size_mb": 12}, seconds=840)
        """
        number, outcome, now = _id(trial), self._search.problem.outcome(value), time.time()
        with self._search.writing() as session:
            outcome = self._timed(number, outcome, seconds, now)
            session.tell(number, outcome, params)
            self._finished(number)

    def report(
        self, trial: Trial | int, step: float, value: Any, seconds: float | None = None
    ) -> bool:
        """Give a running trial's value so far, in a search whose fidelity has ``reports``.

        Args:
            trial: A trial from ``ask``, or its id.
            step: How much training is done, in the fidelity's units: 1 after the first epoch.
            value: As for ``tell``. NaN or an infinity says that the run diverged. A
                further goal or a limited metric may be left out: it keeps its latest value,
                and is needed only by the last step.
            seconds: Since the trial began; by default the time since its ``ask``.

        Returns:
            True to go on. False once the trial has ended with this value: stopped, complete or
            failed. It then needs no ``tell``.

        Example:
            >>> fidelity = {"name": "epoch", "low": 1, "high": 50, "reports": True}
            >>> tuner = Tuner(space, fidelity=fidelity, budget=15)
            >>> while trial := tuner.ask():
            ...     for epoch, loss in enumerate(train(**trial.params), start=1):
            ...         if not tuner.report(trial, epoch, loss):
            ...             break
        """
        number, problem, now = _id(trial), self._search.problem, time.time()
        if (reached := as_number(step)) is None:
            raise InputError(f"report: expected a number as the step, got {step!r:.80}")
        outcome = problem.outcome_so_far(value)
        with self._search.writing() as session:
            outcome = self._timed(number, outcome, seconds, now)
            progress = Progress(int(reached) if reached.is_integer() else reached, outcome)
            if not (go_on := session.report(number, progress)):
                self._finished(number)
        if number in self._asked_at:  # the time that bolab took to answer is not the trial's
            self._asked_at[number] += time.time() - now
        return go_on

    def advice(self, more: int = 15) -> "Advice":
        """What further trials are likely to add to the best value, going by the search so far.

        Args:
            more: How many, in full evaluations.

        Returns:
            The median ``gain``, its 90% quantile ``gain_high``, and the ``chance`` of any. Gains
            are positive amounts in the metric's units; with several goals, in the first one's.

        Example:
            >>> if tuner.advice(more=15).gain_high < 0.001:
            ...     print("time to stop")
        """
        from bolab.report.search.findings import Findings  # it loads PyTorch

        more = whole_number("advice", more)
        with self._search.reading() as history:
            return Findings(history, self._search.recommended()).advice(more)

    def enqueue(self, params: Mapping[str, Any]) -> None:
        """Have a setting of your own tried: a coming ``ask`` gives it, at full fidelity.

        Args:
            params: A value for each active parameter, within the space and its constraints.

        Example:
            >>> tuner.enqueue({"x": 2.0})
        """
        with self._search.writing() as session:
            session.enqueue(params)

    def confirm(self, runs: int = USUAL_RUNS) -> None:
        """Have the next trials, beyond any budget, run the leading settings again.

        The first third choose among the leaders, so tell those before you ask for the rest, if you
        can. The rest measure the winner: ``recommended`` then has their mean as its ``value``, free
        of luck, and its ``standard_error``. A further call adds runs of the winner.

        Args:
            runs: How many. Give each a fresh seed, such as ``trial.seed(0)``.

        Example:
            >>> tuner.confirm(9)
            >>> while trial := tuner.ask():
            ...     tuner.tell(trial, train(**trial.params, seed=trial.seed(0)))
            >>> tuner.recommended.value, tuner.recommended.standard_error
        """
        with self._search.writing() as session:
            session.confirm(check_runs(runs, self._search.problem))

    def withdraw(self, trial: Trial | int) -> None:
        """Take back a pending trial that will never run. It costs nothing and teaches nothing.

        Args:
            trial: A trial from ``ask``, or its id.

        Example:
            >>> for trial in tuner.pending:
            ...     tuner.withdraw(trial)
        """
        with self._search.writing() as session:
            session.withdraw(_id(trial))
            self._finished(_id(trial))

    def retry(self, trial: Trial | int) -> Trial:
        """Forget a failure that was no fault of the setting, such as a lost machine.

        Args:
            trial: A failed trial, or its id.

        Returns:
            The trial, pending again: run it and ``tell`` its value. It counts once in the budget.

        Example:
            >>> trial = tuner.retry(3)
            >>> tuner.tell(trial, train(**trial.params))
        """
        with self._search.writing() as session:
            again = session.retry(_id(trial))
            self._start_timing(again.id)
            return _own_copy(again)

    def _finished(self, trial_id: int) -> None:
        """Stop timing a trial, and record the end of the search if it was the last one."""
        session = self._search.session
        self._asked_at.pop(trial_id, None)
        if folder := self._search.folder:
            (folder / "asked" / str(trial_id)).unlink(missing_ok=True)
        session.out_of_budget = session.history.spent >= (session.budget or math.inf)
        if session.out_of_budget or session.stop_rule() or not self._in_time():
            self._end()

    def _in_time(self) -> bool:
        max_time = self._search.request.max_time
        return max_time is None or self._search.elapsed() < max_time

    def _end(self) -> None:
        session = self._search.session
        if not (session.history.pending or session.is_confirming):
            session.end(self._in_time(), self._search.pick())

    def _start_timing(self, trial_id: int) -> None:
        """In a folder the time is kept in a file, for whichever process is told the value."""
        if folder := self._search.folder:
            replace_file(folder / "asked" / str(trial_id), repr(time.time()).encode())
        self._asked_at[trial_id] = time.time()

    def _timed(self, trial_id: int, outcome: Outcome, seconds: object, now: float) -> Outcome:
        """With the seconds that the caller declared, or else those that were measured."""
        if seconds is not None:
            declared = as_number(seconds)
            if declared is None or not 0 <= declared < math.inf:
                raise InputError(f"seconds: expected a number from 0, got {seconds!r}")
            return replace(outcome, seconds=declared, declared=True)
        if outcome.seconds is None:
            return replace(outcome, seconds=self._seconds(trial_id, now))
        return outcome

    def _seconds(self, trial_id: int, now: float) -> float:
        """Seconds since the ask. A correction keeps those of the result that it corrects."""
        history = self._search.session.history
        if trial_id not in history.pending:
            told = history.told.get(trial_id)
            return (told and told.outcome.seconds) or 0.0
        if (folder := self._search.folder) and trial_id not in self._asked_at:
            with suppress(FileNotFoundError, ValueError):
                self._asked_at[trial_id] = float((folder / "asked" / str(trial_id)).read_text())
        return max(now - self._asked_at.get(trial_id, now), 0.0)

    @property
    def best(self) -> Incumbent | None:
        """The best feasible value seen, repeats averaged, at the highest fidelity reached."""
        with self._search.reading() as history:
            return history.best and _own_copy(history.best)

    @property
    def recommended(self) -> Incumbent | None:
        """The answer, with ``params`` and ``value``, as in best.yaml; None before any result.

        It is ``best``, unless the model takes that for a lucky draw and believes another better.
        Under noise its measured ``value`` is too hopeful until you ``confirm`` it, and ``estimate``
        is the model's view. ``standard_error`` is None where there is no evidence of noise.
        """
        with self._search.reading():
            answer = self._search.recommended(estimated=True)
        return answer and _own_copy(answer)

    @property
    def front(self) -> list[Incumbent]:
        """The feasible trials that no other beats on every goal, each with its ``metrics``."""
        with self._search.reading() as history:
            return [_own_copy(entry) for entry in history.leaderboard.front]

    @property
    def pending(self) -> list[Trial]:
        """The trials that wait for a value, whoever asked for them."""
        with self._search.reading() as history:
            return [_own_copy(trial) for trial in history.pending.values()]

    @property
    def trials(self) -> "pd.DataFrame":
        """The finished trials, as the ``trials`` table of a study."""
        from bolab.analysis.tabulation import trials_table

        search = self._search
        with search.reading():
            return trials_table(search.session.run, search.entry.objective, search.entry.optimizer)

    def __repr__(self) -> str:
        with self._search.reading():
            return "\n".join(overview(self._search))

    def _repr_html_(self) -> str:
        """In a notebook: the overview, and a table of the best trials."""
        lines = "<br>".join(map(html.escape, repr(self).splitlines()))
        trials, problem = self.trials, self._search.problem
        if trials.empty:
            return f"<p>{lines}</p>"
        if "advisory" in trials:
            trials = trials[~trials["advisory"].fillna(False)]
        order = {"feasible": False, "fidelity": False, "value": problem.sign > 0}
        order = {column: ascending for column, ascending in order.items() if column in trials}
        trials = trials.sort_values(list(order), ascending=list(order.values())).head(10)
        named = [name for name in trials if str(name).startswith(("param_", "metric_"))]
        columns = ["trial", "value", *named, "feasible", "fidelity", "origin", "status"]
        shown = trials.filter(columns)
        return f"<p>{lines}</p>{shown.dropna(axis='columns', how='all').to_html(index=False)}"


def _path(given: object, name: str) -> Path | None:
    if given is None:
        return None
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{name}: expected a path, got {type(given).__name__}")
    return Path(given).expanduser().absolute()


def _id(trial: object) -> int:
    number = trial.id if isinstance(trial, Trial) else trial
    if not isinstance(number, Integral):
        raise InputError(f"expected a trial from ask, or its id, got {trial!r:.80}")
    return int(number)


def _own_copy(record: Record) -> Record:
    return replace(record, params=deepcopy(record.params))
