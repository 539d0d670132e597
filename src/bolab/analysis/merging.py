"""Several studies as one. Only the same experiment is pooled."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bolab.analysis.columns import PARAM, RUN, stack
from bolab.analysis.tabulation import Records
from bolab.core.errors import notify


def merge(studies: Mapping[str, Records]) -> Records:
    """A label that means something else in a later study gains that study's name."""
    merged, *_ = studies.values()
    for name, study in list(studies.items())[1:]:
        for column in ("objective", "optimizer"):
            clashes = _clashes(merged, study, column) | _disputed(merged, study, column, name)
            labels = {label: f"{label} ({name})" for label in clashes}
            frames = (frame.replace({column: labels}) for frame in vars(study).values())
            study = Records(*frames)
        merged = _union(merged, study)
    return merged


def _clashes(first: Records, second: Records, column: str) -> set[str]:
    recipes = [study.sources[[column, f"{column}_recipe"]].dropna() for study in (first, second)]
    both = recipes[0].drop_duplicates().merge(recipes[1].drop_duplicates(), on=column)
    edited = both[both[f"{column}_recipe_x"] != both[f"{column}_recipe_y"]]
    listed = [study.sources.assign(budget=study.runs["budget"]) for study in (first, second)]
    twice = listed[0].merge(listed[1], on=RUN)
    twice = twice[twice["journal_x"] != twice["journal_y"]]
    if column == "objective":
        # With the same optimiser and budget, only its code, data or history can tell runs apart.
        alike = twice["optimizer_recipe_x"] == twice["optimizer_recipe_y"]
        alike &= twice["objective_recipe_y"].notna()  # a run from elsewhere has no recipe
        twice = twice[alike & (twice["budget_x"] == twice["budget_y"])]
    return {*edited[column], *twice[column]}


def _disputed(first: Records, second: Records, column: str, name: str) -> set[str]:
    """The labels of runs that should be copies of each other, yet hold different trials.

    The objective is the cause if a setting gave another value, and else the optimiser is.
    """
    copies = first.sources[[*RUN, "journal"]].merge(second.sources[[*RUN, "journal"]])[RUN]
    shared = first.trials.columns.intersection(second.trials.columns)
    asked = ["fidelity", *shared[shared.str.startswith(PARAM)]]
    ours, theirs = (
        study.trials.merge(copies).set_index([*RUN, "step"])[[*asked, "value"]]
        for study in (first, second)
    )
    ours, theirs = ours.align(theirs, join="inner")
    moved = (ours[asked].map(repr) != theirs[asked].map(repr)).any(axis=1)
    changed = ~np.isclose(ours["value"], theirs["value"], rtol=1e-9, atol=0, equal_nan=True)
    steps = moved[moved | changed].sort_index().groupby(RUN).head(1)
    runs = steps[steps == (column == "optimizer")].index.to_frame(index=False)
    for run in runs.drop_duplicates(column).to_dict("records"):
        notify(
            f"{name} holds other results for {run['optimizer']} on {run['objective']}, seed "
            f"{run['seed']}, from step {run['step']} on; its runs are kept apart as "
            f"'{run[column]} ({name})'"
        )
    return set(runs[column])


def _union(first: Records, second: Records) -> Records:
    """Of a run that is in both, the longer copy counts, once."""
    parts = [
        [frame.assign(_copy=copy) for frame in vars(study).values()]
        for copy, study in enumerate((first, second))
    ]
    trials, runs, sources, reports = (stack(frames) for frames in zip(*parts, strict=True))
    longest = runs.sort_values("evaluations", ascending=False, kind="stable")
    kept = pd.MultiIndex.from_frame(longest.drop_duplicates(RUN)[[*RUN, "_copy"]])
    return Records(
        *(
            frame[pd.MultiIndex.from_frame(frame[[*RUN, "_copy"]]).isin(kept)]
            .drop(columns="_copy")
            .reset_index(drop=True)
            for frame in (trials, runs, sources, reports)
        )
    )
