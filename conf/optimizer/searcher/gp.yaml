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
  model:  # what holds for every model; each adds its own settings
    standardize: true
    cap: 1.5  # bad results are cut off at this many gaps (best to upper quartile) above that quartile
    scale_rows: 25  # only the model's first so many picks set the warp and the cap; null for all
    fit_rows: 128  # at most this many results fit the hyperparameters
    rows: 1000  # at most this many results condition the model
  search:
    uniform: 128  # candidates over the whole space
    local: 256  # candidates near the best results
    rounds: 3  # rounds of smaller mutations of the best candidates; at most 2 up to four parameters
    trust_region: 0.3  # local steps stay within this many lengthscales of the best; null for none
    quadratic: true  # where all parameters are continuous, a local step goes by a fitted quadratic
    gradient_steps: null  # steps along the gradient after them; null for 3 in their place from 15 floats on
    grid: null  # instead of all that, this many evenly spaced candidates along each parameter
