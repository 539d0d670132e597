"""The grid of a study: labelled, and built once so that bad input stops it before any trial."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from bolab.compare.job import SCORES, Job, RunSpec
from bolab.config.settings import RUN_AXES, Choice, Settings, scaled
from bolab.config.sources import (
    code_files,
    digest,
    fileless,
    is_installed,
    named_files,
    objective_digest,
    objective_files,
    optimizer_digest,
)
from bolab.core.errors import InputError, UnsupportedError, blamed, nearest
from bolab.core.limits import GP_OBSERVATIONS, RUNS, check_limit
from bolab.core.problem import Problem
from bolab.core.protocols import Execution, execution
from bolab.core.recipe import build, takes, targets
from bolab.data.history import Earlier, read_earlier
from bolab.objectives.program.imports import file_versions
from bolab.objectives.program.logs import ScoreFolder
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
    #: The versions of the other files that its commands name.
    named_files: dict[str, str | None] = field(default_factory=dict)
    #: For each program of format 1 whose runs are reused, a file to hold today's digest of it.
    adopted: dict[Path, str] = field(default_factory=dict)
    #: The label of the optimiser that the others are tested against.
    reference: str | None = None
    #: The digest of each objective that is a user's code, by its place among the distinct ones.
    #: It may depend on more than its config and ``files``, such as on its environment.
    own_objectives: dict[int, str] = field(default_factory=dict)
    #: False if a notebook defines a part of it, so that an edit could not be seen.
    is_reusable: bool = True


def _arms(settings: Settings) -> Iterator[Choice]:
    """Each optimiser under each budget, number of workers, time limit and history."""
    for choice in settings.optimizer:
        axes = {key: getattr(settings, key) for key in RUN_AXES}
        axes["budget"] = [choice.budget] if choice.budget else settings.budget
        for values in product(*axes.values()):
            run = dict(zip(axes, values, strict=True))
            yield choice.model_copy(update={"settings": choice.settings | run})


def make_plan(settings: Settings) -> Plan:
    axes = ("objective", "optimizer", "seeds", *RUN_AXES)
    check_limit(prod(len(getattr(settings, a)) for a in axes), RUNS, "runs", "split the study")
    objectives, arms = distinct(settings.objective), distinct(list(_arms(settings)))
    objective_labels, arm_labels = label(objectives, arms)
    plan, codes = Plan(reference=_reference(settings.reference, [n for n, _ in arm_labels])), []
    for arm, (name, _) in zip(arms, arm_labels, strict=True):
        with blamed(name):
            plan.files.update(code_files(arm.resolved))
            codes.append(optimizer_digest(arm.resolved))
    scores = ScoreFolder(settings.folder / SCORES)
    for place, objective in enumerate(objectives):
        name, columns = objective_labels[place]
        with blamed(name):
            problem, how, histories = _examine(objective.resolved, name, settings, plan)
            identity = objective_digest(objective.resolved, problem, scores)
            plan.named_files |= named_files(objective.resolved, scores)
        own_code = how.isolated or _has_own_code(objective_files(objective.resolved, problem))
        if own_code:
            plan.own_objectives[place] = identity
        for arm, (arm_name, arm_columns), code in zip(arms, arm_labels, codes, strict=True):
            seeds, earlier = settings.seeds[: arm.seeds], histories.get(arm.settings["history"])
            spec = _spec(settings, objective, arm, problem, how, own_code)
            with blamed(f"{arm_name} on {name}"):
                try:
                    header = Header(problem, spec.optimizer, seeds[0], workers=spec.workers)
                    build_optimizer(header, spec.budget, spec.max_time)
                except UnsupportedError as error:
                    skipped = Skipped(objective=name, optimizer=arm_name, reason=str(error))
                    plan.skipped.append(skipped)
                    continue
                _check_gp_limit(spec, problem, len(earlier.rows) if earlier else 0)
            swept = (
                columns | arm_columns | ({"budget": spec.budget} if "budget" in arm_columns else {})
            )
            entry: dict[str, Any] = {"objective": name, "optimizer": arm_name, "settings": swept}
            entry["max_time"] = spec.max_time
            code = _run_digest(code, spec)
            for seed in seeds:
                rows = _rows(earlier, Header(problem, {}, seed, objective.resolved), plan)
                job = Job(f"journal/{identity}-{digest(code, rows)}-{seed}.jsonl", seed, spec, rows)
                plan.entries.append(
                    Entry(journal=job.journal, seed=seed, budget=spec.budget, **entry)
                )
                if plan.jobs.setdefault(job.journal, job).spec.reach < spec.reach:
                    plan.jobs[job.journal] = job
    if not plan.entries:
        first = plan.skipped[0]
        raise InputError(f"nothing to run: {first.optimizer} on {first.objective}: {first.reason}")
    for target in fileless([choice.resolved for choice in (*objectives, *arms)]):
        plan.is_reusable = False
        plan.notes.append(f"{target} is in no file, so its runs are never reused or resumed")
    plan.files = {file for file in map(Path.resolve, plan.files) if not is_installed(file)}
    return plan


def objectives_unchanged(settings: Settings, digests: dict[int, str]) -> bool:
    """Check a plan's ``own_objectives`` again. Unlike a new plan, this imports no optimiser."""
    objectives, scores = distinct(settings.objective), ScoreFolder(settings.folder / SCORES)
    for place, known in digests.items():
        recipe = objectives[place].resolved
        with blamed(objectives[place].name):
            problem = build(recipe, seed=settings.seeds[0], folder=None).problem
            if objective_digest(recipe, problem, scores) != known:
                return False
    return True


