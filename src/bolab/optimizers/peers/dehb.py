"""DEHB: differential evolution inside Hyperband, through its ask and tell."""

import logging
import sys
from pathlib import Path
from typing import Any

from dehb import DEHB

from bolab.core.errors import UnsupportedError
from bolab.core.problem import Problem
from bolab.core.space import Params
from bolab.optimizers.peers.adapter import Adapter, Feedback, Job, Peer, quiet, require_plain
from bolab.optimizers.peers.coding import Coding, configuration_space
from bolab.optimizers.rungs import require_fidelity, rungs


def multi_fidelity(problem: Problem, seed: int, eta: int, retries: int) -> Adapter:
    require_plain(problem, "DEHB")
    if len(rungs(problem, eta)) < 2:
        raise UnsupportedError(f"DEHB needs a fidelity whose high is at least {eta} times its low")
    with quiet():
        return Adapter(_Dehb(problem, seed, eta), problem, seed, retries)


class _Unlogged(DEHB):  # type: ignore[misc]
    def _setup_logger(self, resume: bool, kwargs: Any) -> None:
        """DEHB's own takes over the process's loguru logger, and opens a log file."""
        self.output_path, self.logger = Path(), logging.getLogger("dehb")


class _Dehb(Peer):
    def __init__(self, problem: Problem, seed: int, eta: int) -> None:
        self._coding, fidelity = Coding(problem.space), require_fidelity(problem)
        self._dehb = _Unlogged(
            cs=configuration_space(self._coding, seed),
            min_fidelity=fidelity.low,
            max_fidelity=fidelity.high,
            eta=eta,
            seed=seed,
            n_workers=1,  # more would start a Dask cluster; any number of asks may be open
            save_freq=None,
        )

    def ask(self) -> Job:
        info = self._dehb.ask()
        return Job(self._coding.decode(info["config"].__getitem__), info, float(info["fidelity"]))

    def tell(self, job: Job, feedback: Feedback) -> None:
        # DEHB takes infinity for "not yet evaluated", and breaks on a rung that has no other.
        fitness = min(feedback.loss, sys.float_info.max)
        self._dehb.tell(job.handle, {"fitness": fitness, "cost": 0.0})

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        """DEHB has no way to learn of a result that it did not ask for."""
