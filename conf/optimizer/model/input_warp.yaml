# @package _global_
# A GP that learns to stretch each range, for a function that changes faster in one part of it.
defaults:
  - /optimizer/kernel: matern52
  - _self_

optimizer:
  model:
    _target_: botorch.models.SingleTaskGP
    input_transform:
      _target_: botorch.models.transforms.Warp
      # The priors of Snoek et al. (2014), whose median is no warp at all.
      concentration0_prior: {_target_: gpytorch.priors.LogNormalPrior, loc: 0.0, scale: 0.866}
      concentration1_prior: {_target_: gpytorch.priors.LogNormalPrior, loc: 0.0, scale: 0.866}
