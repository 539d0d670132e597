"""What related searches of 100 trials cost: python benchmarks/related.py

The CPU time of 30 suggestions in six dimensions includes fitting the searches. The memory is what
the peak of the process has grown by since a cold search, so the counts rise.
"""

import resource
import time

import numpy as np
import pandas as pd
from measure import peak_megabytes

from bolab import Tuner

SPACE = {f"x{axis}": {"type": "float", "low": 0, "high": 1} for axis in range(6)}
TRIALS = 30


def loss(x, centre):
    return np.sum((x - centre) ** 2 - 0.1 * np.cos(9 * x), axis=-1)


def search(count):
    """The CPU seconds of reading the searches, and of a mean suggestion."""
    rng, tables = np.random.default_rng(0), []
    for x in rng.random((count, 100, 6)):
        values = loss(x, rng.normal(0.3, 0.1, 6))
        tables.append(pd.DataFrame(x, columns=list(SPACE)).assign(value=values))
    began = time.process_time()
    tuner = Tuner(SPACE, budget=TRIALS, related=tables or None)
    read = time.process_time()
    while trial := tuner.ask():
        tuner.tell(trial, loss(np.array(list(trial.params.values())), 0.3))
    return read - began, (time.process_time() - read) / TRIALS


if __name__ == "__main__":
    search(0)  # imports
    start = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    for count in (0, 20, 200):
        reading, each = search(count)
        grown = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF)) - start
        print(f"{count}: read in {reading:.2f} s, {1000 * each:.1f} ms each, {grown:.0f} MB more")
