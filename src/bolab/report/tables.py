"""The summary as text cells, and from them as Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bolab.analysis.measures import FLOOR
from bolab.analysis.ranking import Standing
from bolab.analysis.statistics import SEEDS_FOR_AN_INTERVAL
from bolab.analysis.summary import SUMMARY
from bolab.core.errors import one_line
from bolab.report import sentences
from bolab.report.words import (
    BLANK,
    Cells,
    better,
    counted,
    digits_to_part,
    duration,
    number,
    with_interval,
    without_blank_columns,
)

_STAR = "a significant lead over all the others"


def legend(summary: pd.DataFrame) -> str:
    """How to read the table of ``cells``."""
    counts = summary.loc[summary["seeds"] > 0, "seeds"]
    enough = counts >= SEEDS_FOR_AN_INTERVAL
    tied = summary.dropna(subset="rank").duplicated(["objective", "rank"]).any()
    parts = {
        "Ranks compare optimisers within each seed, so they need not follow the medians.": True,
        "Those that are level, or ahead of each other in a circle, share a rank.": tied,
        f"A star marks {_STAR}.": summary["significant"].any(),
        f"Figures are medians over seeds{' [95% interval]' * bool(enough.any())}.": True,
        f"Fewer than {SEEDS_FOR_AN_INTERVAL} seeds cannot give a 95% interval.": not enough.all(),
        "Regret is the distance to the best known value.": summary["regret"].notna().any(),
        "Overhead is the time of one suggestion.": True,
    }
    return " ".join(text for text, applies in parts.items() if applies)


def cells(summary: pd.DataFrame) -> Cells:
    """A row of text for each of ``summary``. A column that says nothing anywhere is left out."""
    summary = summary.reindex(columns=list(SUMMARY))
    figures = summary.groupby("objective")[["quality", "quality_low", "quality_high"]]
    digits = {
        str(objective): digits_to_part(rows.to_numpy().ravel()) for objective, rows in figures
    }
    return without_blank_columns(
        [_cells(r, digits[str(r.objective)]) for r in summary.itertuples()]
    )


def _cells(row: Any, digits: int) -> dict[str, str]:
    named, paired = isinstance(row.metric, str), isinstance(row.against, str)
    recommended, infeasible = number(row.recommended_quality, digits), row.infeasible_runs
    return {
        "objective": one_line(row.objective),
        "metric": f"{one_line(row.metric)}, {better(row.direction)}" if named else BLANK,
        "rank": number(row.rank) + ("*" if row.significant else ""),
        "optimiser": one_line(row.optimizer),
        "median": with_interval(row.quality, row.quality_low, row.quality_high, digits),
        "seeds won–lost": f"{row.seeds_won}–{row.seeds_lost}" if paired else BLANK,
        "against": one_line(row.against) if paired else BLANK,
        "regret": with_interval(row.regret, row.regret_low, row.regret_high, 3),
        "on test data": number(row.test_quality, digits),
        "recommended": BLANK if recommended == number(row.quality, digits) else recommended,
        "overhead": duration(row.overhead_per_suggestion_seconds),
        "wall-clock": duration(row.wall_seconds),
        "seeds": str(row.seeds),
        "failed runs": str(row.failed_runs or BLANK),
        "none feasible": BLANK if pd.isna(infeasible) else str(infeasible or BLANK),
        "fallbacks": str(row.fallbacks or BLANK),
    }


def overall_cells(overall: pd.DataFrame) -> Cells:
    return [
        {
            "optimiser": one_line(row.optimizer),
            "mean rank": number(row.mean_rank, 3),
            "normalised regret": number(row.normalised_regret, 2),
        }
        for row in overall.itertuples()
    ]


def ratio_cells(floors: pd.DataFrame, subject: str) -> Cells:
    """A row for each rival of ``subject``, at the full budget."""
    rows = []
    for other, own in floors[floors["optimizer"] == subject].groupby("other", sort=False):
        row: Any = own[own["floor"] == FLOOR].iloc[0]
        rows.append(
            {
                "against": one_line(str(other)),
                "ratio": with_interval(row.ratio, row.low, row.high, 3),
                "median run": number(row.median_ratio, 3),
                "runs won–lost": f"{row.wins}–{row.losses} of {row.runs}",
            }
            | {
                f"floor {floor:g}": number(ratio, 3)
                for floor, ratio in zip(own["floor"], own["ratio"], strict=True)
                if floor != FLOOR
            }
        )
    return rows


def _markdown_text(text: str) -> str:
    # Brackets alone are plain text, and intervals are full of them; "](" would make a link.
    return re.sub(r"[\\`*_<>|&$~!]|(?<=\])\(", r"\\\g<0>", one_line(text))


def with_methods(table: str, suffix: str, methods: pd.DataFrame) -> str:
    """The summary, and then each optimiser's method; in LaTeX as a comment, ready to paste."""
    for heading, text in sentences.methods(methods):
        if suffix == ".md":
            table += f"\n**{_markdown_text(heading)}.** {_markdown_text(text)}\n"
        else:
            table += f"% {latex_text(f'{heading}. {text}')}\n"
    return table


