"""Earlier results from the journals of another bolab folder."""

import math
from collections.abc import Iterable
from pathlib import Path

from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.core.records import Outcome, Result
from bolab.core.space import Params
from bolab.store.manifest import Manifest
from bolab.store.run import read_run

#: A setting, what it gave, and its fidelity; None for the full one.
Row = tuple[Params, Outcome, float | None]


def check_one_objective(path: Path, labels: Iterable[str]) -> None:
    if len(names := sorted(set(labels))) > 1:
        raise InputError(
            f"history: {path} mixes {len(names)} objectives ({', '.join(names[:3])}); "
            "give a copy of its trials.csv with the rows of one"
        )


def check_level(problem: Problem, level: float) -> float:
    fidelity = problem.fidelity
    assert fidelity is not None
    if not math.isclose(nearest := fidelity.snap(level), level, rel_tol=1e-6):
        span = f"{fidelity.low:g} to {fidelity.high:g}"
        raise InputError(f"{level:g} is not a value of {fidelity.name} ({span})")
    return nearest


def _carry(result: Result, old: Problem, new: Problem) -> Row:
    trial, outcome = result.trial, result.outcome
    if outcome.value is None:
        raise InputError(f"its status is {outcome.status}")
    given, level = dict(trial.params), None
    if old.fidelity:  # an edit may have made the fidelity a parameter, or the reverse
        given[old.fidelity.name] = trial.fidelity
    if new.fidelity and new.fidelity.name in given:
        level = check_level(new, given[new.fidelity.name])
    elif trial.fidelity != old.full_fidelity and not (
        old.fidelity and old.fidelity.name in new.space.names
    ):
        raise InputError(f"it stopped short of {old.full_fidelity:g}, so is no full result")
    params = new.space.check({name: given[name] for name in new.space.names if name in given})
    return params, Outcome(outcome.value), level


def read_folder(folder: Path, problem: Problem) -> tuple[list[Row], list[str]]:
    """The usable results, and notes on the others."""
    entries = Manifest.read(folder).runs
    check_one_objective(folder, (entry.objective for entry in entries))
    space = problem.space
    listed = None if space.rows is None else set(map(space.key, space.rows))
    rows: dict[object, Row] = {}
    notes: list[str] = []
    for name in dict.fromkeys(entry.journal for entry in entries):
        if (run := read_run(folder / name)) is None:
            continue
        old = run.header.problem
        for lost in [n for n in old.space.free if n not in space.names]:
            if not (problem.fidelity and problem.fidelity.name == lost):
                notes.append(f"{folder}: {lost} varies, but is not in the space; ignored")
        for result in run.history.results:
            try:
                params, outcome, level = row = _carry(result, old, problem)
                if listed is not None and space.key(params) not in listed:
                    raise InputError("the objective's table has no such row")
            except InputError as error:
                notes.append(f"{folder / name}, trial {result.trial.id}: {error}; left out")
            else:  # runs share their first design and their own earlier results
                rows[space.key(params), level, result.trial.repeat, outcome.value] = row
    notes = list(dict.fromkeys(notes))
    return list(rows.values()), notes[:100] + [f"... and {len(notes) - 100:,} more"] * (
        len(notes) > 100
    )
