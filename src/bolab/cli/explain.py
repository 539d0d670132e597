"""usage: bolab explain DIR [key=value ...]
       bolab explain [output=DIR] [budget=6] [optimizer/acquisition=ucb ...]

Replay a Gaussian-process search round by round, as explain.html, frames/ and rounds.csv. No
trial runs again. Without DIR, run the textbook example, in results/textbook, and explain that.

  objective=NAME    which run of DIR; by default the first that a GP searched, gp_ei first
  optimizer=NAME
  seed=0
  parameters=a,b    the parameters to draw a slice along; by default the first 23
  frames=20         how many rounds to draw, or all; by default up to 60
  output=DIR        where to write; by default DIR itself
  --trust           let DIR run code of its own, such as your kernel
"""

import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bolab.config.arguments import output_folder, paths_and_keys, refuse_unknown
from bolab.core.errors import InputError, nearest, notify, one_line
from bolab.core.limits import check_limit
from bolab.core.recipe import build
from bolab.core.records import FALLBACK, Trial
from bolab.core.space import Space
from bolab.runtime.session import build_optimizer
from bolab.store.manifest import Entry, Manifest
from bolab.store.ownership import WALKTHROUGH, check, claim
from bolab.store.run import Header, read_run
from bolab.store.sharing import foreign_code, refuse_foreign_code
from bolab.tune.folder import find_own_code
from bolab.tune.search import mend_best

if TYPE_CHECKING:
    from bolab.report.walkthrough.replay import Subject, Truth

#: The fields of a manifest's entry by which a run is chosen.
SELECTORS = ("objective", "optimizer", "seed")
#: The most parameters in one walkthrough.
SLICES = 23

_WRAPPER, _CLOSED_FORM = "bolab.objectives.distorted.Distorted", "bolab.objectives.synthetic."
_TEXTBOOK = "study=textbook"


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    trusted, argv = "--trust" in argv, [word for word in argv if word != "--trust"]
    folders, given = paths_and_keys(argv)
    if len(folders) > 1 or any(str(folder).startswith("-") for folder in folders):
        got = " ".join(map(str, folders))
        raise InputError(f"expected one folder and key=value, got {got}; see bolab explain --help")
    wanted = {key: given.pop(key) for key in SELECTORS if key in given}
    frames, names = _frames(given.pop("frames", None)), given.pop("parameters", "")
    output = output_folder(given.pop("output")) if "output" in given else None
    if not folders:
        if wanted:
            key = next(iter(wanted))
            raise InputError(f"{key}= chooses among a folder's runs: bolab explain DIR {key}=...")
        folder = _run_textbook(output or Path("results/textbook"), given)
    else:
        refuse_unknown(given, [*SELECTORS, "parameters", "frames", "output"])
        folder = folders[0]
    destination = output or folder
    subject = find(folder, wanted, trusted or not folders)
    parameters = sliced(subject.run.header.problem.space, names.split(",") if names else [])
    claim(destination, WALKTHROUGH)
    mend_best(folder)

    from bolab.report.walkthrough.output import PAGE, write
    from bolab.report.words import counted

    run = " ".join(f"{key}={getattr(subject.entry, key)}" for key in SELECTORS)
    print(one_line(f"Explaining {counted(len(subject.trials), 'round')} of {run}"), flush=True)
    for warning in write(subject, parameters, frames, destination):
        notify(warning)
    print(one_line(f"Walkthrough: {destination / PAGE}, beside frames/ and rounds.csv"))
    return 0


def _frames(text: str | None) -> int | None:
    if text == "all":
        return sys.maxsize
    if text is not None and not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InputError(f"frames: expected a whole number from 1, or all; got {text!r}")
    return int(text) if text else None


def _run_textbook(folder: Path, overrides: dict[str, str]) -> Path:
    from bolab.compare.comparison import compare
    from bolab.compare.folder import earlier_study

    check(folder, WALKTHROUGH)
    if "study" in overrides:
        raise InputError("study= belongs to bolab run; then give its folder to bolab explain")
    earlier = earlier_study(folder)
    if earlier and _TEXTBOOK not in earlier.command.split():
        raise InputError(
            f"output: {folder} holds another study, which the example would replace; "
            f"to explain that study, run: {shlex.join(['bolab', 'explain', str(folder)])}"
        )
    words = [f"{key}={value}" for key, value in overrides.items()]
    return compare([_TEXTBOOK, *words, f"output={folder}"]).folder


def find(folder: Path, wanted: Mapping[str, str], trusted: bool = False) -> "Subject":
    """The first run that fits ``wanted`` and in which a GP chose a trial, ``gp_ei`` first."""
    manifest = Manifest.read(folder)
    entries = _matching(manifest.runs, wanted)
    for entry in sorted(entries, key=lambda entry: _family(entry.optimizer) != "gp_ei"):
        run = read_run(folder / entry.journal)
        if run and entry.budget is not None and manifest.kind == "run":
            run.cut(entry.budget)
        if run and any(map(_has_fit, trials := run.history.trials.values())):
            if run.header.problem.other_goals or run.header.problem.limits:
                raise InputError(
                    f"{entry.objective} has several goals or a limit on a metric, and explain "
                    "draws the Expected Improvement of one goal; bolab report shows this search"
                )
            from bolab.report.walkthrough.replay import Subject  # torch would delay a refusal

            if trusted:
                find_own_code(folder)
            else:
                refuse_foreign_code(folder, run.header.optimizer, "optimizer", "add --trust")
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
    if not str(target).startswith(_CLOSED_FORM) or foreign_code(recipe, "objective"):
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
