# Screen at the lowest fidelity, then run the best k in full.
defaults:
  - searcher: random
  - _self_

_target_: bolab.optimizers.halving.top_k
k: 3
