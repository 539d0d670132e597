"""A walkthrough's files: ``explain.html``, ``frames/`` and ``rounds.csv``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bolab.analysis.columns import PARAM, objects, parameter_kinds, typed, write_csv
from bolab.core.problem import Problem
from bolab.core.space import Space
from bolab.report.figures.canvas import styled
from bolab.report.html import render
from bolab.report.walkthrough import captions
from bolab.report.walkthrough.frame import MARKS, Frame, belief_range, result_marks
from bolab.report.walkthrough.replay import Replay, Round, Subject
from bolab.store.ownership import remove, replace_file

PAGE = "explain.html"

#: Drawing is the cost, so by default this many slices are shared out among the frames.
_SLICES, _MOST_FRAMES = 240, 60


def spread(count: int, frames: int) -> set[int]:
    """Round numbers: the first ones, where the model changes most, then evenly to the last."""
    if count <= frames:
        return set(range(1, count + 1))
    first = (frames + 2) // 3
    later = np.linspace(first, count, frames - first + 1).round()
    return {*range(1, first), *map(int, later)}


def write(subject: Subject, names: Sequence[str], frames: int | None, folder: Path) -> list[str]:
    """Slices are along ``names``. Gives what the reader should be warned of."""
    problem, replay = subject.run.header.problem, Replay(subject, names)
    widest = max(1, *(len(trial.params.keys() & names) for trial in subject.trials))
    drawn = spread(len(subject.trials), frames or min(_SLICES // widest, _MOST_FRAMES))
    rounds = list(replay.rounds(drawn))
    write_csv(rounds_table(rounds, problem.space), folder / "rounds.csv")
    slides, key = [round_ for round_ in rounds if round_.number in drawn], _key(rounds, problem)
    warnings = list(captions.warnings(subject, rounds, replay.pointwise))
    pictures, files = {}, set()
    with styled():
        frame = Frame(problem, widest, key)
        for round_ in slides:
            if round_.reasons:
                pictures[round_.number] = frame.draw(round_, round_.reasons)
                files.add(name := f"round-{round_.number:0{max(len(str(len(rounds))), 3)}}.png")
                replace_file(folder / "frames" / name, pictures[round_.number].whole)
    remove(path for path in folder.glob("frames/round-*.png") if path.name not in files)
    page = render(
        PAGE,
        entry=subject.entry,
        problem=problem,
        names=names,
        count=len(rounds),
        slides=slides,
        pictures=pictures,
        key={name: MARKS[name] for name in key},
        captions=captions,
        warnings=warnings,
        notes=list(captions.notes(subject, rounds)),
    )
    replace_file(folder / PAGE, page.encode())
    return warnings


def _key(rounds: Sequence[Round], problem: Problem) -> list[str]:
    """The marks that occur in this run's pictures."""
    slices = [s for r in rounds if r.reasons for s in r.reasons.slices.values()]
    occurs = {
        "hidden truth": any(s.truth is not None for s in slices),
        "its result, not final": any(problem.share(r.trial.fidelity) < 1 for r in rounds),
        "own acquisition, rescaled": any(s.scores is not None for s in slices),
    }
    for round_ in rounds:
        if (reasons := round_.reasons) and (own := list(reasons.slices.values())):
            value = round_.outcome.value if round_.outcome else None
            limits = belief_range(own, reasons.to_beat, value)
            for name, flags in (each for s in own for each in result_marks(s, *limits).items()):
                occurs[name] = occurs.get(name, False) or bool(flags.any())
    return [name for name in MARKS if occurs.get(name, True)]


_MODEL = ("mean", "sigma", "incumbent", "exploit", "explore", "ei")


def _row(round_: Round) -> dict[str, Any]:
    trial, outcome, reasons = round_.trial, round_.outcome, round_.reasons
    row: dict[str, Any] = {"round": round_.number, "trial": trial.id, "origin": trial.origin}
    row |= {"fidelity": trial.fidelity} | dict.fromkeys([*_MODEL, "units"])
    if reasons:
        found = reasons.improvement
        numbers = found.mean[0], found.sigma[0], found.incumbent, found.exploit[0], found.explore[0]
        row |= zip(_MODEL, (*numbers, found.ei[0]), strict=True)
        row["units"] = "model" if reasons.rescaled else "objective"
    row["value"] = outcome.value if outcome else None
    return row | {"status": outcome.status if outcome else "pending"}


def rounds_table(rounds: Sequence[Round], space: Space) -> pd.DataFrame:
    table = pd.DataFrame([_row(round_) for round_ in rounds])
    table = table.astype(dict.fromkeys(["fidelity", *_MODEL, "value"], "float64"))
    for place, name in enumerate(space.names, 3):
        values = objects([round_.trial.params.get(name, pd.NA) for round_ in rounds])
        table.insert(place, PARAM + name, typed(values, parameter_kinds(space.parameters[name])))
    return table
