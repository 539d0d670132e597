# TuRBO-1: Thompson sampling in a trust region that grows, shrinks and restarts.
_target_: bolab.optimizers.turbo.TuRBO
initial: null  # trials in each restart's Latin hypercube; null for two a parameter
