# Noisy Expected Improvement, which samples the incumbent too.
_target_: botorch.acquisition.qLogNoisyExpectedImprovement
