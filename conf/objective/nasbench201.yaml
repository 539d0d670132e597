# NAS-Bench-201: 15,625 architectures on three data sets, with recorded times.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.grids.Grid
suite: nasbench201
task: cifar10
noisy: false
noise: 0
eval_time: null
