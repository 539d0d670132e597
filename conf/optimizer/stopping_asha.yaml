# Asynchronous successive halving (the stopping variant): no checkpoints. Needs reports.
defaults:
  - searcher: random
  - _self_

_target_: bolab.optimizers.stopping.StoppingASHA
eta: 3  # one trial in eta passes a rung
