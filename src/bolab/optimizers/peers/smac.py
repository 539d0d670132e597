"""SMAC: its random forest or its GP at full fidelity, and its multi-fidelity facade."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ConfigSpace.util import deactivate_inactive_hyperparameters
from joblib import parallel_config
from smac import BlackBoxFacade, HyperparameterOptimizationFacade, MultiFidelityFacade, Scenario
from smac.intensifier.hyperband_utils import get_n_trials_for_hyperband_multifidelity
from smac.main.exceptions import ConfigurationSpaceExhaustedException
from smac.runhistory import StatusType, TrialInfo, TrialValue

from bolab.core.problem import Problem
from bolab.core.space import Params
from bolab.optimizers.peers.adapter import (
    Adapter,
    Failures,
    Feedback,
    Job,
    Peer,
    quiet,
    require_plain,
)
from bolab.optimizers.peers.coding import Coding, configuration_space
from bolab.optimizers.rungs import require_fidelity


def full_budget(problem: Problem, seed: int, budget: float | None, retries: int) -> Adapter:
    peer = _Smac(problem, seed, HyperparameterOptimizationFacade, _trials(budget))
    return Adapter(peer, problem, seed, retries)


def gaussian_process(problem: Problem, seed: int, budget: float | None, retries: int) -> Adapter:
    return Adapter(_Smac(problem, seed, BlackBoxFacade, _trials(budget)), problem, seed, retries)


def _trials(budget: float | None) -> dict[str, Any]:
    """SMAC sizes its initial design by the number of trials."""
    return {"n_trials": math.ceil(budget)} if budget else {}


def multi_fidelity(problem: Problem, seed: int, budget: float | None, retries: int) -> Adapter:
    fidelity = require_fidelity(problem)
    limits = {"min_budget": fidelity.low, "max_budget": fidelity.high}
    if budget:
        total = budget * fidelity.high
        trials = get_n_trials_for_hyperband_multifidelity(total, **limits, print_summary=False)
        limits["n_trials"] = max(trials, 1)
    peer = _Smac(problem, seed, MultiFidelityFacade, limits)
    return Adapter(peer, problem, seed, retries, any_fidelity=True)


def _order_local_search(search: Any) -> None:
    """Its starting points come out of a set, in an order that differs from process to process."""
    unordered = search._get_init_points_from_previous_configs
    search._get_init_points_from_previous_configs = lambda *args, **keywords: sorted(
        unordered(*args, **keywords), key=repr
    )


class _Smac(Peer):
    troubles = (ConfigurationSpaceExhaustedException, StopIteration)

    def __init__(self, problem: Problem, seed: int, facade: Any, limits: dict[str, Any]) -> None:
        require_plain(problem, "SMAC")
        self._coding = Coding(problem.space)
        # SMAC saves its scenario when it is built, and after that only when told to.
        with quiet(), TemporaryDirectory() as folder:
            self._space = configuration_space(self._coding, seed)
            scenario = Scenario(
                self._space,
                output_directory=Path(folder),
                deterministic=not problem.noisy,
                seed=seed,
                **limits,
            )
            self._smac = facade(scenario, logging_level=False, overwrite=True)
        self._uses_budgets = self._smac.intensifier.uses_budgets
        self._first: Any = None
        self._started = False
        self._failures = Failures()
        _order_local_search(self._smac._acquisition_maximizer._local_search)

    def ask(self) -> Job:
        # Every optimiser is timed on one thread, and its small forest is quicker that way too.
        with parallel_config("sequential"):
            info, self._first, self._started = self._first or self._smac.ask(), None, True
        return Job(self._coding.decode(info.config.__getitem__), info, info.budget)

    def tell(self, job: Job, feedback: Feedback) -> None:
        """SMAC's own cost for a crash is infinite, which its forest cannot be fitted to."""
        for info, told in self._failures.note(job.handle, feedback):
            if told is feedback:
                self._smac.tell(info, TrialValue(told.loss), save=False)
                continue
            cost = math.nextafter(told.loss, math.inf)  # so that it is never promoted
            self._smac.runhistory.add(
                info.config,
                cost,
                status=StatusType.CRASHED,
                seed=info.seed,
                budget=info.budget,
                force_update=True,
            )

    def add(self, params: Params, fidelity: float | None, feedback: Feedback) -> None:
        if self._uses_budgets and not self._started:
            # Results from before the first ask would become its first bracket, however few.
            self._first, self._started = self._smac.ask(), True
        codes = self._coding.centre() | self._coding.encode(params)
        config = deactivate_inactive_hyperparameters(codes, self._space)
        info = TrialInfo(config, seed=0, budget=fidelity if self._uses_budgets else None)
        self.tell(Job(params, info), feedback)
