"""The GP searcher: a few spread-out points, then the maximum of the score. See docs/gp.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field

from bolab.core.deadline import Deadline, OutOfTime
from bolab.core.errors import InputError, UnsupportedError, nearest, validated
from bolab.core.history import History
from bolab.core.noise import may_be_lucky
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.recipe import Recipe, build, is_recipe, takes
from bolab.core.records import Prediction, Suggestion, Trial
from bolab.core.space import Params
from bolab.searchers.gp.acquisitions import (
    Acquisition,
    Scores,
    best_untried,
    build_acquisition,
    is_analytic,
    is_expected_improvement,
    is_gain,
    log_of_gain,
)
from bolab.searchers.gp.botorch_model import BoTorchModel
from bolab.searchers.gp.cost import LOG_SECONDS, CostModel, Costs
from bolab.searchers.gp.design import Design
from bolab.searchers.gp.features import Features
from bolab.searchers.gp.front import LIMITED, Front, modelled_metrics
from bolab.searchers.gp.gaussian_process import GaussianProcess, ModelSettings
from bolab.searchers.gp.isolation import isolated, model_step
from bolab.searchers.gp.maximize import maximize
from bolab.searchers.gp.noise_check import noise_check
from bolab.searchers.gp.observations import Metric, Observations, depth
from bolab.searchers.gp.protocol import Data, Model
from bolab.searchers.gp.related import EarlierMeans, RelatedModels, RelatedPrior
from bolab.searchers.gp.score import Score
from bolab.searchers.gp.surrogate import Fit, Surrogate

#: The most trials that an acquisition weighs as one batch. It sees earlier ones as pending.
_JOINT = 16


class _Search(BaseModel):
    model_config = ConfigDict(extra="forbid")

    grid: int | None = Field(None, ge=2)


@dataclass(frozen=True)
class Step:
    """One step's model of the first goal, and how it scores candidates at the full fidelity."""

    surrogate: Surrogate
    #: The whole score, and its parts. The gain is None where the acquisition is no gain.
    acquisition: Acquisition
    log_gain: Scores | None
    score: Score
    #: The coordinates of the results that are worth searching around.
    leaders: Array
    #: What a trial journals: the fit of each of the step's models.
    state: dict[str, Any]

    def suggestion(self, params: Params, fidelity: float | None, origin: str) -> Suggestion:
        problem = self.surrogate.problem
        units = np.array(problem.space.encode(params))
        prediction = self.surrogate.predict(units, depth(problem, fidelity))
        return Suggestion(params, fidelity, origin, self.state, prediction)

    def inputs(self, settings: Sequence[Params]) -> torch.Tensor:
        encode = self.surrogate.problem.space.encode
        return self.surrogate.inputs(np.array([*map(encode, settings)]))

    def is_late(self, params: Params) -> bool:
        return bool(self.score.costs and self.score.costs.is_late(self.inputs([params])))


