# PyBADS, a mesh search that a local GP guides, with restarts. Needs the pybads extra.
_target_: bolab.optimizers.peers.pybads.full_budget
retries: 200  # repeated settings in a row that are answered for free, before a random one stands in
