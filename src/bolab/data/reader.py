"""From a CSV, TSV or Parquet file, as people and spreadsheets save them, to a sheet of text."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes

from bolab.core.errors import InputError
from bolab.core.limits import TABLE_BYTES, TABLE_ROWS, check_limit
from bolab.data.layout import find_body
from bolab.data.sheet import Sheet

#: The rows from which the delimiter and the header are found.
_HEAD = 60
#: Rarest first: where two fit equally well, the commas are decimal commas.
_DELIMITERS = "\t;|,"
_SMALLER = "split the table, or keep only the rows and columns that are needed"


def version(path: Path) -> object:
    """Changes with the file, so that what was read from it may be cached."""
    return path.is_file() and (path.stat().st_mtime_ns, path.stat().st_size)


def read_sheet(path: Path) -> Sheet:
    try:
        check_limit(path.stat().st_size, TABLE_BYTES, f"bytes in {path}", _SMALLER)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a CSV or Parquet file") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive; save the table as CSV or Parquet")
    sheet = _parquet(path, data) if data.startswith(b"PAR1") else _delimited(path, data)
    check_limit(len(sheet.cells), TABLE_ROWS, f"rows in {path}", _SMALLER)
    return sheet


def _parquet(path: Path, data: bytes) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_limit(file.metadata.num_rows, TABLE_ROWS, f"rows in {path}", _SMALLER)
        table = file.read()
        columns = {
            name: _as_text(column).to_pandas()
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        }
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged ({error}); save it again") from None
    cells = pd.DataFrame(columns, dtype=str).fillna("")
    return Sheet(path, cells.set_axis(range(1, len(cells) + 1)), None)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Floats are spelt with enough digits to come back the same."""
    if pa.types.is_nested(column.type):
        spelt = [None if v is None else json.dumps(v, default=str) for v in column.to_pylist()]
        return pa.chunked_array([spelt], pa.string())
    return column.cast(pa.string())


def _delimited(path: Path, data: bytes) -> Sheet:
    readings = from_bytes(data, threshold=99, cp_isolation=["utf_8", "utf_16", "cp1252"])
    # Among numbers, a minus sign or a µ can look less like text than its bytes do in cp1252.
    decoded = min(readings, key=lambda reading: reading.encoding != "utf_8", default="")
    text = unicodedata.normalize("NFC", str(decoded)).lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text or not text.strip():
        raise InputError(f"{path} is empty or is not text; save it as CSV in UTF-8")
    try:
        heads = {delimiter: _head(text, delimiter) for delimiter in _DELIMITERS}
        delimiter = max(heads, key=lambda delimiter: _regularity(heads[delimiter]))
        head = heads[delimiter]
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            names=range(max(map(len, head)) + 1),  # one to spare, to notice a row that is too long
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            nrows=2 * TABLE_ROWS + _HEAD,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).strip().rpartition("error: ")[2]
        raise InputError(f"{path}: {cause}; check the quotes and delimiters there") from None
    grid = grid.apply(lambda column: column.str.strip()).set_axis(range(1, len(grid) + 1))
    return Sheet(path, find_body(path, grid, [len(row) for row in head]), delimiter)


def _head(text: str, delimiter: str) -> list[list[str]]:
    lines = (line.group() for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text))
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _HEAD))


def _regularity(rows: list[list[str]]) -> int:
    """How many rows a delimiter splits; those of the usual width count twice."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return sum(widths.values()) + max(widths.values(), default=0)
