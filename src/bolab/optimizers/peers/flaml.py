"""FLAML's BlendSearch: local searches and TPE, which take turns by their gain per second."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import optuna  # noqa: F401  (BlendSearch needs it, and would only say so in mid-run)

from bolab.core.errors import InputError, nearest
from bolab.core.parameters import Choice, Parameter
from bolab.core.problem import Problem
from bolab.core.space import Params, Space
from bolab.optimizers.peers.adapter import (
    Adapter,
    Coding,
    Feedback,
    Job,
    NoSuggestionError,
    Peer,
    quiet,
    require_plain,
)

with quiet():
    from flaml import BlendSearch, tune

#: It answers None where it drew a setting that it knows. ``tune.run`` asks this often in a row.
_ATTEMPTS = 100


def blend_search(
    problem: Problem,
    seed: int,
    retries: int,
    low_cost: Mapping[str, Any] | None = None,
    max_time: float | None = None,
) -> Adapter:
    require_plain(problem, "BlendSearch")
    peer = _BlendSearch(problem.space, seed, low_cost or {}, max_time)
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
    def __init__(
        self, space: Space, seed: int, low_cost: Mapping[str, Any], max_time: float | None
    ) -> None:
        self._coding, self._seed, self._max_time = Coding(space), seed, max_time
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
            time_budget_s=self._max_time,
            cost_attr="seconds",  # under its own name for the time, it would read the real clock
            seed=self._seed,
        )
        for _ in range(_ATTEMPTS):
            if config := self._search.suggest(id_ := next(self._ids)):
                return Job(self._coding.decode(config.__getitem__), (id_, config))
        raise NoSuggestionError(f"BlendSearch found no new setting in {_ATTEMPTS} attempts")

    def tell(self, job: Job, feedback: Feedback) -> None:
        id_, config = job.handle
        result = {"loss": feedback.loss, "seconds": feedback.seconds, "config": config}
        self._search.on_trial_complete(id_, result)

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        """It takes results from outside only when it starts."""
        if not self._search and not feedback.failed:
            self._earlier.append((self._config(params), feedback.loss))
