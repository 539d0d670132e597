# A scrambled Sobol sequence at full fidelity.
defaults:
  - searcher/sobol
  - _self_

_target_: bolab.optimizers.full_budget.FullBudget
