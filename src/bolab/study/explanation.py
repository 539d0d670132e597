"""Which run of a folder ``bolab explain`` replays, and what is known of its objective."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bolab.core.errors import InputError, nearest
from bolab.core.limits import check_limit
from bolab.core.recipe import build
from bolab.core.records import FALLBACK, Trial
from bolab.core.space import Space
from bolab.runtime.session import build_optimizer
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Header, read_run
from bolab.study.search_config import find_own_code

if TYPE_CHECKING:
    from bolab.report.walkthrough.replay import Subject
    from bolab.report.walkthrough.slices import Truth

#: The fields of a manifest's entry by which a run is chosen.
SELECTORS = ("objective", "optimizer", "seed")
#: The most parameters in one walkthrough.
SLICES = 23

_WRAPPER, _CLOSED_FORM = "bolab.objectives.distorted.Distorted", "bolab.objectives.synthetic."


def find(folder: Path, wanted: Mapping[str, str]) -> "Subject":
    """The first run that fits ``wanted`` and in which a GP chose a trial, ``gp_ei`` first."""
    entries = _matching(Manifest.read(folder).runs, wanted)
    for entry in sorted(entries, key=lambda entry: _family(entry.optimizer) != "gp_ei"):
        run = read_run(folder / entry.journal)
        if run and entry.budget is not None:
            run.cut(entry.budget)
        if run and any(map(_has_fit, trials := run.history.trials.values())):
            from bolab.report.walkthrough.replay import Subject  # torch would delay a refusal

            find_own_code(folder)
            rounds = [trial for trial in trials if _has_fit(trial) or trial.origin == FALLBACK]
            optimizer = partial(build_optimizer, run.header, entry.budget)
            return Subject(
                entry, folder / entry.journal, run, rounds, optimizer, _truth(run.header)
            )
    which = "".join(f" {key}={value}" for key, value in wanted.items())
    raise InputError(
        f"{folder} has no run{which and ' with' + which} in which bolab's own GP chose a trial; "
        "that takes the journal of gp_ei or gp_halving, past its initial design"
    )


def _family(label: str) -> str:
    return label.partition("[")[0]


def _matching(entries: list[Entry], wanted: Mapping[str, str]) -> list[Entry]:
    """A name stands for its variants too, as ``gp_ei`` does for ``gp_ei[kernel=rbf]``."""
    for key, value in wanted.items():
        labels = [str(getattr(entry, key)) for entry in entries]
        names = labels if value in labels else [_family(label) for label in labels]
        if value not in names:
            raise InputError(
                f"{key}: no run has {value!r}; {nearest(value, dict.fromkeys(labels))}"
            )
        entries = [entry for entry, name in zip(entries, names, strict=True) if name == value]
    return entries


def _has_fit(trial: Trial) -> bool:
    return "theta" in (trial.state or {})


def _truth(header: Header) -> "Truth | None":
    """Only for bolab's closed forms: anything else may be costly, or a user's own code."""
    recipe = header.objective or {}
    target = recipe.get("benchmark" if recipe.get("_target_") == _WRAPPER else "_target_")
    if not str(target).startswith(_CLOSED_FORM):
        return None
    objective = build(recipe, seed=header.seed)
    return lambda params: objective.score(params).quality


def sliced(space: Space, wanted: Sequence[str]) -> list[str]:
    """The parameters to draw: those asked for, or the first that vary."""
    free = [name for name in space.names if name in space.free]
    for name in wanted:
        if name not in free:
            raise InputError(f"parameters: {name!r} is not searched; {nearest(name, free)}")
    check_limit(len(set(wanted)), SLICES, "parameters", "draw fewer at a time")
    return list(dict.fromkeys(wanted)) or free[:SLICES]
