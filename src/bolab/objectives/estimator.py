"""Any scikit-learn estimator, trained live on bundled data or on a user's file."""

import inspect
import math
import pickle
import time
import warnings
from collections import OrderedDict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer, get_scorer_names

from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, nearest
from bolab.core.problem import Fidelity, declared_problem
from bolab.core.protocols import Execution
from bolab.core.recipe import locate
from bolab.core.records import CONFIRMATION, SCORING, Outcome, Score, Trial
from bolab.core.space import Key, Params
from bolab.objectives import datasets
from bolab.objectives.datasets import Part

#: Of half-trained models in one run. One that was dropped is trained again, off the clock.
_KEPT_BYTES = 200_000_000


def check_fidelity(estimator: Any, fidelity: Fidelity) -> None:
    name, kind, settings = fidelity.name, type(estimator).__name__, estimator.get_params()
    if name == "share":
        if fidelity.high > 1 or fidelity.resumable:
            raise InputError("fidelity: a share is at most 1, and cannot be resumable")
    elif name not in settings and name != "epochs":
        hint = nearest(name, ["epochs", "share", *settings])
        raise InputError(f"fidelity: {kind} has no setting {name!r}; {hint}")
    elif name not in settings:
        if not (hasattr(estimator, "partial_fit") and isinstance(fidelity.snap(1.5), int)):
            raise InputError(f"fidelity: epochs need whole bounds, and a partial_fit on {kind}")
    # Other warm starts do not end where one long fit would, so a resumed run would differ.
    elif fidelity.resumable and not (
        "warm_start" in settings
        and name in ("n_estimators", "max_iter")
        and type(estimator).__module__.startswith("sklearn.ensemble")
    ):
        raise InputError(f"fidelity: {kind} cannot continue along {name}; set resumable: false")


class Trainer:
    """A model is the same whether it was trained in one go or in stages."""

    def __init__(self, estimator: Any, fidelity: Fidelity | None, rows: Part, seed: int) -> None:
        self._estimator, self._fidelity, self._rows, self._seed = estimator, fidelity, rows, seed
        settings = estimator.get_params()
        self._unseeded = [
            n for n, v in settings.items() if n.endswith("random_state") and v is None
        ]
        self._by_epoch = bool(fidelity and fidelity.name == "epochs" and "epochs" not in settings)
        self._classes = {"classes": np.unique(rows.y)} if is_classifier(estimator) else {}
        self._kept: OrderedDict[Key, tuple[float, bytes]] = OrderedDict()
        self._bytes = 0

    def fresh(self, params: Params, seed: int | None = None) -> Any:
        """An untrained model, by default with the run's seed."""
        seed = self._seed if seed is None else seed
        # With a number for a seed, partial_fit would shuffle every epoch alike.
        state = np.random.RandomState(seed) if self._by_epoch else seed
        settings = {n: tuple(v) if isinstance(v, list) else v for n, v in params.items()}
        return clone(self._estimator).set_params(**dict.fromkeys(self._unseeded, state) | settings)

    def restore(self, key: Key, params: Params, level: float | None) -> Any:
        """A model that has been trained to ``level``; an untrained one for None."""
        if level is None:
            return self.fresh(params)
        if key in self._kept and self._kept[key][0] == level:
            return pickle.loads(self._kept[key][1])
        return self.train(self.fresh(params), None, level)

    def reached(self, key: Key) -> float | None:
        return self._kept[key][0] if key in self._kept else None

    def keep(self, key: Key, model: Any, level: float | None) -> None:
        """Held as bytes, which can be counted, and which later training cannot alter."""
        self._bytes -= len(self._kept.pop(key, (0, b""))[1])
        if self._fidelity and self._fidelity.resumable and level and level < self._fidelity.high:
            self._kept[key] = level, pickle.dumps(model)
            self._bytes += len(self._kept[key][1])
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._kept.popitem(last=False)[1][1])

    def train(self, model: Any, start: float | None, level: float | None) -> Any:
        x, y, fidelity = self._rows.x, self._rows.y, self._fidelity
        if fidelity is None or level is None:
            return model.fit(x, y)
        if self._by_epoch:
            for _ in range(int(start or 0), int(level)):
                model.partial_fit(x, y, **self._classes)
            return model
        if fidelity.name == "share":
            count = max(round(level * len(y)), len(self._classes.get("classes", "")), 2)
            return model.fit(x[:count], y[:count])
        warm = {"warm_start": True} if fidelity.resumable else {}
        return model.set_params(**{fidelity.name: level}, **warm).fit(x, y)


_NEED_A_POSITIVE_CLASS = ("average_precision", "f1", "jaccard", "precision", "recall")


def _direction(scoring: str, given: str | None) -> str:
    """scikit-learn negates a loss; here it keeps its own sign, and is minimised."""
    if scoring not in (names := get_scorer_names()):
        raise InputError(f"scoring: unknown score {scoring!r}; {nearest(str(scoring), names)}")
    direction = "minimize" if scoring.startswith("neg_") else "maximize"
    if given not in (None, direction):
        metric = scoring.removeprefix("neg_")
        raise InputError(f"direction: {metric} needs {direction}; leave it out, or set scoring")
    return direction


