"""Finding the table among what people put round it: titles, comments, blank rows and totals."""

from collections import Counter
from pathlib import Path

import pandas as pd

from bolab.core.errors import InputError

_SUMMARY = r"(?i)(grand |sub)?(totals?|sum|average|mean|median|summe|gesamt):?"
_NUMERAL = r"[-+]?[.,]?\d[-+\d.,eE]*"


def find_body(path: Path, grid: pd.DataFrame, widths: list[int]) -> pd.DataFrame:
    """The rows under the header, in named columns. ``widths`` counts the first rows' cells."""
    filled = grid != ""
    comment = grid[0].str.match(r"#.") & ~filled.iloc[:, 1:].any(axis=1)
    grid = grid[filled.any(axis=1) & ~comment]
    top = grid[grid.index <= len(widths)]
    if top.empty:
        raise InputError(f"{path} has no rows; its header must be within the first {len(widths)}")
    start = _header_row(top)
    header, body = grid.loc[start], grid[grid.index > start]
    body = _without_totals(body[~(body == header).all(axis=1)])
    beyond = (body.iloc[:, widths[start - 1] :] != "").any(axis=1)
    if beyond.any():
        raise InputError(
            f"{path}, row {beyond.idxmax()}: more cells than row {start} has names; "
            "name every column, and put quotes round a cell that holds the delimiter"
        )
    names = {position: " ".join(str(name).split()) for position, name in enumerate(header) if name}
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{path}, row {start}: two columns are named {twice[0]!r}; rename one")
    return body.iloc[:, list(names)].set_axis(list(names.values()), axis=1)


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


def _without_totals(body: pd.DataFrame) -> pd.DataFrame:
    """A word such as "mean" in the last rows marks a summary only where it cannot be a value."""
    for column in body.columns[:2]:
        last = body[column].tail(3)
        summaries = last[last.str.fullmatch(_SUMMARY)]
        if not summaries.empty:
            others = body[column].drop(summaries.index)
            numeric = bool(others.str.fullmatch(f"({_NUMERAL})?").all())
            totals = summaries.str.contains("total", case=False) & ~summaries.isin(others)
            body = body.drop(summaries.index[totals | numeric])
    return body
