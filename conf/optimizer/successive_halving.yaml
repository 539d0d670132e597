# Successive halving: many settings start cheaply, and the best of each rung go on.
defaults:
  - searcher: random
  - _self_

_target_: bolab.optimizers.halving.successive_halving
eta: 3  # one setting in eta is promoted, to eta times the fidelity
