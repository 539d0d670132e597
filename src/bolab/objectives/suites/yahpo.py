"""YAHPO Gym (Pfisterer et al. 2022): networks that predict training runs, and their scenarios.

Regret is against the best known setting of each task.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bolab.core.parameters import Array
from bolab.core.problem import Fidelity, Problem
from bolab.core.protocols import SIMULATED
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Params, Space
from bolab.objectives.suites import pick
from bolab.objectives.suites.files import DataFile, find_files, read_as

_ORIGIN = "slds-lmu/yahpo_data/efdab9072f63bd680396cd4b78b927c4a0caaad3"


@dataclass(frozen=True)
class Scenario:
    """What the published files leave out: the order of a network's inputs and outputs."""

    #: The task comes first.
    categorical: str
    continuous: str
    metric: str
    #: The columns of the metric and of the training time.
    outputs: tuple[int, int]
    fidelity: Fidelity
    #: Upper bounds in place of the published ones, and inputs that are not searched.
    ceilings: Mapping[str, int]
    fixed: Mapping[str, int]
    checksums: Mapping[str, str]


SCENARIOS = {
    "lcbench": Scenario(
        "OpenML_task_id",
        "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
        "val_accuracy",
        (1, 0),
        Fidelity(name="epoch", low=1, high=52, resumable=True),
        {"num_layers": 4},  # no run with five layers was measured
        {},
        {
            "model.onnx": "b45c0d85ae39abf8820c8bea5ac82f415763afcbaf3b725e36af452b09cb6dcd",
            "encoding.json": "d8af928f412bbeb07e58ecd69877fcab35fbc595333d1c1c3f76120d2f2508da",
            "config_space.json": "4d1c78a91429b4a37628e13f286cf1abe15f778a09722a4c01714f2d72a8200d",
        },
    ),
    "rbv2_xgboost": Scenario(
        "task_id booster num.impute.selected.cpo",
        "nrounds eta gamma lambda alpha subsample max_depth min_child_weight colsample_bytree "
        "colsample_bylevel rate_drop skip_drop trainsize repl",
        "acc",
        (0, 6),
        Fidelity(name="trainsize", low=0.03, high=1.0),
        {},
        {"repl": 10},
        {
            "model.onnx": "85125b6d97f553d10cd50f9e632e1a3f1ad44bcb00300dd2880d70dfd043d9f3",
            "encoding.json": "0bd3cf9a4c9459a3148adf740f20b347fd11a6714f89348f41467a8f1206172a",
            "config_space.json": "acf4485d314d86801f61b615d64ffea7859c414c363da9e7f943621468ebbda4",
        },
    ),
}


class Network:
    def __init__(self, scenario: Scenario, files: list[Path]) -> None:
        self.scenario, self.files = scenario, files
        model, encoding, config_space = files
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._categorical = scenario.categorical.split()
        self._continuous = scenario.continuous.split()
        self._codes = json.loads(encoding.read_bytes())
        spec = _read_space(json.loads(config_space.read_bytes()))
        self.tasks: list[int] = sorted(map(int, spec.pop(self._categorical[0])["choices"]))
        for name, high in scenario.ceilings.items():
            spec[name]["high"] = high
        for name in (scenario.fidelity.name, *scenario.fixed):
            del spec[name]
        self.space = Space(spec)

    def predict(self, task: int, settings: list[dict[str, Any]]) -> Array:
        """The ``(m, 2)`` metric and seconds of settings that include the fidelity."""
        given = {self._categorical[0]: str(task), **self.scenario.fixed}
        rows = [setting | given for setting in settings]
        codes = [[self._codes[name][row[name]] for name in self._categorical] for row in rows]
        numbers = [[row.get(name, 0) for name in self._continuous] for row in rows]
        inputs = {"x_cat": np.array(codes, np.int32), "x_cont": np.array(numbers, np.float32)}
        return np.asarray(self._session.run(None, inputs)[0][:, self.scenario.outputs], np.float64)


def _read_space(published: dict[str, Any]) -> dict[str, Any]:
    """From ConfigSpace's JSON. Its bounds went through a logarithm, so they are rounded."""
    spec: dict[str, Any] = {}
    for entry in published["hyperparameters"]:
        kind = entry["type"].removeprefix("uniform_")
        if kind == "categorical":
            spec[entry["name"]] = {"type": kind, "choices": entry["choices"]}
        else:
            low, high = (float(f"{entry[end]:.12g}") for end in ("lower", "upper"))
            spec[entry["name"]] = {"type": kind, "low": low, "high": high, "log": entry["log"]}
    for rule in published["conditions"]:
        spec[rule["child"]]["when"] = {rule["parent"]: rule.get("values") or rule["value"]}
    return spec


@cache
def load_network(name: str, data_dir: str | None) -> Network:
    scenario = SCENARIOS[pick("scenario", name, SCENARIOS)]
    wanted = [
        DataFile(f"yahpo/{name}/{file}", f"{_ORIGIN}/{name}/{file}", checksum)
        for file, checksum in scenario.checksums.items()
    ]
    files = find_files(wanted, data_dir)
    with read_as(f"YAHPO's {name}", wanted[0], files[0]):
        return Network(scenario, files)


#: Written by ``python -m bolab.objectives.suites.best_known``.
BEST_KNOWN = Path(__file__).with_name("best_known.json")


@cache
def _best_known() -> Any:
    return json.loads(BEST_KNOWN.read_bytes())


class Yahpo:
    """One ``task`` of a ``scenario``: ``lcbench`` or ``rbv2_xgboost``."""

    execution = SIMULATED

    def __init__(self, scenario: str, task: int, data_dir: str | None = None) -> None:
        self._network = network = load_network(scenario, data_dir)
        self._task, self._fidelity = pick("task", task, network.tasks), network.scenario.fidelity
        best = _best_known().get(f"{scenario} {self._task}")
        self.problem = Problem(
            network.space,
            "maximize",
            self._fidelity,
            optimum=best and self.score(best).quality,
            metric=network.scenario.metric,
            sources=tuple(network.files),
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
        seconds *= self.problem.share(trial.fidelity, trial.start)
        return Outcome(value, seconds=seconds, declared=True)

    def score(self, params: Params) -> Score:
        return Score(self._predict(params, None)[0])
