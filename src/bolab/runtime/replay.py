"""Bringing a new optimiser up to date with a resumed run. A user's may keep state on itself."""

from contextlib import suppress

from bolab.core.deadline import OutOfTime
from bolab.core.errors import InputError
from bolab.core.history import History
from bolab.core.protocols import Optimizer, Restorable, Stopper
from bolab.core.recipe import Recipe, is_recipe
from bolab.core.records import (
    CONFIRMATION,
    DEFAULT,
    ENQUEUED,
    RELATED,
    RERUN,
    SHARED,
    Report,
    Result,
    Suggestion,
    Trial,
)
from bolab.core.startup import TIMING
from bolab.runtime.evaluation import seeded_generators
from bolab.store.run import COST_TOLERANCE, Header

#: The origins of the trials that no optimiser may stop, and of all that none suggested.
NEVER_STOPPED = (RERUN, TIMING, SHARED, *CONFIRMATION)
_UNSUGGESTED = (ENQUEUED, RELATED, *NEVER_STOPPED)


def may_keep_state(recipe: Recipe) -> bool:
    """Whether the optimiser or its searcher is a user's. Other parts are built at each step."""
    parts = [recipe, recipe["searcher"]] if is_recipe(recipe.get("searcher")) else [recipe]
    return any(not part["_target_"].startswith("bolab.") for part in parts)


def restore(
    optimizer: Optimizer, header: Header, history: History, budget: float | None, strict: bool
) -> None:
    """Replay the run to a user's optimiser or searcher, unless it has a ``restore`` of its own.

    If ``strict``, as in a study, it must repeat its trials. Elsewhere a value may be corrected.
    """
    is_own = not type(optimizer).__module__.startswith("bolab.")
    if isinstance(optimizer, Restorable) and (is_own or not may_keep_state(header.optimizer)):
        optimizer.restore(history)
    elif may_keep_state(header.optimizer):
        _replay(optimizer, header, history, budget, strict)


def _replay(
    optimizer: Optimizer, header: Header, history: History, budget: float | None, strict: bool
) -> None:
    """Make the calls that gave ``history`` again."""
    seen = History(history.problem, history.startup)
    seen.handed = history.handed
    for event in history.log:
        if not isinstance(event, Trial):
            _ask_to_stop(optimizer, seen, event)
        elif not event.imported and event.origin not in _UNSUGGESTED:
            left = (budget or header.batch + seen.spent) - seen.spent + COST_TOLERANCE
            seen.wanted = int(max(min(header.batch - len(seen.pending), left), 1))
            suggestion = None
            with seeded_generators(header.seed, seen.next_id + 1), suppress(OutOfTime):
                suggestion = optimizer.suggest(seen)
            # The user's defaults took the place of what was suggested.
            if strict and event.origin != DEFAULT and not _is_same(suggestion, event, seen):
                raise InputError(
                    f"asked again, the optimiser does not give trial {event.id} of this run, so "
                    "the run cannot go on; have it draw its random numbers from its seed argument, "
                    "or give another output="
                )
        seen.add(event)


def _is_same(suggestion: Suggestion | None, trial: Trial, history: History) -> bool:
    space = history.problem.space
    return suggestion is not None and trial.key == space.key(
        space.nearest(space.check(suggestion.params))
    )


def _ask_to_stop(optimizer: Optimizer, seen: History, event: Report | Result) -> None:
    if isinstance(event, Result):  # the report that stopped a trial is kept as its result
        if event.outcome.status != "stopped" or event.outcome.value is None:
            return
        event = Report(event.trial.id, event.trial.fidelity or 0, event.outcome.value)
    trial, fidelity = seen.trials[event.trial], seen.problem.fidelity
    may_stop = fidelity and fidelity.low <= event.step < (trial.fidelity or 0)
    if may_stop and trial.origin not in NEVER_STOPPED and isinstance(optimizer, Stopper):
        optimizer.should_stop(seen, event)
