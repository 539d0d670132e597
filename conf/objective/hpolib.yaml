# HPOLib: a grid of small regression networks on four data sets, with recorded times.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.grids.Grid
suite: hpolib
task: protein_structure
noisy: false
noise: 0
eval_time: null
