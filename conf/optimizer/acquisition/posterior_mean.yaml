# The posterior mean: no exploration at all.
_target_: botorch.acquisition.PosteriorMean
