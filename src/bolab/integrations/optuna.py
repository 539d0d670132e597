"""``OptunaSampler``: an Optuna study's trials, mirrored into a search that picks the next one.

The study stays the only state. Optuna learns a space as the objective asks for it, so the space
here is read off the finished trials, and the mirror is made again whenever that reading changes.
"""

import copy
import math
import secrets
import threading
import zlib
from bisect import insort
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.samplers._base import _process_constraints_after_trial
from optuna.trial import FrozenTrial, TrialState

from bolab.core.errors import InputError, notify, whole_number
from bolab.core.limits import GOALS, check_limit
from bolab.core.parameters import Parameter, parse_parameter
from bolab.core.problem import Problem, declared_problem
from bolab.core.records import Outcome
from bolab.core.related import RelatedSearch
from bolab.core.space import Params
from bolab.data.related import CellReader, RelatedReader, position_among, read_cell, sources
from bolab.tune.request import Request
from bolab.tune.search import open_search

#: A parameter that so many trials in a row did not ask for, by no rule, has left the objective.
_FORGOTTEN = 10
#: The most values of a parameter that others are taken to depend on.
_PARENT_SIZE = 100
#: How a parameter whose range keeps changing is searched: by its place within the range.
_PLACE = {"type": "float", "low": 0.0, "high": 1.0}
#: The metric that holds a study's constraint, named as no parameter would be.
_LIMIT = "<constraint {}>"

#: The parameters that the user holds fixed, each with its distribution and its value.
_Fixed = dict[str, tuple[BaseDistribution, float]]


