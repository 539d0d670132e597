# HPOBench: a grid of MLP classifiers on eight data sets, with recorded times.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.grids.Grid
suite: hpobench
task: vehicle
noisy: false
noise: 0
eval_time: null
