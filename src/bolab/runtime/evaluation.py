"""Calling an objective: seeded, timed, and with its failures turned into outcomes."""

import random
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.protocols import Objective, Scorer, execution
from bolab.core.records import SCORING, Outcome, Score, Trial


def evaluate(objective: Objective, trial: Trial, seed: int) -> Outcome:
    if execution(objective).live:
        seed_global_generators(trial.seed(seed))
    began = time.perf_counter()
    try:
        outcome = objective.problem.outcome(objective.evaluate(trial))
    except UnclearScoreError:  # no setting is at fault, so it is no verdict on one
        raise
    except InputError as error:  # such as a result that is no number
        outcome = Outcome(None, "failed", str(error))
    except Exception as error:
        outcome = Outcome(None, "failed", "".join(traceback.format_exception_only(error)).strip())
    if outcome.seconds is not None:
        return outcome
    return replace(outcome, seconds=time.perf_counter() - began)


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@contextmanager
def seeded_generators(*entropy: int) -> Iterator[None]:
    """Afterwards the global generators are as they were."""
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


def score(objective: Objective, seed: int, trial: Trial) -> Score | None:
    """A setting's quality for a comparison; None where the observed value already is that."""
    if isinstance(objective, Scorer):
        return objective.score(trial.params)
    full = objective.problem.full_fidelity
    if trial.fidelity == full:
        return None
    afresh = replace(trial, fidelity=full, origin=SCORING, cost=1.0, start=None, repeat=0)
    return Score(evaluate(objective, afresh, seed).value)
