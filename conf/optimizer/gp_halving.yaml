# Bayesian optimisation with early stopping: one GP over settings and fidelities.
defaults:
  - searcher/gp
  - _self_

_target_: bolab.optimizers.gp_halving.GPHalving
eta: 3
levels: 3  # only the highest so many rungs are used
initial: 8
full_every: 3  # at least one full result for so many evaluations' worth of cost; null for no floor
odds: 4.5  # drop the low results once the odds against the lowest rung are so many to 1; null never
rough: 2  # or once so many new settings were not worth the cost of a short run; null never