class OptunaSampler(BaseSampler):
    """bolab's GP as the sampler of an Optuna study, whose objective stays as it is.

    Args:
        seed: The same seed gives the same trials. By default each sampler draws its own.
        overrides: The optimiser's settings, as in ``["optimizer/kernel=rbf"]``.
        n_startup_trials: How many trials come before the first model; 5 by default.
        constraints_func: Gives a finished trial's constraints, each kept at zero and below.
        related: Searches on other tasks to learn from: Optuna studies, and what ``Tuner`` takes.

    Example:
        >>> import optuna
        >>> study = optuna.create_study(sampler=OptunaSampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 1) ** 2, n_trials=12)
        >>> round(study.best_params["x"])
        1
    """

    def __init__(
        self,
        seed: int | None = None,
        overrides: Sequence[str] = (),
        *,
        n_startup_trials: int | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        related: Any = None,
    ) -> None:
        if n_startup_trials is not None:  # a model needs one result
            initial = max(whole_number("n_startup_trials", n_startup_trials, 0), 1)
            overrides = [*overrides, f"optimizer.initial={initial}"]
        self._request = Request(
            seed=secrets.randbits(32) if seed is None else seed,
            overrides=overrides,
            related=None if related is None else sources(related, _as_table),
        )
        self._constraints_func = constraints_func
        self._mirrors: dict[str, _Mirror] = {}
        #: The parameters that each trial was offered, by its study's name and its number.
        self._offered: dict[tuple[str, int], set[str]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_constraints_func": self._constraints_func, "_request": self._request}
        return type(self), (self._request.seed, self._request.overrides), state

    def _mirror(self, study: Study, trial: FrozenTrial) -> "_Mirror":
        mirror = self._mirrors.get(study.study_name)
        if mirror is None or trial.number in mirror.finished:  # a new study under an old name
            mirror = self._mirrors[study.study_name] = _Mirror(self._request, study, {})
        return mirror

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            mirror = self._mirror(study, trial)
            mirror.catch_up(study.get_trials(deepcopy=False), trial)
            space = mirror.distributions | {name: held[0] for name, held in mirror.fixed.items()}
            self._offered[study.study_name, trial.number] = set(space)
            return space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            mirror, trials = self._mirror(study, trial), study.get_trials(deepcopy=False)
            # ``PartialFixedSampler`` takes its parameters out of the space that it was offered.
            offered = self._offered.pop((study.study_name, trial.number), set())
            fixed = _latest(offered - search_space.keys(), trials)
            if fixed != mirror.fixed:
                mirror = self._mirrors[study.study_name] = _Mirror(self._request, study, fixed)
            if search_space and not mirror.search:
                mirror.catch_up(trials, trial)
            mirror.ask(trial.number)
            return {
                name: self.sample_independent(study, trial, name, distribution)
                for name, distribution in search_space.items()
            }

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        with self._lock:
            value = self._mirror(study, trial).suggested(
                trial.number, param_name, param_distribution
            )
        if value is None:  # new to the search; as in bolab's own design, the centre comes first
            key = [self._request.seed or 0, trial.number, zlib.crc32(param_name.encode())]
            parameter = _parameter(param_distribution)
            centred = trial.number == 0 and parameter.type != "categorical"
            value = parameter.decode(0.5 if centred else np.random.default_rng(key).random())
        return param_distribution.to_external_repr(value)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._offered.pop((study.study_name, trial.number), None)
        if self._constraints_func:  # stored as by Optuna's samplers, for ``study.best_trial``
            _process_constraints_after_trial(self._constraints_func, study, trial, state)


def _held(trial: FrozenTrial, name: str) -> tuple[BaseDistribution, float]:
    return trial.distributions[name], trial.distributions[name].to_internal_repr(trial.params[name])


def _latest(names: set[str], trials: Sequence[FrozenTrial]) -> _Fixed:
    """A sampler is not told the value of a fixed parameter, but the last trial to ask shows it."""
    last = {name: next((t for t in reversed(trials) if name in t.params), None) for name in names}
    return {name: _held(trial, name) for name, trial in last.items() if trial}


def _constraints(trial: FrozenTrial) -> dict[str, float]:
    if hasattr(trial, "constraints"):
        return trial.constraints
    listed = trial.system_attrs.get("constraints") or ()  # as Optuna 4 keeps them
    return {str(index): value for index, value in enumerate(listed)}


class _Mirror:
    """One study as a search. A categorical's values are the positions of its choices.

    The ``fixed`` parameters are left out, and so are the trials that had other values of them.
    """

    def __init__(self, request: Request, study: Study, fixed: _Fixed) -> None:
        directions = [direction.name.lower() for direction in study.directions]
        check_limit(len(directions), GOALS, "directions", "turn some into constraints")
        self._request, self.fixed = request, fixed
        self._goals = {f"value_{index}": way for index, way in enumerate(directions)}
        self.finished: dict[int, FrozenTrial] = {}
        self.search: Any = None
        #: Of the parameters that are searched on their own scale, and not by their place.
        self.distributions: dict[str, BaseDistribution] = {}
        self._spec: dict[str, dict[str, Any]] = {}
        self._limited: list[str] = []
        #: The search's trial id for each running trial of the study, by its number.
        self._ids: dict[int, int] = {}
        #: What each of this process's running trials was given.
        self._given: dict[int, Params] = {}
        #: For each goal, the losses of the complete trials, sorted.
        self._losses: list[list[float]] = []

    def catch_up(self, trials: Sequence[FrozenTrial], asking: FrozenTrial) -> None:
        unread = (trial for trial in trials if trial.number not in self.finished)
        unsettled = list(filter(None, map(self._without_fixed, unread)))
        ended = [trial for trial in unsettled if trial.state.is_finished()]
        self.finished |= {trial.number: trial for trial in ended}
        if not all(map(self._fits, ended)) and self._reopen():
            ended = list(self.finished.values())
        if self.search is None:
            return
        for trial in ended:
            self._tell(trial)
            self._given.pop(trial.number, None)
        for trial in unsettled:
            is_new = trial.state == TrialState.RUNNING and trial.number not in self._ids
            if is_new and trial.number != asking.number and (trial.params or trial < asking):
                self._note_running(trial)

    def _without_fixed(self, trial: FrozenTrial) -> FrozenTrial | None:
        if not self.fixed:
            return trial
        if any(_held(trial, name) != self.fixed[name] for name in self.fixed.keys() & trial.params):
            return None
        trial = copy.copy(trial)
        trial.params = {n: value for n, value in trial.params.items() if n not in self.fixed}
        trial.distributions = {n: d for n, d in trial.distributions.items() if n not in self.fixed}
        return trial

    def _fits(self, trial: FrozenTrial) -> bool:
        """Whether a trial asked for just what the present space would have it ask for."""
        if self.search is None or not _constraints(trial).keys() <= set(self._limited):
            return False
        asked = {name: each for name, each in trial.distributions.items() if not each.single()}
        if any(self.distributions.get(name) != each for name, each in asked.items()):
            return False
        setting = self._setting(trial)
        return trial.state != TrialState.COMPLETE or bool(
            setting and setting.keys() == asked.keys()
        )

    def _reopen(self) -> bool:
        """Read the space off the finished trials, and start again if it has changed."""
        trials = sorted(self.finished.values())
        spec, distributions = _read_space(trials)
        limited = sorted({name for trial in trials for name in _constraints(trial)})
        if (spec, distributions, limited) == (self._spec, self.distributions, self._limited):
            return False
        self._spec, self.distributions, self._limited = spec, distributions, limited
        self._ids, self._given = {}, {}
        self._losses = [[] for _ in self._goals]
        if not spec:
            self.search = None
        else:
            limits = [f"`{_LIMIT.format(index)}` <= 0" for index in range(len(limited))]
            problem = declared_problem(spec, goals=self._goals, constraints=limits)
            related = self._request.related and self._related(problem)
            self.search = open_search(replace(self._request, problem=problem, related=None))
            self.search.session.relate(related or [])
        return True

    def _related(self, problem: Problem) -> list[RelatedSearch]:
        """A parameter that is searched by its place within a changing range is left unknown."""
        columns = {name: (name, _reader(each)) for name, each in self.distributions.items()}
        reader = RelatedReader(problem, "value" if len(self._goals) == 1 else "values_0", columns)
        searches = reader.read(self._request.related)
        for note in reader.notes if self.search is None else ():
            notify(f"related: {note}")
        return searches

    def _setting(self, trial: FrozenTrial) -> Params | None:
        """A trial in today's space, or None if it has no place there."""
        space = self.search.problem.space
        setting = {name: p.decode(0.5) for name, p in space.parameters.items()}
        setting |= {n: v for n, v in self._given.get(trial.number, {}).items() if n in setting}
        try:
            for name in trial.params.keys() & setting.keys():
                own = self.distributions.get(name, trial.distributions[name])
                value = own.to_internal_repr(trial.params[name])
                placed = name not in self.distributions
                setting[name] = _parameter(own).encode(value) if placed else value
            return dict(space.check(setting, bounded=False))
        except (InputError, ValueError):
            return None

    def _tell(self, trial: FrozenTrial) -> None:
        session, setting, outcome = self.search.session, self._setting(trial), self._outcome(trial)
        if trial.number in self._ids:
            session.tell(self._ids.pop(trial.number), outcome, setting)
        elif setting and trial.params:
            session.add(setting, outcome, outside=not self.search.problem.space.contains(setting))

    def _outcome(self, trial: FrozenTrial) -> Outcome:
        problem, values = self.search.problem, trial.values
        signs = [goal.sign for goal in problem.goals]
        if trial.state == TrialState.COMPLETE:
            for losses, sign, value in zip(self._losses, signs, values, strict=True):
                insort(losses, sign * value)
        elif trial.state == TrialState.PRUNED and values and self._losses[0]:
            # Its last report stands for it, but it was stopped as poor: at best it is the median.
            median = self._losses[0][len(self._losses[0]) // 2]
            values = [signs[0] * max(signs[0] * values[0], median)]
        else:
            return Outcome(None)
        metrics = dict(zip(self._goals, values, strict=True))
        # To Optuna a complete trial keeps a constraint that it never set. A pruned one may only
        # have been stopped before it could set it, so there it stays unknown.
        unset = 0.0 if trial.state == TrialState.COMPLETE else math.nan
        for index, name in enumerate(self._limited):
            metrics[_LIMIT.format(index)] = _constraints(trial).get(name, unset)
        if not all(map(math.isfinite, values)):
            return Outcome(None)
        return Outcome(values[0], metrics={n: v for n, v in metrics.items() if math.isfinite(v)})

    def _note_running(self, trial: FrozenTrial) -> None:
        """Another worker's trial is pending here too, so that the next one goes elsewhere.

        One that has no values yet is asked for afresh, since with the same seed that is what its
        own process is about to get.
        """
        setting = self._setting(trial) if trial.params or trial.number in self._given else None
        if setting and self.search.problem.space.contains(setting):
            self.search.session.enqueue(setting)
        if pending := self.search.session.ask():
            self._ids[trial.number] = pending.id

    def ask(self, number: int) -> None:
        if self.search is None:
            return
        # A later trial that was sampled first has already asked on this one's behalf.
        waiting = self.search.session.history.pending.get(self._ids.get(number))
        if trial := waiting or self.search.session.ask():
            self._ids[number], self._given[number] = trial.id, trial.params

    def suggested(self, number: int, name: str, wanted: BaseDistribution) -> float | None:
        value = self._given.get(number, {}).get(name)
        if value is not None and name not in self.distributions:
            return float(_parameter(wanted).decode(value))
        return value if wanted == self.distributions.get(name) else None


def _as_table(study: object) -> tuple[pd.DataFrame, str, str] | None:
    """An earlier study's trials, with the column and the direction of its first objective."""
    if not isinstance(study, Study):
        return None
    rows = [
        {f"params_{name}": value for name, value in trial.params.items()}
        | {f"value_{index}": value for index, value in enumerate(trial.values or [math.nan])}
        | {"state": trial.state.name}
        for trial in study.get_trials(deepcopy=False)
    ]
    table = pd.DataFrame(rows)
    table.attrs["name"] = study.study_name
    return table, "value_0", study.directions[0].name.lower()


def _reader(distribution: BaseDistribution) -> CellReader:
    """From a cell of an earlier search's table to the value in the mirror's space."""
    if isinstance(distribution, CategoricalDistribution):
        return partial(position_among, distribution.choices)
    return partial(read_cell, _parameter(distribution))


def _spec(distribution: Any) -> dict[str, Any]:
    if isinstance(distribution, CategoricalDistribution):
        return {"type": "categorical", "choices": list(range(len(distribution.choices)))}
    kind = "int" if isinstance(distribution, IntDistribution) else "float"
    step = None if distribution.single() else distribution.step
    bounds = {key: getattr(distribution, key) for key in ("low", "high", "log")}
    return {"type": kind, **bounds, "step": None if (kind, step) == ("int", 1) else step}


def _parameter(distribution: BaseDistribution) -> Parameter:
    return parse_parameter(_spec(distribution), "distribution")


def _read_space(
    trials: Sequence[FrozenTrial],
) -> tuple[dict[str, dict[str, Any]], dict[str, BaseDistribution]]:
    """The space that explains what each trial asked for, and its steady distributions."""
    asked: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            asked.setdefault(name, []).append(distribution)
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    spec: dict[str, dict[str, Any]] = {}
    steady: dict[str, BaseDistribution] = {}
    parents: dict[str, BaseDistribution] = {}
    for name, seen in asked.items():
        changes = sum(before != after for before, after in pairwise(seen))
        moving = changes > max(1, len(seen) / 10)
        when = _condition(name, parents, trials, complete)
        latest = complete[-_FORGOTTEN:]
        gone = len(latest) == _FORGOTTEN and all(name not in t.params for t in latest)
        if (gone and not when) or (seen[-1].single() and not moving):
            continue
        spec[name] = (_PLACE if moving else _spec(seen[-1])) | when
        if not moving:
            steady[name] = seen[-1]
            if not changes and _parameter(seen[-1]).size <= _PARENT_SIZE:
                parents[name] = seen[-1]
    return spec, steady


def _condition(
    name: str,
    parents: Mapping[str, BaseDistribution],
    trials: Sequence[FrozenTrial],
    complete: Sequence[FrozenTrial],
) -> dict[str, Any]:
    """The ``when`` that tells the trials which asked for a parameter from those which did not.

    Of several, the parent with the fewest values is the least likely to fit by chance.
    """
    asking = [trial for trial in trials if name in trial.params]
    others = [trial for trial in complete if name not in trial.params]

    def values(parent: str, among: Sequence[FrozenTrial]) -> set[float]:
        given = (trial.params[parent] for trial in among if parent in trial.params)
        return set(map(parents[parent].to_internal_repr, given))

    for parent in sorted(parents, key=lambda p: _parameter(parents[p]).size) if others else ():
        is_always_asked = all(parent in trial.params for trial in asking)
        if is_always_asked and values(parent, asking).isdisjoint(values(parent, others)):
            return {"when": {parent: sorted(values(parent, asking))}}
    return {}
