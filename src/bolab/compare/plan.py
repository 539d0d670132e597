"""The grid of a study: labelled, and built once so that bad input stops it before any trial."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from bolab.compare.job import SCORES, Job, RunSpec
from bolab.compare.related import family_searches
from bolab.config.settings import RUN_AXES, Choice, Settings, scaled
from bolab.config.sources import (
    code_files,
    digest,
    fileless,
    is_installed,
    objective_digest,
    objective_files,
    optimizer_digest,
)
from bolab.config.task import rows_for_run
from bolab.core.errors import InputError, UnsupportedError, blamed, nearest
from bolab.core.limits import GP_OBSERVATIONS, RUNS, SHARED_DESIGN, check_limit
from bolab.core.problem import Problem
from bolab.core.protocols import Execution, execution
from bolab.core.recipe import build, takes, targets
from bolab.core.related import RelatedSearch
from bolab.data.history import Earlier, read_earlier
from bolab.data.related import RelatedReader, sources
from bolab.objectives.program.base import Program
from bolab.objectives.program.imports import file_versions
from bolab.objectives.program.inputs import PossibleInputs
from bolab.objectives.program.logs import ScoreFolder
from bolab.runtime.isolated import Isolated
from bolab.runtime.replay import may_keep_state
from bolab.runtime.session import Session, build_optimizer
from bolab.store.manifest import Entry, Skipped
from bolab.store.run import Header

#: The keys that may name a file of earlier results.
_EARLIER = ("history", "related")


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
    #: The other paths that its programs may read.
    inputs: list[PossibleInputs] = field(default_factory=list)
    #: For each program whose runs a migration reuses, a file to hold today's digest of it.
    adopted: dict[Path, str] = field(default_factory=dict)
    #: By journal, a notice for each run that an older release's algorithm began.
    upgrades: dict[str, str] = field(default_factory=dict)
    #: The label of the optimiser that the others are tested against.
    reference: str | None = None
    #: The digest of each objective that is a user's code, by its place among the distinct ones.
    #: It may depend on more than its config and ``files``, such as on its environment.
    own_objectives: dict[int, str] = field(default_factory=dict)
    #: False if a notebook defines a part of it, so that an edit could not be seen.
    is_reusable: bool = True


@dataclass(frozen=True)
class _Objective:
    """An objective of the study, with what building it once has shown."""

    choice: Choice
    problem: Problem
    how: Execution
    #: Each history as it was read for this objective, by its path.
    histories: dict[str, Earlier]
    digest: str
    is_users_code: bool
    #: The related searches, with their digest, by the value of ``related`` and the seed.
    related: dict[tuple[int | str, int], tuple[list[RelatedSearch], str]]


def _optimizer_variants(settings: Settings) -> Iterator[Choice]:
    """Each optimiser under each budget, number of workers, time limit, history and ``related``."""
    for choice in settings.optimizer:
        axes = {key: getattr(settings, key) for key in RUN_AXES}
        axes["budget"] = [choice.budget] if choice.budget else settings.budget
        for values in product(*axes.values()):
            run = dict(zip(axes, values, strict=True))
            yield choice.model_copy(update={"settings": choice.settings | run})


def make_plan(settings: Settings) -> Plan:
    axes = ("objective", "optimizer", "seeds", *RUN_AXES)
    check_limit(prod(len(getattr(settings, a)) for a in axes), RUNS, "runs", "split the study")
    objectives = distinct(settings.objective)
    variants = distinct(list(_optimizer_variants(settings)))
    objective_labels, variant_labels = label(objectives, variants)
    plan = Plan(reference=_reference(settings.reference, [name for name, _ in variant_labels]))
    optimizers = []
    for variant, (name, columns) in zip(variants, variant_labels, strict=True):
        with blamed(name):
            plan.files.update(code_files(variant.resolved))
            optimizers.append((variant, name, columns, optimizer_digest(variant.resolved)))
    for place, (name, columns) in enumerate(objective_labels):
        with blamed(name):
            objective = _examine(objectives[place], name, settings, plan)
        if objective.is_users_code:
            plan.own_objectives[place] = objective.digest
        for variant, optimizer, own_columns, code in optimizers:
            spec, seeds = _spec(settings, objective, variant), settings.seeds[: variant.seeds]
            earlier = objective.histories.get(variant.settings["history"])
            with blamed(f"{optimizer} on {name}"):
                reason = _unsupported(spec, objective.problem, seeds[0], earlier)
            if reason:
                plan.skipped.append(Skipped(objective=name, optimizer=optimizer, reason=reason))
                continue
            swept = columns | own_columns
            swept |= {"budget": spec.budget} if "budget" in own_columns else {}
            entry: dict[str, Any] = {"objective": name, "optimizer": optimizer, "settings": swept}
            entry |= {"budget": spec.budget, "max_time": spec.max_time}
            related = variant.settings["related"]
            if (spec.shared_design or earlier or related) and may_keep_state(spec.optimizer):
                entry["model_based"] = _starts_as_a_model(spec, objective.problem, seeds[0])
            for seed in seeds:
                rows = _rows(earlier, Header(objective.problem, {}, seed, spec.objective), plan)
                searches, *handed = objective.related.get((related, seed), ([],))
                run = run_digest(code, spec, rows, *handed)
                journal = f"journal/{objective.digest}-{run}-{seed}.jsonl"
                plan.entries.append(Entry(journal=journal, seed=seed, **entry))
                if journal not in plan.jobs or plan.jobs[journal].spec.reach < spec.reach:
                    plan.jobs[journal] = Job(journal, seed, spec, rows, searches)
    if not plan.entries:
        first = plan.skipped[0]
        raise InputError(f"nothing to run: {first.optimizer} on {first.objective}: {first.reason}")
    if plan.reference and all(entry.optimizer != plan.reference for entry in plan.entries):
        reason = next(s.reason for s in plan.skipped if s.optimizer == plan.reference)
        raise InputError(f"reference: {plan.reference} runs on none of the objectives: {reason}")
    for target in fileless([choice.resolved for choice in (*objectives, *variants)]):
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
    """The label that ``reference=`` means: a name will do for an optimiser with one variant."""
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


def _spec(settings: Settings, objective: _Objective, variant: Choice) -> RunSpec:
    """One optimiser on one objective, with each size worked out for its dimension."""
    choice, problem, how = objective.choice, objective.problem, objective.how
    run, dim = variant.settings, max(problem.space.dim, 1)
    budget = _size("budget", variant.budget or choice.budget or run["budget"], dim, least=1)
    if budget is None and run["max_time"] is None:
        raise InputError("a run needs an end; add budget=30 or max_time=10min")
    design = settings.shared_design if choice.shared_design is None else choice.shared_design
    design = _size("shared_design", design or 0, dim, least=0)
    check_limit(design, SHARED_DESIGN, "trials in a shared design", "use fewer")
    if budget and design >= budget:
        name = variant.label or variant.name
        raise InputError(
            f"shared_design: its {design} trials would leave {name} nothing of a "
            f"budget of {budget:g}; use fewer, or a larger budget"
        )
    if run["batch"] > 1 and run["workers"] not in (1, run["batch"]):
        raise InputError("batch: a round has a worker for each trial; leave out workers=")
    workers = max(run["workers"], run["batch"])
    optimizer = dict(variant.resolved)
    if "initial" in optimizer:
        optimizer["initial"] = scaled(optimizer["initial"], dim)
    # A baseline that runs on is given budget=None, which a user's own optimiser may not expect.
    needs_budget = takes(variant.resolved, "budget") and _has_own_code(code_files(variant.resolved))
    stops = objective.is_users_code or needs_budget or problem.other_goals or run["max_time"]
    return RunSpec(
        choice.resolved,
        optimizer,
        budget and float(budget),
        workers,
        run["batch"],
        run["max_time"],
        configured=variant.resolved,
        shared_design=design,
        versions=frozenset(file_versions(problem.sources if how.isolated else ())),
        checkpointed=bool(how.isolated and problem.fidelity and problem.fidelity.resumable),
        live=how.live,
        may_run_on=settings.run_on and workers == 1 and not stops,
    )


def _size(key: str, given: Any, dim: int, least: int) -> Any:
    size = scaled(given, dim)
    if isinstance(given, str) and (size is given or size < least):
        raise InputError(f"{key}: with dim = {dim}, {given} is no number from {least} up")
    return size


def run_digest(optimizer: str, spec: RunSpec, rows: Sequence[Any], *related: str) -> str:
    """The middle of a journal's name, from the digests of its optimiser and related searches."""
    # The budget is left out where a larger one only continues the run.
    # With several workers, the last trials of a run depend on where it is to stop.
    plans_ahead = takes(spec.optimizer, "budget") or spec.workers > 1
    plans_ahead |= bool(spec.max_time) and takes(spec.optimizer, "deadline")
    design = [spec.shared_design] if spec.shared_design else []
    rounds = ["rounds"] if spec.batch > 1 else []
    budget = spec.budget if plans_ahead else None
    run = digest(optimizer, spec.workers, spec.max_time, budget, *design, *rounds)
    return digest(run, [(*row[:3], row.advisory) for row in rows], *related)


