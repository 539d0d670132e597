# @package _global_
# bolab's fast SingleTaskGP, with any GPyTorch kernel.
defaults:
  - /optimizer/kernel: matern_trend
  - _self_

optimizer:
  model:
    noise: null  # a fixed noise variance in the model's units; null to fit it
    outputscale: null  # a fixed prior variance; null to fit it
    mean: null  # a fixed prior mean; null for the likeliest
    robust: true  # a poor result that lies among good ones may be a run that diverged by chance
