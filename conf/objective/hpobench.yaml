# HPOBench: a grid of MLP classifiers on eight data sets, with recorded times.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.grids.Grid
suite: hpobench
task: vehicle
noisy: false
goals: null        # its own, or as in {val_f1: maximize, train_time: minimize}
constraints: null  # as in ["train_time <= 60"]
noise: 0
eval_time: null
