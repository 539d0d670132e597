# HPOLib: a grid of small regression networks on four data sets, with recorded times.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.grids.Grid
suite: hpolib
task: protein_structure
noisy: false
goals: null        # its own, or as in {val_loss: minimize, model_size: minimize}
constraints: null  # as in ["model_size <= 5000"]
noise: 0
eval_time: null
