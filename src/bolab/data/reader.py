"""From a CSV, Parquet or Excel file, as people and programs save them, to a sheet of text."""

import csv
import io
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from ftfy import guess_bytes

from bolab.core.errors import InputError, describe_character
from bolab.core.limits import TABLE_BYTES, TABLE_ROWS, WORKBOOK_CELLS, check_limit
from bolab.data.sheet import Sheet, fold

#: The rows from which the delimiter and the header are found.
_HEAD = 60
#: Rarest first: where two fit equally well, the commas are decimal commas.
_DELIMITERS = "\t;|,"
_SMALLER = "split the table, or keep only the rows and columns that are needed"
_FORMATS = "save the table as xlsx, as CSV in UTF-8, or as Parquet"
#: What Western text does not hold, but another script's bytes give when read as Windows-1252.
_GARBLED = r"[\x80-\x9f‚ƒ†‡ˆ‹ŒŽ˜›ŠšžŸ]|[„…‰‘“”•–—™œ][^\0-\x7f]|[^\0-\x7f]{4}"
#: The words that begin a row of totals.
SUMMARY = r"(?i)(grand |sub)?(totals?|sum|average|mean|median|summe|gesamt):?"
_NUMERAL = r"[-+]?[.,]?\d[-+\d.,eE]*"


def version(path: Path) -> object:
    """Changes with the file, so that what was read from it may be cached."""
    return path.is_file() and (path.stat().st_mtime_ns, path.stat().st_size)


def read_sheet(path: Path, having: str | None = None) -> Sheet:
    """The table in a file. Of a workbook's several tables, the one ``having`` such a column."""
    try:
        check_limit(path.stat().st_size, TABLE_BYTES, f"bytes in {path}", _SMALLER)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a CSV, xlsx or Parquet file") from None
    if data.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is an archive, or an old or encrypted workbook; {_FORMATS}")
    if data.startswith(b"PK\x03\x04"):
        sheet = _workbook(path, data, having)
    else:
        sheet = _parquet(path, data) if data.startswith(b"PAR1") else _delimited(path, data)
    check_limit(len(sheet.cells), TABLE_ROWS, f"rows in {path}", _SMALLER)
    return sheet


def frame_sheet(frame: pd.DataFrame, name: str) -> Sheet:
    """A data frame, as if it had been read from a file of that name."""
    check_limit(len(frame), TABLE_ROWS, f"rows in {name}", _SMALLER)
    labels = (label if isinstance(label, tuple) else [label] for label in frame.columns)
    names = ["_".join(filter(None, map(str, levels))) for levels in labels]
    if twice := [each for each, count in Counter(names).items() if count > 1]:
        raise InputError(f"{name}: two columns are named {twice[0]!r}; rename one")
    frame = frame.set_axis(names, axis=1).set_axis(range(1, len(frame) + 1))
    texts = np.frompyfunc(str, 1, 1)(frame.to_numpy(dtype=object, na_value=""))
    numbers = frame.select_dtypes("number", exclude="timedelta").astype(float)
    typed = dict(numbers.where(np.isfinite(numbers)).items())
    cells = pd.DataFrame(texts, frame.index, names, dtype=str)
    return Sheet(Path(name), cells, None, typed={str(key): each for key, each in typed.items()})


def _parquet(path: Path, data: bytes) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_limit(file.metadata.num_rows, TABLE_ROWS, f"rows in {path}", _SMALLER)
        table = file.read()
        columns = {
            # pandas stores a name of two levels as the text of a tuple.
            re.sub(r"^\('(.*)', '(.*)'\)$", _joined, name): _as_text(column).to_pandas()
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        }
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is damaged ({error}); save it again") from None
    cells = pd.DataFrame(columns, dtype=str).fillna("")
    return Sheet(path, cells.set_axis(range(1, len(cells) + 1)), None)


