# NAS-Bench-201: 15,625 architectures on three data sets, with recorded times.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.grids.Grid
suite: nasbench201
task: cifar10
noisy: false
goals: null        # its own, or as in {val_acc: maximize, latency: minimize}
constraints: null  # as in ["model_size <= 0.5"]
noise: 0
eval_time: null
