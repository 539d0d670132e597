# A scrambled Sobol sequence at full fidelity.
_target_: bolab.optimizers.full_budget.FullBudget
searcher:
  _target_: bolab.searchers.sobol.SobolSearcher
