"""Training data for an estimator: bundled or a user's file, split by seed, and made numeric."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bolab.core.errors import InputError
from bolab.data.inference import is_label
from bolab.data.reader import read_sheet, version
from bolab.data.sheet import MISSING, RejectedRows, Sheet

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
#: Where the training and the validation rows end; the rest is for testing.
_CUTS = (0.6, 0.8)
#: Rarer values of a text column share one feature, which bounds the width of the data.
_CATEGORIES = 32
#: A column with more different numbers than this is a measurement, whatever words stray into it.
_CODES = 12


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
    sheet = read_sheet(path, having=str(target))
    rejected = RejectedRows(sheet)
    column = sheet.column(target, "target")
    answers = _typed(sheet, column) if classes else sheet.numbers(column)
    rejected.add_non_numbers(column, answers)
    others = [name for name in sheet.cells.columns if name != column]
    # An id can leak the target, as in a file that is sorted by class.
    labels = [name for name in others if is_label(sheet, name)]
    unused = labels if ignore is None else [sheet.column(name, "ignore") for name in ignore]
    features = {name: _typed(sheet, name) for name in others if name not in unused}
    known = answers.notna()
    if not known.any() and (sheet.cells[column] != "").any():
        raise InputError(f"target: {column} in {path} holds no numbers; classes need a classifier")
    if not features or answers.nunique() < 2:
        raise InputError(f"{path}: needs a column to learn from, and two values in {column}")
    notes = [f"{path.name}: column {name} is left out of the features" for name in unused]
    for name, values in features.items():
        if name in labels:
            notes.append(f"{path.name}: column {name} looks like an id; add it to ignore if it is")
        words = sheet.cells[name][values.isna() & ~sheet.cells[name].str.fullmatch(MISSING)]
        if not words.empty:
            notes.append(
                f"{path.name}, column {name}: taken as gaps: {len(words):,} with no number, "
                f"such as {words.iloc[0]!r} in row {words.index[0]}"
            )
    rows = pd.DataFrame(features)[known]
    return Dataset(rows, answers[known].to_numpy(), (*notes, *rejected.notes()))


def _typed(sheet: Sheet, column: str) -> "pd.Series[Any]":
    """Numbers or text; NaN where there is no value."""
    cells, numbers = sheet.cells[column], sheet.numbers(column)
    words = (numbers.isna() & ~cells.str.fullmatch(MISSING)).sum()
    if words < numbers.count() and (not words or numbers.nunique() > _CODES):
        return numbers
    return cells.mask(cells == "")


def with_positive_class(dataset: Dataset) -> Dataset:
    """Two classes as 0 and 1, since scores such as f1 look for the class 1."""
    counts = pd.Series(dataset.target).value_counts().sort_index()
    if len(counts) != 2 or 1 in counts.index.tolist():
        return dataset
    affirmed = [name for name in counts.index if str(name).lower() in ("yes", "y", "true")]
    positive = affirmed[0] if affirmed else counts.idxmin()
    notes = (*dataset.notes, f"scoring: the positive class is {positive}")
    return replace(dataset, target=(dataset.target == positive).astype(int), notes=notes)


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


def folds(dataset: Dataset, classes: bool, seed: int, count: int | None) -> list[list[Any]]:
    """The split of ``split_rows``; or ``count`` of them, which share its test rows."""
    training, validation, test = split_rows(dataset, classes, seed)
    if count is None:
        return [[training, validation, test]]
    rows = np.concatenate([training, validation])
    try:
        splitter = (StratifiedKFold if classes else KFold)(count)
        pairs = list(splitter.split(rows, dataset.target[rows]))
    except ValueError as error:
        raise InputError(f"cv: {error}") from None
    return [[rows[inner], rows[outer], test] for inner, outer in pairs]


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
