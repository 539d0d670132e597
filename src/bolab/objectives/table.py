"""A table of settings and results as an objective: optimisers choose among its rows."""

import inspect
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from bolab.core.errors import InputError
from bolab.core.limits import PARAMETERS, check_limit
from bolab.core.problem import Fidelity, Problem, parse_fidelity
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Key, Params, Space
from bolab.data.columns import infer_condition, infer_parameter, parameter_columns
from bolab.data.reader import read_sheet, version
from bolab.data.settings import literal, read_settings
from bolab.data.sheet import Complaints, Sheet


@dataclass(frozen=True)
class Measurements:
    target: str
    space: Space
    fidelity: Fidelity | None
    #: For each setting and fidelity (1 where there is none), each replicate's value and seconds.
    replicates: Mapping[Key, Mapping[float, list[tuple[float, float]]]]
    notes: list[str]


def measure(
    sheet: Sheet, target: str | None, space: Any, fidelity: Any, cost: str | None
) -> Measurements:
    fidelity = {"name": fidelity} if isinstance(fidelity, str) else fidelity
    if fidelity is not None and not (isinstance(fidelity, Mapping) and "name" in fidelity):
        raise InputError(f"fidelity: expected a column, as in {{name: epochs}}, got {fidelity!r}")
    result = sheet.cells.columns[-1] if target is None else sheet.column(target, "target")
    roles = {"target": result, "fidelity": fidelity and fidelity["name"], "cost": cost}
    columns = {role: sheet.column(name, role) for role, name in roles.items() if name}
    complaints, numbers = Complaints(sheet.path), pd.DataFrame(index=sheet.cells.index)
    for role, column in columns.items():
        numbers[role] = sheet.numbers(column)
        complaints.add_non_numbers(sheet, column, numbers[role])
    numbers = numbers.reindex(columns=list(roles)).fillna({"fidelity": 1.0, "cost": 0.0})
    complaints.add(numbers.index[numbers["cost"] < 0], str(cost), "a time cannot be negative")
    if fidelity:
        bounds = _bounds(fidelity, numbers["fidelity"])
        outside = numbers.index[~numbers["fidelity"].between(bounds.low, bounds.high)]
        complaints.add(outside, bounds.name, f"outside {bounds.low:g} to {bounds.high:g}")
    _require_rows(sheet, len(sheet.cells) - len(complaints.rows), complaints)

    sheet = replace(sheet, cells=sheet.cells.drop(list(complaints.rows)))
    spec, names = _infer_space(sheet, space, columns)
    declared = Space(spec)
    settings = read_settings(sheet, declared, names, complaints)
    _require_rows(sheet, len(settings), complaints)
    replicates: dict[Key, dict[float, list[tuple[float, float]]]] = defaultdict(dict)
    rows, records = {}, numbers.loc[list(settings)].to_numpy().tolist()
    for params, (value, level, seconds) in zip(settings.values(), records, strict=True):
        rows[key := declared.key(params)] = params
        replicates[key].setdefault(level, []).append((value, seconds))

    levels = sorted({level for curve in replicates.values() for level in curve})
    finished = [params for key, params in rows.items() if levels[-1] in replicates[key]]
    notes = complaints.notes()
    if len(finished) < len(rows):
        short = f"{len(rows) - len(finished):,} settings never reach {levels[-1]:g}"
        notes.append(f"{sheet.path.name}, column {columns['fidelity']}: {short}; left out")
    if unused := [c for c in sheet.cells if c not in (*names.values(), *columns.values())]:
        notes.append(f"{sheet.path.name}: not parameters: {', '.join(map(str, unused))}")
    if fidelity:
        spelt = [literal("", level) for level in levels]
        fidelity = parse_fidelity({**fidelity, "low": spelt[0], "high": spelt[-1], "levels": spelt})
    return Measurements(result, Space(spec, finished), fidelity, dict(replicates), notes)


def _bounds(given: Mapping[str, Any], levels: "pd.Series[float]") -> Fidelity:
    """Level 0, before any training, costs nothing and so cannot be a fidelity."""
    positive = levels[levels > 0].tolist() or [1.0]
    bounds = parse_fidelity({"low": min(positive), "high": max(positive), **given})
    assert bounds is not None
    return bounds


def _require_rows(sheet: Sheet, count: int, complaints: Complaints) -> None:
    if not count:
        first = next(iter(complaints.notes()), "it has only a header").removesuffix("; left out")
        raise InputError(f"{sheet.path} has no usable row ({first}); check target and space")


def _infer_space(
    sheet: Sheet, space: Any, roles: Mapping[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The space's mapping, and each parameter's column."""
    check_limit(len(space or sheet.cells.columns), PARAMETERS, "parameters", "name fewer in space")
    named = space is not None
    if not named:
        results = [column for role, column in roles.items() if role != "fidelity"]
        space = parameter_columns(sheet, results, roles.get("fidelity"))
    if isinstance(space, list):
        space = dict.fromkeys(map(str, space))
    if not isinstance(space, Mapping) or not space:
        raise InputError(f"space: expected the parameter columns of {sheet.path}, got {space!r}")
    columns = {name: sheet.column(name, f"space.{name}") for name in space}
    spec = {}
    for name, column in columns.items():
        given = space[name] or {}
        if column in roles.values():
            raise InputError(f"space.{name}: {column} is the target, the fidelity or the cost")
        if not isinstance(given, Mapping):
            raise InputError(f"space.{name}: expected keys such as type, or none; got {given!r}")
        listed = given.get("choices")
        when = (
            {}
            if isinstance(listed, list) and None in listed
            else infer_condition(sheet, column, columns)
        )
        # A column that is mostly blank, by no rule, holds remarks.
        if named or when or (sheet.cells[column] != "").mean() >= 0.5:
            spec[name] = infer_parameter(sheet, column, {**when, **given})
    return spec, {name: columns[name] for name in spec}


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
