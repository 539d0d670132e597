# Optuna's NSGAIISampler, a genetic algorithm for several goals. Needs the optuna extra.
_target_: bolab.optimizers.peers.optuna.full_budget
sampler:
  _target_: optuna.samplers.NSGAIISampler
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
