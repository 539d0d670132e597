# log(gap to the best + 0.6 median gaps): resolves the good values, and tames outliers.
_target_: bolab.searchers.gp.warps.LogGap
