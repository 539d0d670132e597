"""Training a scikit-learn estimator to a fidelity, and going on from where it stopped."""

import pickle
from collections import OrderedDict
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from bolab.core.errors import InputError, nearest
from bolab.core.problem import Fidelity
from bolab.core.space import Key, Params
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

    def _fresh(self, params: Params) -> Any:
        # With a number for a seed, partial_fit would shuffle every epoch alike.
        state = np.random.RandomState(self._seed) if self._by_epoch else self._seed
        settings = {n: tuple(v) if isinstance(v, list) else v for n, v in params.items()}
        return clone(self._estimator).set_params(**dict.fromkeys(self._unseeded, state) | settings)

    def restore(self, key: Key, params: Params, level: float | None) -> Any:
        """A model that has been trained to ``level``; an untrained one for None."""
        if level is None:
            return self._fresh(params)
        if key in self._kept and self._kept[key][0] == level:
            return pickle.loads(self._kept[key][1])
        return self.train(self._fresh(params), None, level)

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