def _joined(levels: re.Match[str]) -> str:
    return "_".join(filter(None, levels.groups()))


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Floats are spelt with enough digits to come back the same."""
    if pa.types.is_nested(column.type):
        spelt = [None if v is None else json.dumps(v, default=str) for v in column.to_pylist()]
        return pa.chunked_array([spelt], pa.string())
    return column.cast(pa.string())


def _workbook(path: Path, data: bytes, having: str | None) -> Sheet:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles that openpyxl cannot keep
            tabs = dict(_worksheets(path, data))
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile and of XML through
        cause = type(error).__name__
        raise InputError(f"{path} is not a readable xlsx workbook ({cause}); {_FORMATS}") from None

    def has_the_column(rows: list[list[str]]) -> bool:
        return any(
            text and fold(text).endswith(fold(having or "")) for r in rows[:_HEAD] for text in r
        )

    tables = [name for name, rows in tabs.items() if sum(sum(map(bool, r)) > 1 for r in rows) > 1]
    names = [name for name in tables if has_the_column(tabs[name])] or tables or list(tabs)[:1]
    if len(names) > 1:
        raise InputError(
            f"{path} has a table on several worksheets ({', '.join(names)}); "
            "hide the others, or save the one that you mean as a file of its own"
        )
    rows = tabs[names[0]] if names else [[""]]
    width = max(map(len, rows))
    grid = pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=str)
    return _find_table(path, grid, [width] * _HEAD, None)


def _worksheets(path: Path, data: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """The text of each visible worksheet that has any. A formula gives its saved result."""
    from openpyxl import load_workbook  # slow to import, and most files are not workbooks

    for tab in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        tab.reset_dimensions()  # programs misstate the size
        rows, width = [], 1
        for cells in tab.iter_rows() if tab.sheet_state == "visible" else ():
            texts = [_cell_text(cell) for cell in cells]
            while texts and not texts[-1]:
                texts.pop()
            rows.append(texts)
            if texts:
                width = max(width, len(texts))
                check_limit(len(rows) * width, WORKBOOK_CELLS, f"cells in {path}", "save it as CSV")
        while rows and not rows[-1]:
            rows.pop()
        if rows:
            _fill_merged(tab, rows)
            yield tab.title, rows


def _fill_merged(tab: Any, rows: list[list[str]]) -> None:
    """A cell that is merged downwards holds for each of its rows, but only the first stores it."""
    from openpyxl.utils import range_boundaries

    with tab._get_source() as source:  # read row by row, openpyxl does not list merged cells
        spans = re.findall(rb"[<:]mergeCell\s[^>]*?ref=.([A-Z]+\d+:[A-Z]+\d+)", source.read())
    bounds: list[Any] = [range_boundaries(span.decode()) for span in spans]
    for column, top, _, bottom in bounds:
        if top <= len(rows) and column <= len(rows[top - 1]):
            for row in filter(None, rows[top:bottom]):
                row += [""] * (column - len(row))
                row[column - 1] = rows[top - 1][column - 1]


def _cell_text(cell: Any) -> str:
    """As the cell would be saved in a CSV file, but with all of its digits."""
    if type(value := cell.value) not in (int, float):
        return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
    if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return f"{value * 100:.15g}%"
    # One more digit, so that 1.234 cannot pass for a number with a thousands separator.
    return re.sub(r"^-?[1-9]\d{0,2}\.\d{3}$", r"\g<0>0", repr(value))


def _delimited(path: Path, data: bytes) -> Sheet:
    try:
        text, encoding = guess_bytes(data)
    except UnicodeError:
        raise InputError(f"{path} is damaged; {_FORMATS}") from None
    if not encoding.startswith("utf") and re.search(_GARBLED, text):
        raise InputError(f"{path}: its encoding is not UTF-8, UTF-16 or Windows-1252; {_FORMATS}")
    text = unicodedata.normalize("NFC", text).lstrip("\ufeff").rstrip("\x1a\0")
    if not text.strip() or text.count("\0") > len(text) / 4:
        raise InputError(f"{path} is empty or is not text; {_FORMATS}")
    if "\0" in text:
        raise InputError(f"{path}, {describe_character(text, text.index(chr(0)))}; delete it")
    try:
        heads = {delimiter: _head(text, delimiter) for delimiter in _DELIMITERS}
        delimiter = max(heads, key=lambda delimiter: _regularity(heads[delimiter]))
        head = heads[delimiter]
        grid = pd.read_csv(
            io.BytesIO(text.encode(errors="replace")),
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
    grid = grid.apply(lambda column: column.str.strip())
    return _find_table(path, grid, [len(row) for row in head], delimiter)


def _head(text: str, delimiter: str) -> list[list[str]]:
    lines = (line.group() for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text))
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _HEAD))


def _regularity(rows: list[list[str]]) -> int:
    """How many rows a delimiter splits; those of the usual width count twice."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return sum(widths.values()) + max(widths.values(), default=0)


