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
  initial: 5  # trials before the first model; earlier results count
  centre: true  # the first is your defaults, and the middle of every other range
  spread: 0.6  # the others lie in this middle share of each range
  cover: 12  # up to so many first trials, so that each choice of a categorical gets one; 0 for Sobol
  model:
    noise: null  # a fixed noise variance in the model's units; null to fit it
    outputscale: null  # a fixed prior variance; null to fit it
    mean: null  # a fixed prior mean; null for the likeliest
    standardize: true
    cap: 1.5  # bad results are cut off at this many gaps (best to upper quartile) above that quartile
    lengthscale: 0.25  # the prior's median, as a share of a range, times the root of the dimension
    joint_lengthscale: 0.75  # the same, for a model that spans fidelities
    scale_rows: 25  # only the model's first so many picks set the warp and the cap; null for all
    fit_steps: 4  # L-BFGS-B evaluations a fit, from the last fit's result
    fit_rows: 128  # at most this many results fit the hyperparameters
    rows: 1000  # at most this many results condition the model
  search:
    uniform: 128  # candidates over the whole space
    local: 256  # candidates near the best results
    rounds: 3  # rounds of smaller mutations of the best candidates
    gradient_steps: null  # L-BFGS-B evaluations after them; null for 8 from ten floats on, else 0
    grid: null  # instead of all that, this many evenly spaced candidates along each parameter
