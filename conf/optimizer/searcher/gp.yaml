# @package _global_
# A model of the results, by default a Gaussian process, and an acquisition function.
defaults:
  - _self_
  - /optimizer/design: centred
  - /optimizer/model: gp
  - /optimizer/acquisition: log_ei
  - /optimizer/warp: log_gap

optimizer:
  searcher:
    _target_: bolab.searchers.gp.searcher.GPSearcher
    _recursive_: false
  initial: 5  # trials before the first model; earlier results count
  check_noise: true  # repeat the best setting once, when the model suspects noise
  model:  # what holds for every model; each adds its own settings
    standardize: true
    cap: 1.5  # bad results are cut off at this many gaps (best to upper quartile) above that quartile
  search:
    grid: null  # in place of the search for the acquisition's maximum, this many steps along each parameter
