# SMAC's MultiFidelityFacade: a random forest inside Hyperband. Needs the smac extra.
_target_: bolab.optimizers.peers.smac.multi_fidelity
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
