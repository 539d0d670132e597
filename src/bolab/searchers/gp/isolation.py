"""A model step that neither depends on nor disturbs the state of the process."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.records import FALLBACK, Suggestion
from bolab.searchers.random import draw_untried, step_generator

_thread_pools = cache(ThreadpoolController)


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """No gradients, one thread (two round differently), and torch's generator forked and seeded."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            _thread_pools().limit(limits=1, user_api="blas"),
            torch.random.fork_rng(devices=[]),
            torch.no_grad(),
            warnings.catch_warnings(action="ignore"),
        ):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def model_step(
    step: Callable[[np.random.Generator], Suggestion | None],
    history: History,
    seed: int,
    fidelity: float | None,
) -> Suggestion | None:
    """Run ``step``. If it fails or finds nothing new, a random setting stands in, and says so."""
    rng = step_generator(history, seed)
    try:
        with isolated(int(rng.integers(2**32))):
            if suggestion := step(rng):
                return suggestion
        cause = "the model found no new setting"
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
    params = draw_untried(history, fidelity, rng)
    return None if params is None else Suggestion(params, fidelity, FALLBACK, {"error": cause})
