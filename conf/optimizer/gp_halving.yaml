# Bayesian optimisation with early stopping: one GP over settings and fidelities.
defaults:
  - searcher/gp
  - _self_

_target_: bolab.optimizers.gp_halving.GPHalving
eta: 3
initial: 10
