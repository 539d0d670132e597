# log(gap to the best + the median gap): resolves the good values, and tames outliers.
_target_: bolab.searchers.gp.warps.LogGap
