# A scrambled Sobol sequence.
_target_: bolab.searchers.sobol.SobolSearcher
