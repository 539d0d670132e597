# Thompson sampling: the best candidate of one posterior draw.
_target_: botorch.generation.MaxPosteriorSampling
