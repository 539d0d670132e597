# @package _global_
# A Gaussian process and an acquisition function.
defaults:
  - /optimizer/kernel: matern52
  - /optimizer/acquisition: log_ei
  - /optimizer/warp: log_gap
  - _self_

optimizer:
  searcher:
    _target_: bolab.searchers.gp.searcher.GPSearcher
    _recursive_: false
  initial: 5