def _reference(name: str | None, labels: list[str]) -> str | None:
    if name is None or name in labels:
        return name
    variants = [label for label in labels if label.partition("[")[0] == name]
    if len(variants) == 1:
        return variants[0]
    if variants:
        raise InputError(f"reference: {name} has several variants; name one, as in '{variants[0]}'")
    raise InputError(f"reference: the study has no optimiser {name!r}; {nearest(name, labels)}")


def _has_own_code(files: list[Path]) -> bool:
    return any(file.suffix == ".py" and not is_installed(file.resolve()) for file in files)


def _spec(
    settings: Settings,
    objective: Choice,
    arm: Choice,
    problem: Problem,
    how: Execution,
    own_code: bool,
) -> RunSpec:
    """One optimiser on one objective, with each size worked out for its dimension."""
    run, dim = arm.settings, max(problem.space.dim, 1)
    budget = _size("budget", arm.budget or objective.budget or run["budget"], dim, least=1)
    if budget is None and run["max_time"] is None:
        raise InputError("a run needs an end; add budget=30 or max_time=10min")
    own_design = objective.shared_design
    design = settings.shared_design if own_design is None else own_design
    design = _size("shared_design", design or 0, dim, least=0)
    if budget and design >= budget:
        raise InputError(
            f"shared_design: its {design} trials would leave {arm.label or arm.name} nothing of a "
            f"budget of {budget:g}; use fewer, or a larger budget"
        )
    if run["batch"] > 1 and run["workers"] not in (1, run["batch"]):
        raise InputError("batch: a round has a worker for each trial; leave out workers=")
    workers = max(run["workers"], run["batch"])
    optimizer = dict(arm.resolved)
    if "initial" in optimizer:
        optimizer["initial"] = scaled(optimizer["initial"], dim)
    # A baseline that runs on is given budget=None, which a user's own optimiser may not expect.
    needs_budget = takes(arm.resolved, "budget") and _has_own_code(code_files(arm.resolved))
    unfit = own_code or needs_budget or problem.other_goals or workers > 1 or run["max_time"]
    return RunSpec(
        objective.resolved,
        optimizer,
        budget and float(budget),
        workers,
        run["batch"],
        run["max_time"],
        shared_design=design,
        versions=frozenset(file_versions(problem.sources if how.isolated else ())),
        checkpointed=bool(how.isolated and problem.fidelity and problem.fidelity.resumable),
        live=how.live,
        may_run_on=settings.run_on and not unfit,
    )


def _size(key: str, given: Any, dim: int, least: int) -> Any:
    size = scaled(given, dim)
    if isinstance(given, str) and (size is given or size < least):
        raise InputError(f"{key}: with dim = {dim}, {given} is no number from {least} up")
    return size


def _run_digest(optimizer: str, spec: RunSpec) -> str:
    # With several workers, the last trials of a run depend on where it is to stop.
    plans_ahead = takes(spec.optimizer, "budget") or spec.workers > 1
    plans_ahead |= bool(spec.max_time) and takes(spec.optimizer, "deadline")
    design = [spec.shared_design] if spec.shared_design else []
    rounds = ["rounds"] if spec.batch > 1 else []
    return digest(
        optimizer,
        spec.workers,
        spec.max_time,
        spec.budget if plans_ahead else None,
        *design,
        *rounds,
    )


