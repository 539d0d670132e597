"""The tables' columns and files.

Columns are typed by what they may hold, so that an empty table has them too. A table is written as
Parquet, to read back exactly, and as CSV that is safe in a spreadsheet.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from bolab.core.errors import InputError
from bolab.core.parameters import Parameter, Range
from bolab.store.ownership import replacing

PARAM = "param_"
METRIC = "metric_"
GOAL = "goal_"

_DTYPES: dict[type, str] = {float: "float64", int: "Int64", bool: "boolean", str: "str"}


def kinds_of(values: Iterable[Any]) -> set[type]:
    return {object if type(v) is int and abs(v) >= 2**63 else type(v) for v in values}


def parameter_kinds(parameter: Parameter) -> set[type]:
    if isinstance(parameter, Range):
        return kinds_of([parameter.decode(0.0), parameter.decode(1.0)])
    return kinds_of(parameter.choices)


def objects(values: Sequence[Any]) -> np.ndarray:
    """A flat array, even of lists."""
    return np.fromiter(values, dtype=object, count=len(values))


def typed(values: np.ndarray, kinds: set[type]) -> "pd.Series[Any]":
    """A column in which ``pd.NA`` marks a gap. Mixed kinds stay objects, and null stays None."""
    column = pd.Series(values, dtype=object)
    dtype = _DTYPES.get(next(iter(kinds))) if len(kinds) == 1 else None
    if dtype == "float64":
        column = column.where(column.notna(), np.nan)
    return column.astype(pd.api.types.pandas_dtype(dtype)) if dtype else column


def spell(value: Any) -> str | None:
    """A mixed column's cell as text: JSON, without quotes where they change nothing."""
    if value is pd.NA:
        return None
    if isinstance(value, str) and value and unspell(value) is value:
        return value
    return json.dumps(value, ensure_ascii=False)


def unspell(text: Any) -> Any:
    if not isinstance(text, str):
        return pd.NA
    try:
        return json.loads(text)
    except ValueError:
        return text


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One table below another. A column whose type differs between them keeps each original."""
    dtypes: dict[str, set[Any]] = {}
    for frame in frames:
        for name in frame:
            dtypes.setdefault(str(name), set()).add(frame[name].dtype)
    mixed = [name for name, found in dtypes.items() if found != {next(iter(found))} - {_OBJECT}]
    widened = [frame.assign(**{name: _mixed(frame, name) for name in mixed}) for frame in frames]
    return pd.concat(widened, ignore_index=True)


_OBJECT = np.dtype(object)


def _mixed(frame: pd.DataFrame, name: str) -> "pd.Series[Any]":
    if name not in frame:
        return pd.Series(pd.NA, index=frame.index, dtype=object)
    column = frame[name]
    return column if column.dtype == _OBJECT else column.astype(object).where(column.notna(), pd.NA)


Schema = dict[str, str]

PAIR = ["objective", "optimizer"]
RUN = [*PAIR, "seed"]


def schema(spelt: str) -> Schema:
    """From ``name:dtype`` words; a bare name is a float."""
    words = (word.partition(":") for word in spelt.split())
    return {name: dtype or "float64" for name, _, dtype in words}


TRIALS = schema("""
    step:int64 trial:int64 fidelity status:str origin:str imported:bool value cost total_cost
    eval_seconds overhead_seconds overhead_cpu_seconds wall_seconds
    best_trial:Int64 best_value quality test_quality regret
    observations:int64 predicted predicted_low predicted_high error:str code:str
""")
RUNS = schema("""
    objective:str optimizer:str seed:int64 status:str stop_reason:str budget
    evaluations:int64 failures:int64 fallbacks:int64 total_cost quality test_quality regret
    best_trial:Int64 best_value recommended_trial:Int64 recommended_quality recommended_regret
    eval_seconds overhead_seconds overhead_cpu_seconds wall_seconds
    nearest_miss:str excess reference_point:str
    model_based:boolean workers:Int64 direction:str metric:str optimum error:str
    fallback_cause:str
""")
SOURCES = schema("""
    objective:str optimizer:str seed:int64 journal:str machine:str
    objective_recipe:str optimizer_recipe:str problem:str run_on:str max_time release:str method:str
    task:str
""")


def table(rows: Iterable[Mapping[str, Any]], columns: Schema) -> pd.DataFrame:
    """A missing key is a blank cell, and a key that is no column is left out."""
    listed = list(rows)
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name) for row in listed], dtype=dtype)
            for name, dtype in columns.items()
        }
    )


def with_settings(frame: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Add the swept settings of each row's objective and optimiser."""
    swept = [n for n in runs.columns if not (n in RUNS or n in frame or n.startswith(PARAM))]
    settings = runs[[*PAIR, "workers", *swept]].sort_values("workers", kind="stable")
    return frame.merge(settings.drop_duplicates(PAIR), on=PAIR, how="left")


_FORMULA = r"^[=+\-@\t\r\n]"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _arrow(frame: pd.DataFrame) -> pa.Table:
    """Parquet has one type a column, so a mixed one is stored as text and named in ``attrs``."""
    mixed = [str(name) for name in frame if frame[name].dtype == object]
    spelt = frame.assign(**{n: pd.array([spell(v) for v in frame[n]], dtype="str") for n in mixed})
    spelt.attrs = {"mixed": mixed}
    return pa.Table.from_pandas(spelt, preserve_index=False, nthreads=1)


def _inert(text: pa.Array) -> pa.Array:
    """Text that a spreadsheet will not run as a formula, and that splits no row."""
    risky = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    guarded = pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
    return pc.replace_substring_regex(guarded, r"\r\n?", "\n")


def _write_csv(table: pa.Table, path: Path) -> None:
    columns = [_inert(c) if pa.types.is_large_string(c.type) else c for c in table.columns]
    names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
    with replacing(path) as draft:
        csv.write_csv(pa.table(columns, names=names), draft)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    _write_csv(_arrow(frame), path)


def write_table(frame: pd.DataFrame, folder: Path, name: str) -> None:
    table = _arrow(frame)
    _write_csv(table, folder / f"{name}.csv")
    with replacing(folder / f"{name}.parquet") as draft:
        parquet.write_table(table, draft, compression="zstd")


def read_table(path: Path) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            frame: pd.DataFrame = parquet.ParquetFile(file).read().to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read ({error}); restore it from a copy") from None
    for name in frame.attrs.pop("mixed", []):
        frame[name] = pd.Series(objects([unspell(text) for text in frame[name]]), dtype=object)
    return frame
