# Asynchronous successive halving (the promotion variant): no worker waits for a rung.
defaults:
  - searcher: random
  - _self_

_target_: bolab.optimizers.asha.ASHA
eta: 3  # one setting in eta is promoted, to eta times the fidelity
