# Random search at full fidelity.
defaults:
  - searcher/random
  - _self_

_target_: bolab.optimizers.full_budget.FullBudget
stream: 0  # another number gives an independent sequence for the same seed
