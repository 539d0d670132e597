# DEHB: differential evolution inside Hyperband. Needs the dehb extra.
_target_: bolab.optimizers.peers.dehb.multi_fidelity
eta: 3
retries: 20  # repeated settings in a row that are answered for free, before a random one stands in
