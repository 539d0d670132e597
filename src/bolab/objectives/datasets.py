"""Training data for an estimator: bundled or a user's file, split by seed, and made numeric."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bolab.core.errors import InputError
from bolab.objectives.sheets.columns import is_label
from bolab.objectives.sheets.reader import read_sheet, version
from bolab.objectives.sheets.sheet import MISSING, Complaints, Sheet

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
#: Where the training and the validation rows end; the rest is for testing.
_CUTS = (0.6, 0.8)
#: Rarer values of a text column share one feature, which bounds the width of the data.
_CATEGORIES = 32


@dataclass(frozen=True, eq=False)
class Dataset:
    features: pd.DataFrame
    target: Any
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Part:
    x: Any
    y: Any


@lru_cache
def bundled(name: str) -> Dataset:
    features, target = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    return Dataset(features, target.to_numpy())


def from_file(path: Path, target: str | None, classes: bool, ignore: list[str] | None) -> Dataset:
    """``ignore`` names the columns that are no features; by default, those that label the rows."""
    if target is None:
        raise InputError(f"target is missing; name the column of {path} to predict")
    return _from_file(
        path, version(path), target, classes, ignore if ignore is None else (*ignore,)
    )


@lru_cache(maxsize=2)
def _from_file(
    path: Path, version: object, target: str, classes: bool, ignore: tuple[str, ...] | None
) -> Dataset:
    sheet, complaints = read_sheet(path), Complaints(path)
    column = sheet.column(target, "target")
    answers = _typed(sheet, column) if classes else sheet.numbers(column)
    complaints.add_non_numbers(sheet, column, answers)
    others = [name for name in sheet.cells.columns if name != column]
    if ignore is None:  # an id can leak the target, as in a file that is sorted by class
        unused = [name for name in others if is_label(sheet, name)]
    else:
        unused = [sheet.column(name, "ignore") for name in ignore]
    features = {name: _typed(sheet, name) for name in others if name not in unused}
    known = answers.notna()
    if not features or answers.nunique() < 2:
        raise InputError(f"{path}: needs a column to learn from, and two values in {column}")
    notes = [f"{path.name}: column {name} is left out of the features" for name in unused]
    rows = pd.DataFrame(features)[known]
    return Dataset(rows, answers[known].to_numpy(), (*notes, *complaints.notes()))


def _typed(sheet: Sheet, column: str) -> "pd.Series[Any]":
    """Numbers if every cell is one or is missing, and else text; NaN where there is no value."""
    cells, numbers = sheet.cells[column], sheet.numbers(column)
    if numbers.notna().any() and (numbers.notna() | cells.str.fullmatch(MISSING)).all():
        return numbers
    return cells.mask(cells == "")


def split_rows(dataset: Dataset, classes: bool, seed: int) -> list[Any]:
    """Training, validation and test rows; classes are in proportion in any first share of each."""
    if classes and len(np.unique(dataset.target)) > len(dataset.target) / 3:
        raise InputError("data: the classes have under three rows each; numbers need a regressor")
    order = np.random.default_rng(seed).permutation(len(dataset.target))
    groups = pd.Series(order).groupby(dataset.target[order] if classes else np.zeros(len(order)))
    place = (groups.cumcount() / groups.transform("size")).to_numpy()
    ranked = np.argsort(place, kind="stable")
    rows = np.split(order[ranked], np.searchsorted(place[ranked], _CUTS))
    if min(map(len, rows)) < 2:
        raise InputError("data: too few rows to split; it takes ten, or five of each class")
    return rows


def prepare(dataset: Dataset, rows: list[Any], preprocess: bool) -> list[Part]:
    """Medians, scales and categories are learnt from the training rows alone."""
    frames = [dataset.features.iloc[part] for part in rows]
    if preprocess:
        encoder = _encoder(frames[0]).fit(frames[0])
        frames = [encoder.transform(frame) for frame in frames]
    return [Part(x, dataset.target[part]) for x, part in zip(frames, rows, strict=True)]


def _encoder(frame: pd.DataFrame) -> Any:
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]
    scale = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_CATEGORIES, sparse_output=False
    )
    text = [not flag for flag in numeric]
    return ColumnTransformer([("numbers", scale, numeric), ("text", one_hot, text)])
