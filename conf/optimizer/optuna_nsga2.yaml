# Optuna's NSGAIISampler, a genetic algorithm for several goals. Needs the optuna extra.
_target_: bolab.optimizers.peers.optuna.full_budget
sampler:
  _target_: optuna.samplers.NSGAIISampler
  population_size:  # a fifth of the budget, from 4 to Optuna's own 50; or give a number
    _target_: bolab.optimizers.peers.optuna.population_size
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
