"""Ask and tell from Python."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bolab.core.errors import InputError
from bolab.core.problem import declared_problem
from bolab.core.records import Incumbent, Trial
from bolab.tune.by_hand import ByHand
from bolab.tune.folder import add_earlier, find_own_code, stored_search, write_config
from bolab.tune.setup import Request, plan

if TYPE_CHECKING:
    import pandas as pd

Record = TypeVar("Record", Trial, Incumbent)


class Tuner:
    """One search, whose trials the caller runs.

    ``space`` and ``fidelity`` are the mappings of a problem file, and ``overrides`` are as on the
    command line. ``seed`` defaults to 0, ``optimizer`` to ``gp_ei`` and ``budget`` to no limit.

    With a ``directory``, every call is journalled there, and is safe beside other threads, other
    processes, ``bolab ask`` and ``bolab tell``. Where it holds a search already, that one goes on,
    and those three defaults are its own.
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        direction: str | None = None,
        seed: int | None = None,
        *,
        goals: Mapping[str, str] | None = None,
        constraints: Sequence[str] | None = None,
        optimizer: str | None = None,
        overrides: Sequence[str] = (),
        fidelity: Mapping[str, Any] | None = None,
        budget: float | None = None,
        directory: str | os.PathLike[str] | None = None,
        noisy: bool = False,
    ) -> None:
        folder = None if directory is None else Path(directory).expanduser().absolute()
        stored = stored_search(folder) if folder else None
        if folder and stored:
            find_own_code(folder)
        noisy = noisy or bool(stored and stored.run.header.problem.noisy)
        problem = declared_problem(space, direction, fidelity, noisy, None, goals, constraints)
        request = Request(problem, optimizer, None, overrides, seed, budget)
        search = plan(request, "gp_ei", folder, stored)
        session = search.session(folder)
        _ = session.optimizer  # so that bad settings are refused here, before anything is written
        self._entry, self._by_hand = search.entry, ByHand(session, folder)
        if folder:
            with self._by_hand.writing():
                search.settle(session, folder, "bolab.Tuner")
                write_config(folder, search)

    def add(self, params: Mapping[str, Any], value: Any, fidelity: float | None = None) -> None:
        """Record an earlier result, by default at full fidelity. It costs none of the budget."""
        if not isinstance(params, Mapping):
            raise InputError(f"params: expected names and values, got {params!r:.80}")
        outcome = self._by_hand.session.header.problem.outcome(value)
        with self._by_hand.writing() as session:
            add_earlier(session, params, outcome, self._checked(fidelity))

    def _checked(self, fidelity: float | None) -> float | None:
        if fidelity is None:
            return None
        knob = self._by_hand.session.header.problem.fidelity
        if knob is None:
            raise InputError("fidelity: this search has none; leave it out")
        if not isinstance(fidelity, float | Real) or knob.snap(fidelity) != fidelity:
            raise InputError(f"fidelity: expected {knob.low} to {knob.high}, got {fidelity!r}")
        return knob.snap(fidelity)

    def ask(self) -> Trial | None:
        """The next trial, or None once the budget or the space is used up.

        An optimiser with rungs also gives None while it waits for the values of ``pending``.
        """
        trial = self._by_hand.ask()
        return trial and _own_copy(trial)

    def tell(self, trial: Trial | int, value: Any) -> None:
        """None, NaN or an infinity marks the trial failed. A second value corrects the first."""
        number: object = trial.id if isinstance(trial, Trial) else trial
        if not isinstance(number, Integral):
            raise InputError(f"tell: expected a trial from ask, or its id, got {trial!r:.80}")
        self._by_hand.tell(int(number), self._by_hand.session.header.problem.outcome(value))

    @property
    def best(self) -> Incumbent | None:
        """The best value, repeats averaged, at the highest fidelity reached."""
        with self._by_hand.reading() as history:
            return history.best and _own_copy(history.best)

    @property
    def front(self) -> list[Incumbent]:
        """The feasible trials that no other beats on every goal, each with its ``metrics``."""
        with self._by_hand.reading() as history:
            return [_own_copy(entry) for entry in history.leaderboard.front]

    @property
    def recommended(self) -> Trial | None:
        """With ``noisy``, the trial whose setting the model believes best; otherwise None."""
        with self._by_hand.reading():
            trial = self._by_hand.session.recommended()
        return trial and _own_copy(trial)

    @property
    def pending(self) -> list[Trial]:
        """The trials that wait for a value, whoever asked for them."""
        with self._by_hand.reading() as history:
            return [_own_copy(trial) for trial in history.pending.values()]

    @property
    def trials(self) -> "pd.DataFrame":
        """The finished trials, as the ``trials`` table of a study."""
        from bolab.analysis.tabulation import trials_table

        with self._by_hand.reading():
            run = self._by_hand.session.run
            return trials_table(run, self._entry.objective, self._entry.optimizer)


def _own_copy(record: Record) -> Record:
    return replace(record, params=deepcopy(record.params))
