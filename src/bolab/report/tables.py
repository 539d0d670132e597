"""The summary as text cells, and from them as Markdown and LaTeX."""

import re
from typing import Any

import pandas as pd

from bolab.core.errors import one_line
from bolab.report.wording import BLANK, digits_to_part, duration, number, with_interval

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row it would be read as an option of the line break
    "µ": r"$\mu$",
    BLANK: "--",
}


def cells(summary: pd.DataFrame) -> list[dict[str, str]]:
    """A row of text for each of ``summary``. A column that says nothing anywhere is left out."""
    figures = summary.groupby("objective")[["quality", "quality_low", "quality_high"]]
    digits = {
        str(objective): digits_to_part(rows.to_numpy().ravel()) for objective, rows in figures
    }
    rows = [_cells(row, digits[str(row.objective)]) for row in summary.itertuples()]
    used = {name for row in rows for name, cell in row.items() if cell != BLANK}
    return [{name: cell for name, cell in row.items() if name in used} for row in rows]


def _cells(row: Any, digits: int) -> dict[str, str]:
    return {
        "objective": one_line(row.objective),
        "rank": number(row.rank) + ("*" if row.significant else ""),
        "optimiser": one_line(row.optimizer),
        "quality": with_interval(row.quality, row.quality_low, row.quality_high, digits),
        "regret": with_interval(row.regret, row.regret_low, row.regret_high, 3),
        "test quality": number(row.test_quality, digits),
        "model's pick": number(row.recommended_quality, digits),
        "overhead": duration(row.overhead_per_suggestion_seconds),
        "wall-clock": duration(row.wall_seconds),
        "seeds": str(row.seeds),
        "failed runs": str(row.failed_runs or BLANK),
        "fallbacks": str(row.fallbacks or BLANK),
    }


LEGEND = (
    "Medians over seeds [95% interval]. Overhead is for one suggestion. "
    "A star marks a significant lead over all the others."
)


def markdown(summary: pd.DataFrame) -> str:
    if not (rows := cells(summary)):
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    # Brackets alone are plain text, and intervals are full of them; "](" would make a link.
    special = re.compile(r"[\\`*_<>|&$~!]|(?<=\])\(")
    lines += [[special.sub(r"\\\g<0>", cell) for cell in row.values()] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{LEGEND}\n"


def latex(summary: pd.DataFrame) -> str:
    if not (rows := cells(summary)):
        return ""
    escapes = str.maketrans(_LATEX)
    head, *body = (
        " & ".join(cell.translate(escapes) for cell in line) + r" \\"
        for line in [list(rows[0]), *(list(row.values()) for row in rows)]
    )
    align = "".join("l" if name in ("objective", "optimiser") else "r" for name in rows[0])
    lines = [f"% Needs booktabs. {LEGEND}", rf"\begin{{tabular}}{{{align}}}", r"\toprule", head]
    return "\n".join([*lines, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])
