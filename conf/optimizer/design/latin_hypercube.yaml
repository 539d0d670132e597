# A Latin hypercube: each range is cut into a slice a trial, and each slice gets one.
_target_: scipy.stats.qmc.LatinHypercube
