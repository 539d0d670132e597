"""The grid of a study, with everything built once so that bad input stops it before any trial."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from bolab.compare.job import Job, RunSpec
from bolab.compare.labels import distinct, label
from bolab.config.settings import RUN_AXES, Choice, Settings
from bolab.config.sources import (
    code_files,
    digest,
    fileless,
    is_installed,
    objective_digest,
    objective_files,
    optimizer_digest,
    targets,
)
from bolab.core.errors import InputError, UnsupportedError, blamed
from bolab.core.limits import GP_OBSERVATIONS, RUNS, check_limit
from bolab.core.problem import Problem
from bolab.core.recipe import build, takes
from bolab.data.history import read_earlier
from bolab.runtime.isolated import Isolated
from bolab.runtime.session import build_optimizer
from bolab.store.manifest import Entry, Skipped
from bolab.store.run import Header


@dataclass
class Plan:
    entries: list[Entry] = field(default_factory=list)
    #: By journal. Entries that differ only in label, or in how far they go, share a job.
    jobs: dict[str, Job] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The user's own code and data.
    files: set[Path] = field(default_factory=set)


def _arms(settings: Settings) -> Iterator[Choice]:
    """Each optimiser under each budget, number of workers, time limit and history."""
    for choice in settings.optimizer:
        axes = {key: getattr(settings, key) for key in RUN_AXES}
        axes["budget"] = [choice.budget] if choice.budget else settings.budget
        for values in product(*axes.values()):
            run = dict(zip(axes, values, strict=True))
            if run["budget"] is None and run["max_time"] is None:
                raise InputError("a run needs an end; add budget=30 or max_time=10min")
            yield choice.model_copy(update={"settings": choice.settings | run})


def make_plan(settings: Settings) -> Plan:
    axes = ("objective", "optimizer", "seeds", *RUN_AXES)
    check_limit(prod(len(getattr(settings, a)) for a in axes), RUNS, "runs", "split the study")
    objectives, arms = distinct(settings.objective), distinct(list(_arms(settings)))
    objective_labels, arm_labels = label(objectives, arms)
    plan, codes = Plan(), []
    for arm, (name, _) in zip(arms, arm_labels, strict=True):
        with blamed(name):
            plan.files.update(code_files(arm.resolved))
            # With several workers, the last trials of a run depend on where it is to stop.
            plans_ahead = takes(arm.resolved, "budget") or arm.settings["workers"] > 1
            fixed = [arm.settings[key] for key in ("workers", "max_time")]
            budget = arm.settings["budget"] if plans_ahead else None
            codes.append(digest(optimizer_digest(arm.resolved), *fixed, budget))
    for objective, (name, columns) in zip(objectives, objective_labels, strict=True):
        with blamed(name):
            problem, histories = _examine(objective.resolved, name, settings, plan)
            identity = objective_digest(objective.resolved, problem)
        for arm, (arm_name, arm_columns), code in zip(arms, arm_labels, codes, strict=True):
            run, seeds = arm.settings, settings.seeds[: arm.seeds]
            with blamed(f"{arm_name} on {name}"):
                try:
                    build_optimizer(Header(problem, arm.resolved, seeds[0]), run["budget"])
                except UnsupportedError as error:
                    plan.skipped.append(
                        Skipped(objective=name, optimizer=arm_name, reason=str(error))
                    )
                    continue
                rows = histories[run["history"]]
                _check_gp_limit(arm, problem, len(rows))
            limits = run["budget"], run["workers"], run["max_time"]
            checkpointed = bool(
                problem.isolated and problem.fidelity and problem.fidelity.resumable
            )
            spec = RunSpec(objective.resolved, arm.resolved, *limits, rows, checkpointed)
            entry = {"objective": name, "optimizer": arm_name, "settings": columns | arm_columns}
            _add(plan, spec, f"{identity}-{digest(code, rows)}", seeds, entry)
    if not plan.entries:
        first = plan.skipped[0]
        raise InputError(f"nothing to run: {first.optimizer} on {first.objective}: {first.reason}")
    for target in fileless([choice.resolved for choice in (*objectives, *arms)]):
        plan.notes.append(f"{target} is in no file, so its runs are never reused or resumed")
    plan.files = {file for file in map(Path.resolve, plan.files) if not is_installed(file)}
    return plan


def _check_gp_limit(arm: Choice, problem: Problem, earlier: int) -> None:
    """Now, where a run is sure to pass it, and not after days of work."""
    if any(target.endswith(".GPSearcher") for target in targets(arm.resolved)):
        may_stop = arm.settings["max_time"] or (problem.space.is_finite and not problem.noisy)
        count = earlier + (0 if may_stop else int(arm.settings["budget"]))
        check_limit(count, GP_OBSERVATIONS, "results for one GP", "use a smaller budget or history")


def _examine(
    recipe: dict[str, Any], name: str, settings: Settings, plan: Plan
) -> tuple[Problem, dict[str | None, list[Any]]]:
    """An objective's problem, and the rows that each history gives it."""
    objective = build(recipe, seed=settings.seeds[0], folder=None)
    if not (hasattr(objective, "evaluate") and hasattr(objective, "problem")):
        raise InputError("an objective needs a problem attribute and an evaluate method")
    if recipe["_target_"].endswith(".ManualObjective"):
        raise InputError(
            "it has no function, command, table or estimator; add one, or use bolab ask"
        )
    problem: Problem = objective.problem
    if problem.isolated:  # only its own process may import a user's program
        with tempfile.TemporaryDirectory() as folder, Isolated(recipe, 0, Path(folder)):
            pass
    plan.files.update(objective_files(recipe, problem))
    plan.notes += [f"{name}: {note}" for note in getattr(objective, "notes", [])]
    histories: dict[str | None, list[Any]] = {None: []}
    for path in filter(None, settings.history):
        earlier = read_earlier(Path(path), problem, getattr(objective, "target", None))
        histories[path] = earlier.rows
        plan.notes += earlier.notes
    return problem, histories


def _add(plan: Plan, spec: RunSpec, stem: str, seeds: list[int], entry: dict[str, Any]) -> None:
    for seed in seeds:
        journal = f"journal/{stem}-{seed}.jsonl"
        plan.entries.append(Entry(journal=journal, seed=seed, budget=spec.budget, **entry))
        if journal not in plan.jobs or plan.jobs[journal].spec.reach < spec.reach:
            plan.jobs[journal] = Job(journal, seed, spec)
