# SMAC's random forest (HyperparameterOptimizationFacade). Needs the smac extra.
_target_: bolab.optimizers.peers.smac.full_budget
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