class EstimatorObjective:
    """Trains on 60% of the rows and reports on 20%; the last 20% give ``test_quality``.

    With ``cv``, the first 80% are that many folds, and each score is the mean over their models.
    """

    def __init__(
        self,
        estimator: Any,
        data: str | None = None,
        space: dict[str, Any] | None = None,
        target: str | None = None,
        ignore: list[str] | str | None = None,
        preprocess: bool = True,
        scoring: str | None = None,
        cv: int | None = None,
        direction: str | None = None,
        fidelity: dict[str, Any] | None = None,
        timeout: str | float | None = None,
        constraints: list[str] | str | None = None,
        base: str = ".",
        seed: int = 0,
    ) -> None:
        estimator = locate(estimator)() if isinstance(estimator, str) else estimator
        if not hasattr(estimator, "get_params"):
            raise InputError("estimator: expected one such as {_target_: sklearn.svm.SVC}")
        self._estimator, self._seed, self._preprocess = estimator, seed, preprocess
        classes = is_classifier(estimator)
        sources = [Path(inspect.getfile(type(estimator)))]
        if data is None:
            raise InputError(
                f"data is missing; name a file or one of {', '.join(datasets.BUNDLED)}"
            )
        if data in datasets.BUNDLED:
            self._dataset = datasets.bundled(data)
        else:
            sources.append(Path(base, Path(str(data)).expanduser()).absolute())
            if not (sources[-1].suffix or sources[-1].exists()):
                hint = nearest(str(data), datasets.BUNDLED)
                raise InputError(f"data: {data!r} is neither a file nor bundled; {hint}")
            unused = [ignore] if isinstance(ignore, str) else ignore
            self._dataset = datasets.from_file(sources[-1], target, classes, unused)
        if scoring in _NEED_A_POSITIVE_CLASS:
            self._dataset = datasets.with_positive_class(self._dataset)
        self.notes = list(self._dataset.notes)
        self._splits = datasets.folds(self._dataset, classes, seed, cv)
        scoring = scoring or ("accuracy" if classes else "neg_root_mean_squared_error")
        direction, metric = _direction(scoring, direction), scoring.removeprefix("neg_")
        problem = declared_problem(space, direction, fidelity, False, metric, None, constraints)
        if unknown := problem.metrics[1:]:
            hint = nearest(unknown[0], problem.space.names)
            raise InputError(f"constraints: an estimator measures only {metric}; {hint}")
        #: The key ``target`` is a column of the data, and so names no result in a history.
        self.target = None
        seconds = None if timeout is None else parse_duration(timeout, "timeout")
        self.execution = Execution(isolated=timeout is not None, timeout=seconds)
        self.problem = replace(problem, sources=tuple(sources))
        for name in self.problem.space.names:
            if name not in (settings := estimator.get_params()):
                kind, hint = type(estimator).__name__, nearest(name, settings)
                raise InputError(f"space.{name}: {kind} has no such setting; {hint}")
        if self.problem.fidelity:
            check_fidelity(estimator, self.problem.fidelity)
        self._scorer = get_scorer(scoring)
        self._scores: dict[Key, Score] = {}

    @cached_property
    def _folds(self) -> list[tuple[Trainer, datasets.Part, datasets.Part]]:
        """For each fold, its trainer, its validation rows and the test rows."""
        parts = [datasets.prepare(self._dataset, rows, self._preprocess) for rows in self._splits]
        fidelity = self.problem.fidelity
        return [
            (Trainer(self._estimator, fidelity, training, self._seed), validation, test)
            for training, validation, test in parts
        ]

    def _measure(self, model: Any, part: datasets.Part) -> float:
        return float(-self.problem.sign * self._scorer(model, part.x, part.y))

    def evaluate(self, trial: Trial) -> Outcome:
        values, tests, seconds = [], [], 0.0
        is_full = trial.fidelity == self.problem.full_fidelity
        # A search visits settings that do not converge on purpose; the score says how they did.
        with warnings.catch_warnings(action="ignore"):
            for trainer, validation, test in self._folds:
                if trial.origin in CONFIRMATION:
                    model = trainer.fresh(trial.params, trial.seed(self._seed))
                else:
                    model = trainer.restore(trial.key, trial.params, trial.start)
                began = time.perf_counter()
                trainer.train(model, trial.start, trial.fidelity)
                values.append(self._measure(model, validation))
                seconds += time.perf_counter() - began
                trainer.keep(trial.key, model, trial.fidelity)
                if is_full:
                    tests.append(self._test(model, test))
        if is_full:
            self._scores[trial.key] = Score(_mean(values), _mean(tests))
        return Outcome(_mean(values), seconds=seconds)

    def _test(self, model: Any, test: datasets.Part) -> float:
        try:
            return self._measure(model, test)
        except ValueError:  # such as a class that is absent from the test rows
            return math.nan

    def score(self, params: Params) -> Score:
        key, full = self.problem.space.key(params), self.problem.full_fidelity
        if key not in self._scores:
            try:
                trainer, _, _ = self._folds[0]
                self.evaluate(Trial(0, params, full, key, SCORING, start=trainer.reached(key)))
            except Exception:  # a setting may do well early, and diverge later
                self._scores[key] = Score(None)
        return self._scores[key]


def _mean(scores: list[float]) -> float | None:
    return Outcome(sum(scores) / len(scores)).value
