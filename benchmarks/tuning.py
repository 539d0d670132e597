"""What real tuning costs beside the trials: python benchmarks/tuning.py"""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import bolab
from bolab.tune.tuning import tune

SPACE = {"x": {"type": "float", "low": 0, "high": 1}}
SCRIPT = """
import os, time
def seconds(x, epochs):
    return {sleep} * (0.5 + x) * epochs / 9
def f(x, epochs=9):
    began = time.monotonic()
    time.sleep(seconds(x, epochs))
    with open("spans", "a") as spans:
        print(began, time.monotonic(), file=spans)
    return x
"""


def spans(folder: Path, sleep: float, *args: str) -> tuple[float, float, float]:
    """Seconds from the first trial's start to the last one's end, within trials, and suggesting."""
    folder.mkdir()
    (folder / "train.py").write_text(SCRIPT.format(sleep=sleep))
    (folder / "p.yaml").write_text(f"function: train.py:f\nspace: {SPACE}")
    with contextlib.redirect_stderr(io.StringIO()):
        session = tune([f"objective={folder}/p.yaml", f"output={folder}/out", *args]).session
    pairs = [[*map(float, line.split())] for line in (folder / "spans").read_text().splitlines()]
    wall = max(end for _, end in pairs) - min(start for start, _ in pairs)
    overhead = sum(trial.overhead for trial in session.history.trials.values())
    return wall, sum(end - start for start, end in pairs), overhead


def each(call: Callable[[], object], count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


def tuner_costs(directory: Path | None) -> str:
    tuner = bolab.Tuner(SPACE, optimizer="random", directory=directory)
    pair = each(lambda: tuner.tell(tuner.ask(), 1.0), 1000)
    add = each(lambda: tuner.add({"x": 0.5}, 2.0), 3000)
    return f"ask and tell {pair * 1e3:.3f} ms, add {add * 1e3:.3f} ms"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        wall, busy, overhead = spans(root / "quick", 0, "optimizer=random", "budget=500")
        added = (wall - busy - overhead) / 500
        print(f"a function trial adds {added * 1e3:.2f} ms beyond the suggestion (target: under 5)")
        for optimizer in ("random", "gp_ei"):
            args = f"optimizer={optimizer}", "budget=60", "workers=4"
            wall, busy, _ = spans(root / optimizer, 0.5, *args)
            print(
                f"four workers, {optimizer}, 0.5 s trials: {busy / wall / 4:.1%} busy (target: 90%)"
            )
        print(f"Tuner with random search, in memory: {tuner_costs(None)}")
        print(f"Tuner with random search, in a directory: {tuner_costs(root / 'tuner')}")
        tell = [Path(sys.executable).with_name("bolab"), "tell", root / "gp_ei/out", "0", "1"]
        seconds = each(lambda: subprocess.run(tell, check=True, capture_output=True), 3)
        print(f"bolab tell answers in {seconds:.2f} s")


if __name__ == "__main__":
    main()
