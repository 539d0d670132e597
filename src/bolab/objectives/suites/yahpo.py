"""The YAHPO scenarios as objectives. Regret is against the best known setting of each task."""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import Any

from bolab.core.problem import Problem
from bolab.core.protocols import SIMULATED
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Params
from bolab.objectives.suites.networks import Network, load_network
from bolab.objectives.suites.tasks import pick_task

#: Written by ``python -m bolab.objectives.suites.best_known``.
BEST_KNOWN = Path(__file__).with_name("best_known.json")


@cache
def _best_known() -> Any:
    return json.loads(BEST_KNOWN.read_bytes())


class Yahpo:
    execution = SIMULATED

    def __init__(self, scenario: str, task: int, data_dir: str | None = None) -> None:
        self._network = network = load_network(scenario, data_dir)
        self._task, self._fidelity = pick_task(task, network.tasks), network.scenario.fidelity
        best = _best_known().get(f"{scenario} {self._task}")
        self.problem = Problem(
            network.space,
            "maximize",
            self._fidelity,
            optimum=best and self.score(best).quality,
            metric=network.scenario.metric,
            sources=(*network.files, BEST_KNOWN, Path(inspect.getfile(Network))),
        )

    @staticmethod
    def tasks(scenario: str, data_dir: str | None = None) -> list[int]:
        return load_network(scenario, data_dir).tasks

    def _predict(self, params: Params, level: float | None) -> tuple[float, float]:
        """The metric at ``level``, and the seconds of a full run."""
        name, full = self._fidelity.name, self._fidelity.high
        settings = [params | {name: level or full}, params | {name: full}]
        predicted = self._network.predict(self._task, settings)
        return float(predicted[0, 0]), max(float(predicted[1, 1]), 0.0)

    def evaluate(self, trial: Trial) -> Outcome:
        # The networks overprice short runs, and their times can fall as the fidelity rises, so a
        # trial takes its share of the full run's time.
        value, seconds = self._predict(trial.params, trial.fidelity)
        return Outcome(value, seconds=seconds * trial.cost, declared=True)

    def score(self, params: Params) -> Score:
        return Score(self._predict(params, None)[0])
