"""The model behind each choice of a run, from its journalled fit and the results before it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.protocols import Optimizer
from bolab.core.records import FALLBACK, Outcome, Trial
from bolab.report.walkthrough.slices import Improvement, Slice, Truth, cut, improvement_at
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.observations import depth
from bolab.searchers.gp.searcher import GPSearcher
from bolab.searchers.gp.surrogate import Fit, Surrogate
from bolab.store.manifest import Entry
from bolab.store.run import Run, read_asks


@dataclass(frozen=True)
class Subject:
    """The run to explain."""

    entry: Entry
    journal: Path
    run: Run
    #: The trials that a GP chose, and the random ones that stood in for it.
    trials: Sequence[Trial]
    new_optimizer: Callable[[], Optimizer]
    truth: Truth | None


@dataclass(frozen=True)
class Reasons:
    """What the model held of the chosen point."""

    #: In the model's units, with one element in each array.
    improvement: Improvement
    #: The incumbent in the user's units.
    to_beat: float
    #: Whether the model's units differ from the user's.
    rescaled: bool
    #: Whether the rebuilt model predicts what the journal says it did.
    faithful: bool
    pending: int
    #: The results at a lower fidelity that the model was not given.
    left_out: int
    #: Only in a round that is drawn, and only for the parameters that the chosen point uses.
    slices: dict[str, Slice] = field(default_factory=dict)


@dataclass(frozen=True)
class Round:
    #: From 1.
    number: int
    trial: Trial
    #: None while the trial runs.
    outcome: Outcome | None
    #: None where a random point stood in.
    reasons: Reasons | None


class Replay:
    def __init__(self, subject: Subject, names: Sequence[str]) -> None:
        self._subject, self._names = subject, names
        #: False once the acquisition has turned out to be no function of the point alone.
        self.pointwise = True

    def rounds(self, drawn: Collection[int]) -> Iterator[Round]:
        """Every round; those whose number is in ``drawn`` come with their slices."""
        subject, header = self._subject, self._subject.run.header
        numbers = {trial.id: number for number, trial in enumerate(subject.trials, 1)}
        outcomes = {result.trial.id: result.outcome for result in subject.run.history.results}
        known = None
        for history, trial in read_asks(subject.journal, header):
            if trial.id not in numbers:
                continue
            if history is not known:  # a searcher remembers the values that it has read
                known, searcher = history, _searcher(subject.new_optimizer())
            number, reasons = numbers[trial.id], None
            if trial.origin != FALLBACK:
                with isolated(header.seed):
                    reasons = self._reasons(searcher, history, trial, number in drawn)
            yield Round(number, trial, outcomes.get(trial.id), reasons)

    def _reasons(self, searcher: GPSearcher, history: History, trial: Trial, draw: bool) -> Reasons:
        acquisition = None
        try:
            fit = Fit.read(trial.state or {})
            if draw and self.pointwise:
                belief = searcher.believe(history, fit)
                surrogate, self.pointwise = belief.surrogate, belief.acquisition.pointwise
                acquisition = belief.acquisition if self.pointwise else None
            else:
                surrogate, _ = searcher.fitted(history, fit)
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"the model of trial {trial.id} cannot be rebuilt ({error}); "
                "use the versions in the folder's manifest.json, and the kernel that ran"
            ) from error
        problem = history.problem
        point, probe = np.array([problem.space.encode(trial.params)]), np.array([0.0, 1.0])
        names = [name for name in self._names if draw and name in trial.params]
        return Reasons(
            improvement_at(surrogate, point),
            problem.sign * float(surrogate.scale.losses(np.array([surrogate.best]))[0]),
            not np.array_equal(problem.sign * surrogate.scale.losses(probe), probe),
            _predicts_the_same(surrogate, trial),
            len(surrogate.observations.pending),
            0 if fit.joint else sum(problem.share(r.trial.fidelity) < 1 for r in history.results),
            {n: cut(surrogate, trial.params, n, acquisition, self._subject.truth) for n in names},
        )


def _searcher(optimizer: Optimizer) -> GPSearcher:
    """Whatever the scheduler calls it."""
    for part in vars(optimizer).values():
        if isinstance(part, GPSearcher):
            return part
    raise InputError(f"{type(optimizer).__name__} holds no GP searcher, so it cannot be explained")


def _predicts_the_same(surrogate: Surrogate, trial: Trial) -> bool:
    if trial.prediction is None:
        return True
    problem, then = surrogate.problem, trial.prediction
    point = np.array(problem.space.encode(trial.params))
    now = surrogate.predict(point, depth(problem, trial.fidelity))
    slack = 1e-3 * (then.high - then.low)  # another machine rounds differently
    return bool(np.allclose(astuple(now), astuple(then), rtol=1e-12, atol=slack))