def _rows(earlier: Earlier | None, header: Header, plan: Plan) -> list[Any]:
    """The earlier results that one seed starts from."""
    rows, note = earlier.for_run(header, own_seed=True) if earlier else ([], None)
    plan.notes += [note] if note else []
    return rows


def _check_gp_limit(spec: RunSpec, problem: Problem, earlier: int) -> None:
    """Now, where a run is sure to pass it, and not after days of work."""
    if any(target.endswith(".GPSearcher") for target in targets(spec.optimizer)):
        may_stop = spec.max_time or (problem.space.is_finite and not problem.noisy)
        count = earlier + (0 if may_stop else int(spec.budget or 0))
        check_limit(count, GP_OBSERVATIONS, "results for one GP", "use a smaller budget or history")


def _examine(
    recipe: dict[str, Any], name: str, settings: Settings, plan: Plan
) -> tuple[Problem, Execution, dict[str, Earlier]]:
    """An objective's problem, how it is run, and each history as read for it."""
    objective = build(recipe, seed=settings.seeds[0], folder=None)
    if not (hasattr(objective, "evaluate") and hasattr(objective, "problem")):
        raise InputError("an objective needs a problem attribute and an evaluate method")
    if recipe["_target_"].endswith(".ManualObjective"):
        raise InputError(
            "it has no function, command, table or estimator; add one, or use bolab ask"
        )
    problem: Problem = objective.problem
    if execution(objective).isolated:  # only its own process may import a user's program
        with tempfile.TemporaryDirectory() as folder, Isolated(recipe, 0, Path(folder)):
            pass
    plan.files.update(objective_files(recipe, problem))
    plan.notes += [f"{name}: {note}" for note in getattr(objective, "notes", [])]
    histories = {}
    for path in filter(None, settings.history):
        earlier = read_earlier(Path(path), problem, getattr(objective, "target", None))
        histories[path] = earlier
        plan.notes += earlier.notes
    return problem, execution(objective), histories


def distinct(variants: Sequence[Choice]) -> list[Choice]:
    return list({repr(variant): variant for variant in variants}.values())


def _varying(variants: Sequence[Choice], absence_counts: bool) -> list[str]:
    seen: dict[str, list[str]] = defaultdict(list)
    for variant in variants:
        for key, value in variant.settings.items():
            seen[key].append(repr(value))
    return [
        key
        for key, values in seen.items()
        if len(set(values)) > 1 or (absence_counts and len(values) < len(variants))
    ]


def _short(key: str) -> str:
    return key.replace("/", ".").split(".", 1)[-1]


def _file_names(variants: Sequence[Choice]) -> dict[str, str]:
    """A history goes by its file's name, unless another has that name too."""
    paths = {path for variant in variants if (path := variant.settings.get("history"))}
    names = [Path(path).name for path in paths]
    return {p: name if names.count(name) == 1 else p for p, name in zip(paths, names, strict=True)}


def _spelt(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return (
        str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)
    )


def label(*kinds: Sequence[Choice]) -> list[list[tuple[str, dict[str, Any]]]]:
    """For each variant of each kind: ``gp_ei[kernel=rbf]``, and ``{"kernel": "rbf"}``."""
    shown: list[dict[str, list[str]]] = []
    columns: dict[str, None] = {}
    for variants in kinds:
        families = defaultdict(list)
        for variant in variants:
            families[variant.label or variant.name].append(variant)
        shown.append({stem: _varying(family, True) for stem, family in families.items()})
        swept = [key for keys in shown[-1].values() for key in keys]
        columns |= dict.fromkeys([*swept, *_varying(variants, False)])
    shorts = [_short(key) for key in columns]
    names = {key: _short(key) if shorts.count(_short(key)) == 1 else key for key in columns}
    return [_labelled(*pair, names) for pair in zip(kinds, shown, strict=True)]


def _labelled(
    variants: Sequence[Choice], shown: dict[str, list[str]], names: dict[str, str]
) -> list[tuple[str, dict[str, Any]]]:
    found: dict[str, dict[str, Any]] = {}
    files = _file_names(variants)
    for variant in variants:
        stem, settings = variant.label or variant.name, variant.settings
        if path := settings.get("history"):
            settings = settings | {"history": files[path]}
        parts = [f"{names[key]}={_spelt(settings[key])}" for key in shown[stem] if key in settings]
        text = f"{stem}[{','.join(parts)}]" if parts else stem
        if text in found:
            raise InputError(f"the study lists two different things as {text}; give one a label")
        found[text] = {names[key]: value for key, value in settings.items() if key in names}
    return list(found.items())