def _terms(standings: Sequence[Standing]) -> str:
    return "; ".join(dict.fromkeys(sentences.terms(standing.verdict) for standing in standings))


def markdown(summary: pd.DataFrame, standings: Sequence[Standing]) -> str:
    if not (rows := cells(summary)):
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    lines += [[*map(_markdown_text, row.values())] for row in rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    caveat = _markdown_text(sentences.elsewhere([s.cohort for s in standings]))
    return f"{table}\n{_terms(standings)}. {legend(summary)} {caveat}".rstrip() + "\n"


_MATH = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "→": "to", "√": "surd"}
_MATH |= {"±": "pm", "×": "times", "·": "cdot", "ℓ": "ell", "ς": "varsigma", "∑": "Sigma"}
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"$\\{name}$" for c, name in _MATH.items()}
_LATEX |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "°": r"\textdegree{}",
    '"': "''",
    "`": "{`}",
    "[": "{[}",  # at the start of a row it would be read as an option of the line break
    "−": "$-$",
    "—": "---",
    BLANK: "--",
}
_LATEX |= dict(zip("‘’“”", ["{`}", "'", "{``}", "''"], strict=True))
_LATEX |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))  # TeX has no names for these
_LATEX |= {
    c: f"\\{n}{{}}" for c, n in zip("ßøØæÆłŁ", ["ss", "o", "O", "ae", "AE", "l", "L"], strict=True)
}
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
#: A name may be broken after these and underscores, and a longer word than this anywhere.
_BREAKS, _UNBROKEN = (",", "=", "/"), 12


def _latex_letter(letter: str) -> str:
    if letter in _LATEX or letter.isascii():
        return _LATEX.get(letter, letter)
    if (plain := unicodedata.normalize("NFKD", letter)) != letter:
        if plain[1:] in _ACCENTS and plain[0].isascii() and plain[0].isalpha():
            return f"\\{_ACCENTS[plain[1:]]}{{{plain[0]}}}"
        return "".join(_latex_letter(part) for part in plain if not unicodedata.combining(part))
    if "Α" <= letter <= "ω" and (name := unicodedata.name(letter, "").replace("LAMDA", "LAMBDA")):
        greek = name.split()[-1].lower()
        return f"$\\{greek.capitalize() if letter.isupper() else greek}$"
    return f"(U+{ord(letter):04X})"  # pdfLaTeX has no glyph for it without a further package


def latex_text(text: str) -> str:
    """Any text, as pdfLaTeX prints it with no package."""
    return "".join(map(_latex_letter, unicodedata.normalize("NFC", one_line(text))))


def _latex_name(name: str) -> str:
    """With places to break, if it may be too wide for its column."""
    parts = []
    for word in re.split(r"([ _,=/])", unicodedata.normalize("NFC", one_line(name))):
        long = len(word) > _UNBROKEN or "U+" in latex_text(word)
        parts.append((r"\penalty9000{}" if long else "").join(map(_latex_letter, word)))
        parts.append(r"\allowbreak{}" if word in _BREAKS else "")
    return "".join(parts).replace(r"\allowbreak{} ", " ")


def _latex_figures(cell: str) -> str:
    return re.sub(r"(?<!e)-(?=\d)", "$-$", latex_text(cell)).replace("{[}", "[")


def latex(summary: pd.DataFrame, standings: Sequence[Standing]) -> str:
    """A table as wide as the text. Figures take the room that they need, and names wrap."""
    if not (every := cells(summary)):
        return ""
    rows = without_blank_columns([_printed(row) for row in every])
    widths = {name: _ems(name, rows) for name in rows[0] if name != "optimiser"}
    # The names get 60% of the room that the figures leave, and the intervals the rest.
    taken, interval = sum(widths.values()) + 0.52 * len(widths), widths.get("95% interval", 0)
    wrapped = {
        "optimiser": rf"p{{\dimexpr0.6\linewidth{-0.6 * taken:+.2f}em\relax}}",
        "95% interval": rf"p{{\dimexpr0.4\linewidth{interval - 0.4 * taken:+.2f}em\relax}}",
    }

    def line(row: dict[str, str]) -> str:
        texts = (
            (r"\raggedright " if name in wrapped else "")
            + (_latex_name if name == "optimiser" else _latex_figures)(cell)
            for name, cell in row.items()
        )
        return " & ".join(texts) + r" \tabularnewline"

    def across(text: str) -> str:
        column = r"@{}p{\linewidth}@{}"
        return rf"\multicolumn{{{len(rows[0])}}}{{{column}}}{{\raggedright {text}}} \tabularnewline"

    columns = "".join(wrapped.get(name, "l" if name == "rank" else "r") for name in rows[0])
    lines = [
        f"% Needs booktabs. {legend(summary)}",
        r"\begingroup\ifdim\linewidth<300pt\scriptsize\else\footnotesize\fi",
        r"\setlength{\tabcolsep}{0.25em}\renewcommand{\_}{\textunderscore\allowbreak}\noindent",
        rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}",
        r"\toprule",
        line({name: name for name in rows[0]}),
    ]
    for standing in standings:
        verdict, when = standing.verdict, sentences.terms(standing.verdict)
        about = f": {verdict.metric}, {better(verdict.direction)}; {when[0].lower()}{when[1:]}"
        about += f", ranked within {counted(verdict.seeds, 'seed')}"
        title = rf"\textit{{{_latex_name(standing.cohort.title)}}}{latex_text(about)}"
        own = (summary["objective"] == verdict.objective).tolist()
        lines += [r"\midrule", across(title)]
        lines += [line(row) for row, is_own in zip(rows, own, strict=True) if is_own]
    note = [r"\addlinespace", across(f"* marks {_STAR}.")] if summary["significant"].any() else []
    if caveat := sentences.elsewhere([standing.cohort for standing in standings]):
        note += [r"\addlinespace", across(latex_text(caveat))]
    return "\n".join([*lines, r"\bottomrule", *note, r"\end{tabular*}\endgroup", ""])


