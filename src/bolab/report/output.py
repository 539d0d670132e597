"""Everything that a study's folder holds beside its journals."""

from pathlib import Path

from bolab.analysis.files import write_bytes, write_table
from bolab.analysis.results import TABLES, Results
from bolab.report import gallery, ranking
from bolab.report.page import report_page


def write(folder: Path) -> Results:
    """Rebuild a folder's tables, figures and page from its journals."""
    results = Results.from_journals(folder)
    publish(results, folder)
    return results


def publish(
    results: Results, folder: Path, deadline: float | None = None, all_figures: bool = False
) -> None:
    detailed = len(results.contests) if all_figures else gallery.DETAILED
    for name in TABLES:
        write_table(getattr(results, name), folder, name)
    write_bytes(ranking.markdown(results.summary).encode(), folder / "summary.md")
    write_bytes(ranking.latex(results.summary).encode(), folder / "summary.tex")
    pictures = gallery.draw(results, folder / "plots", detailed)
    write_bytes(report_page(results, pictures, deadline, detailed).encode(), folder / "report.html")
