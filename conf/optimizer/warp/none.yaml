# No warp: the values are only standardised.
_target_: bolab.searchers.gp.warps.Identity
