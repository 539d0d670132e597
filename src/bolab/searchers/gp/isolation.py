"""A model step that neither depends on nor disturbs the state of the process."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from botorch.exceptions.errors import ModelFittingError, OptimizationGradientError
from linear_operator.utils.errors import NanError, NotPSDError
from threadpoolctl import ThreadpoolController

from bolab.core.history import History
from bolab.core.records import FALLBACK, Suggestion
from bolab.searchers.random import draw_untried, step_generator

#: Trouble with these very numbers, which the next result may end. Any other error is a mistake in
#: a model, kernel or acquisition, and a random search must not run under its name.
NUMERICAL = (
    *(NotPSDError, NanError, torch.linalg.LinAlgError, np.linalg.LinAlgError),  # type: ignore[attr-defined]
    *(FloatingPointError, ModelFittingError, OptimizationGradientError),
)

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
    """Run ``step``. After numerical trouble a random setting stands in, with the cause."""
    rng = step_generator(history, seed)
    try:
        with isolated(int(rng.integers(2**32))):
            return step(rng)
    except NUMERICAL as error:
        cause = f"{type(error).__name__}: {error}"
    params = draw_untried(history, fidelity, rng)
    return None if params is None else Suggestion(params, fidelity, FALLBACK, {"error": cause})
