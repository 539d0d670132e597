"""What a command costs. Imports nothing large: a child's peak memory starts at its parent's."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BOLAB = (sys.executable, "-m", "bolab")


@dataclass(frozen=True)
class Cost:
    seconds: float
    #: Of the command and its workers.
    cpu: float
    #: Of the largest of those processes.
    megabytes: float


def peak_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(command: Sequence[str], folder: Path | None = None) -> Cost:
    """Run a command in ``folder``, and stop with its output if it fails."""
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak_megabytes(usage))
