# gp_ei in turn with local steps, for smooth objectives whose optimum is wanted exactly.
defaults:
  - searcher/gp
  - _self_

_target_: bolab.optimizers.gp_local.GPLocal
