"""A table of settings and results as an objective: optimisers choose among its rows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

import moocore
import numpy as np

from bolab.core.errors import InputError, nearest
from bolab.core.incumbent import undominated
from bolab.core.parameters import Array
from bolab.core.problem import Problem
from bolab.core.protocols import SIMULATED
from bolab.core.records import Outcome, Score, Trial
from bolab.core.space import Params, Space
from bolab.data.measurements import Measurements, TableKeys, measure
from bolab.data.reader import read_sheet, version
from bolab.data.sheet import Sheet


@lru_cache(maxsize=1)
def _tasks(path: Path, version: object, column: str) -> dict[str, Sheet]:
    """The rows of each task that a column names. A row that names none belongs to none."""
    sheet = read_sheet(path, having=column)
    column = sheet.column(column, "task_column")
    groups = sheet.cells.drop(columns=column).groupby(sheet.cells[column], sort=False)
    return {str(task): replace(sheet, cells=cells) for task, cells in groups if task}


def _rows_of_task(path: Path, column: str, task: str | None) -> Sheet:
    tasks = _tasks(path, version(path), column)
    if task not in tasks:
        cause = "name one" if task is None else f"{task!r} is none"
        hint = nearest(task or "", tasks)
        raise InputError(f"task: {cause} of the tasks in column {column} of {path}; {hint}")
    return tasks[task]


@lru_cache(maxsize=16)
def _load(
    path: Path, version: object, spelt_keys: str, task_column: str | None, task: str | None
) -> Measurements:
    """With the optimum. Cached, since every run builds its objective."""
    keys = TableKeys(*json.loads(spelt_keys))
    if task_column:
        found = measure(_rows_of_task(path, task_column, task), keys)
    else:
        found = measure(read_sheet(path, having=keys.target and str(keys.target)), keys)
    problem = replace(found.problem, sources=(path,))
    means = [found.mean(found.at(row, problem.full_fidelity)) for row in problem.space.rows or ()]
    columns = {n: np.array([problem.measured(mean, n) for mean in means]) for n in problem.metrics}
    problem = with_optimum(problem, columns)
    if problem.limits and problem.optimum is None:
        found.notes.append(f"{path.name}: no row keeps {' and '.join(map(str, problem.limits))}")
    return replace(found, problem=problem)


def with_optimum(problem: Problem, columns: Mapping[str, Array]) -> Problem:
    """Given each metric at every allowed setting: the best value that keeps the limits.

    With several goals it is the hypervolume of the true front, from a reference point that lies a
    tenth of the front's extent beyond its worst values.
    """
    feasible = np.isfinite(columns[problem.metric])
    for limit in problem.limits:
        feasible &= list(map(limit.holds, columns[limit.metric].tolist()))
    if not feasible.any():
        return problem
    signs = np.array([goal.sign for goal in problem.goals])
    losses = signs * np.column_stack([columns[goal.metric][feasible] for goal in problem.goals])
    if not problem.other_goals:
        return replace(problem, optimum=float(problem.sign * losses.min()))
    front = losses[undominated(losses)]
    # A front of one point has no extent, so the table's stands in.
    extents = np.ptp(front, axis=0), np.ptp(losses, axis=0)
    reference = front.max(axis=0) + 0.1 * np.select([e > 0 for e in extents], extents, 1.0)
    volume = float(moocore.hypervolume(front, ref=reference))
    return replace(problem, optimum=volume, reference_point=tuple((signs * reference).tolist()))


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


def _path(table: str, base: str) -> Path:
    return Path(base, Path(str(table)).expanduser()).absolute()


class TableObjective:
    """A setting gives the mean of its replicates or, if ``noisy``, one of them.

    The arguments are the keys of a problem file with ``table``; see docs/data-files.md.

    >>> TableObjective("runs.csv", goals={"yield": "maximize"}, space=["base", "temperature"])
    """

    execution = SIMULATED

    def __init__(
        self,
        table: str,
        target: str | None = None,
        direction: str | None = None,
        space: dict[str, Any] | list[str] | None = None,
        fidelity: dict[str, Any] | str | None = None,
        cost: str | None = None,
        noisy: bool = False,
        goals: Mapping[str, str] | None = None,
        constraints: Sequence[str] | str | None = None,
        base: str = ".",
        seed: int = 0,
        task: str | None = None,
        task_column: str | None = None,
    ) -> None:
        path = _path(table, base)
        if task is not None:
            task, task_column = str(task), task_column or "task"
        fidelity = {"name": fidelity} if isinstance(fidelity, str) else fidelity
        if fidelity is not None and not (isinstance(fidelity, Mapping) and "name" in fidelity):
            raise InputError(
                f"fidelity: expected a column, as in {{name: epochs}}, got {fidelity!r}"
            )
        keys = json.dumps([target, direction, space, fidelity, cost, goals, constraints])
        self._found = found = _load(path, version(path), keys, task_column, task)
        self._seed, self._timed = seed, cost is not None
        self.problem = problem = replace(found.problem, noisy=bool(noisy))
        self.target = target
        wanted = ", ".join(f"{goal.direction} {goal.metric}" for goal in problem.goals)
        limits = "".join(f", with {limit}" for limit in problem.limits)
        self.notes = [
            f"{path.name}: {wanted}{limits} over {len(problem.space.rows or ()):,} settings, "
            "in this space:",
            *describe(problem.space),
            *found.notes,
        ]

    @staticmethod
    def tasks(table: str, task_column: str | None = None, base: str = ".") -> list[str]:
        path = _path(table, base)
        return list(_tasks(path, version(path), task_column or "task"))

    def evaluate(self, trial: Trial) -> Outcome:
        found = self._found
        level, start = (trial.fidelity, trial.start) if found.problem.fidelity else (None, None)
        if not (recorded := found.at(trial.params, level)):
            return Outcome(None, "failed", "the table has no such row", 0.0, self._timed)
        drawn = [recorded[trial.seed(self._seed) % len(recorded)]] if self.problem.noisy else []
        outcome = found.mean(drawn or recorded)
        if not self._timed:
            return outcome
        before = found.at(trial.params, start) if start else []
        total, spent = (fmean([r[-1] for r in rows] or [0.0]) for rows in (recorded, before))
        return replace(outcome, seconds=max(total - spent, 0.0), declared=True)

    def score(self, params: Params) -> Score:
        recorded = self._found.at(params, self.problem.full_fidelity)
        return Score(self._found.mean(recorded).value if recorded else None)