def _find_table(path: Path, grid: pd.DataFrame, widths: list[int], delimiter: str | None) -> Sheet:
    """The table among titles, comments, blank rows and totals. ``widths`` are the first rows'."""
    grid = grid.set_axis(range(1, len(grid) + 1))
    filled = grid != ""
    comment = grid[0].str.match(r"#.") & ~filled.iloc[:, 1:].any(axis=1)
    grid = _with_one_header(grid[filled.any(axis=1) & ~comment])
    top = grid[grid.index <= len(widths)]
    if top.empty:
        raise InputError(f"{path} has no rows; its header must be within the first {len(widths)}")
    start = _header_row(top)
    header, body = grid.loc[start], grid[grid.index > start]
    body = body[~(body == header).all(axis=1)]
    beyond = (body.iloc[:, widths[start - 1] :] != "").any(axis=1)
    if beyond.any():
        raise InputError(
            f"{path}, row {beyond.idxmax()}: more cells than row {start} has names; "
            "name every column, and put quotes round a cell that holds the delimiter"
        )
    names = {position: " ".join(str(name).split()) for position, name in enumerate(header) if name}
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{path}, row {start}: two columns are named {twice[0]!r}; rename one")
    totals = _totals(body, list(names))
    cells = body.drop(list(totals)).iloc[:, list(names)].set_axis(list(names.values()), axis=1)
    notes = (
        f"{path.name}, row {n}: {word!r} marks a summary; left out" for n, word in totals.items()
    )
    return Sheet(path, cells, delimiter, tuple(notes))


def _with_one_header(grid: pd.DataFrame) -> pd.DataFrame:
    """Optuna can write ``params`` with the names under it; that becomes ``params_lr``."""
    rows = grid.head(_HEAD).to_numpy().tolist()
    for place, (upper, lower) in enumerate(pairwise(rows)):
        single = [
            under for over, under in zip(upper, lower, strict=True) if over in ("number", "state")
        ]
        if "params" in upper and single and not any(single) and lower[upper.index("params")]:
            grid, group = grid.drop(grid.index[place + 1]), ""
            for position, (over, under) in enumerate(zip(upper, lower, strict=True)):
                group = over or group  # a workbook merges the cells of one group
                grid.iloc[place, position] = f"{group}_{under}" if under else over
            break
    return grid


def _header_row(top: pd.DataFrame) -> int:
    """The first row that fills the columns in common use, except perhaps a leading index."""
    filled = top != ""
    named = filled.loc[:, filled.mean() > 0.5].iloc[:, 1:].sum(axis=1)
    first = int((named == named.max()).argmax())
    numerals = top.apply(lambda column: column.str.fullmatch(_NUMERAL)).any(axis=1).tolist()
    # If that row holds numbers, it is data under a header that leaves a column unnamed.
    if first and numerals[first]:
        above = [row for row in range(first) if not numerals[row] and filled.iloc[row].sum() > 1]
        first = max(above, key=lambda row: named.iloc[row], default=first)
    return int(top.index[first])


def _totals(body: pd.DataFrame, named: list[int]) -> dict[int, str]:
    """The last rows that a word such as "mean" marks as summaries, where it cannot be a value."""
    found: dict[Any, str] = {}
    for place, column in enumerate(body.columns[:2]):
        last = body[column].tail(3)
        words = last[last.str.fullmatch(SUMMARY)]
        others = body[column].drop(words.index)
        # In a column with blanks, the word may be the value of a conditional parameter.
        if not words.empty and (place not in named or (others != "").all()):
            numeric = not others.empty and bool(others.str.fullmatch(f"({_NUMERAL})?").all())
            total = words.str.contains("total", case=False) & ~words.isin(others)
            found |= words[total | numeric].to_dict()
    return found
