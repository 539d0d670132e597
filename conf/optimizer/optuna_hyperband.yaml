# Optuna's TPESampler with its HyperbandPruner. Needs the optuna extra.
_target_: bolab.optimizers.peers.optuna.hyperband
sampler:
  _target_: optuna.samplers.TPESampler
eta: 3
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
