"""The GP searcher: a few spread-out points, then the maximum of an acquisition function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from bolab.core.deadline import Deadline, OutOfTime
from bolab.core.errors import InputError, nearest, validated
from bolab.core.history import History
from bolab.core.noise import REPEATS, may_be_lucky
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build, is_recipe, takes
from bolab.core.records import Prediction, Suggestion, Trial
from bolab.core.space import Params
from bolab.searchers.gp.acquisitions import (
    Acquisition,
    best_untried,
    build_acquisition,
    is_analytic,
    is_log_gain,
)
from bolab.searchers.gp.botorch_model import BoTorchModel
from bolab.searchers.gp.candidates import Candidates
from bolab.searchers.gp.cost import LOG_SECONDS, CostModel, Costs
from bolab.searchers.gp.design import Design
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.gaussian_process import GaussianProcess
from bolab.searchers.gp.isolation import isolated, model_step
from bolab.searchers.gp.local import (
    NOISE_CHECK,
    QUADRATIC,
    STEP,
    TRUST_REGION,
    local_turn,
    noise_check,
    quadratic_step,
)
from bolab.searchers.gp.maximize import maximize
from bolab.searchers.gp.models import Model
from bolab.searchers.gp.observations import Metric, depth
from bolab.searchers.gp.settings import ModelSettings, SearchSettings
from bolab.searchers.gp.surrogate import Fit, Surrogate
from bolab.searchers.gp.tradeoffs import (
    LIMITED,
    Tradeoff,
    further_metrics,
    require_improvement,
    warp_for,
)

#: The most trials that an acquisition weighs as one batch. It sees earlier ones as pending.
_JOINT = 16


@dataclass(frozen=True)
class Belief:
    """One step's model, and its acquisition at the full fidelity."""

    surrogate: Surrogate
    fit: Fit
    acquisition: Acquisition
    #: The coordinates of the results that are worth searching around, the best first.
    leaders: Array
    #: The fits of the step's further metrics, by name. They are journalled beside ``fit``.
    others: Mapping[str, Fit] = field(default_factory=dict)
    #: What settings take, where time counts. The acquisition allows for it already.
    costs: Costs | None = None

    def suggestion(self, params: Params, fidelity: float | None, origin: str) -> Suggestion:
        problem = self.surrogate.problem
        units = np.array(problem.space.encode(params))
        prediction = self.surrogate.predict(units, depth(problem, fidelity))
        others = {name: vars(fit) for name, fit in self.others.items()}
        state = vars(self.fit) | ({"others": others} if others else {})
        return Suggestion(params, fidelity, origin, state, prediction)

    def inputs(self, settings: Sequence[Params]) -> torch.Tensor:
        encode = self.surrogate.problem.space.encode
        return self.surrogate.inputs(np.array([*map(encode, settings)]))

    def is_hopeless(self, params: Params, fidelity: float | None) -> bool:
        """Whether a trial cannot end before the deadline."""
        share = self.surrogate.problem.share(fidelity)
        return bool(self.costs and self.costs.is_hopeless(self.inputs([params]), share))


