# @package _global_
# bolab's fast SingleTaskGP, with any GPyTorch kernel.
defaults:
  - /optimizer/kernel: matern52
  - _self_

optimizer:
  model:
    noise: null  # a fixed noise variance in the model's units; null to fit it
    outputscale: null  # a fixed prior variance; null to fit it
    mean: null  # a fixed prior mean; null for the likeliest
    lengthscale: 0.21  # the prior's median, as a share of a range, times the root of the dimension
    joint_lengthscale: 0.75  # the same, for a model that spans fidelities
    # These two apply where some parameter has fewer than 30 values.
    main_effects: 0.5  # the variance of a term for each parameter alone, as a share of the kernel's; 4 times that with categoricals
    caution: 1.3  # the acquisition sees the standard deviation as this many times the fitted one
    outliers: 3.2  # a poor result this many standard deviations below the others' forecast is left out
    margin: 1  # under noise, a result must beat the best by this many of its standard deviations
    fit_steps: 3  # L-BFGS-B evaluations a fit, from the last fit's result
