# Optuna's TPESampler, or any sampler by _target_. Needs the optuna extra.
_target_: bolab.optimizers.peers.optuna.full_budget
sampler:
  _target_: optuna.samplers.TPESampler
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
