# The textbook BoTorch loop, as a baseline: a new model and a full fit at every step.
_target_: bolab.optimizers.full_budget.FullBudget
searcher:
  _target_: bolab.searchers.gp.stock.StockSearcher
num_restarts: 10
raw_samples: 512