class GPSearcher:
    """conf/optimizer/searcher/gp.yaml explains the settings. One that is absent is off."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        acquisition: Recipe,
        warp: Recipe,
        initial: int,
        kernel: Recipe | None = None,
        model: Mapping[str, Any] | None = None,
        design: Recipe | None = None,
        centre: bool = False,
        check_noise: bool = False,
        search: Mapping[str, Any] | None = None,
        deadline: Deadline | None = None,
    ) -> None:
        parts = {"kernel": kernel, "acquisition": acquisition, "warp": warp, "design": design}
        for name, recipe in parts.items():
            if recipe is not None and not is_recipe(recipe):
                raise InputError(f"optimizer.{name}: choose one with optimizer/{name}={recipe}")
        _refuse_what_is_no_gain(problem, acquisition)
        self._problem, self._seed, self._features = problem, seed, Features(problem.space)
        self._kernel, self._acquisition, self._warp = kernel, acquisition, warp
        self._model, self._settings = _model_and_settings(model or {})
        self._grid = validated(_Search, search or {}, "optimizer.search").grid
        self._check_noise, self._metrics = check_noise, modelled_metrics(problem)
        self._costs = CostModel(problem, deadline or Deadline())
        self._related = RelatedModels()
        self.design = Design(
            problem,
            seed,
            initial,
            design,
            centre,
            self._costs,
            self._related,
            not self._model,
        )
        #: What the models learn from. A scheduler may have it keep trials' reports too.
        self.observations = Observations(problem)
        self._surrogates: dict[tuple[str, bool, EarlierMeans | None], Surrogate] = {}
        if problem.space.dim:
            self._check()

    def _check(self) -> None:
        """Build everything once, so that a bad recipe is refused before any trial."""
        try:
            with isolated(self._seed):
                surrogate = self._surrogate(self._metrics[0], joint=False)
                surrogate.data = Data(torch.rand(2, self._features.width).double(), torch.zeros(2))
                build_acquisition(self._acquisition, surrogate)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"optimizer: cannot build the model: {error}") from error

    def _surrogate(
        self, metric: Metric, joint: bool, earlier: EarlierMeans | None = None
    ) -> Surrogate:
        if (key := (metric.name, joint, earlier)) not in self._surrogates:
            with isolated(self._seed):
                prior = RelatedPrior(earlier) if earlier else None
                model: Model = (
                    BoTorchModel(self._model, self._kernel, self._features, joint, self._seed)
                    if self._model
                    else GaussianProcess(
                        self._features, self._kernel or {}, self._settings, joint, prior
                    )
                )
            parts = model, build(self._warp), self._settings
            surrogate = Surrogate(self._problem, metric, self.observations, joint, *parts)
            self._surrogates[key] = surrogate
        return self._surrogates[key]

    def propose(
        self, history: History, fidelity: float | None, full_only: bool = False
    ) -> Suggestion | None:
        if not self.design.is_done(history) or not self._problem.space.dim:
            return self.design.propose(history, fidelity)

        def choose(rng: np.random.Generator) -> Suggestion | None:
            step, planned = self.step(history, full_only), self._planned(history, fidelity)
            is_full = fidelity == self._problem.full_fidelity
            check = noise_check(step.surrogate, history) if self._check_noise and is_full else None
            if check and not (planned or step.is_late(check.params)):
                prediction = step.suggestion(check.params, fidelity, check.origin).prediction
                return replace(check, state=step.state | (check.state or {}), prediction=prediction)
            batch = planned or self._batch(step, history, fidelity, rng)
            if not batch:
                return None
            costs, share = step.score.costs, history.price(None, fidelity)
            if costs and costs.is_hopeless(step.inputs(batch[:1]), share):
                raise OutOfTime
            first = step.suggestion(batch[0], fidelity, "model")
            rest = [np.nan_to_num(self._problem.space.encode(p)).tolist() for p in batch[1:]]
            return replace(first, state=step.state | {"batch": rest}) if rest else first

        return model_step(choose, history, self._seed, fidelity)

    def _planned(self, history: History, fidelity: float | None) -> list[Params]:
        """The rest of a batch that was chosen as a whole, unless anything has happened since."""
        last = history.events[-1]
        if not (isinstance(last, Trial) and last.state and last.fidelity == fidelity):
            return []
        rest = np.array(last.state.get("batch", []))
        return [*map(self._setting, self._problem.space.snap(rest))] if len(rest) else []

    def _batch(
        self, step: Step, history: History, fidelity: float | None, rng: np.random.Generator
    ) -> list[Params]:
        """The next setting or, under an acquisition that weighs a batch as a whole, all wanted.

        They are chosen one by one, and then each once more beside all of the others.
        """
        first, beside = self.best_new(step, history, fidelity, rng), step.acquisition.beside
        count, batch = min(history.wanted, _JOINT), [first] if first else []
        if not (first and beside and count > 1):
            return batch

        for _ in range(2 * count - 1):
            rivals = [batch.pop(0)] if len(batch) == count else []
            acquisition = beside(step.inputs(batch))
            among = replace(step, acquisition=acquisition)
            found = self.best_new(among, history, fidelity, rng, batch)
            rivals += [found] if found and found not in batch else []
            if rivals:
                batch.append(rivals[int(acquisition.score(step.inputs(rivals)).argmax())])
        return batch

    def surrogates(
        self, history: History, full_only: bool = False, exactly: Fit | None = None
    ) -> list[Surrogate]:
        """The first goal's, and then that of each further metric that has two values.

        They are fitted on from the history's last step, or the first is ``exactly`` as a fit says.
        """
        seen = self.observations
        seen.update(history)
        has_short_runs = bool(seen.depths.any() or seen.pending_depths.any())
        joint = exactly.joint if exactly else has_short_runs and not full_only
        first, *further = (
            self._surrogate(
                metric, joint, None if self._model else self._related.of(history, metric)
            )
            for metric in self._metrics
        )
        found = [first, *(each for each in further if each.read(history) >= 2)]
        for surrogate in found:
            surrogate.update(history, exactly if surrogate is first else None)
        return found

    def step(self, history: History, full_only: bool = False, exactly: Fit | None = None) -> Step:
        """Fit the models, and compose the score."""
        first, *further = surrogates = self.surrogates(history, full_only, exactly)
        weighs_time = takes(self._acquisition, "cost_model")
        costs = self._costs.update(history, weighs_time)
        front = Front(surrogates, first.noisy) if further else None
        score = Score(front.log_feasible() if front else None, costs)
        for surrogate in further:
            surrogate.add_fantasies()
        gain, log_gain = self._gain(first, front, costs)
        if not (front or costs):
            whole = gain
        elif log_gain:
            whole = gain.adjusted(lambda own: lambda x: score(log_gain(own(x)), x))
        else:
            whole = gain.adjusted(lambda own: lambda x: score.late_last(own(x), x))
        fits = {each.metric.name: vars(each.fit) for each in further}
        fits |= {LOG_SECONDS: vars(costs.surrogate.fit)} if costs and costs.surrogate else {}
        return Step(
            first,
            whole,
            log_gain and (lambda inputs: log_gain(gain.score(inputs))),
            score,
            front.leaders if front else first.leaders,
            vars(first.fit) | ({"others": fits} if fits else {}),
        )

    def _gain(
        self, first: Surrogate, front: Front | None, costs: Costs | None
    ) -> tuple[Acquisition, Scores | None]:
        """The acquisition and, where it is a gain, the way from its values to their logarithm."""
        recipe, baseline = self._acquisition, None
        if front and (self._problem.other_goals or not len(front.feasible)):
            first.add_fantasies()
            # Until some result is feasible, the chance to keep the limits is all that counts.
            volume = front.log_gain() if len(front.feasible) else lambda x: x.new_zeros(len(x))
            return Acquisition(volume), lambda logs: logs
        if front:
            is_feasible = np.isin(first.rows[first.used], front.feasible)
            baseline = (
                first.data.inputs[torch.from_numpy(is_feasible)] if is_feasible.any() else None
            )
        seconds = costs.seconds if costs else None
        make = partial(build_acquisition, recipe, first, seconds, baseline)
        best = front.best if front else None
        # One that weighs pending trials itself gets a model of the real results alone.
        early = make(best) if takes(recipe, "X_pending") and not is_analytic(recipe) else None
        first.add_fantasies()
        return (early or make(best))(), log_of_gain(recipe)

    def best_new(
        self,
        step: Step,
        history: History,
        fidelity: float | None,
        rng: np.random.Generator,
        chosen: Sequence[Params] = (),
        box: tuple[Array, Array] | None = None,
    ) -> Params | None:
        """The setting to try at ``fidelity``. Only noise justifies a repeat.

        ``chosen`` are in the same batch, but no trials yet.
        """
        problem, seen, surrogate = self._problem, self.observations, step.surrogate
        done = (seen.depths <= depth(problem, fidelity)) & (not problem.noisy)
        done &= [not row.trial.advisory for row in seen.rows]
        taken = np.vstack([seen.units[done], seen.pending_units])
        pool = maximize(step.acquisition, surrogate, step.leaders, taken, rng, self._grid, box)
        in_flight = {trial.key for trial in history.pending.values()}
        in_flight.update(map(problem.space.key, chosen))
        for units in pool:
            params = self._setting(units)
            key = problem.space.key(params)
            if key not in in_flight and (problem.noisy or not history.tried(key, fidelity)):
                return params
        return best_untried(
            lambda units: step.acquisition.score(surrogate.inputs(units)), history, fidelity, rng
        )

    def _setting(self, units: Array) -> Params:
        space = self._problem.space
        if space.rows is None:
            return space.decode(np.nan_to_num(units))
        return space.rows[int(space.row_distances(units).argmin())]

    def predict(self, history: History, params: Params, name: str) -> Prediction:
        """A result at the full fidelity, from the results alone and not the trials in flight."""
        if name not in self._problem.metrics:
            hint = nearest(name, self._problem.metrics)
            raise InputError(f"predict: no model of {name!r}; {hint}")
        last, surrogates = Fit.last(history, self._problem.metric), []
        with isolated(self._seed):
            if self._features.width and self._surrogate(self._metrics[0], True).read(history) >= 2:
                surrogates = self.surrogates(history, full_only=bool(last and not last.joint))
            for surrogate in surrogates:
                if surrogate.metric.name.removeprefix(LIMITED) == name:
                    return surrogate.predict(np.array(self._problem.space.encode(params)), 0.0)
        raise InputError("predict: a model needs two results and a parameter that varies")

    def recommend(self, history: History, full_only: bool = False) -> Trial | None:
        """Where the results are noisy, the one that the model believes best."""
        if not (self._problem.space.dim and self.design.is_done(history) and may_be_lucky(history)):
            return None
        with isolated(self._seed):
            first, *further = self.surrogates(history, full_only)
            places = first.rows[first.ranking]
            if further:
                places = Front([first, *further], noisy=True).feasible
        rows = self.observations.rows
        trial = next((rows[place].trial for place in places if place < len(rows)), None)
        entry = trial and history.leaderboard.entry(trial.key)
        # A setting that was measured past a limit is never the answer, whatever a model believes.
        return None if entry and not self._problem.is_feasible(entry) else trial


def _refuse_what_is_no_gain(problem: Problem, acquisition: Recipe) -> None:
    name = acquisition["_target_"].rpartition(".")[2]
    if problem.other_goals and not is_expected_improvement(acquisition):
        raise UnsupportedError(
            f"{name} does not combine with several goals, whose gain is the expected improvement "
            "of the hypervolume; use optimizer/acquisition=log_ei"
        )
    if problem.limits and not is_gain(acquisition):
        raise UnsupportedError(
            f"{name} is no expected gain, so it cannot be weighed against a limit on a metric; "
            "use one that is, such as optimizer/acquisition=log_ei"
        )


def _model_and_settings(given: Mapping[str, Any]) -> tuple[Recipe | None, ModelSettings]:
    """``optimizer.model`` holds both. Without a ``_target_``, the model is bolab's own GP."""
    if not is_recipe(given):
        return None, validated(ModelSettings, given, "optimizer.model")
    ours = [key for key in given if key in ModelSettings.model_fields and not takes(given, key)]
    settings = validated(ModelSettings, {key: given[key] for key in ours}, "optimizer.model")
    return {key: value for key, value in given.items() if key not in ours}, settings
