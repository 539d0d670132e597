"""The model behind each choice of a run, rebuilt from the journal and cut along each parameter.

EI is kept as its two terms (Jones, Schonlau and Welch 1998). For a belief N(μ, σ²), an incumbent
f⁺ and Z = (μ − f⁺) / σ:  EI = (μ − f⁺) Φ(Z) + σ φ(Z).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import norm

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.parameters import Array, Choice, Parameter
from bolab.core.protocols import Optimizer
from bolab.core.records import FALLBACK, Outcome, Trial
from bolab.core.space import Params
from bolab.searchers.gp.acquisitions import Acquisition
from bolab.searchers.gp.isolation import isolated
from bolab.searchers.gp.observations import depth
from bolab.searchers.gp.searcher import GPSearcher
from bolab.searchers.gp.surrogate import Fit, Surrogate
from bolab.store.manifest import Entry
from bolab.store.migrations import FORMAT, RELEASES
from bolab.store.run import Run, read_asks


@dataclass(frozen=True)
class Improvement:
    """Each array has the shape of the means. Higher is better."""

    mean: Array
    sigma: Array
    incumbent: float
    #: Φ(Z), the probability of beating the incumbent.
    chance: Array
    exploit: Array
    explore: Array

    @classmethod
    def of(cls, mean: ArrayLike, sigma: ArrayLike, incumbent: float) -> Self:
        mean, sigma = np.asarray(mean, dtype=float), np.asarray(sigma, dtype=float)
        gain = mean - incumbent
        # Without doubt the outcome is certain, which is the limit Z → ±∞.
        z = np.divide(gain, sigma, out=np.where(gain > 0, np.inf, -np.inf), where=sigma > 0)
        chance = np.asarray(norm.cdf(z))
        return cls(mean, sigma, incumbent, chance, gain * chance + 0.0, sigma * norm.pdf(z))

    @property
    def ei(self) -> Array:
        # Far below the incumbent the terms cancel, and rounding could leave less than nothing.
        return np.maximum(self.exploit + self.explore, 0.0)


#: The noiseless value of a setting at the full fidelity.
Truth = Callable[[Params], float | None]

Flags = NDArray[np.bool_]

#: A suspected outlier is marked from one standard deviation below the median on.
_SUSPECTED = 1.0
_EVEN = np.linspace(0, 1, 161)
#: Late in a search, EI is a spike beside the chosen point, which an even grid would miss.
_BESIDE = np.outer([-1, 1], np.geomspace(2e-5, 0.05, 30)).ravel()


@dataclass(frozen=True)
class Slice:
    #: ``(m,)`` places on the axis, and that of the chosen point; see ``places``.
    x: Array
    chosen: float
    #: The ``(3, m)`` median, low and high, and the ``(m,)`` truth, in the user's units.
    band: Array
    truth: Array | None
    improvement: Improvement
    #: The ``(m,)`` scores of the run's own acquisition, where they are not those of EI.
    scores: Array | None
    #: The ``(n,)`` results so far: their places, their values (NaN if failed), whether each lies on
    #: this slice at the full fidelity, and whether it is from a lower one.
    seen_x: Array
    seen_values: Array
    on_slice: Flags
    is_short: Flags
    #: Those that the model does not take at face value, by what it does with them.
    doubted: dict[str, Flags]


def places(parameter: Parameter, units: Array) -> Array:
    """A number stands at its value, a choice at its index, and an unused parameter at NaN."""
    if isinstance(parameter, Choice):
        return np.floor(units * parameter.size)
    return np.array([np.nan if np.isnan(unit) else parameter.decode(unit) for unit in units])


def improvement_at(surrogate: Surrogate, units: Array) -> Improvement:
    mean, variance = surrogate.model.marginals(surrogate.inputs(units))
    return Improvement.of(mean.numpy(), variance.clamp(min=0).sqrt().numpy(), surrogate.best)


def cut(
    surrogate: Surrogate,
    params: Params,
    name: str,
    acquisition: Acquisition | None,
    truth: Truth | None,
) -> Slice:
    space, seen = surrogate.problem.space, surrogate.observations
    values = np.array([surrogate.metric.read(row) for row in seen.rows])
    # A result that lacks this metric, and did not fail, has no place in the picture.
    shown = ~np.isnan(values) | np.array([row.failed for row in seen.rows])
    parameter, axis = space.free[name], list(space.free).index(name)
    point = np.array(space.encode(params))
    # What a step along this axis switches on stands at its centre.
    line = np.nan_to_num(point, nan=0.5)

    def along(coordinates: Array) -> Array:
        units = np.tile(line, (len(coordinates), 1))
        units[:, axis] = coordinates
        return space.snap(units)

    nearest = along(np.nan_to_num(seen.units[:, axis]))
    on_slice = np.isclose(nearest, seen.units, 0, 1e-9, equal_nan=True).all(1) & (seen.depths == 0)
    wanted = [_EVEN, line[axis] + _BESIDE, line[[axis]], seen.units[on_slice, axis]]
    units = along(np.unique(parameter.snap(np.concatenate(wanted).clip(0, 1))))
    improvement = improvement_at(surrogate, units)
    scores = acquisition.score(surrogate.inputs(units)).numpy() if acquisition else None
    return Slice(
        x=places(parameter, units[:, axis]),
        chosen=float(places(parameter, point[[axis]])[0]),
        band=surrogate.band(units),
        truth=np.array([truth(space.decode(row)) for row in units], float) if truth else None,
        improvement=improvement,
        scores=None if scores is None or _is_ei(scores, improvement.ei) else scores,
        seen_x=np.where(shown, places(parameter, seen.units[:, axis]), np.nan),
        seen_values=values,
        on_slice=on_slice,
        is_short=seen.depths > 0,
        doubted={name: flags & shown for name, flags in _doubted(surrogate).items()},
    )


def _doubted(surrogate: Surrogate) -> dict[str, Flags]:
    """Over all observations."""
    used, scale = surrogate.rows[surrogate.used], surrogate.scale
    capped = scale.warp.forward(surrogate.losses[surrogate.used]) > scale.ceiling
    suspicion = surrogate.data.suspicion
    suspected = used[:0] if suspicion is None else used[suspicion.numpy() > _SUSPECTED]
    every = np.arange(len(surrogate.observations.rows))
    return {
        "left out of the model": ~np.isin(every, used),
        "capped": np.isin(every, used[capped]),
        "suspected outlier": np.isin(every, suspected),
    }


def _is_ei(scores: Array, ei: Array) -> bool:
    """EI or its logarithm, whatever the class is called. BoTorch keeps σ above 1e-6."""
    return any(np.allclose(form, ei, rtol=1e-3, atol=1e-5) for form in (scores, np.exp(scores)))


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
    #: As it was run, so one that was stopped has the fidelity that it reached.
    trial: Trial
    #: None while the trial runs.
    outcome: Outcome | None
    #: None where a random point stood in.
    reasons: Reasons | None
    #: The release that chose the trial, if that is not today's.
    older_release: str | None = None


class Replay:
    def __init__(self, subject: Subject, names: Sequence[str]) -> None:
        self._subject, self._names = subject, names
        #: False once the acquisition has turned out to be no function of the point alone.
        self.pointwise = True

    def rounds(self, drawn: Collection[int]) -> Iterator[Round]:
        """Every round; those whose number is in ``drawn`` come with their slices."""
        subject, header = self._subject, self._subject.run.header
        numbers = {trial.id: number for number, trial in enumerate(subject.trials, 1)}
        known = None
        for history, trial in read_asks(subject.journal, header):
            if trial.id not in numbers:
                continue
            if history is not known:  # a searcher remembers the values that it has read
                known, searcher = history, _searcher(subject.new_optimizer())
            number, reasons, told = numbers[trial.id], None, subject.run.history.told.get(trial.id)
            ran = replace(trial, fidelity=told.trial.fidelity) if told else trial
            if trial.origin != FALLBACK:
                with isolated(header.seed):
                    reasons = self._reasons(searcher, history, trial, number in drawn)
            older = RELEASES[then] if (then := subject.run.format_at(trial.id)) < FORMAT else None
            yield Round(number, ran, told.outcome if told else None, reasons, older)

    def _reasons(self, searcher: GPSearcher, history: History, trial: Trial, draw: bool) -> Reasons:
        acquisition = None
        try:
            fit = Fit.read(trial.state or {})
            step = searcher.step(history, exactly=fit)
            surrogate = step.surrogate
            if draw and self.pointwise:
                self.pointwise = step.acquisition.pointwise
                acquisition = step.acquisition if self.pointwise else None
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
            len(surrogate.pending[0]),
            0 if fit.joint else int(np.count_nonzero(surrogate.observations.depths)),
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
