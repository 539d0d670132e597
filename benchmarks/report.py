"""Time and peak memory of ``bolab report`` on a made-up study of a given size.

python benchmarks/report.py --trials 100000 --objectives 4 --seeds 8
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from measure import BOLAB, measure

from bolab.core.problem import Problem
from bolab.core.records import Outcome, Prediction, Result, Trial
from bolab.core.space import Space
from bolab.store.journal import seal
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Ending, Event, Header, to_record

SPACE = Space({f"x{i}": {"type": "float", "low": 0, "high": 1} for i in range(6)})
#: Each optimiser's origin, overhead, and how near to the optimum it samples.
OPTIMIZERS = {
    "model": ("model", 1e-2, 0.5),
    "random": ("random", 2e-5, 1),
    "sobol": ("sobol", 3e-5, 1),
}


def events(
    optimizer: str, seed: int, length: int, rng: np.random.Generator
) -> Iterator[Header | Event]:
    origin, overhead, reach = OPTIMIZERS[optimizer]
    yield Header(Problem(SPACE, optimum=0.0), {}, seed)
    for number, point in enumerate((reach * rng.random((length, SPACE.dim))).tolist()):
        value = sum(x * x for x in point)
        guess = Prediction(value, 0.9 * value, 1.1 * value) if origin == "model" else None
        trial = Trial(
            number, SPACE.decode(point), None, (), origin, overhead=overhead, prediction=guess
        )
        yield trial
        yield Result(trial, Outcome(value, seconds=0.1))
    yield Ending("budget", length)


def write_study(folder: Path, trials: int, objectives: int, seeds: int) -> None:
    runs = list(product(range(objectives), OPTIMIZERS, range(seeds)))
    length, rng, entries = -(-trials // len(runs)), np.random.default_rng(0), []
    (folder / "journal").mkdir()
    for task, optimizer, seed in runs:
        name = f"journal/{len(entries)}.jsonl"
        lines = (seal(to_record(event)) for event in events(optimizer, seed, length, rng))
        (folder / name).write_bytes(b"".join(lines))
        entries.append(
            Entry(journal=name, objective=f"f{task}", optimizer=optimizer, seed=seed, budget=length)
        )
    Manifest(runs=entries).write(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("trials", 100_000), ("objectives", 4), ("seeds", 8)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_study(Path(folder), args.trials, args.objectives, args.seeds)
        cost = measure([*BOLAB, "report", folder])
        page = (Path(folder) / "report.html").stat().st_size
    print(
        f"{args.trials:,} trials, {args.objectives} objectives, {args.seeds} seeds: "
        f"{cost.seconds:.1f} s ({cost.cpu:.1f} s of CPU), {cost.megabytes:.0f} MB, "
        f"page {page / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main()
