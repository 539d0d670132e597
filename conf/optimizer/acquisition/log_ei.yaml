# Expected Improvement, in logarithms so that its gradient never vanishes.
_target_: botorch.acquisition.LogExpectedImprovement
