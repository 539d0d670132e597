# Grid search at full fidelity, sized by the budget.
defaults:
  - searcher/grid
  - _self_

_target_: bolab.optimizers.full_budget.FullBudget
