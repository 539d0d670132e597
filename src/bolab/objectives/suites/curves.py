"""LCBench's 2,000 measured learning curves on one data set (Zimmer, Lindauer and Hutter 2021)."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd

from bolab.core.parameters import Array
from bolab.core.problem import Fidelity, Problem
from bolab.core.protocols import SIMULATED
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Key, Params, Space
from bolab.objectives.suites import pick
from bolab.objectives.suites.files import DataFile, find_files, read_as

_ORIGIN = (
    "ltiao/LCBenchLite/42ea3c2f1138920d62a089fefd793490a801233e/blood-transfusion-service-center"
)
_CHECKSUMS = {
    "config.parquet.gzip": "33449329b02a0e516530f4fadaaa106e7ccec4f435b951fe8c0ce7f3b8abbce6",
    "metrics.parquet.gzip": "698374e9319bdc06fee1a0d47dd6bfa2d33578ffdcb01e65c70adeb0e2592f16",
}
#: The classes are imbalanced, so plain accuracy would reward a constant guess.
_DIRECTIONS = {"cross_entropy": "minimize", "balanced_accuracy": "maximize"}
_EPOCHS = 50
_SPACE = {
    "batch_size": {"type": "int", "low": 16, "high": 512, "log": True},
    "learning_rate": {"type": "float", "low": 1e-4, "high": 0.1, "log": True},
    "momentum": {"type": "float", "low": 0.1, "high": 0.99, "log": True},
    "weight_decay": {"type": "float", "low": 1e-5, "high": 0.1},
    "num_layers": {"type": "int", "low": 1, "high": 4},
    "max_units": {"type": "int", "low": 64, "high": 1024, "log": True},
    "max_dropout": {"type": "float", "low": 0.0, "high": 1.0},
}


@dataclass(frozen=True)
class _Curves:
    problem: Problem
    rows: dict[Key, int]
    #: A row a setting, and a column an epoch from 0. The seconds are cumulative.
    validation: Array
    test: Array
    seconds: Array


@cache
def _load(metric: str, data_dir: str | None) -> _Curves:
    wanted = [DataFile(f"lcbench/{n}", f"{_ORIGIN}/{n}", sha) for n, sha in _CHECKSUMS.items()]
    files = find_files(wanted, data_dir)
    names = [f"Train/val_{metric}", f"Train/test_{metric}", "time"]
    with read_as("LCBench's curves", wanted[0], files[0]):
        config, metrics = pd.read_parquet(files[0]), pd.read_parquet(files[1], columns=names)
        records: Any = config[list(_SPACE)].to_dict("records")
        settings = list(map(Space(_SPACE).check, records))
        validation, test, seconds = (
            metrics[name].unstack("epoch").loc[config.index, list(range(_EPOCHS + 1))].to_numpy()
            for name in names
        )
    space, final = Space(_SPACE, settings), pd.Series(validation[:, -1])
    problem = Problem(
        space,
        _DIRECTIONS[metric],
        Fidelity(name="epoch", low=1, high=_EPOCHS, resumable=True),
        optimum=float(final.min() if _DIRECTIONS[metric] == "minimize" else final.max()),
        metric=f"val_{metric}",
        sources=tuple(files),
    )
    rows = {space.key(params): row for row, params in enumerate(settings)}
    return _Curves(problem, rows, validation, test, seconds)


class Curves:
    execution = SIMULATED

    def __init__(self, metric: str, data_dir: str | None = None) -> None:
        self._curves = _load(pick("metric", metric, _DIRECTIONS), data_dir)
        self.problem = self._curves.problem

    def evaluate(self, trial: Trial) -> Outcome:
        curves, epoch = self._curves, int(trial.fidelity or _EPOCHS)
        row = curves.rows[self.problem.space.key(trial.params)]
        spent = curves.seconds[row, int(trial.start)] if trial.start else 0.0
        seconds = float(curves.seconds[row, epoch] - spent)
        return Outcome(curves.validation[row, epoch], seconds=seconds, declared=True)

    def score(self, params: Params) -> Score:
        curves = self._curves
        if (row := curves.rows.get(self.problem.space.key(params))) is None:
            return Score(None)
        return Score(float(curves.validation[row, -1]), float(curves.test[row, -1]))
