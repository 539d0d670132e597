"""What it costs to keep a running search's page current: python benchmarks/page.py

The page's thread is timed by its processor time, over a real search whose trials sleep. Their
measured time is compared with that of the same search without a page.
"""

import io
import os
import statistics
import tempfile
import time
from contextlib import nullcontext, redirect_stderr
from pathlib import Path
from unittest.mock import patch

from bolab.report.search.live import LivePage
from bolab.tune.tuning import tune

SCRIPT = """
import time

def train(a, b, c, d):
    for epoch in range(1, 21):
        time.sleep({seconds} / 20)
        yield a + b + 1 / epoch
"""
PROBLEM = """
function: job:train
fidelity: {name: epoch, low: 1, high: 20, reports: true}
space:
""" + "".join(f"  {name}: {{type: float, low: 0, high: 1}}\n" for name in "abcd")
#: The seconds of a trial, and the number of trials.
SEARCHES = (1.0, 30), (0.1, 300)


def search(seconds: float, trials: int, output: str) -> tuple[float, float]:
    """The search's wall-clock time, and the mean measured time of a trial."""
    Path("job.py").write_text(SCRIPT.format(seconds=seconds))
    Path("job.yaml").write_text(PROBLEM)
    args = ["objective=./job.yaml", "optimizer=random", f"budget={trials}", f"output={output}"]
    began = time.perf_counter()
    with redirect_stderr(io.StringIO()):
        results = tune(args).session.history.results
    return time.perf_counter() - began, statistics.mean(r.outcome.seconds for r in results)


def measure(seconds: float, trials: int) -> None:
    costs, write = [], LivePage.write

    def timed(page: LivePage, is_running: bool) -> None:
        began = time.thread_time()
        write(page, is_running)
        costs.append(time.thread_time() - began)

    with patch.object(LivePage, "write", timed):
        wall, with_page = search(seconds, trials, f"with-{trials}")
    with patch("bolab.tune.tuning.kept_current", nullcontext):
        _, without = search(seconds, trials, f"without-{trials}")
    print(
        f"{trials} trials of {seconds} s: {len(costs)} rewrites of up to {1e3 * max(costs):.0f} ms "
        f"took {sum(costs) / wall:.2%} of {wall:.0f} s (target: 1%). A trial measured "
        f"{1e3 * with_page:.1f} ms with the page, and {1e3 * without:.1f} ms without."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for each in SEARCHES:
            measure(*each)
