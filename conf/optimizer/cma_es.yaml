# CMA-ES (pycma), with restarts. Needs the cma extra.
_target_: bolab.optimizers.peers.cma.full_budget
sigma: 0.25  # the first step size, as a share of each range
retries: 200  # repeated settings in a row that are answered for free, before a random one stands in
