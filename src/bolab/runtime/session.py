"""Ask and tell for one run: the budget, the cost of each trial, and the journal."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

from bolab.core import confirmation
from bolab.core.deadline import Deadline, OutOfTime
from bolab.core.errors import InputError, StorageError, notify
from bolab.core.history import History, stopping_pays
from bolab.core.noise import may_be_lucky
from bolab.core.protocols import Optimizer, Predictor, Recommender, Stopper
from bolab.core.recipe import build, locate, targets
from bolab.core.records import (
    CONFIRM,
    CONFIRMATION,
    DEFAULT,
    ENQUEUED,
    FALLBACK,
    HISTORY,
    RELATED,
    RUNOFF,
    Outcome,
    Prediction,
    Progress,
    Report,
    Result,
    Suggestion,
    Trial,
)
from bolab.core.related import RelatedSearch, best_settings
from bolab.core.space import Params
from bolab.core.startup import TIMING, WINDOW, measure_startup, trial_to_time
from bolab.runtime.evaluation import seeded_generators
from bolab.runtime.replay import NEVER_STOPPED, restore
from bolab.store.journal import Journal
from bolab.store.migrations import FORMAT, change_of_algorithm
from bolab.store.run import (
    COST_TOLERANCE,
    Ending,
    Enqueued,
    Event,
    Header,
    Related,
    Repriced,
    Retried,
    Run,
    Upgraded,
    Withdrawn,
    load,
    to_record,
)

#: The start-up is revised once what a stop can save is off by this share.
_REPRICE_AT = 0.1


def build_optimizer(
    header: Header, budget: float | None, max_time: float | None = None, repeatable: bool = True
) -> Optimizer:
    problem = replace(header.problem, optimum=None, reference_point=None)
    # Only a class with ask and tell is handed ``dim``. Any other may have a setting of that name.
    suggests = hasattr(locate(target := header.optimizer["_target_"]), "suggest")
    built: Any = build(
        header.optimizer,
        **({} if suggests else {"dim": problem.space.dim}),
        problem=problem,
        seed=header.seed,
        budget=int(budget) if budget and budget % 1 == 0 else budget,
        max_time=max_time,
        workers=header.workers,
        deadline=Deadline(max_time, budget, header.workers, repeatable),
    )
    if hasattr(built, "suggest"):
        return cast(Optimizer, built)
    if not (hasattr(built, "ask") and hasattr(built, "tell")):
        raise InputError(f"{target} needs ask() and tell(x, loss), or else suggest(history)")
    from bolab.optimizers.peers.ask_tell import AskTell  # SciPy would slow bolab tell

    return AskTell(built, problem, header.seed)


@dataclass
class _Stopwatch:
    """Adds up the seconds spent in its ``with`` blocks, by the wall and by the processor."""

    wall: float = 0.0
    cpu: float = 0.0

    def __enter__(self) -> None:
        self._cpu_began, self._began = time.process_time(), time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.wall += time.perf_counter() - self._began
        self.cpu += time.process_time() - self._cpu_began


class Session:
    """One run: ``ask`` gives a trial, ``report`` takes its progress and ``tell`` its outcome.

    With a journal, call everything inside ``exclusive``. Without one, the run is in memory.
    """

    def __init__(
        self,
        header: Header,
        budget: float | None = None,
        journal: Journal | None = None,
        code: str | None = None,
        name: str | None = None,
        max_time: float | None = None,
        repeatable: bool = True,
    ) -> None:
        self.header, self.budget, self.journal, self.code = header, budget, journal, code
        #: A ``repeatable`` run, as in a study, lets no measured time steer the GP.
        self.max_time, self._repeatable = max_time, repeatable
        #: No trial starts once the best value is this good, or after so much cost without a gain.
        self.stop_at: float | None = None
        self.patience: float | None = None
        #: Called before the optimiser is built, to refuse a recipe that is not to be trusted.
        self.check_optimizer: Callable[[], None] | None = None
        #: The optimiser's name in notices. A study passes none, and so gets no notices.
        self.name = name
        self.run = Run(header, History(header.problem))
        #: Whether the last ``ask`` gave nothing because of the budget, or of the deadline.
        self.out_of_budget = self._out_of_time = False
        self._loaded = False
        self._built: tuple[History, Optimizer] | None = None
        self._overhead = _Stopwatch()
        #: For each running trial, the seconds spent deciding on its reports, and the last of them.
        self._deciding: dict[int, _Stopwatch] = defaultdict(_Stopwatch)
        self._latest: dict[int, Progress] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds its own optimiser from the history, as a resumed run does."""
        return vars(self) | {"_built": None}

    @property
    def history(self) -> History:
        return self.run.history

    @property
    def optimizer(self) -> Optimizer:
        """Built on first use, so that ``tell`` imports no model, and again after a correction."""
        if self._built is None or self._built[0] is not self.history:
            if self.check_optimizer:
                self.check_optimizer()
            with self._seeded(0):
                optimizer = build_optimizer(
                    self.header, self.budget, self.max_time, self._repeatable
                )
            restore(optimizer, self.header, self.history, self.budget, self._repeatable)
            self._built = self.history, optimizer
        return self._built[1]

    @contextmanager
    def exclusive(self, wait: float = 0.0) -> Iterator[None]:
        """Hold the journal, having read what other processes added to it."""
        if self.journal is None:
            yield
            return
        with self.journal.locked(wait):
            if self._loaded:
                self.run.catch_up(self.journal, self.journal.read())
            elif stored := load(self.journal, self.header.problem):
                self.run = stored
            else:
                self.journal.append(to_record(self.header))
            self._loaded = True
            yield

    def record(self, event: Event) -> None:
        if self.journal:
            self.journal.append(to_record(event), sync=not isinstance(event, Report))
        self.run.apply(event)

    def ask(self, wanted: int = 1) -> Trial | None:
        """The next trial; None at the end of the budget or the space, or at a rung barrier.

        ``wanted`` counts this trial and the rest of its batch, which are asked for next.
        """
        if self.is_confirming:
            return self._ask_to_confirm()
        history, problem = self.history, self.header.problem
        left = (self.budget or math.inf) - history.spent + COST_TOLERANCE
        history.wanted = int(max(min(wanted, left), 1))
        self.out_of_budget = not self._affords(0.0 if problem.fidelity else 1.0)
        if self.out_of_budget or (suggestion := self._suggestion()) is None:
            return None
        params, fidelity = self._checked(suggestion.params, suggestion.fidelity)
        key = problem.space.key(params)
        cost = history.cost(key, fidelity)
        self.out_of_budget = not self._affords(cost)
        if self.out_of_budget:
            return None
        trial = Trial(
            history.next_id,
            params,
            fidelity,
            key,
            suggestion.origin,
            cost,
            history.checkpoint(key, fidelity),
            history.repeats(key, fidelity),
            self._overhead.wall,
            suggestion.state,
            suggestion.prediction,
            overhead_cpu=self._overhead.cpu,
        )
        self._overhead = _Stopwatch()
        if (began := self.run.format_at(trial.id)) < FORMAT:
            self.record(Upgraded(FORMAT, trial.id))
            if self.name and (change := change_of_algorithm(self.header.optimizer, began)):
                notify(f"{self.name} {change}")
        self.record(trial)
        if self.name and trial.origin == FALLBACK:
            notify(f"{self.name}: trial {trial.id} is a random stand-in ({trial.cause})")
        return trial

    def confirm(self, runs: int) -> None:
        """Have the next trials run the leaders again. A further call only measures the winner."""
        history = self.history
        if not (answer := confirmation.answer_of(history, self.recommended())):
            raise InputError("confirm: the search has no answer yet, so there is none to confirm")
        goes_on = self.is_confirming or confirmation.latest(history)
        leaders = [] if goes_on else confirmation.runoff(history, answer, runs)
        for leader in leaders:
            self.record(Enqueued(leader.params, RUNOFF))
        for _ in range(runs - len(leaders)):
            self.record(Enqueued(answer.params, CONFIRM))

    def confirm_in_all(self, runs: int) -> None:
        """Top the confirming runs up to ``runs``, so that repeating a command adds none."""
        queued = sum(waiting.origin in CONFIRMATION for waiting in self.run.queue)
        if (missing := runs - queued - len(confirmation.latest(self.history))) > 0:
            self.confirm(missing)

    @property
    def is_confirming(self) -> bool:
        return bool(self.run.queue) and self.run.queue[0].origin in CONFIRMATION

    def _ask_to_confirm(self) -> Trial | None:
        """A confirming run is a full one, without a checkpoint and with a fresh seed."""
        history, space, planned = self.history, self.header.problem.space, self.run.queue[0]
        params = space.from_json(planned.params)
        if planned.origin == CONFIRM:
            # Our own workers wait for the runoff. A caller who asks ahead gets the leader so far.
            if self.header.workers > 1 and any(
                t.origin == RUNOFF for t in history.pending.values()
            ):
                return None
            chosen = confirmation.winner(history, self.recommended)
            params = chosen.params if chosen else params
        key, full = space.key(params), self.header.problem.full_fidelity
        repeat = 1 + max((t.repeat for t in history.trials.values() if t.key == key), default=0)
        self.record(
            trial := Trial(history.next_id, params, full, key, planned.origin, repeat=repeat)
        )
        return trial

    def _suggestion(self) -> Suggestion | None:
        space, queue = self.header.problem.space, self.run.queue
        if queue:
            return Suggestion(space.from_json(queue[0].params), origin=queue[0].origin)
        if self.stop_rule():
            return None
        optimizer = self.optimizer
        with self._seeded(self.history.next_id + 1), self._overhead:
            try:
                suggestion, self._out_of_time = optimizer.suggest(self.history), False
            except OutOfTime:
                suggestion, self._out_of_time = None, True
        if suggestion and space.defaults and not self.history.spent:
            return self._with_defaults(suggestion)
        return suggestion

    @cached_property
    def _has_own_code(self) -> bool:
        known = ("bolab.", "botorch.", "gpytorch.", "optuna.")
        return not all(target.startswith(known) for target in targets(self.header.optimizer))

    def _seeded(self, step: int) -> AbstractContextManager[None]:
        """Seeds the global generators for a user's optimiser; bolab's own never draw from them."""
        return seeded_generators(self.header.seed, step) if self._has_own_code else nullcontext()

    def stop_rule(self) -> Literal["stop_at", "patience"] | None:
        """The stopping rule that holds just now, if any."""
        best, problem = self.history.best, self.header.problem
        full = best if best and best.fidelity == problem.full_fidelity else None
        if full and self.stop_at is not None and problem.sign * (full.value - self.stop_at) <= 0:
            return "stop_at"
        waited = self.patience and self.history.cost_since_gain() + COST_TOLERANCE >= self.patience
        return "patience" if waited else None

    def end(self, in_time: bool, recommended: Trial | None) -> Ending:
        """Record why no trial is left to run."""
        in_time = in_time and not self._out_of_time
        ending = Ending(
            self.stop_rule()
            or ("max_time" if not in_time else "budget" if self.out_of_budget else "exhausted"),
            self.budget,
            recommended.id if recommended else None,
        )
        if ending != self.run.ending:
            self.record(ending)
        return ending

    def enqueue(self, params: Mapping[str, Any], origin: str = ENQUEUED) -> None:
        """Have a setting tried next, at full fidelity. ``origin`` is none of the optimiser's."""
        space = self.header.problem.space
        setting = space.check(params)
        if not space.contains(setting):
            raise InputError(f"enqueue: {setting} breaks a constraint, or is no row of the table")
        self.record(Enqueued(setting, origin))

    def relate(self, searches: Sequence[RelatedSearch]) -> None:
        """Learn from these searches on other tasks, in place of any that the run was handed.

        bolab's GP models them. Any other optimiser first tries their best settings.
        """
        if list(searches) != self.history.handed:
            self.record(Related(list(map(vars, searches))))
        if not any(target.endswith(".GPSearcher") for target in targets(self.header.optimizer)):
            for params in best_settings(self.history.related, self.header.problem.space):
                if not self.is_planned(params):
                    self.enqueue(params, RELATED)

    def is_planned(self, params: Mapping[str, Any]) -> bool:
        """Whether a setting is enqueued, or has been asked for in full on today's task."""
        space = self.header.problem.space
        key = space.key(space.nearest(space.check(params)))
        queued = (space.nearest(space.from_json(waiting.params)) for waiting in self.run.queue)
        return self.history.tried(key) or key in map(space.key, queued)

    def withdraw(self, trial_id: int) -> None:
        """Forget a pending trial, and give its cost back."""
        if self._trial(trial_id).id not in self.history.pending:
            raise InputError(f"trial {trial_id} has its result, so it cannot be withdrawn")
        self.record(Withdrawn(trial_id))

    def retry(self, trial_id: int) -> Trial:
        """Forget a trial's failure. It is pending again, and costs no more of the budget."""
        if self._trial(trial_id).id not in self.failed():
            raise InputError(f"trial {trial_id} did not fail here, so it cannot be retried")
        self.record(Retried(trial_id))
        return self.history.pending[trial_id]

    def failed(self) -> list[int]:
        return [r.trial.id for r in self.history.own_results if r.outcome.failed]

    def _with_defaults(self, suggestion: Suggestion) -> Suggestion:
        """Give the first trial the user's defaults, unless an earlier result already has them."""
        space, defaults = self.header.problem.space, self.header.problem.space.defaults

        def has_them(params: Params) -> bool:
            return all(repr(params[n]) == repr(defaults[n]) for n in defaults.keys() & params)

        earlier = (t for t in self.history.trials.values() if not t.advisory)
        if has_them(suggestion.params) or any(has_them(trial.params) for trial in earlier):
            return suggestion
        middle = {name: parameter.decode(0.5) for name, parameter in space.parameters.items()}
        settings = space.rows or [space.check(middle | suggestion.params | defaults)]
        params = next(filter(has_them, settings), None)
        return Suggestion(params, suggestion.fidelity, DEFAULT) if params else suggestion

    def _checked(
        self, params: Mapping[str, Any], fidelity: float | None
    ) -> tuple[Params, float | None]:
        """In the declared types, on the steps and within the constraints, whoever suggested it."""
        problem = self.header.problem
        setting = problem.space.nearest(problem.space.check(params))
        if problem.fidelity and fidelity:
            return setting, problem.fidelity.snap(fidelity)
        return setting, problem.full_fidelity

    def _affords(self, cost: float) -> bool:
        if self.budget is None:
            return True
        left = self.budget - self.history.spent
        return left > COST_TOLERANCE and cost <= left + COST_TOLERANCE

    def tell(
        self, trial_id: int, outcome: Outcome, params: Mapping[str, Any] | None = None
    ) -> None:
        """Record a trial's outcome. Telling a finished trial corrects it.

        ``params`` is the setting that was really run, where that is not the one asked for.
        """
        trial, problem = self._trial(trial_id), self.header.problem
        if params is not None:
            setting = problem.space.check(params, bounded=False)
            key, outside = problem.space.key(setting), not problem.space.contains(setting)
            trial = replace(trial, params=setting, key=key, outside=outside)
        self._latest.pop(trial_id, None)
        deciding = self._deciding.pop(trial_id, _Stopwatch())
        if trial_id not in self.history.pending:
            first = self.history.told[trial_id]
            deciding = _Stopwatch(first.overhead, first.overhead_cpu)
            if first.outcome.status == "stopped" and outcome.value is not None:
                outcome = replace(outcome, status="stopped", reached=first.outcome.reached)
            elif first.outcome.value is not None and outcome.value is not None:
                outcome = replace(outcome, reached=outcome.reached or first.outcome.reached)
        elif outcome.value is None and (curve := self.history.curves.get(trial_id)):
            outcome = replace(outcome, reached=outcome.reached or curve[-1].step)
        elif outcome.value is not None:
            outcome = self._so_far(trial, outcome.reached or math.inf, outcome)
        if outcome.reached and outcome.reached != trial.fidelity:
            cost = self.history.price(trial.start, outcome.reached)
            # A failure counts against the fidelity that was asked for, however soon it came.
            reached = trial.fidelity if outcome.value is None else outcome.reached
            trial = replace(trial, fidelity=reached, cost=cost)
        try:
            self.record(Result(trial, outcome, self.code, deciding.wall, deciding.cpu))
        except StorageError as error:
            raise StorageError(f"{error} (trial {trial_id} gave {outcome.value})") from None
        if self._learns_startup:
            self._learn_startup()

    @property
    def _learns_startup(self) -> bool:
        fidelity = self.header.problem.fidelity
        return bool(fidelity and fidelity.startup_share is None and not self._repeatable)

    def _learn_startup(self) -> None:
        known, results = self.history.startup, self.history.results[-WINDOW:]
        if (startup := measure_startup(self.history, results, self.header.workers)) is None:
            self._enqueue_timing(results)
            return
        own = [result for result in results if not result.trial.imported]
        if len(own) == 1 and not own[0].outcome.declared:  # a first run is often slow to start
            return
        if abs(startup - known) > max(_REPRICE_AT * (1 - known), 0.02):
            if not stopping_pays(startup) and all(map(stopping_pays, self.run.startups)):
                notify(
                    f"{startup:.0%} of a full run's time is start-up, such as imports and loading "
                    "data, so stopping early cannot pay; trials now run to their end"
                )
            self.record(Repriced(startup))

    def _enqueue_timing(self, results: list[Result]) -> None:
        """Early in a search, run one short run's setting in full, which shows the start-up."""
        history = self.history
        if self.run.queue or len(history.results) > WINDOW or not self._affords(1.0):
            return
        trial = trial_to_time(history, results, self.header.workers, self.budget)
        if trial and all(other.origin != TIMING for other in history.trials.values()):
            self.enqueue(trial.params, TIMING)

    def report(self, trial_id: int, progress: Progress, ends_itself: bool = False) -> bool:
        """Take a running trial's report. False: the trial is not to go on.

        It ends as failed on a value that is not finite, as complete at its own fidelity, and as
        stopped where the optimiser says so. A program that ``ends_itself`` is left to finish
        after its last step, since it may have a model to save, unless it trains on. One that is
        stopped only ``if_running`` stays pending, until its outcome is told.
        """
        trial, fidelity = self._trial(trial_id), self.header.problem.fidelity
        step, outcome = progress.step, progress.outcome
        if not (fidelity and fidelity.reports and trial.fidelity):
            example = "{name: epoch, low: 1, high: 50, reports: true}"
            raise InputError(f"report: this search takes none; give it a fidelity like {example}")
        if not (trial.start or 0) < step < math.inf:
            raise InputError(
                f"report: a step is the {fidelity.name} reached so far, which is above "
                f"{trial.start or 0:g}, got {step!r}; if you count from 0, add 1"
            )
        if trial_id not in self.history.pending:
            return False
        last, outcome = self._latest.get(trial_id), self._so_far(trial, step, outcome)
        may_save = ends_itself and (fidelity.resumable or trial.fidelity == fidelity.high)
        if step > trial.fidelity and last and last.step == trial.fidelity:
            self.tell(trial_id, replace(last.outcome, seconds=outcome.seconds))
        elif outcome.value is None:
            error = f"it diverged at {fidelity.name} {step:g}: {outcome.error}"
            self.tell(trial_id, replace(outcome, error=error, reached=min(step, trial.fidelity)))
        elif step > trial.fidelity or (step == trial.fidelity and not may_save):
            complete = self.header.problem.outcome(outcome)
            self.tell(trial_id, replace(complete, reached=trial.fidelity))
        else:
            report = Report.of(trial_id, step, outcome)
            # Only the report or the result is journalled, so a kill cannot fall between two.
            may_stop = progress.stopping != "never" and fidelity.low <= step < trial.fidelity
            if may_stop and self._stops(report) and self._stop_pays(trial, step, outcome):
                if progress.stopping == "if_running":
                    return False
                self.tell(trial_id, replace(outcome, status="stopped", reached=step))
            else:
                self.record(report)
                self._latest[trial_id] = Progress(step, outcome)
        return trial_id in self.history.pending

    def _so_far(self, trial: Trial, step: float, outcome: Outcome) -> Outcome:
        """Reports and results all pass here, so every stopping rule follows ``take``."""
        curve = reversed(self.history.curves.get(trial.id, []))
        earlier: Report | Outcome | None = next((r for r in curve if r.step < step), None)
        if earlier is None and trial.start:  # it goes on from a shorter run's checkpoint
            same = (r for r in reversed(self.history.results) if r.trial.key == trial.key)
            earlier = next((r.outcome for r in same if r.trial.fidelity == trial.start), None)
        return self.header.problem.so_far(earlier, outcome)

    def _stops(self, report: Report) -> bool:
        optimizer = self.optimizer
        if not isinstance(optimizer, Stopper) or self._trial(report.trial).origin in NEVER_STOPPED:
            return False
        with self._deciding[report.trial]:
            return optimizer.should_stop(self.history, report)

    def _stop_pays(self, trial: Trial, step: float, outcome: Outcome) -> bool:
        """Whether a stop saves enough time. Until the start-up is known, this trial shows it."""
        if self.run.startups or not self._learns_startup:
            return self._repeatable or stopping_pays(self.history.startup)
        stopped = Result(replace(trial, fidelity=step), replace(outcome, reached=step))
        results = [*self.history.results[-WINDOW:], stopped]
        return stopping_pays(measure_startup(self.history, results, self.header.workers))

    def _trial(self, trial_id: int) -> Trial:
        if trial_id not in self.history.trials:
            waiting = ", ".join(map(str, self.history.pending)) or "none"
            raise InputError(f"there is no trial {trial_id}; waiting for a value: {waiting}")
        return self.history.trials[trial_id]

    def add(
        self,
        params: Mapping[str, Any],
        outcome: Outcome,
        fidelity: float | None = None,
        outside: bool = False,
        code: str | None = None,
        trial_id: int | None = None,
    ) -> None:
        """Record an earlier result, which costs none of the budget.

        Its setting may be beyond the bounds only if it is said to be ``outside`` the space.
        Without a ``code`` it is of today's task.
        """
        problem = self.header.problem
        setting = problem.space.check(params, bounded=not outside)
        outside = outside or not problem.space.contains(setting)
        key, fidelity = problem.space.key(setting), fidelity or problem.full_fidelity
        repeat = self.history.repeats(key, fidelity)
        number = self.history.next_id if trial_id is None else trial_id
        trial = Trial(number, setting, fidelity, key, HISTORY, 0.0, repeat=repeat)
        self.record(Result(replace(trial, imported=True, outside=outside), outcome, code))

    def predict(self, params: Mapping[str, Any], metric: str | None = None) -> Prediction:
        problem, searcher = self.header.problem, getattr(self.optimizer, "searcher", None)
        if not isinstance(searcher, Predictor):
            raise InputError(f"predict: {self.name} has no model to ask; use gp_ei or gp_halving")
        return searcher.predict(self.history, problem.space.check(params), metric or problem.metric)

    def recommended(self) -> Trial | None:
        """The trial that a model stands behind; None where no model has had a say.

        It is the incumbent's, unless the results are noisy and that may be a lucky draw.
        """
        history, best = self.history, self.history.best
        if best is None:
            return None
        measures = any(trial.origin == CONFIRM for trial in confirmation.latest(history)[:1])
        if measures and (winner := confirmation.confirmed(history)):
            return history.trials[winner.trial]
        if may_be_lucky(history) and isinstance(self.optimizer, Recommender):
            pick = self.optimizer.recommend(history)
            entry = pick and history.leaderboard.entry(pick.key)
            if pick and entry and not pick.advisory and history.problem.is_feasible(entry):
                return pick
        modelled = any(trial.prediction for trial in reversed(history.trials.values()))
        return history.trials[best.trial] if modelled else None