def problems_by_methods(summary: pd.DataFrame, standings: Sequence[Standing]) -> str:
    """A plain table with a row for each objective and a column for each optimiser."""
    names = list(dict.fromkeys(name for s in standings for name in s.cohort.included))
    ranked = summary.dropna(subset="rank").groupby("objective")
    rows = [
        _problem_row(standing, ranked.get_group(standing.cohort.objective), names)
        for standing in standings
        if standing.ranks
    ]
    terms = latex_text(_terms(standings))
    caveat = sentences.elsewhere([standing.cohort for standing in standings])
    lines = [
        f"% Needs booktabs. {terms}. Medians over seeds, with the best in bold.",
        f"% A star marks {_STAR}; a dagger, significantly worse than one in bold",
        "% (Wilcoxon's signed-rank test at 5%, with Holm's correction on each problem).",
        rf"\begin{{tabular}}{{ll{'r' * len(names)}}}",
        r"\toprule",
        " & ".join(["problem", "measure", *map(latex_text, names)]) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        *([rf"\par {latex_text(caveat)}"] if caveat else []),
    ]
    return "\n".join(lines) + "\n"


def _problem_row(standing: Standing, rows: pd.DataFrame, names: list[str]) -> list[str]:
    """Of the regret where it is known, and else of the quality."""
    cohort, verdict = standing.cohort, standing.verdict
    measure, sign = ("regret", 1) if cohort.has_optimum else (verdict.metric, cohort.sign)
    medians = rows.set_index("optimizer")["regret" if cohort.has_optimum else "quality"]
    best = medians.index[sign * medians == (sign * medians).min()]
    texts = {}
    for name, value in zip(medians.index, medians, strict=True):
        text = _latex_figures(number(value, digits_to_part(medians)))
        texts[name] = rf"\textbf{{{text}}}" if name in best else text
        if verdict.significant and name == verdict.leader:
            texts[name] += r"\rlap{$^{*}$}"  # it takes no room, so the figures stay aligned
        elif any(standing.winner(other, name) == other for other in best):
            texts[name] += r"\rlap{$^{\dagger}$}"
    measure = latex_text(measure) + (r" $\downarrow$" if sign > 0 else r" $\uparrow$")
    return [latex_text(cohort.title), measure, *(texts.get(name, "--") for name in names)]


#: Widths in Computer Modern. A digit takes half an em, and so does a letter on average.
_EMS = dict.fromkeys(".,[] ", 0.33) | dict.fromkeys("-+m", 0.84) | dict.fromkeys("µhnd", 0.58)


def _ems(column: str, rows: Cells) -> float:
    """The least width of a column, in which an interval breaks at its comma."""
    texts = [row[column] for row in rows]
    if column == "95% interval":
        column, texts = "interval", " ".join(texts).split()
    return max(sum(_EMS.get(letter, 0.5) for letter in text) for text in (column, *texts))


def _printed(row: dict[str, str]) -> dict[str, str]:
    """The columns that fit a page."""
    median, _, interval = row.get("median", BLANK).partition(" ")
    notes = [
        f"{name}: {row[name]}"
        for name in ("failed runs", "none feasible", "fallbacks")
        if row.get(name, BLANK) != BLANK
    ]
    return {
        "rank": row.get("rank", BLANK),
        "optimiser": row["optimiser"] + (f" ({', '.join(notes)})" if notes else ""),
        "median": median,
        "95% interval": interval or BLANK,
        "regret": row.get("regret", BLANK).partition(" ")[0],
        "overhead": row.get("overhead", BLANK),
    }