def _rows(earlier: Earlier | None, header: Header, plan: Plan) -> list[Any]:
    """The earlier results that one seed starts from."""
    rows, note = rows_for_run(earlier, header, own_seed=True) if earlier else ([], None)
    plan.notes += [note] if note else []
    return [row._replace(id=None) for row in rows if row.has_value]


def _unsupported(spec: RunSpec, problem: Problem, seed: int, earlier: Earlier | None) -> str | None:
    """Why an optimiser cannot run on a problem, if it says so when it is built."""
    try:
        header = Header(problem, spec.optimizer, seed, workers=spec.workers)
        build_optimizer(header, spec.budget, spec.max_time)
    except UnsupportedError as error:
        return str(error)
    # A run that is sure to pass the GP's limit is refused now, and not after days of work.
    if any(target.endswith(".GPSearcher") for target in targets(spec.optimizer)):
        may_stop = spec.max_time or (problem.space.is_finite and not problem.noisy)
        count = (len(earlier.rows) if earlier else 0) + (0 if may_stop else int(spec.budget or 0))
        check_limit(count, GP_OBSERVATIONS, "results for one GP", "use a smaller budget or history")
    return None


def _starts_as_a_model(spec: RunSpec, problem: Problem, seed: int) -> bool:
    """Whether its first trial, with no results to start from, shows an optimiser's model."""
    header = Header(problem, spec.optimizer, seed, workers=spec.workers)
    session = Session(header, spec.budget, max_time=spec.max_time)
    with suppress(Exception):  # it may count on the results that its runs will start from
        session.ask()
    return session.history.is_model_based


