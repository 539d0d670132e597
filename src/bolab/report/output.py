"""Everything that a study's folder holds beside its journals."""

from pathlib import Path

from bolab.analysis.files import write_table
from bolab.report import gallery, tables
from bolab.report.page import report_page
from bolab.report.results import Results
from bolab.store.atomic import replace_file
from bolab.store.ownership import REPORT, claim


def write(folder: Path) -> Results:
    """Rebuild a folder's tables, figures and page from its journals."""
    results = Results.from_journals(folder)
    publish(results, folder)
    return results


def publish(results: Results, folder: Path, all_figures: bool = False) -> None:
    claim(folder, REPORT)
    detailed = len(results.cohorts) if all_figures else gallery.DETAILED
    for name in results.written:
        write_table(getattr(results, name), folder, name)
    replace_file(
        folder / "summary.md", tables.markdown(results.summary, results.standings).encode()
    )
    replace_file(folder / "summary.tex", tables.latex(results.summary, results.standings).encode())
    pictures = gallery.draw(results, folder / "plots", detailed)
    replace_file(folder / "report.html", report_page(results, pictures, folder, detailed).encode())
