"""A short ranking in the terminal. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bolab.core.errors import one_line
from bolab.report import sentences
from bolab.report.results import Results
from bolab.report.tables import cells
from bolab.report.wording import counted, number

#: With more objectives than this, only the ranking across them is printed.
_OBJECTIVES = 8
#: Likewise for the break-evens of one objective.
_PAIRS = 6
_COLUMNS = ("rank", "optimiser", "quality", "regret", "overhead", "wall-clock")


def print_ranking(results: Results) -> None:
    console = Console()
    verdicts = results.verdicts()
    brief = len(verdicts) > _OBJECTIVES and len(results.overall) > 1
    for verdict in [] if brief else verdicts:
        console.print(Text(one_line(verdict.objective), style="bold"))
        rows = cells(results.summary[results.summary["objective"] == verdict.objective])
        console.print(_fitting(rows, console))
        _say(console, sentences.answer(verdict))
        for line in _break_even_lines(results, verdict.objective):
            _say(console, line)
        console.print()
    if len(results.overall) > 1 and (count := results.overall["objectives"].iloc[0]) > 1:
        console.print(Text(f"Across {counted(count, 'objective')}", style="bold"))
        ranks = [
            {
                "optimiser": one_line(row.optimizer),
                "mean rank": number(row.mean_rank, 3),
                "normalised regret": number(row.normalised_regret, 2),
            }
            for row in results.overall.itertuples()
        ]
        console.print(_table(ranks))
    print_warnings(results)


def _fitting(rows: list[dict[str, str]], console: Console) -> Table:
    """Where long names leave no room, the intervals go, and then the last columns."""
    for bare, count in ((["regret"], 6), *((["quality", "regret"], n) for n in (6, 5, 4))):
        names = [name for name in _COLUMNS[:count] if name in rows[0]]
        table = _table(
            [{n: row[n].partition(" ")[0] if n in bare else row[n] for n in names} for row in rows]
        )
        unbounded = console.options.update_width(10_000)
        if console.measure(table, options=unbounded).maximum <= console.width:
            break
    return table


def print_verdicts(results: Results, deadline: float | None) -> None:
    for verdict in results.verdicts(deadline):
        _say(Console(), f"{verdict.objective}: {sentences.answer(verdict)}")
    print_warnings(results)


def _break_even_lines(results: Results, objective: str) -> list[str]:
    rows = results.break_even[results.break_even["objective"] == objective]
    if len(rows) > _PAIRS:
        return ["The break-even of each pair is in the report."]
    return [sentences.break_even(row) for row in rows.itertuples()]


def print_warnings(results: Results) -> None:
    for warning in sentences.warnings(results):
        _say(Console(stderr=True), warning)


def _say(console: Console, line: str) -> None:
    console.print(Text(one_line(line)), soft_wrap=True)


def _table(rows: list[dict[str, str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in rows[0]:
        table.add_column(name, justify="left" if name == "optimiser" else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row.values()))
    return table
