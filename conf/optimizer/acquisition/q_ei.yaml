# Monte-Carlo Expected Improvement, which weighs the trials of a batch together.
_target_: botorch.acquisition.qLogExpectedImprovement
