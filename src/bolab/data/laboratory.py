"""The experimenter's sheet as bolab writes it: a row for each trial, to be filled in."""

import csv
import io
import json
import math
import random
import re
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bolab.core.errors import InputError, StorageError
from bolab.core.parameters import Range
from bolab.core.problem import Problem
from bolab.core.records import Trial
from bolab.core.space import Space
from bolab.data.sheet import fold
from bolab.store.ownership import replace_file

#: In a search's folder, the name that its sheets carry.
_MARK = "sheet-mark.txt"


def own_column(problem: Problem, name: str) -> str:
    """``id`` or ``search``, unless the problem uses that name."""
    used = set(map(fold, (*problem.space.names, *problem.metrics)))
    while fold(name) in used:
        name = f"trial_{name}"
    return name


def search_mark(folder: Path, create: bool = False) -> str:
    """Tells a search from any other, even one of the same problem and seed; "" before any sheet."""
    path = folder / _MARK
    if create and not path.exists():
        letters = "".join(random.SystemRandom().choices(string.ascii_lowercase, k=6))
        name = re.sub(r"[\W_]", "", folder.resolve().name, flags=re.ASCII)[:20]
        replace_file(path, f"{name or 'search'}-{letters}\n".encode())
    return path.read_text("utf-8", "replace").strip() if path.exists() else ""


def check_new_sheet(path: Path, folder: Path) -> None:
    """Before any trial is asked for, and perhaps before the search's ``folder`` exists."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"sheet: expected a name that ends in .xlsx or .csv, got {path}")
    if path.exists() or path.is_symlink():
        raise InputError(
            f"sheet: {path} exists, and is never written over; give its results with bolab tell, "
            "and the new sheet another name"
        )
    if not (path.parent.is_dir() or path.parent.resolve() == folder.resolve()):
        raise InputError(f"sheet: there is no folder {path.parent}")


def write_sheet(path: Path, problem: Problem, trials: Sequence[Trial], mark: str) -> None:
    """A new file with an id, the parameters, an empty column for each metric, and the ``mark``."""
    names, level = problem.space.names, [problem.fidelity.name] if problem.fidelity else []
    first, last = own_column(problem, "id"), own_column(problem, "search")
    rows: list[list[Any]] = [[first, *names, *level, *problem.metrics, last]]
    for trial in trials:
        setting = [as_cell(trial.params[name]) if name in trial.params else None for name in names]
        empty = [None] * len(problem.metrics)
        rows.append([trial.id, *setting, *[trial.fidelity] * len(level), *empty, mark])
    data = _as_workbook(rows, problem.space) if path.suffix.lower() == ".xlsx" else _as_csv(rows)
    try:
        with path.open("xb") as file:
            file.write(data)
    except OSError as error:
        raise StorageError(
            f"cannot write {path} ({error.strerror}); its trials wait, and "
            "bolab ask DIR --pending sheet=NAME.xlsx writes them"
        ) from None


def as_cell(value: Any) -> Any:
    """Numbers and plain text as they are, and anything else as JSON."""
    is_plain = isinstance(value, str) and value and value.isprintable() and value == value.strip()
    return (
        value if is_plain or type(value) in (int, float) else json.dumps(value, ensure_ascii=False)
    )


def _as_csv(rows: list[list[Any]]) -> bytes:
    """With a byte order mark, without which Excel does not read UTF-8."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _as_workbook(rows: list[list[Any]], space: Space) -> bytes:
    from openpyxl import Workbook  # slow to import
    from openpyxl.styles import Font

    book, data = Workbook(), io.BytesIO()
    tab = book.worksheets[0]
    for row in rows:
        tab.append(row)
    for column in tab.iter_cols():
        column[0].font = Font(bold=True)
        parameter = space.parameters.get(str(column[0].value))
        longest = max(len(cell.value) for cell in column if isinstance(cell.value, str))
        tab.column_dimensions[column[0].coordinate[:-1]].width = min(max(longest, 9), 40) + 3
        for cell in column:
            if isinstance(cell.value, str):  # text, even where it starts like a formula
                cell.data_type, cell.quotePrefix = "s", cell.value.startswith(tuple("=+-@"))
            elif isinstance(parameter, Range) and isinstance(cell.value, float):
                cell.number_format = _number_format(parameter, cell.value)
    tab.title, tab.freeze_panes = "experiments", "B2"
    book.save(data)
    return data.getvalue()


def _number_format(parameter: Range, value: float) -> str:
    """Shows four digits of a long number, or more in a narrow range. The cell keeps them all."""
    if float(f"{value:.6g}") == value or parameter.low == parameter.high:
        return "General"
    decimals = 3 - math.floor(math.log10(min(abs(value), parameter.high - parameter.low)))
    return "0.000E+00" if abs(value) < 1e-4 else f"{0:.{max(decimals, 0)}f}"
