# Plain Expected Improvement.
_target_: botorch.acquisition.ExpectedImprovement
