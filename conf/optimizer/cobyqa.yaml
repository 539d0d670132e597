# COBYQA, SciPy's trust-region method on quadratic models, with restarts. Needs the cobyqa extra.
_target_: bolab.optimizers.peers.cobyqa.full_budget
radius: 0.25  # of the first trust region, as a share of each range
retries: 200  # repeated settings in a row that are answered for free, before a random one stands in
