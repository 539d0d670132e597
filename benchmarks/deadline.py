"""The CPU time of a cost-aware suggestion over that of a plain one: python benchmarks/deadline.py

Both optimisers are asked in turn about the same history, and each goes on from its own last fit.
"""

import time

import numpy as np

from bolab import Tuner

if __name__ == "__main__":
    for dim, count in ((3, 40), (8, 100), (20, 60)):
        space = {f"x{axis}": {"type": "float", "low": 0, "high": 1} for axis in range(dim)}
        tuners = Tuner(space), Tuner(space, max_time=40 * count)
        spent = np.zeros((count, 2))
        for step in range(count):
            trials = []
            for side, tuner in enumerate(tuners):
                began = time.process_time()
                trials.append(tuner.ask())
                spent[step, side] = time.process_time() - began
            x = np.array(list(trials[1].params.values()))
            for tuner, trial in zip(tuners, trials, strict=True):
                value = float(np.sum((x - 0.3) ** 2 - 0.1 * np.cos(9 * x)))
                tuner.tell(trial, value, seconds=30 ** x[0], params=trials[1].params)
        plain, aware = 1000 * spent[6:].mean(axis=0)
        print(
            f"{dim} parameters, {count} trials: {plain:.1f} ms, {aware:.1f} ms, {aware / plain:.2f}"
        )
