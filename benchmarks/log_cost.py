"""What bolab.log adds to a training script: python benchmarks/log_cost.py

Each figure is the median of fresh interpreters, which have imported nothing else.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS, CALLS = 15, 5_000
SCRIPT = f"""
import time

def clocks():
    return time.perf_counter(), time.process_time()

began = clocks()
import bolab
bolab.log(step=0, val_loss=0.31, accuracy=0.9)
first = clocks()
for step in range({CALLS}):
    bolab.log(step=step, val_loss=0.31, accuracy=0.9)
ended = clocks()
print(*(b - a for a, b in zip(began, first)), *((b - a) / {CALLS} for a, b in zip(first, ended)))
"""

with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "metrics.jsonl")
    command, env = [sys.executable, "-c", SCRIPT], os.environ | {"BOLAB_METRICS": str(file)}
    runs = [subprocess.check_output(command, env=env).split() for _ in range(RUNS)]
    assert len(file.read_bytes().splitlines()) == RUNS * (CALLS + 1)
times = [1e3 * statistics.median(map(float, column)) for column in zip(*runs, strict=True)]
print("import and first call: {:.1f} ms ({:.1f} ms of CPU); the target is 50".format(*times[:2]))
print("a further call: {:.4f} ms ({:.4f} ms of CPU); the target is 0.1".format(*times[2:]))
