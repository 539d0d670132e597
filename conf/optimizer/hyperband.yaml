# Hyperband: successive halving from each starting fidelity in turn.
defaults:
  - searcher: random
  - _self_

_target_: bolab.optimizers.halving.hyperband
eta: 3  # one setting in eta is promoted, to eta times the fidelity
