# Ax with its default generation strategy. Needs the ax extra.
_target_: bolab.optimizers.peers.ax.full_budget
retries: 3  # repeated settings in a row that are answered for free, before a random one stands in
