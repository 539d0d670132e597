"""The conditions under which a run is timed: one thread, and no first-call costs."""

import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from bolab.core.records import Outcome
from bolab.runtime.session import Session
from bolab.store.run import Header

#: Read by libraries that load later, and by a user's program.
_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
#: Runs share a process's generators and its clock, so threads of one worker take turns.
_turn = threading.RLock()
_warm: set[str] = set()


@contextmanager
def one_thread() -> Iterator[None]:
    """Afterwards the caller has its thread counts and its global generators back."""
    with _turn, ExitStack() as undo:
        for name in _VARIABLES:
            if name in os.environ:
                undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = "1"
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        undo.enter_context(threadpool_limits(1))
        yield


def warm_up(header: Header, budget: float | None) -> None:
    """Throwaway suggestions on a made-up bowl, once a process, until a model has made two.

    Peers do not say which suggestions are their model's; a dozen passes their initial designs.
    """
    if (key := repr(header.optimizer)) in _warm:
        return
    _warm.add(key)
    session, modelled = Session(header, budget), 0
    for count in range(1, 100):
        if (trial := session.ask()) is None:
            return
        units = np.array(header.problem.space.encode(trial.params))
        session.tell(trial.id, Outcome(float(np.nansum((units - 0.3) ** 2))))
        modelled += trial.origin == "model"
        if modelled == 2 or (count >= 12 and trial.origin not in ("initial", "promoted")):
            return
