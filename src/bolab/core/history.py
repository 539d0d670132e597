"""A run so far: what was asked, what came back, and which setting leads."""

from collections import Counter
from itertools import takewhile

from bolab.core.incumbent import Leaderboard
from bolab.core.problem import Problem
from bolab.core.records import CONFIRM, MODEL_BASED, Incumbent, Report, Result, Trial
from bolab.core.related import RelatedSearch, other_tasks
from bolab.core.space import Key

#: From this start-up on, a run that is stopped saves too little to make up for the risk.
_STOPPING_PAYS_BELOW = 2 / 3


def stopping_pays(startup: float | None) -> bool:
    return (startup or 0.0) < _STOPPING_PAYS_BELOW


class History:
    """A run so far, as an optimiser sees it. Read it, and leave the writing to bolab.

    It only ever grows, so an optimiser may keep its place in ``events`` or ``results``. When
    something earlier changes, as with a corrected value, bolab builds a new history and optimiser.

    Attributes:
        trials: Every ``Trial`` by its id; ``pending`` holds those that wait for a result.
        results: Each ``Result`` in the order that they came; ``told`` has them by trial id.
        events: Trials and results together, in order; ``log`` has the reports among them.
        curves: By trial id, the ``Report`` of each step before the trial ended.
        incumbents: The ``best`` after each of ``results``.
        spent: The budget used, in full evaluations, pending trials included.
        next_id: The id that the next trial gets.
        wanted: How many trials are being asked for at once, the next one included.
        startup: The share of a full run's time that a run pays whatever its length; 0 if unknown.

    Example::

        done = [result for result in history.results if result.outcome.status == "ok"]
        X = [history.problem.space.encode(result.trial.params) for result in done]
        losses = [history.problem.sign * result.outcome.value for result in done]
    """

    def __init__(self, problem: Problem, startup: float | None = None) -> None:
        self.problem = problem
        declared = problem.fidelity and problem.fidelity.startup_share
        self.startup = (declared or 0.0) if startup is None else startup
        self.events: list[Trial | Result] = []
        self.log: list[Trial | Report | Result] = []
        self.trials: dict[int, Trial] = {}
        self.pending: dict[int, Trial] = {}
        #: How many trials were pending when each was asked for, by its id.
        self.asked_beside: dict[int, int] = {}
        self.results: list[Result] = []
        self.told: dict[int, Result] = {}
        self.curves: dict[int, list[Report]] = {}
        self.leaderboard = Leaderboard(problem)
        self.incumbents: list[Incumbent | None] = []
        self.spent = 0.0
        #: The id of the last trial that measures a confirmation's winner.
        self.last_confirming: int | None = None
        self.next_id = 0
        self.wanted = 1
        #: The searches on other tasks that the run was handed. See ``related``.
        self.handed: list[RelatedSearch] = []
        #: Those of ``results`` that another task gave.
        self.elsewhere: list[Result] = []
        self._other_tasks: list[RelatedSearch] | None = []
        self._asked: dict[Key, float] = {}
        self._repeats: Counter[tuple[Key, float | None]] = Counter()
        self._reached: dict[Key, float] = {}

    @property
    def best(self) -> Incumbent | None:
        """The best feasible value, repeats averaged, at the highest fidelity reached."""
        return self.leaderboard.best

    @property
    def own_results(self) -> list[Result]:
        """Those of the trials that were run here, without the imported ones."""
        return [result for result in self.results if not result.trial.imported]

    @property
    def related(self) -> list[RelatedSearch]:
        """The searches that the run was handed, and its own results on other tasks."""
        if self._other_tasks is None:
            self._other_tasks = other_tasks(self.elsewhere, self.problem)
        return self.handed + self._other_tasks

    @property
    def is_model_based(self) -> bool:
        """Whether the optimiser fits a model. Any other is a baseline."""
        return any(
            trial.origin in MODEL_BASED or trial.prediction for trial in self.trials.values()
        )

    def cost_since_gain(self) -> float:
        """The cost of the results after the last one that improved the best value or the front."""
        best = [self.best] if self.best else []
        leaders = self.leaderboard.front if self.problem.other_goals else best
        # A tie is no gain, so of equal results the first counts.
        gains = set({tuple(self.problem.losses(e)): e.trial for e in reversed(leaders)}.values())
        since = takewhile(lambda result: result.trial.id not in gains, reversed(self.results))
        return sum(result.trial.charge for result in since if not result.trial.other_task)

    def tried(self, key: Key, fidelity: float | None = None) -> bool:
        """Whether a setting was asked for at ``fidelity`` (by default the full one) or above.

        ``key`` is ``space.key(params)``. A setting that failed counts as tried at every fidelity.
        """
        return self._asked.get(key, 0.0) >= self.problem.share(fidelity)

    def repeats(self, key: Key, fidelity: float | None) -> int:
        """How often a setting was asked for at exactly this fidelity."""
        return self._repeats[key, fidelity]

    def checkpoint(self, key: Key, fidelity: float | None) -> float | None:
        """The fidelity from which a resumable objective can take a setting on to ``fidelity``."""
        reached = self._reached.get(key)
        return reached if reached and fidelity and reached < fidelity else None

    def price(self, start: float | None, fidelity: float | None, running: bool = False) -> float:
        """The cost, in full runs, of taking a setting from fidelity ``start`` to ``fidelity``.

        None or 0 starts from nothing. A trial that is ``running`` has paid its start-up.
        """
        progress = self.problem.share(fidelity, start)
        return progress + self.startup * ((0 if running else 1) - progress)

    def cost(self, key: Key, fidelity: float | None) -> float:
        """The ``price`` of running a setting to ``fidelity``, from its checkpoint if it has one."""
        return self.price(self.checkpoint(key, fidelity), fidelity)

    def add(self, event: Trial | Report | Result) -> None:
        self.log.append(event)
        if isinstance(event, Report):
            curve = self.curves.setdefault(event.trial, [])
            while curve and curve[-1].step >= event.step:  # it is being run again after a kill
                curve.pop()
            curve.append(event)
            return
        self.events.append(event)
        if isinstance(event, Trial):
            self.asked_beside[event.id] = len(self.pending)
            self.pending[event.id] = event
            self._count(event)
        else:
            self._tell(event)

    def _count(self, trial: Trial) -> None:
        self.trials[trial.id] = trial
        self.next_id = max(self.next_id, trial.id + 1)
        self.spent += trial.charge
        if trial.origin == CONFIRM:
            self.last_confirming = max(trial.id, self.last_confirming or 0)
        if not trial.advisory:
            share = self.problem.share(trial.fidelity)
            self._asked[trial.key] = max(share, self._asked.get(trial.key, 0.0))
            self._repeats[trial.key, trial.fidelity] += 1

    def _tell(self, result: Result) -> None:
        trial, value, fidelity = result.trial, result.outcome.value, self.problem.fidelity
        if (asked := self.pending.pop(trial.id)) is not trial and asked != trial:
            self.spent -= asked.charge  # the cost is settled by what was really run
            self._repeats[asked.key, asked.fidelity] -= 1
            self._count(trial)
        self.results.append(result)
        self.told[trial.id] = result
        if trial.other_task:
            self.elsewhere.append(result)
            self._other_tasks = None
        self.leaderboard.add(result)
        self.incumbents.append(self.best)
        if value is None and not trial.advisory:
            self._asked[trial.key] = 1.0
        # Only a trial that ran here, on today's task and to its end, has left a checkpoint.
        saved = result.outcome.status == "ok" and not (trial.imported or trial.other_task)
        if saved and trial.fidelity and fidelity and fidelity.resumable:
            self._reached[trial.key] = max(trial.fidelity, self._reached.get(trial.key, 0))
