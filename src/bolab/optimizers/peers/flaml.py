"""FLAML's BlendSearch: local searches and TPE, which take turns by their gain per second."""

import math
from collections.abc import Mapping
from itertools import count
from statistics import fmean
from typing import Any

import optuna  # noqa: F401  (BlendSearch needs it, and would only say so in mid-run)

from bolab.core.errors import InputError, nearest
from bolab.core.parameters import Choice, Parameter
from bolab.core.problem import Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import (
    Adapter,
    Feedback,
    Job,
    NoSuggestionError,
    Peer,
    quiet,
    require_plain,
)
from bolab.optimizers.peers.coding import Coding

with quiet():
    from flaml import BlendSearch, tune

#: It answers None where it drew a setting that it knows. ``tune.run`` asks this often in a row.
_ATTEMPTS = 100


def blend_search(
    problem: Problem,
    seed: int,
    retries: int,
    low_cost: Mapping[str, Any] | None = None,
    budget: float | None = None,
    max_time: float | None = None,
    workers: int = 1,
) -> Adapter:
    require_plain(problem, "BlendSearch")
    peer = _BlendSearch(
        problem.space, seed, low_cost or {}, budget, max_time and max_time * workers
    )
    return Adapter(peer, problem, seed, retries)


def _domain(parameter: Parameter) -> Any:
    """FLAML leaves an integer's upper bound out, and takes choices that are numbers as ordered."""
    if isinstance(parameter, Choice):
        size = len(parameter.choices)
        ordered = parameter.type == "ordinal"
        return tune.randint(0, size) if ordered else tune.choice([str(i) for i in range(size)])
    if parameter.type == "int":
        draw = tune.lograndint if parameter.log else tune.randint
        return draw(int(parameter.low), int(parameter.high) + 1)
    return (tune.loguniform if parameter.log else tune.uniform)(parameter.low, parameter.high)


class _BlendSearch(Peer):
    """As under ``tune.run``, it plans by the trials left, and weighs time only under a deadline.

    ``seconds`` is the time that all workers have between them.
    """

    learns_only_at_start = True

    def __init__(
        self,
        space: Space,
        seed: int,
        low_cost: Mapping[str, Any],
        budget: float | None,
        seconds: float | None,
    ) -> None:
        self._coding, self._seed, self._seconds = Coding(space), seed, seconds
        self._trials = budget and math.floor(budget)
        self._times: list[float] = []
        for name in low_cost.keys() - space.free.keys():
            raise InputError(
                f"optimizer.low_cost: no parameter {name!r}; {nearest(name, space.free)}"
            )
        self._low_cost = self._config({n: space.free[n].coerce(v) for n, v in low_cost.items()})
        self._earlier: list[tuple[dict[str, Any], float]] = []
        self._search: Any = None
        self._ids = map(str, count())

    def _config(self, params: Params) -> dict[str, Any]:
        kinds = self._coding.parameters
        codes = self._coding.encode(params).items()
        return {a: str(code) if kinds[a].type == "categorical" else code for a, code in codes}

    def ask(self) -> Job:
        self._search = self._search or BlendSearch(
            metric="loss",
            mode="min",
            space={alias: _domain(p) for alias, p in self._coding.parameters.items()},
            low_cost_partial_config=self._low_cost,
            points_to_evaluate=[config for config, _ in self._earlier],
            evaluated_rewards=[loss for _, loss in self._earlier],
            num_samples=self._trials,
            time_budget_s=self._seconds,
            # Under its own name for the time, it would read the real clock.
            cost_attr="seconds" if self._seconds else None,
            seed=self._seed,
        )
        for _ in range(_ATTEMPTS):
            if config := self._search.suggest(id_ := next(self._ids)):
                return Job(self._coding.decode(config.__getitem__), (id_, config))
        raise NoSuggestionError(f"BlendSearch found no new setting in {_ATTEMPTS} attempts")

    def tell(self, job: Job, feedback: Feedback) -> None:
        id_, config = job.handle
        result = {"loss": feedback.loss, "seconds": feedback.seconds or 1, "config": config}
        # ``tune.run`` makes both calls.
        self._search.on_trial_result(id_, result | {"training_iteration": 0})
        self._search.on_trial_complete(id_, result)
        if self._seconds and feedback.seconds:
            # Its ``cost_budget``. Only a result shows that times are declared, so it is set here.
            self._times.append(feedback.seconds)
            by_trials = fmean(self._times) * (self._trials or math.inf)
            # It stops suggesting at that cost, but ending the run is the loop's job.
            spent = math.nextafter(self._search._cost_used, math.inf)
            self._search._cost_budget = max(min(self._seconds, by_trials), spent)

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        if not self._search and not feedback.failed:
            self._earlier.append((self._config(params), feedback.loss))
