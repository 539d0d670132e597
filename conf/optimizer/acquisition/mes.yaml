# Max-value entropy search.
_target_: botorch.acquisition.qMaxValueEntropy
