"""What real trials pay for reports: python benchmarks/real_reports.py

Times the start of a worker, a function's report, and the end of a stopped command.
"""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from bolab.config.yaml_files import read_problem
from bolab.core.records import Trial
from bolab.runtime.isolated import Isolated

STEPS = 2_000
SCRIPT = f"""
import signal, sys, time

def f(x):
    yield from range({STEPS})

if __name__ == "__main__":
    if sys.argv[1] == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.argv[1] == "first":  # it runs to its end, and shows that reports can be relied on
        sys.exit(print("step 1 loss=1\\nstep {STEPS} loss=1"))
    print("step 1 loss=1")
    time.sleep(60)
"""
KEYS = f"""
metric: loss
space: {{x: {{type: categorical, choices: [first, polite, stubborn]}}}}
fidelity: {{name: step, low: 1, high: {STEPS}, reports: true}}
"""


def worker(folder: Path, run: str) -> Isolated:
    (folder / "train.py").write_text(SCRIPT)
    (folder / "problem.yaml").write_text(run + KEYS)
    return Isolated(read_problem(folder / "problem.yaml"), 0, folder)


def trial(x: str) -> Trial:
    return Trial(0, {"x": x}, STEPS, (x,), "random")


def main(folder: Path) -> None:
    began = time.perf_counter()
    with worker(folder, "function: train.py:f") as function:
        print(f"a worker starts in {time.perf_counter() - began:.2f} s")
        times = [time.perf_counter() for _ in function.stream_reports(trial("polite"))]
        gap = statistics.median(b - a for a, b in pairwise(times))
        print(f"a report and its answer take {1e3 * gap:.3f} ms")
    with worker(folder, "command: python train.py {x}") as command:
        command.evaluate(trial("first"))
        for manner in ("polite", "stubborn"):
            reports = command.stream_reports(trial(manner))
            next(reports)
            began = time.perf_counter()
            reports.close()
            print(f"a {manner} command ends {time.perf_counter() - began:.2f} s after its stop")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
