"""No early stopping: every setting that the searcher proposes runs at full fidelity."""

from bolab.core.history import History
from bolab.core.protocols import Recommender, Searcher
from bolab.core.records import Suggestion, Trial


class FullBudget:
    def __init__(self, searcher: Searcher) -> None:
        self.searcher = searcher

    def suggest(self, history: History) -> Suggestion | None:
        return self.searcher.propose(history, history.problem.full_fidelity)

    def recommend(self, history: History) -> Trial | None:
        return self.searcher.recommend(history) if isinstance(self.searcher, Recommender) else None
