# Stop a trial whose best report so far is worse than the median run's mean. Needs reports.
defaults:
  - searcher: random
  - _self_

_target_: bolab.optimizers.stopping.MedianRule
peers: 3  # finished trials that must have reached a step before any is stopped there
