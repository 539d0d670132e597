"""The page of a running search. A thread follows the journal, so the search never waits for it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bolab.core.errors import notify
from bolab.report.html import compile_templates, render
from bolab.report.search.charts import charts
from bolab.report.search.summary import SearchSummary
from bolab.store.journal import Journal
from bolab.store.manifest import Manifest
from bolab.store.ownership import replace_file
from bolab.store.run import Run, load

#: After a rewrite, the page rests for this many times the processor time that it took.
_REST = 200
#: Seconds between two looks at the journal.
_PAUSE = 1.0


class LivePage:
    def __init__(self, folder: Path) -> None:
        self._folder, self._manifest = folder, Manifest.read(folder)
        self._journal = Journal(folder / self._manifest.runs[0].journal)
        self._run: Run | None = None
        self._size, self._due = -1, 0.0
        self._has_warned = False
        compile_templates("search.html", "base.html", "parts.html", "chart.html")

    def write(self, is_running: bool) -> None:
        """A page that cannot be written never ends a search."""
        try:
            size = self._journal.path.stat().st_size
            if size != self._size or not is_running:
                replace_file(self._folder / "report.html", self._page(is_running).encode())
                self._size = size
        except Exception as error:
            self._journal, self._run = Journal(self._journal.path), None
            if not self._has_warned:
                notify(f"report.html is not up to date, and the search goes on: {error}")
            self._has_warned = True

    def _page(self, is_running: bool) -> str:
        if self._run:
            self._run.catch_up(self._journal, self._journal.read())
        run = self._run = self._run or load(self._journal)
        assert run is not None
        search = SearchSummary(run.history, self._manifest.runs[0], run.ending, self._folder)
        state = {"is_running": is_running, "written": time.strftime("%H:%M:%S on %d %B")}
        return render("search.html", search=search, charts=charts(search, None), **state)

    def refresh(self) -> None:
        """Write the page of the running search, unless that would be too soon after the last."""
        if time.monotonic() >= self._due:
            began = time.thread_time()
            self.write(is_running=True)
            self._due = time.monotonic() + _REST * (time.thread_time() - began)

    def follow(self, ended: threading.Event) -> None:
        self.refresh()
        while not ended.wait(_PAUSE):
            self.refresh()


@contextmanager
def kept_current(folder: Path) -> Iterator[None]:
    """Rewrite the folder's page while the block runs. If it is cut short, the page says so."""
    page, ended = LivePage(folder), threading.Event()
    thread = threading.Thread(target=page.follow, args=[ended], name="page", daemon=True)
    thread.start()
    is_cut_short = True
    try:
        yield
        is_cut_short = False
    finally:
        ended.set()
        thread.join()
        if is_cut_short:
            page.write(is_running=False)
