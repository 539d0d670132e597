# Bayesian optimisation with early stopping: one GP over settings and fidelities.
defaults:
  - searcher/gp
  - _self_

_target_: bolab.optimizers.gp_halving.GPHalving
eta: 3
levels: 3  # only the highest so many rungs are used
initial: 8  # fewer, down to 5, where a start-up makes short runs dear
