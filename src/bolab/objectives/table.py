"""A table of settings and results as an objective: optimisers choose among its rows."""

import inspect
import json
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from bolab.core.problem import Problem
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Params, Space
from bolab.objectives.measurements import Measurements, measure
from bolab.objectives.sheets.reader import read_sheet, version


@lru_cache(maxsize=8)
def _load(path: Path, version: object, keys: str) -> tuple[Measurements, float, float]:
    """With the least and the greatest quality. Cached, since every run builds its objective."""
    found = measure(read_sheet(path), *json.loads(keys))
    means = [_quality(found, params) for params in found.space.rows or ()]
    return found, min(means), max(means)


def _quality(found: Measurements, params: Params) -> float:
    curve = found.replicates[found.space.key(params)]
    return fmean([value for value, _ in curve[max(curve)]])


def describe(space: Space) -> list[str]:
    """A line a parameter, spelt as under ``space`` in a problem file."""

    def spell(value: Any) -> str:
        if isinstance(value, list) and len(value) > 12:
            return f"[{', '.join(map(spell, value[:12]))}, ... {len(value):,} in all]"
        return json.dumps(value, ensure_ascii=False).removesuffix(".0")

    lines = []
    for name, entry in space.to_dict().items():
        keys = [f"type: {entry.pop('type')}", *(f"{k}: {spell(v)}" for k, v in entry.items())]
        lines.append(f"  {name}: {{{', '.join(keys)}}}")
    return lines


class TableObjective:
    """A setting gives the mean of its replicates or, if ``noisy``, one of them."""

    def __init__(
        self,
        table: str,
        target: str | None = None,
        direction: str = "minimize",
        space: dict[str, Any] | list[str] | None = None,
        fidelity: dict[str, Any] | str | None = None,
        cost: str | None = None,
        noisy: bool = False,
        base: str = ".",
        seed: int = 0,
    ) -> None:
        path = Path(base, Path(str(table)).expanduser()).absolute()
        keys = json.dumps([target, space, fidelity, cost])
        found, least, greatest = _load(path, version(path), keys)
        self._found = found
        self._seed, self._timed, self.target = seed, cost is not None, found.target
        self.problem = Problem(
            found.space,
            direction,
            found.fidelity,
            noisy=bool(noisy),
            optimum=least if direction == "minimize" else greatest,
            metric=found.target,
            live=False,
            sources=(path, Path(inspect.getfile(Measurements))),
        )
        self.notes = [
            f"{path.name}: {direction} {found.target} over "
            f"{len(found.space.rows or ()):,} settings, in this space:",
            *describe(found.space),
            *found.notes,
        ]

    def _recorded(self, params: Params, level: float) -> list[tuple[float, float]]:
        """At ``level`` or, in a gap, at the last one before it: never more than was paid for."""
        curve = self._found.replicates.get(self.problem.space.key(params), {})
        return curve.get(level) or curve.get(max((n for n in curve if n < level), default=0), [])

    def evaluate(self, trial: Trial) -> Outcome:
        level, start = (trial.fidelity, trial.start) if self.problem.fidelity else (None, None)
        recorded = self._recorded(trial.params, level or 1)
        if not recorded:
            return Outcome(None, "failed", "the table has no such row", 0.0, self._timed)
        values, times = zip(*recorded, strict=True)
        draw = self.problem.noisy
        value = values[trial.seed(self._seed) % len(values)] if draw else fmean(values)
        if not self._timed:
            return Outcome(value)
        before = self._recorded(trial.params, start) if start else []
        spent = fmean([seconds for _, seconds in before]) if before else 0.0
        return Outcome(value, seconds=max(fmean(times) - spent, 0.0), declared=True)

    def score(self, params: Params) -> Score:
        recorded = self._recorded(params, self.problem.full_fidelity or 1)
        return Score(fmean([value for value, _ in recorded]) if recorded else None)
