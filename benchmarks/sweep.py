"""Time and peak memory of every command and Python entry point: python benchmarks/sweep.py

Each runs in a fresh process, imports included, at a small size and at ten times that.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import BOLAB, measure

SPACE = {f"x{i}": {"type": "float", "low": 0, "high": 1} for i in range(3)}
FUNCTION = "def f(**setting): return sum((x - 0.3) ** 2 for x in setting.values())"
TUNER = f"""
import sys, bolab
{FUNCTION}
tuner = bolab.Tuner({SPACE}, budget=int(sys.argv[1]))
while trial := tuner.ask():
    tuner.tell(trial, f(**trial.params))
"""


def steps(folder: Path, size: int) -> Iterator[tuple[str, str, list[str]]]:
    """Each one's name, size and command. Later ones use the folders that earlier ones wrote."""
    (folder / "train.py").write_text(FUNCTION)
    (folder / "problem.yaml").write_text(f"function: train.py:f\nspace: {SPACE}")
    (folder / "conf/objective").mkdir(parents=True)
    for number in range(100 * size):
        (folder / f"conf/objective/{number}.yaml").write_text("# One of many.")

    def bolab(line: str) -> list[str]:
        return [*BOLAB, *line.split()]

    def python(code: str, *args: str) -> list[str]:
        return [sys.executable, "-c", code, *args]

    study = "objective=branin,hartmann6 optimizer=gp_ei,random,successive_halving budget=20"
    study += f" seeds={2 * size}"
    runs, trials = f"{12 * size} runs", f"{10 * size} trials"
    yield "--help", "", bolab("--help")
    yield "list", f"{100 * size} configs", bolab("list --config-dir conf")
    yield "run --dry-run", runs, bolab(f"run {study} --dry-run")
    yield "run", runs, bolab(f"run {study} output=study")
    yield "run, no-op", runs, bolab(f"run {study} output=study")
    yield "report", runs, bolab("report study")
    yield "tune", trials, bolab(f"tune objective=./problem.yaml budget={10 * size} output=search")
    yield "explain", trials, bolab("explain search")
    yield "ask", trials, bolab(f"ask search budget={10 * size + 1}")
    yield "tell", trials, bolab(f"tell search {10 * size} 1.0")
    yield "bolab.run", runs, python("import sys, bolab; bolab.run(sys.argv[1:])", *study.split())
    yield "bolab.load", runs, python("import bolab; bolab.load('study').summary")
    yield "Tuner", trials, python(TUNER, str(10 * size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    print(f"{'':<14}{'size':>13}{'seconds':>9}{'CPU':>7}{'peak MB':>9}")
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, amount, command in steps(Path(folder), size):
                cost = measure(command, Path(folder))
                figures = f"{cost.seconds:9.2f}{cost.cpu:7.1f}{cost.megabytes:9.0f}"
                print(f"{name:<14}{amount:>13}{figures}", flush=True)


if __name__ == "__main__":
    main()
