# The textbook BoTorch loop, as a baseline: a new model and a full fit at every step.
defaults:
  - kernel: rbf
  - acquisition: log_ei
  - design: centred
  - _self_

_target_: bolab.optimizers.full_budget.FullBudget
searcher:
  _target_: bolab.searchers.gp.stock.StockSearcher
  _recursive_: false
initial: 5
num_restarts: 10
raw_samples: 512
