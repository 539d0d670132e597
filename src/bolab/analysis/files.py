"""Tables on disk: Parquet to read back exactly, and CSV that is safe in a spreadsheet."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from bolab.analysis.columns import objects, spell, unspell
from bolab.core.errors import InputError
from bolab.store.atomic import replacing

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
