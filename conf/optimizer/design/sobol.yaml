# Scrambled Sobol points over the whole space.
_target_: scipy.stats.qmc.Sobol
