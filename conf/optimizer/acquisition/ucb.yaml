# Upper confidence bound: mean + sqrt(beta) * sigma.
_target_: botorch.acquisition.UpperConfidenceBound
beta: 2.0
