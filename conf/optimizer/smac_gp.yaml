# SMAC's Gaussian process (BlackBoxFacade). Needs the smac extra.
_target_: bolab.optimizers.peers.smac.gaussian_process
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
