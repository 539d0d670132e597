"""A short ranking in the terminal. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bolab.core.errors import one_line
from bolab.report import sentences
from bolab.report.results import Results
from bolab.report.search.summary import describe
from bolab.report.tables import cells, overall_cells
from bolab.report.words import counted

_COLUMNS = ("rank", "optimiser", "median", "regret", "overhead", "wall-clock")


def print_ranking(results: Results) -> None:
    """A line for each objective, and one table: that of the only objective, or the mean ranks."""
    console, standings = Console(), results.standings
    if search := results.search:
        for line in search.answer_lines():
            _say(console, line)
        if search.answer:
            _say(console, describe(search.setting(search.answer), exact=True))
        return print_warnings(results)
    if len(standings) == 1 and not results.is_timed:
        console.print(_fitting(cells(results.summary), console))
    for standing in standings:
        _say(console, sentences.line(standing))
    if len(results.overall) > 1 and (count := results.overall["objectives"].iloc[0]) > 1:
        console.print(
            Text(f"\nAcross {counted(count, 'objective')}; lower is better", style="bold")
        )
        console.print(_table(overall_cells(results.overall)))
    return print_warnings(results)


def _fitting(rows: list[dict[str, str]], console: Console) -> Table:
    """Where long names leave no room, the intervals go, and then the last columns."""
    for bare, count in ((["regret"], 6), *((["median", "regret"], n) for n in (6, 5, 4))):
        names = [name for name in _COLUMNS[:count] if name in rows[0]]
        table = _table(
            [{n: row[n].partition(" ")[0] if n in bare else row[n] for n in names} for row in rows]
        )
        unbounded = console.options.update_width(10_000)
        if console.measure(table, options=unbounded).maximum <= console.width:
            break
    return table


def print_warnings(results: Results) -> None:
    for warning in results.warnings:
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
