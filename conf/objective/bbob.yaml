# The 24 BBOB functions (task 1 to 24), in two or more dimensions.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.bbob.Bbob
task: 1
dim: 5
instance: null  # follows the seed
fidelity: {name: epochs, low: 1, high: 27, resumable: false, reports: false}
mislead: 0.25
optimism: 0
noise: 0
eval_time: null