class GPSearcher:
    def __init__(
        self,
        problem: Problem,
        seed: int,
        acquisition: Recipe,
        warp: Recipe,
        kernel: Recipe | None = None,
        design: Recipe | None = None,
        initial: int = 5,
        centre: bool | None = None,
        spread: float | None = None,
        cover: int | None = None,
        model: Mapping[str, Any] | None = None,
        search: Mapping[str, Any] | None = None,
        deadline: Deadline | None = None,
    ) -> None:
        parts = {"kernel": kernel, "acquisition": acquisition, "warp": warp, "design": design}
        for name, recipe in parts.items():
            if recipe is not None and not is_recipe(recipe):
                raise InputError(f"optimizer.{name}: choose one with optimizer/{name}={recipe}")
        self._features, self._goal = Features(problem.space), Metric.first_goal(problem)
        self._costs = CostModel(problem, self._features, deadline or Deadline())
        self.design = Design(problem, seed, initial, centre, spread, cover, design, self._costs)
        self._problem, self._seed = problem, seed
        self._kernel, self._acquisition, self._warp = kernel, acquisition, warp
        self._model, self._settings = _model_and_settings(model or {})
        self._search = validated(SearchSettings, search or {}, "optimizer.search")
        self._further = further_metrics(problem)
        if self._further:
            require_improvement(acquisition)
            # Poor values of a goal may be the only feasible ones, or the far end of the front.
            whole = {"cap": None, "scale_rows": None, "outliers": None}
            self._settings = self._settings.model_copy(update=whole)
        self._steps_locally = (
            is_analytic(acquisition)
            and not (self._further or self._search.grid or problem.space.rows is not None)
            and not self._features.coarse.all()
        )
        #: The results that the model learns from. A scheduler may add some, from trials' reports.
        self.observe: Callable[[History], History] = lambda history: history
        self._surrogates: dict[tuple[str, bool], Surrogate] = {}
        if problem.space.dim:
            self._check()

    def _check(self) -> None:
        """Build everything once, so that a bad recipe is refused before any trial."""
        try:
            with isolated(self._seed):
                surrogate = self._surrogate(self._goal, joint=False)
                surrogate.data = torch.rand(2, self._features.width).double(), torch.zeros(2)
                build_acquisition(self._acquisition, surrogate)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"optimizer: cannot build the model: {error}") from error

    def _surrogate(self, metric: Metric, joint: bool) -> Surrogate:
        if (metric.name, joint) not in self._surrogates:
            problem, features, settings = self._problem, self._features, self._settings
            warp = (
                warp_for(problem, metric, build(self._warp)) if self._further else build(self._warp)
            )
            with isolated(self._seed):
                model: Model = (
                    BoTorchModel(self._model, self._kernel, features, joint, self._seed)
                    if self._model
                    else GaussianProcess(problem, features, self._kernel or {}, settings, joint)
                )
            self._surrogates[metric.name, joint] = Surrogate(
                problem, metric, features, model, warp, settings, joint
            )
        return self._surrogates[metric.name, joint]

    def propose(
        self, history: History, fidelity: float | None, full_only: bool = False
    ) -> Suggestion | None:
        if not self.design.is_done(history) or not self._problem.space.dim:
            return self.design.propose(history, fidelity)

        def step(rng: np.random.Generator) -> Suggestion | None:
            planned = self._planned(history, fidelity)
            single = self._steps_locally and fidelity == self._problem.full_fidelity
            local = single and bool(self._search.trust_region) and local_turn(history)
            belief = self.believe(history, full_only=full_only, local=local)
            if single and (near := self._near_the_best(belief, history, fidelity, local, rng)):
                return near
            batch = planned or self._batch(belief, history, fidelity, rng)
            if not batch:
                return None
            if belief.is_hopeless(batch[0], fidelity):
                raise OutOfTime
            first = belief.suggestion(batch[0], fidelity, "model")
            rest = [np.nan_to_num(self._problem.space.encode(p)).tolist() for p in batch[1:]]
            return replace(first, state={**(first.state or {}), "batch": rest}) if rest else first

        return model_step(step, history, self._seed, fidelity)

    def _near_the_best(
        self,
        belief: Belief,
        history: History,
        fidelity: float | None,
        local: bool,
        rng: np.random.Generator,
    ) -> Suggestion | None:
        """A check for noise if one is due, or else a ``local`` step."""
        space, surrogate = self._problem.space, belief.surrogate

        def marked(params: Params | None, mark: dict[str, Any]) -> Suggestion | None:
            if not params or history.tried(space.key(params), fidelity) or space.broken(params):
                return None
            if belief.costs and belief.costs.is_late(belief.inputs([params])):
                return None
            plain = belief.suggestion(params, fidelity, "model")
            return replace(plain, state={**(plain.state or {}), **mark})

        if surrogate.joint or not np.isfinite(surrogate.worth).any():
            return None
        check = noise_check(surrogate, history)
        if check and (
            twin := marked(self._setting(check[0]), {STEP: NOISE_CHECK, REPEATS: check[1]})
        ):
            return twin
        if not local:
            return None
        if self._search.quadratic and (units := quadratic_step(surrogate)) is not None:
            return marked(self._setting(units), {STEP: QUADRATIC})
        found = self.best_new(belief, history, fidelity, rng, region=self._search.trust_region)
        return marked(found, {STEP: TRUST_REGION})

    def _planned(self, history: History, fidelity: float | None) -> list[Params]:
        """The rest of a batch that was chosen as a whole, unless anything has happened since."""
        last = history.events[-1]
        if not (isinstance(last, Trial) and last.state and last.fidelity == fidelity):
            return []
        rest = np.array(last.state.get("batch", []))
        return [*map(self._setting, self._problem.space.snap(rest))] if len(rest) else []

    def _batch(
        self, belief: Belief, history: History, fidelity: float | None, rng: np.random.Generator
    ) -> list[Params]:
        """The next setting or, under an acquisition that weighs a batch as a whole, all wanted.

        They are chosen one by one, and then each once more beside all of the others.
        """
        first, beside = self.best_new(belief, history, fidelity, rng), belief.acquisition.beside
        count, batch = min(history.wanted, _JOINT), [first] if first else []
        if not (first and beside and count > 1):
            return batch

        for _ in range(2 * count - 1):
            rivals = [batch.pop(0)] if len(batch) == count else []
            acquisition = beside(belief.inputs(batch))
            among = replace(belief, acquisition=acquisition)
            found = self.best_new(among, history, fidelity, rng, batch)
            rivals += [found] if found and found not in batch else []
            if rivals:
                batch.append(rivals[int(acquisition.score(belief.inputs(rivals)).argmax())])
        return batch

    def fitted(
        self,
        history: History,
        fit: Fit | None = None,
        full_only: bool = False,
        metric: Metric | None = None,
    ) -> tuple[Surrogate, Fit]:
        """The surrogate of a metric, by default the first goal, with pending trials allowed for.

        It is fitted on from the history's last step, or stands exactly as ``fit`` says.
        """
        surrogate, fit = self._conditioned(history, fit, full_only, metric)
        surrogate.assume_pending()
        return surrogate, fit

    def _conditioned(
        self,
        history: History,
        fit: Fit | None,
        full_only: bool,
        metric: Metric | None = None,
        local: bool = False,
    ) -> tuple[Surrogate, Fit]:
        observed = self.observe(history)
        (full := self._surrogate(self._goal, joint=False).observations).update(observed)
        partial = len(full.trials) + len(full.pending) < len(observed.trials)
        joint = fit.joint if fit else partial and not full_only
        surrogate = self._surrogate(metric or self._goal, joint)
        start = fit or Fit.last(history, metric.name if metric else None)
        return surrogate, surrogate.update(
            observed, start, refit=fit is None, cautious=not (local or self._further)
        )

    def believe(
        self, history: History, fit: Fit | None = None, full_only: bool = False, local: bool = False
    ) -> Belief:
        surrogate, fit = self._conditioned(history, fit, full_only, local=local)
        reads_costs = takes(self._acquisition, "cost_model")
        costs = self._costs.believe(history, wanted=reads_costs)
        if self._further:
            surrogate.assume_pending()
            tradeoff, fits = self._tradeoff(history, surrogate)
            acquisition, leaders = tradeoff.acquisition(), tradeoff.leaders
        else:
            acquisition, fits = self._own_acquisition(surrogate, costs), {}
            leaders = surrogate.leaders[: 1 if local else 2]
        if costs:
            divides = bool(self._further) or (is_log_gain(self._acquisition) and not reads_costs)
            acquisition = acquisition.adjusted(costs.weighted if divides else costs.punctual)
            fits |= {LOG_SECONDS: costs.fit} if costs.fit else {}
        return Belief(surrogate, fit, acquisition, leaders, fits, costs)

    def _own_acquisition(self, surrogate: Surrogate, costs: Costs | None) -> Acquisition:
        make = partial(
            build_acquisition, self._acquisition, surrogate, costs.seconds if costs else None
        )
        # One that weighs pending trials itself gets a model of the real results alone.
        own = takes(self._acquisition, "X_pending") and not is_analytic(self._acquisition)
        early = make() if own else None
        surrogate.assume_pending()
        return (early or make())()

    def _tradeoff(self, history: History, first: Surrogate) -> tuple[Tradeoff, dict[str, Fit]]:
        found = {m.name: self.fitted(history, None, not first.joint, m) for m in self._further}
        tradeoff = Tradeoff([first, *(surrogate for surrogate, _ in found.values())])
        return tradeoff, {name: fit for name, (_, fit) in found.items()}

    def best_new(
        self,
        belief: Belief,
        history: History,
        fidelity: float | None,
        rng: np.random.Generator,
        chosen: Sequence[Params] = (),
        region: float | None = None,
    ) -> Params | None:
        """The setting to try at ``fidelity``. Only noise justifies a repeat.

        ``chosen`` are in the same batch, but no trials yet.
        """
        problem, seen = self._problem, belief.surrogate.observations
        done = seen.units[(seen.depths <= depth(problem, fidelity)) & (not problem.noisy)]
        candidates = Candidates(belief.surrogate, np.vstack([done, seen.pending]), rng, region)
        pool = maximize(
            belief.acquisition, belief.surrogate, belief.leaders, candidates, self._search
        )
        in_flight = {trial.key for trial in history.pending.values()}
        in_flight.update(map(problem.space.key, chosen))
        for units in pool:
            params = self._setting(units)
            key = problem.space.key(params)
            if key not in in_flight and (problem.noisy or not history.tried(key, fidelity)):
                return params
        return best_untried(
            lambda units: belief.acquisition.score(belief.surrogate.inputs(units)),
            history,
            fidelity,
            rng,
        )

    def _setting(self, units: Array) -> Params:
        space = self._problem.space
        if space.rows is None:
            return space.decode(np.nan_to_num(units))
        return space.rows[int(np.nansum(np.abs(space.row_units - units), axis=1).argmin())]

    def predict(self, history: History, params: Params, name: str) -> Prediction:
        """A result at the full fidelity, from the results alone and not the trials in flight."""
        metrics = {m.name.removeprefix(LIMITED): m for m in [self._goal, *self._further][::-1]}
        if name not in metrics:
            raise InputError(f"predict: no model of {name!r}; {nearest(name, metrics)}")
        if (
            sum(r.outcome.value is not None for r in history.results) < 2
            or not self._features.width
        ):
            raise InputError("predict: a model needs two results and a parameter that varies")
        last, metric = Fit.last(history), None if name == self._goal.name else metrics[name]
        with isolated(self._seed):
            surrogate, _ = self._conditioned(history, None, bool(last and not last.joint), metric)
            return surrogate.predict(np.array(self._problem.space.encode(params)), 0.0)

    def recommend(self, history: History, full_only: bool = False) -> Trial | None:
        """Where the results are noisy, the one that the model believes best."""
        if not (self._problem.space.dim and self.design.is_done(history) and may_be_lucky(history)):
            return None
        with isolated(self._seed):
            surrogate, _ = self._conditioned(history, None, full_only)
            row = (
                self._tradeoff(history, surrogate)[0].answer
                if self._further
                else surrogate.ranking[0]
            )
        if row is None:
            return None
        trial = surrogate.observations.trials[int(row)]
        entry = history.leaderboard.entry(trial.key)
        # A setting that was measured past a limit is never the answer, whatever a model believes.
        return None if entry and not self._problem.is_feasible(entry) else trial


def _model_and_settings(given: Mapping[str, Any]) -> tuple[Recipe | None, ModelSettings]:
    """``optimizer.model`` holds both. Without a ``_target_``, the model is bolab's own GP."""
    if not is_recipe(given):
        return None, validated(ModelSettings, given, "optimizer.model")
    ours = [key for key in given if key in ModelSettings.model_fields and not takes(given, key)]
    settings = validated(ModelSettings, {key: given[key] for key in ours}, "optimizer.model")
    return {key: value for key, value in given.items() if key not in ours}, settings
