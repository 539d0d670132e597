# Probability of improvement.
_target_: botorch.acquisition.ProbabilityOfImprovement
