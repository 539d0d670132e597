# Random search at full fidelity.
_target_: bolab.optimizers.full_budget.FullBudget
searcher:
  _target_: bolab.searchers.random.RandomSearcher
  stream: 0
