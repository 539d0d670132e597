# Optuna's TPESampler, or any sampler by _target_. Needs the optuna extra.
_target_: bolab.optimizers.peers.optuna.full_budget
sampler:
  _target_: optuna.samplers.TPESampler
pruner:  # for trials that report; NopPruner lets each run to its end
  _target_: optuna.pruners.MedianPruner
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