def _examine(choice: Choice, name: str, settings: Settings, plan: Plan) -> _Objective:
    """Build an objective, and add its files and notes to the plan."""
    recipe, scores = choice.resolved, ScoreFolder(settings.folder / SCORES)
    objective = build(recipe, seed=settings.seeds[0], folder=None)
    if not (hasattr(objective, "evaluate") and hasattr(objective, "problem")):
        raise InputError("an objective needs a problem attribute and an evaluate method")
    if recipe["_target_"].endswith(".ManualObjective"):
        raise InputError(
            "it has no function, command, table or estimator; add one, or use bolab ask"
        )
    problem: Problem = objective.problem
    how = execution(objective)
    if how.isolated:  # only its own process may import a user's program
        with tempfile.TemporaryDirectory() as folder, Isolated(recipe, 0, Path(folder)):
            pass
    plan.files.update(files := objective_files(recipe, problem))
    plan.notes += [f"{name}: {note}" for note in getattr(objective, "notes", [])]
    histories = {}
    for path in filter(None, settings.history):
        earlier = read_earlier(Path(path), problem, getattr(objective, "target", None))
        histories[path] = earlier
        plan.notes += earlier.notes
    identity = objective_digest(recipe, problem, scores)
    if isinstance(objective, Program):
        plan.named_files |= objective.named_files(scores)
        plan.inputs.append(objective.possible_inputs(scores))
    related = {}
    for given in filter(None, settings.related):
        reader = RelatedReader(problem, getattr(objective, "target", None))
        found = reader.read(sources(given)) if isinstance(given, str) else []
        plan.notes += [f"related: {note}" for note in reader.notes]
        for seed in settings.seeds:
            if isinstance(given, int):
                found = family_searches(recipe, problem, given, seed)
            related[given, seed] = found, digest(repr(found))
    is_users_code = how.isolated or _has_own_code(files)
    return _Objective(choice, problem, how, histories, identity, is_users_code, related)


def distinct(variants: Sequence[Choice]) -> list[Choice]:
    return list({repr(variant): variant for variant in variants}.values())


def _varying(variants: Sequence[Choice], absence_counts: bool) -> list[str]:
    """The settings that differ among variants; with ``absence_counts``, also those some lack."""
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
    """Earlier results go by their file's name, unless another has that name too."""
    given = (variant.settings.get(key) for variant in variants for key in _EARLIER)
    paths = {path for path in given if isinstance(path, str)}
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
        settings = settings | {k: files[v] for k in _EARLIER if (v := settings.get(k)) in files}
        parts = [f"{names[key]}={_spelt(settings[key])}" for key in shown[stem] if key in settings]
        text = f"{stem}[{','.join(parts)}]" if parts else stem
        if text in found:
            raise InputError(f"the study lists two different things as {text}; give one a label")
        found[text] = {names[key]: value for key, value in settings.items() if key in names}
    return list(found.items())
