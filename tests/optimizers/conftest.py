from dataclasses import dataclass

import pytest

from bolab.config.compose import optimizer_recipe
from bolab.core.problem import Problem, parse_fidelity
from bolab.core.protocols import SIMULATED
from bolab.core.records import Outcome, Trial
from bolab.core.space import Space
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Header

SQUARE = {name: {"type": "float", "low": 0, "high": 1} for name in "xy"}


def bowl(params, fidelity):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


@dataclass
class Search:
    """A run of a shipped optimiser on a plain function, through the real loop."""

    name: str
    budget: float | None
    space: dict | None = None
    function: object = bowl
    fidelity: tuple | dict | None = None
    direction: str = "minimize"
    noisy: bool = False
    rows: list | None = None
    earlier: tuple = ()
    workers: int = 1
    seed: int = 0
    overrides: tuple = ()
    max_time: float | None = None

    execution = SIMULATED

    def __post_init__(self):
        fidelity = self.fidelity
        if isinstance(fidelity, tuple):
            fidelity = {"name": "epochs"} | dict(
                zip(["low", "high", "resumable", "reports"], fidelity, strict=False)
            )
        space = Space(self.space or SQUARE, self.rows)
        self.problem = Problem(space, self.direction, parse_fidelity(fidelity), self.noisy)
        recipe = optimizer_recipe(self.name, self.overrides)
        self.header = Header(self.problem, recipe, self.seed, workers=self.workers)

    def evaluate(self, trial):
        return self.function(trial.params, trial.fidelity)

    def run(self, events=None, budget=None):
        """The finished session, which starts from ``events`` as a resumed one does."""
        session = Session(self.header, budget or self.budget, max_time=self.max_time)
        for params, value, fidelity in self.earlier if events is None else ():
            session.add(params, Outcome(value), fidelity)
        for event in events or ():
            session.record(event)
        search(
            session,
            SimulatedWorkers(self, session.history, self.seed, self.workers),
        )
        return session

    def trials(self):
        return [t for t in self.run().history.trials.values() if t.origin != "history"]

    def assert_resumes(self, cuts=None):
        """From the first so many events, for each of ``cuts``: by default from every fifth."""

        def story(history):
            return [
                (e.id, e.params, e.fidelity, e.origin, e.cost)
                if isinstance(e, Trial)
                else e.trial.id
                for e in history.events
            ]

        whole = self.run().history
        inside = range(2 * len(self.earlier) + 1, len(whole.log))
        cuts = inside[::5] if cuts is None else cuts
        assert cuts and set(cuts) <= set(inside), f"the cuts must lie in {inside}"
        for cut in cuts:
            assert story(self.run(whole.log[:cut]).history) == story(whole), cut


@pytest.fixture(scope="session")
def search_with():
    return Search
